use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass_runtime::Key;

/// The field manager, and the keys with which a controller marks what its steps make.
///
/// They are stored on those objects, so never change them for a controller that is in use.
#[derive(Clone, Debug)]
#[must_use]
pub struct Marks {
    pub(crate) field_manager: String,
    pub(crate) owner_annotation: String,
    pub(crate) owner_label: String,
    pub(crate) content_annotation: String,
    pub(crate) adopted_annotation: String,
    pub(crate) resume_annotation: String,
    pub(crate) teardown_annotation: String,
    pub(crate) ignore_annotation: String,
    pub(crate) restart_annotation: String,
    pub(crate) revision_annotation: String,
    pub(crate) job_finalizer: String,
}

impl Marks {
    /// Keys under `prefix`, a domain of yours: the label `owner`, the annotations `ownerRef`,
    /// `content-hash`, `adopted`, `resume`, `restart-on` and `revision`, and the Job finalizer
    /// `job-result`. Users can set the annotation `teardown` on an owner to `skip-pre-delete` or `orphan`,
    /// and `ignore-fields` on a manifest.
    pub fn new(prefix: &str, field_manager: impl Into<String>) -> Self {
        Self {
            field_manager: field_manager.into(),
            owner_annotation: format!("{prefix}/ownerRef"),
            owner_label: format!("{prefix}/owner"),
            content_annotation: format!("{prefix}/content-hash"),
            adopted_annotation: format!("{prefix}/adopted"),
            resume_annotation: format!("{prefix}/resume"),
            teardown_annotation: format!("{prefix}/teardown"),
            ignore_annotation: format!("{prefix}/ignore-fields"),
            restart_annotation: format!("{prefix}/restart-on"),
            revision_annotation: format!("{prefix}/revision"),
            job_finalizer: format!("{prefix}/job-result"),
        }
    }

    /// Names the owner in this annotation instead.
    pub fn with_owner_annotation(mut self, key: impl Into<String>) -> Self {
        self.owner_annotation = key.into();
        self
    }

    pub(crate) fn stamp(&self, metadata: &mut ObjectMeta, owner: &Owner) {
        let labels = metadata.labels.get_or_insert_default();
        labels.insert(self.owner_label.clone(), owner.uid.clone());
        let annotations = metadata.annotations.get_or_insert_default();
        annotations.insert(self.owner_annotation.clone(), json!(owner).to_string());
    }

    /// The owner that an object names.
    pub fn owner_of(&self, object: &impl Resource) -> Option<Owner> {
        serde_json::from_str(object.annotations().get(&self.owner_annotation)?).ok()
    }
}

/// The resource whose step made an object.
///
/// It isn't a native owner reference. That can't cross namespaces, and would let the garbage
/// collector remove everything at once, before the teardown has run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Owner {
    /// Its group and version.
    #[serde(default)]
    pub api_version: String,
    /// Its kind.
    #[serde(default)]
    pub kind: String,
    /// Its namespace, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    #[serde(default)]
    pub name: String,
    /// Its identity.
    pub uid: String,
}

impl Owner {
    pub(crate) fn of<K: Resource<DynamicType = ()>>(object: &K) -> Self {
        Self {
            api_version: K::api_version(&()).into(),
            kind: K::kind(&()).into(),
            namespace: object.namespace(),
            name: object.name_any(),
            uid: object.uid().unwrap_or_default(),
        }
    }

    /// Whether it is of that kind.
    pub fn is<K: Resource<DynamicType = ()>>(&self) -> bool {
        self.kind == K::kind(&()) && self.api_version == K::api_version(&())
    }

    /// Whether both have the same kind and name. Only one of them can exist at a time.
    pub(crate) fn is_namesake_of(&self, other: &Self) -> bool {
        let [group, other_group] = [self, other].map(|owner| owner.api_version.split('/').next());
        (group, &self.kind, self.key()) == (other_group, &other.kind, other.key())
    }

    /// Where to find it.
    pub fn key(&self) -> Key {
        Key {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }
}

/// Such as `Task shop/web`.
impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.key())
    }
}
