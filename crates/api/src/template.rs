use std::collections::BTreeMap;

use k8s_openapi::{
    api::batch::v1::{Job, JobSpec},
    apimachinery::pkg::apis::meta::v1::Time,
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::schema;

/// Metadata for the objects that are made from a template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[schemars(transform = accept_all_metadata)]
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

    // These two are ignored too, but stored fingerprints of templates include them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[builder(skip)]
    creation_timestamp: Option<Time>,

    #[serde(skip_serializing_if = "Option::is_none")]
    #[builder(skip)]
    generate_name: Option<String>,
}

/// Declares the other fields of `ObjectMeta`. They are ignored, but Go clients send them, and
/// templates are often copied from whole objects.
fn accept_all_metadata(schema: &mut Schema) {
    let text = json!({ "type": "string" });
    let time = json!({ "type": "string", "format": "date-time" });
    let number = json!({ "type": "integer", "format": "int64" });
    let list = |items| json!({ "type": "array", "items": items });
    let any = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    let ignored = [
        ("clusterName", &text),
        ("creationTimestamp", &time),
        ("deletionGracePeriodSeconds", &number),
        ("deletionTimestamp", &time),
        ("finalizers", &list(&text)),
        ("generateName", &text),
        ("generation", &number),
        ("managedFields", &list(&any)),
        ("ownerReferences", &list(&any)),
        ("resourceVersion", &text),
        ("selfLink", &text),
        ("uid", &text),
    ];
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for (name, field) in ignored {
            let mut field = field.clone();
            (field["description"], field["nullable"]) = ("Ignored.".into(), true.into());
            properties.insert(name.into(), field);
        }
    }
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

impl From<&Job> for JobTemplate {
    fn from(job: &Job) -> Self {
        let Job { metadata, spec, .. } = job.clone();
        Self {
            metadata: TemplateMetadata {
                name: metadata.name,
                namespace: metadata.namespace,
                labels: metadata.labels.unwrap_or_default(),
                annotations: metadata.annotations.unwrap_or_default(),
                ..TemplateMetadata::default()
            },
            ..spec.unwrap_or_default().into()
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
