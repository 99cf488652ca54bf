//! After `adopt`, a field that leaves the manifest leaves the object.

use anyhow::Result;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;

use crate::lab::{Lab, with, workload};

#[tokio::test]
async fn an_installers_fields_can_be_removed_and_a_controllers_stay() -> Result<()> {
    // Helm 3 and client-side apply create and update; Helm 4 applies.
    for (manager, applies) in [
        ("kubectl-client-side-apply", false),
        ("helm", false),
        ("helm", true),
    ] {
        let lab = Lab::new().await;
        let plain = with(workload("Deployment", "web", &[]), "adopt", true);
        let mut full = with(plain.clone(), "object.metadata.labels.old", "1");
        let container = &mut full["object"]["spec"]["template"]["spec"]["containers"][0];
        container["livenessProbe"] = json!({ "httpGet": { "port": 80 } });
        container["env"] = json!([{ "name": "SKIP_LOGIN", "value": "yes" }]);
        let installed = with(full["object"].clone(), "metadata.labels.unmentioned", "1");
        if applies {
            lab.deployments
                .patch(
                    "web",
                    &PatchParams::apply(manager),
                    &Patch::Apply(installed),
                )
                .await?;
        } else {
            let params = PostParams {
                field_manager: Some(manager.into()),
                dry_run: false,
            };
            lab.deployments
                .create(&params, &serde_json::from_value(installed)?)
                .await?;
        }
        let scale = Patch::Merge(json!({ "spec": { "replicas": 2 } }));
        lab.deployments
            .patch_scale("web", &PatchParams::default(), &scale)
            .await?;

        lab.install(json!([with(full, "object.spec.replicas", 2)]), "Ready")
            .await?;
        let mut plain = plain;
        plain["object"]["spec"]
            .as_object_mut()
            .unwrap()
            .remove("replicas");
        lab.install(json!([plain]), "Ready").await?;

        let web = json!(lab.deployments.get("web").await?);
        let (labels, container) = (
            &web["metadata"]["labels"],
            &web["spec"]["template"]["spec"]["containers"][0],
        );
        let gone = [
            &labels["old"],
            &container["livenessProbe"],
            &container["env"],
        ];
        assert!(
            gone.iter().all(|field| field.is_null()),
            "{manager}: {gone:?}"
        );
        assert_eq!(
            (&web["spec"]["replicas"], &labels["unmentioned"]),
            (&json!(2), &json!("1"))
        );
    }
    Ok(())
}
