//! Names, builds and starts a Job.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use kube::api::ObjectMeta;
use serde_json::{Map, Value, json};
use windlass_api::{JobTemplate, child_name, fingerprint, steps::DO_NOT_DISRUPT};
use windlass_runtime::{Cache, ErrorExt, Key};

/// A valid Job name of at most 63 characters: `stem` for people, and a hash of `run`.
///
/// `run` must tell this run from every other, so include the owner's UID.
pub fn name(stem: &str, run: &[&str]) -> String {
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() {
            c.to_ascii_lowercase()
        } else {
            '-'
        }
    };
    let stem: String = stem.chars().map(plain).collect();
    let stem = Some(stem.trim_matches('-')).filter(|stem| !stem.is_empty());
    child_name(stem.unwrap_or("job"), &fingerprint(json!(run))[..10])
}

/// A Job that is yet to be created.
#[derive(Clone, Debug)]
#[must_use]
pub struct OneOff {
    key: Key,
    metadata: ObjectMeta,
    spec: Map<String, Value>,
}

impl OneOff {
    /// The Job of that template, held by `finalizer`.
    ///
    /// `backoffLimit` defaults to 0 and `restartPolicy` to `Never`: it runs once unless it asks for more.
    pub fn new(key: Key, template: &JobTemplate, finalizer: &str) -> Self {
        let metadata = ObjectMeta {
            name: Some(key.name.clone()),
            namespace: key.namespace.clone(),
            labels: Some(template.metadata.labels.clone()),
            annotations: Some(template.metadata.annotations.clone()),
            finalizers: Some(vec![finalizer.into()]),
            ..ObjectMeta::default()
        };
        let mut job = Self {
            key,
            metadata,
            spec: template.spec.clone(),
        };
        if !job.spec.contains_key("backoffLimitPerIndex") {
            set_default(&mut job.spec, "backoffLimit", 0.into());
        }
        if let Some(pod) = job.pod_spec_mut() {
            set_default(pod, "restartPolicy", "Never".into());
        }
        job
    }

    /// The Job's metadata, for marks of ownership.
    pub fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }

    /// The Job's spec. It is raw, so that the server judges every field of the template.
    pub fn spec_mut(&mut self) -> &mut Map<String, Value> {
        &mut self.spec
    }

    /// The pods' spec, unless the template lacks one. The server will then refuse the Job.
    pub fn pod_spec_mut(&mut self) -> Option<&mut Map<String, Value>> {
        self.spec
            .get_mut("template")?
            .get_mut("spec")?
            .as_object_mut()
    }

    /// Asks node drains to let the Job's pods finish. See [`protect_from_drains`].
    pub fn do_not_disrupt(mut self) -> Self {
        protect_from_drains(&mut self.spec);
        self
    }

    /// The Job as it is sent to the server.
    pub fn manifest(&self) -> Value {
        json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": self.metadata, "spec": self.spec })
    }

    /// Creates the Job, or returns the one that has its name: check that it bears your marks.
    ///
    /// # Errors
    /// If a request fails. A misspelt field in the template is refused with HTTP 400.
    pub async fn start(&self, jobs: &Cache<Job>) -> kube::Result<Arc<Job>> {
        match jobs.create(&self.key, &self.manifest()).await {
            Err(error) if error.is_conflict() => jobs.refresh(&self.key).await?.ok_or(error),
            created => created,
        }
    }
}

/// Annotates the pods of a Job's spec with `windlass.dev/do-not-disrupt`, since an eviction would
/// fail the Job. A value that the spec has already stays.
pub fn protect_from_drains(spec: &mut Map<String, Value>) {
    let path = ["metadata", "annotations", DO_NOT_DISRUPT];
    // A template that is malformed stays so, for the server to refuse.
    let slot = spec.get_mut("template").and_then(|template| {
        path.into_iter().try_fold(template, |parent, key| {
            (parent.is_object() || parent.is_null()).then(|| &mut parent[key])
        })
    });
    if let Some(slot) = slot.filter(|slot| slot.is_null()) {
        *slot = "true".into();
    }
}

fn set_default(fields: &mut Map<String, Value>, key: &str, default: Value) {
    if fields
        .get(key)
        .is_none_or(|value| value.is_null() || value == "")
    {
        fields.insert(key.into(), default);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec_of(spec: &Value) -> Value {
        let template = serde_json::from_value(json!({ "spec": spec })).unwrap();
        let job = OneOff::new(Key::namespaced("shop", "job"), &template, "example.com/a");
        job.do_not_disrupt().manifest()["spec"].take()
    }

    #[test]
    fn a_job_runs_once_and_undisturbed_unless_its_template_says_otherwise() {
        let pod = |mark, policy| json!({ "metadata": { "annotations": { DO_NOT_DISRUPT: mark } }, "spec": { "restartPolicy": policy } });
        assert_eq!(
            spec_of(&json!({ "template": { "spec": {} } })),
            json!({ "backoffLimit": 0, "template": pod("true", "Never") })
        );
        for own in [
            json!({ "backoffLimit": 3, "template": pod("false", "OnFailure") }),
            json!({ "backoffLimitPerIndex": 1, "template": "malformed" }),
        ] {
            assert_eq!(spec_of(&own), own);
        }
    }

    #[test]
    fn a_name_is_valid_and_differs_between_runs() {
        for stem in ["Migrate DB", "", "--", &"é".repeat(100), &"a".repeat(100)] {
            let first = name(stem, &["uid", "1"]);
            let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            assert!(first.len() <= 63 && first.chars().all(is_plain) && !first.starts_with('-'));
            assert_ne!(first, name(stem, &["uid", "2"]));
        }
    }
}
