use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

/// A CRD whose `spec` has this schema, in YAML.
pub(crate) fn widget(spec: &str) -> CustomResourceDefinition {
    let text = format!("spec: {spec}");
    let properties: Value = windlass_manifests::parse(text.as_bytes())
        .unwrap()
        .remove(0)
        .object;
    serde_json::from_value(json!({
        "metadata": { "name": "widgets.example.com" },
        "spec": {
            "group": "example.com",
            "names": { "kind": "Widget", "plural": "widgets", "shortNames": ["wd"] },
            "scope": "Namespaced",
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "subresources": { "status": {} },
                "schema": { "openAPIV3Schema": { "type": "object", "properties": properties } },
            }],
        },
    }))
    .unwrap()
}
