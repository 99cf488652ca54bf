//! Takes a pod out of its `ReplicaSet`, and puts it back.
//!
//! Without the label `pod-template-hash`, the set lets go of the pod and starts another. The pod
//! stays in its Services and its budget, and the Deployment is never edited.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::{
    api::{apps::v1::ReplicaSet, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass_health::meta::{controller, is_terminating};
use windlass_runtime::ErrorExt;

/// The annotation of a pod that is being replaced before its eviction. Its JSON has what is needed
/// to put the pod back into its `ReplicaSet`.
pub const SURGED: &str = "windlass.dev/surged";

pub(crate) const HASH: &str = "pod-template-hash";

/// Where a released pod came from. It is written along with the release, so a restart finds it.
///
/// Whoever can forge it could set the same label and owner references themselves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Release {
    pub(crate) hash: String,
    pub(crate) replica_set: Parent,
    pub(crate) deployment: Parent,
    /// The `NodeReplacement` whose drain released it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub(crate) name: String,
    pub(crate) uid: String,
}

impl Parent {
    pub(crate) fn of(owner: &OwnerReference) -> Self {
        Self {
            name: owner.name.clone(),
            uid: owner.uid.clone(),
        }
    }

    pub(crate) fn reference(&self, kind: &str) -> OwnerReference {
        OwnerReference {
            api_version: "apps/v1".into(),
            kind: kind.into(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            ..OwnerReference::default()
        }
    }
}

/// The pod's labels, with the one that a release has taken off.
pub(super) fn labels_in_its_set(pod: &Pod) -> Cow<'_, BTreeMap<String, String>> {
    let mut labels = Cow::Borrowed(pod.labels());
    if let Some(release) = Release::on(pod) {
        labels.to_mut().insert(HASH.into(), release.hash);
    }
    labels
}

impl Release {
    /// The pod's release, if it is out of its set.
    pub(crate) fn on(pod: &Pod) -> Option<Self> {
        let text = pod.annotations().get(SURGED)?;
        serde_json::from_str(text)
            .ok()
            .filter(|_| !pod.labels().contains_key(HASH))
    }

    /// Releases exactly this version of the pod.
    pub(super) async fn apply(&self, client: &Client, pod: &Pod) -> kube::Result<()> {
        let mark = json!(self).to_string();
        // So that deleting the Deployment deletes the pod, even if we never come back.
        let mut owners = self.other_owners(pod);
        owners.push(self.deployment.reference("Deployment"));
        match relabel(client, pod, None, Some(&mark), &owners).await {
            // Some clusters let only those change owner references who may delete the pod.
            Err(error) if error.code() == Some(403) => {
                relabel(client, pod, None, Some(&mark), pod.owner_references()).await
            }
            outcome => outcome,
        }
    }

    /// Puts exactly this version of the pod back. Its set then has one pod too many, and deletes
    /// one that isn't ready before one that is.
    pub(crate) async fn undo(&self, client: &Client, pod: &Pod) -> kube::Result<()> {
        let namespace = pod.namespace().unwrap_or_default();
        let sets = Api::<ReplicaSet>::namespaced(client.clone(), &namespace);
        let set = sets.get_metadata_opt(&self.replica_set.name).await?;
        let mut owners = self.other_owners(pod);
        if set.is_none_or(|set| is_terminating(&set)) && controller(pod).is_none() {
            // Nothing would adopt it. With its old owner, the garbage collector takes it.
            owners.push(OwnerReference {
                controller: Some(true),
                ..self.replica_set.reference("ReplicaSet")
            });
        }
        relabel(client, pod, Some(&self.hash), None, &owners).await
    }

    fn other_owners(&self, pod: &Pod) -> Vec<OwnerReference> {
        let mut owners = pod.owner_references().to_vec();
        owners.retain(|owner| owner.uid != self.deployment.uid);
        owners
    }
}

/// The UID of the pod's controller, or of the one that it was released from.
pub(super) fn controller_uid(pod: &Pod) -> Option<String> {
    let own = controller(pod).map(|owner| owner.uid.clone());
    own.or_else(|| Some(Release::on(pod)?.replica_set.uid))
}

/// A pod that is gone is no error.
async fn relabel(
    client: &Client,
    pod: &Pod,
    hash: Option<&str>,
    mark: Option<&str>,
    owners: &[OwnerReference],
) -> kube::Result<()> {
    let patch = json!({ "metadata": {
        "resourceVersion": pod.resource_version(),
        "labels": { HASH: hash },
        "annotations": { SURGED: mark },
        "ownerReferences": owners,
    } });
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let (name, params) = (pod.name_any(), PatchParams::default());
    match pods.patch(&name, &params, &Patch::Merge(patch)).await {
        Err(error) if error.is_not_found() => Ok(()),
        outcome => outcome.map(drop),
    }
}
