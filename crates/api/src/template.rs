use std::collections::BTreeMap;

use k8s_openapi::{api::batch::v1::JobSpec, apimachinery::pkg::apis::meta::v1::Time};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::schema;

/// Metadata for the objects that are made from a template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct TemplateMetadata {
    /// The name, where the controller doesn't choose it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub name: Option<String>,

    /// The namespace, where the controller doesn't choose it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(schema::DNS_LABEL))]
    pub namespace: Option<String>,

    /// Labels to copy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::labels")]
    #[builder(default, into)]
    pub labels: BTreeMap<String, String>,

    /// Annotations to copy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::annotations")]
    #[builder(default, into)]
    pub annotations: BTreeMap<String, String>,

    /// Ignored. It is accepted because Go clients send it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[builder(skip)]
    creation_timestamp: Option<Time>,

    /// Ignored. It is accepted because templates are often copied from whole objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    #[builder(skip)]
    generate_name: Option<String>,
}

impl TemplateMetadata {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A Job to create.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct JobTemplate {
    /// The Job's labels and annotations.
    #[serde(default, skip_serializing_if = "TemplateMetadata::is_empty")]
    pub metadata: TemplateMetadata,

    /// The Job's spec: see `kubectl explain job.spec`. It is checked in full when the Job is created.
    // Raw, because the typed schema takes 360 kB, and would drop fields that are newer than we are.
    #[schemars(schema_with = "job_spec")]
    pub spec: Map<String, Value>,
}

impl From<JobSpec> for JobTemplate {
    fn from(spec: JobSpec) -> Self {
        let spec = match json!(spec) {
            Value::Object(fields) => fields,
            _ => Map::new(),
        };
        Self {
            metadata: TemplateMetadata::default(),
            spec,
        }
    }
}

/// Types only the paths that rules check or controllers edit.
fn job_spec(_: &mut SchemaGenerator) -> Schema {
    let open = |description: &str, required: &[&str], properties: Value| {
        json!({
            "description": description,
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": true,
            "required": required,
            "properties": properties,
        })
    };
    let volume = open(
        "A volume.",
        &["name"],
        json!({
            "name": { "description": "The name that mounts refer to.", "type": "string", "maxLength": 63 },
            "persistentVolumeClaim": open("The claim to mount.", &[], json!({})),
        }),
    );
    let pod = open(
        "The pods' spec: see `kubectl explain pod.spec`.",
        &["containers"],
        json!({
            "restartPolicy": { "description": "Defaults to Never.", "type": "string", "maxLength": 16 },
            "volumes": { "description": "The pods' volumes.", "type": "array", "maxItems": 256, "items": volume },
            "containers": {
                "description": "The pods' containers.",
                "type": "array",
                "minItems": 1,
                "maxItems": 64,
                "items": open("A container.", &[], json!({})),
            },
        }),
    );
    json_schema!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "required": ["template"],
        "properties": {
            "activeDeadlineSeconds": {
                "description": "How long the Job may run before it fails.",
                "type": "integer",
                "format": "int64",
                "minimum": 1,
            },
            "backoffLimit": {
                "description": "How often a failed pod is replaced.",
                "type": "integer",
                "format": "int32",
                "maximum": i32::MAX,
                "minimum": 0,
            },
            "template": open("The Job's pods.", &["spec"], json!({ "spec": pod })),
        },
    })
}
