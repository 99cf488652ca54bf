//! The server quotes what it refuses, and no error may pass a Secret's value on.

use anyhow::Result;
use kube::{
    Api, CustomResource,
    api::{PatchParams, PostParams},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_runtime::{Cache, ErrorExt, Key, StatusWriter};

use crate::Bench;

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "test.windlass.dev",
    version = "v1",
    kind = "Vault",
    namespaced,
    status = "VaultStatus",
    schema = "disabled"
)]
struct VaultSpec {
    object: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    newer: Option<u8>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct VaultStatus {
    newer: Option<u8>,
}

/// Older than the types: it has neither field `newer`.
pub(crate) const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: vaults.test.windlass.dev}
spec:
  group: test.windlass.dev
  names: {kind: Vault, plural: vaults}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {object: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
          status: {type: object}
";

#[tokio::test]
async fn a_refused_write_names_the_field_and_echoes_no_inline_secret() -> Result<()> {
    let bench = Bench::new().await;
    let (client, vaults): (_, Api<Vault>) = (bench.connection.client(), bench.namespace.api());
    let object = json!({ "kind": "Secret", "stringData": { "password": "tangerine" } });
    let spec = VaultSpec {
        object,
        newer: None,
    };
    let vault = (vaults.create(&PostParams::default(), &Vault::new("v", spec))).await?;

    let patch = kube::api::Patch::Merge(json!({ "spec": { "newer": 1 } }));
    let strict = PatchParams::default().validation_strict();
    let by_kube = vaults.patch("v", &strict, &patch).await.unwrap_err();
    assert!(by_kube.to_string().contains("tangerine"), "{by_kube}");
    assert_eq!(
        by_kube.describe(),
        r#"the patched object is invalid: strict decoding error: unknown field "spec.newer""#
    );

    let (writer, cache) = (StatusWriter::new(client.clone()), Cache::new(client));
    let mut copy = Vault::new("copy", vault.spec.clone());
    copy.spec.newer = Some(1);
    let refusals = [
        (writer.update(&vault, |status| status.newer = Some(1)).await).unwrap_err(),
        (cache
            .patch(&vault, |v: &mut Vault| v.spec.newer = Some(1))
            .await)
            .unwrap_err(),
        (cache.create(&Key::beside(&vault, "copy"), &copy).await).unwrap_err(),
    ];
    for refusal in refusals {
        let dump = format!("{refusal} {refusal:?}");
        assert!(
            refusal.is_refusal() && !dump.contains("tangerine"),
            "{dump}"
        );
        assert!(refusal.describe().contains(r#".newer""#), "{dump}");
    }
    Ok(())
}
