//! Checks at the start that the installed CRDs and admission policies are those that this binary needs.

use std::fmt::Debug;

use anyhow::{Context, bail};
use k8s_openapi::{
    api::{
        admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
        rbac::v1::PolicyRule,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
    },
};
use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use windlass_api::Bundle;
use windlass_runtime::{ErrorExt, rule};

/// What to tell someone whose cluster lacks a CRD or a policy.
pub const REMEDY: &str = "Run: windlass crds | kubectl apply -f -";

/// The rights that the check uses. They cover the bundle's objects and no others.
pub fn rules(bundle: &Bundle) -> [PolicyRule; 2] {
    let named = |group, resources, names| PolicyRule {
        resource_names: Some(names),
        ..rule(group, resources, &["list"])
    };
    [
        named(
            "apiextensions.k8s.io",
            &["customresourcedefinitions"],
            bundle.crds.iter().map(ResourceExt::name_any).collect(),
        ),
        named(
            "admissionregistration.k8s.io",
            &[
                "validatingadmissionpolicies",
                "validatingadmissionpolicybindings",
            ],
            (bundle.policies.iter().map(|p| p.policy.name_any())).collect(),
        ),
    ]
}

/// Checks that the bundle is installed. Returns whether the account was allowed to see all of it.
///
/// A newer CRD passes, so that an old copy can start during an upgrade. For the same reason a policy
/// only has to exist.
///
/// # Errors
/// With the first object that is missing or outdated, or if the server can't be asked.
pub async fn check(client: &Client, bundle: &Bundle) -> anyhow::Result<bool> {
    let mut findings = Vec::new();
    for needed in &bundle.crds {
        findings.push(
            match inspect(client, needed, |installed| lack(needed, installed)).await? {
                Finding::Hidden => inspect_published(client, needed).await,
                finding => finding,
            },
        );
    }
    for needed in &bundle.policies {
        let policy = inspect::<ValidatingAdmissionPolicy>(client, &needed.policy, |_| None);
        let binding =
            inspect::<ValidatingAdmissionPolicyBinding>(client, &needed.binding, |_| None);
        findings.extend([policy.await?, binding.await?]);
    }
    let mut misfits = findings.iter().filter_map(|finding| match finding {
        Finding::Misfit(misfit) => Some(misfit),
        Finding::Fit | Finding::Hidden => None,
    });
    match (misfits.next(), misfits.count()) {
        (None, _) => Ok(!findings.contains(&Finding::Hidden)),
        (Some(first), 0) => bail!("{first}. {REMEDY}"),
        (Some(first), more) => bail!("{first}, and {more} more must be applied too. {REMEDY}"),
    }
}

#[derive(PartialEq)]
enum Finding {
    Fit,
    Misfit(String),
    /// The operator's role doesn't allow a look.
    Hidden,
}

async fn inspect<K>(
    client: &Client,
    needed: &K,
    lack: impl FnOnce(&K) -> Option<String>,
) -> anyhow::Result<Finding>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let what = title(needed);
    // A list and not a get, since the role of the steps controller allows that for every kind.
    let by_name = ListParams::default().fields(&format!("metadata.name={}", needed.name_any()));
    let installed = match Api::<K>::all(client.clone()).list(&by_name).await {
        Err(error) if error.code() == Some(403) => return Ok(Finding::Hidden),
        answer => answer.with_context(|| format!("can't read {what}"))?,
    };
    Ok(match installed.items.first().map(lack) {
        None => Finding::Misfit(format!("{what} isn't installed")),
        Some(Some(lack)) => outdated(needed, &lack),
        Some(None) => Finding::Fit,
    })
}

/// Judges a CRD by the `OpenAPI` document of its group, which every account may read.
///
/// The server publishes that late, so a kind that isn't in it proves nothing.
async fn inspect_published(client: &Client, needed: &CustomResourceDefinition) -> Finding {
    let lack = async {
        let (spec, version) = (&needed.spec, needed.spec.versions.first()?);
        let url = format!("/openapi/v3/apis/{}/{}", spec.group, version.name);
        let document: Value = client
            .request(http::Request::get(url).body(Vec::new()).ok()?)
            .await
            .ok()?;
        let mut schemas = document["components"]["schemas"].as_object()?.values();
        let published = schemas.find(|schema| {
            schema["x-kubernetes-group-version-kind"][0]["kind"] == spec.names.kind
        })?;
        let fields = version
            .schema
            .as_ref()?
            .open_api_v3_schema
            .as_ref()?
            .properties
            .as_ref()?;
        ["spec", "status"].into_iter().find_map(|field| {
            let installed = JSONSchemaProps::deserialize(&published["properties"][field]).ok()?;
            lack_in(fields.get(field)?, &installed, field)
        })
    };
    lack.await
        .map_or(Finding::Hidden, |lack| outdated(needed, &lack))
}

