//! One manifest, checked and with its fingerprints. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::GroupVersionKind;
use serde_json::{Value, json};
use windlass_api::{fingerprint, steps::StepObject};
use windlass_health::name::is_dns_label;
use windlass_runtime::Key;

use crate::{
    accessor::Accessor,
    manifest,
    marks::Marks,
    path::{FieldPath, PathError},
    reference::{self, id_of},
};

/// How other installers are told to leave an object: the annotation, and a word of its value.
const KEEP_MARKS: [(&str, &str); 4] = [
    ("helm.sh/resource-policy", "keep"),
    ("argocd.argoproj.io/sync-options", "Prune=false"),
    ("argocd.argoproj.io/sync-options", "Delete=false"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
];

pub(crate) struct Content {
    /// As JSON, which takes a tenth of the memory.
    manifest: Box<str>,
    pub(crate) gvk: GroupVersionKind,
    pub(crate) name: String,
    /// The manifest's or the default. Only discovery knows whether the kind has namespaces.
    pub(crate) namespace: Option<String>,
    /// Tells the object from all others.
    pub(crate) id: String,
    /// Of everything. It goes on the object, which only those who can read it see.
    pub(crate) hash: String,
    /// Of everything but Secrets' values. It goes into the status.
    pub(crate) public_hash: String,
    pub(crate) has_secret: bool,
    /// Whether a field is empty, so that a controller may be meant to fill it.
    pub(crate) has_blanks: bool,
    /// Whether an annotation asks that the object is never deleted.
    pub(crate) asks_to_stay: bool,
    /// The fields that an annotation leaves to others.
    pub(crate) own_ignored: Vec<FieldPath>,
    pub(crate) pods: Pods,
}

/// What a spec's pod template says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pods {
    None,
    Plain,
    /// They have an account of their own, and so may change the cluster.
    WithAccount,
}

impl Pods {
    pub(crate) fn of(template: Option<&Value>) -> Self {
        match template.map(|template| &template["spec"]) {
            Some(pod) if pod["serviceAccountName"].is_string() => Self::WithAccount,
            Some(pod) if pod["containers"].is_array() => Self::Plain,
            _ => Self::None,
        }
    }
}

impl Content {
    pub(crate) fn new(
        mut object: StepObject,
        default_namespace: Option<&str>,
        marks: &Marks,
    ) -> Result<Self, String> {
        let gvk = (object.group_version_kind()).map_err(|error| error.to_string())?;
        let name = object.name().map_err(|error| error.to_string())?.to_owned();
        let namespace = object.namespace().or(default_namespace).map(String::from);
        check_address(&name, namespace.as_deref())?;
        let annotations = object.labels().and(object.annotations());
        let annotations = annotations.map_err(|error| error.to_string())?;
        // Each run of a hook replaces the last, whatever else it says.
        let is_hook = |key: &&str| gvk.kind == "Job" && annotations.contains_key(*key);
        let asks_to_stay = !["helm.sh/hook", "argocd.argoproj.io/hook"]
            .iter()
            .any(is_hook)
            && has_keep_mark(&annotations);
        let ignored = annotations
            .get(&marks.ignore_annotation)
            .into_iter()
            .flat_map(|own| own.split(','));
        let ignored = ignored
            .map(|path| path.trim().parse())
            .collect::<Result<_, PathError>>();
        let own_ignored =
            ignored.map_err(|error| format!("{}: {error}", marks.ignore_annotation))?;
        manifest::normalize(&mut object, &gvk, marks);

        let pods = Pods::of(object.get_raw(&FieldPath::of(["spec", "template"])));
        let mut content = Value::Array(vec![json!(namespace), Value::Object(object.0)]);
        let (text, has_blanks) = (content[1].to_string(), manifest::has_blanks(&content[1]));
        let hash = fingerprint(content.clone());
        let has_secret = manifest::redact(&mut content);
        Ok(Self {
            manifest: text.into(),
            id: id_of(&gvk.group, &gvk.kind, namespace.as_deref(), &name),
            public_hash: if has_secret {
                fingerprint(content)
            } else {
                hash.clone()
            },
            gvk,
            name,
            namespace,
            hash,
            has_secret,
            has_blanks,
            asks_to_stay,
            own_ignored,
            pods,
        })
    }

    /// The same workload, with one more annotation on its pods.
    pub(crate) fn annotating_pods(
        &self,
        key: &str,
        value: &str,
        marks: &Marks,
    ) -> Result<Self, String> {
        let mut manifest = self.manifest();
        pod_annotation(key).put(&mut manifest.0, Some(value.into()));
        Self::new(manifest, self.namespace.as_deref(), marks)
    }

    /// It has no namespace.
    pub(crate) fn manifest(&self) -> StepObject {
        serde_json::from_str(&self.manifest).unwrap_or_default()
    }

    pub(crate) fn key(&self) -> Key {
        Key {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.manifest.len()
    }

    /// What it counts towards limits on memory, with the metadata that the server adds.
    pub(crate) fn weight(&self) -> usize {
        self.bytes() + 2048
    }

    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.gvk.group == group && self.gvk.kind == kind
    }

    pub(crate) fn is_job(&self) -> bool {
        self.is("batch", "Job")
    }

    /// The reference that is recorded before the object is first applied.
    pub(crate) fn intent(&self) -> ObjectReference {
        reference::to(&self.gvk, self.namespace.as_deref(), &self.name)
    }
}

/// Whether one of these annotations is one by which Helm, Argo CD or Flux is told never to delete an object.
pub fn has_keep_mark(annotations: &BTreeMap<String, String>) -> bool {
    let has_mark = |(key, word): &(&str, &str)| {
        let mut words = annotations
            .get(*key)
            .into_iter()
            .flat_map(|own| own.split(','));
        words.any(|own| own.trim().eq_ignore_ascii_case(word))
    };
    KEEP_MARKS.iter().any(has_mark)
}

pub(crate) fn pod_annotation(key: &str) -> FieldPath {
    FieldPath::of(["spec", "template", "metadata", "annotations", key])
}

/// What can't be put into a URL could be recorded, but never applied or confirmed to be gone.
pub(crate) fn check_address(name: &str, namespace: Option<&str>) -> Result<(), String> {
    if name.contains(['/', '%']) || [".", ".."].contains(&name) {
        return Err(format!("{name:?} can't be the name of an object"));
    }
    match namespace {
        Some(namespace) if !namespace.is_empty() && !is_dns_label(namespace) => {
            Err(format!("{namespace:?} can't be the name of a namespace"))
        }
        _ => Ok(()),
    }
}