fn title<K: Resource<DynamicType = ()>>(object: &K) -> String {
    format!("the {} {}", K::kind(&()), object.name_any())
}

fn outdated(needed: &impl Resource<DynamicType = ()>, lack: &str) -> Finding {
    Finding::Misfit(format!("{} is outdated: it lacks {lack}", title(needed)))
}

/// The first thing that the binary may write, and that the installed definition would refuse or drop.
fn lack(needed: &CustomResourceDefinition, installed: &CustomResourceDefinition) -> Option<String> {
    needed.spec.versions.iter().find_map(|needed| {
        let mut served = installed.spec.versions.iter().filter(|v| v.served);
        let Some(installed) = served.find(|version| version.name == needed.name) else {
            return Some(format!("the version {}", needed.name));
        };
        let [needs_status, has_status] = [needed, installed]
            .map(|version| (version.subresources.as_ref()).is_some_and(|s| s.status.is_some()));
        if needs_status && !has_status {
            return Some("the status subresource".into());
        }
        let [needed, installed] =
            [needed, installed].map(|version| version.schema.as_ref()?.open_api_v3_schema.as_ref());
        lack_in(needed?, installed?, "")
    })
}

fn lack_in(needed: &JSONSchemaProps, installed: &JSONSchemaProps, path: &str) -> Option<String> {
    let field = path.trim_start_matches('.');
    let is_open =
        |schema: &JSONSchemaProps| schema.x_kubernetes_preserve_unknown_fields == Some(true);
    if installed.type_.is_some() && installed.type_ != needed.type_ {
        return Some(format!("the present type of {field}"));
    }
    if is_open(needed) && !is_open(installed) {
        return Some(format!("the fields within {field}"));
    }
    if let Some(allowed) = &installed.enum_
        && let Some(value) = (needed.enum_.iter().flatten()).find(|value| !allowed.contains(value))
    {
        return Some(format!("the value {} of {field}", value.0));
    }
    let known: Vec<_> = children(installed).collect();
    children(needed).find_map(|(step, needed)| {
        let path = format!("{path}{step}");
        match known.iter().find(|(other, _)| *other == step) {
            Some((_, installed)) => lack_in(needed, installed, &path),
            None if is_open(installed) => None,
            None => Some(format!("the field {}", path.trim_start_matches('.'))),
        }
    })
}

/// The schemas of the fields, items or map values, each with the step that leads to it.
fn children(schema: &JSONSchemaProps) -> impl Iterator<Item = (String, &JSONSchemaProps)> {
    let fields = schema.properties.iter().flatten();
    let items = match &schema.items {
        Some(JSONSchemaPropsOrArray::Schema(items)) => Some(("[]".into(), &**items)),
        _ => None,
    };
    let values = match &schema.additional_properties {
        Some(JSONSchemaPropsOrBool::Schema(values)) => Some((".*".into(), &**values)),
        _ => None,
    };
    (fields.map(|(name, field)| (format!(".{name}"), field)))
        .chain(items)
        .chain(values)
}

#[cfg(test)]
mod tests {
    use kube::CustomResourceExt;
    use serde_json::json;
    use windlass_api::pvpool::Checkout;

    use super::*;

    #[test]
    fn an_older_definition_lacks_something_and_a_newer_one_nothing() {
        let spec = "/schema/openAPIV3Schema/properties/spec/properties";
        let modes = &*format!("{spec}/accessModes/items/enum");
        let cases: [(&str, Value, _); 7] = [
            ("/served", true.into(), None),
            ("/served", false.into(), Some("the version v1alpha1")),
            ("/subresources", json!({}), Some("the status subresource")),
            (spec, json!({}), Some("the field spec.accessModes")),
            (
                &format!("{spec}/claimName/type"),
                "integer".into(),
                Some("the present type of spec.claimName"),
            ),
            (
                modes,
                json!(["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"]),
                Some(r#"the value "ReadWriteOncePod" of spec.accessModes[]"#),
            ),
            (
                &format!("{spec}/poolRef/properties"),
                json!({ "name": { "type": "string" }, "namespace": { "type": "string" }, "newer": {} }),
                None,
            ),
        ];
        for (pointer, value, expected) in cases {
            let mut installed = json!(Checkout::crd());
            *installed["spec"]["versions"][0]
                .pointer_mut(pointer)
                .unwrap() = value;
            let installed = serde_json::from_value(installed).unwrap();
            assert_eq!(lack(&Checkout::crd(), &installed).as_deref(), expected);
        }
    }
}
