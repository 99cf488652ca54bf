//! What a preview says about one pod.

use k8s_openapi::api::core::v1::Pod;
use windlass_cluster::{Fate, ObjectKey, Placement};
use windlass_health::pod::volumes;

use super::waves::{Eviction, Remark};
use crate::{drain::Wait, text::listing};

pub(super) fn eviction(pod: &Pod, fate: Option<&Fate>) -> Eviction {
    let (to, note) = match fate {
        Some(Fate::Replaced(Placement::Fits(node))) => (Some(node), None),
        Some(Fate::Replaced(Placement::Unknown {
            node, constraint, ..
        })) => (Some(node), Some(format!("not checked: {constraint}"))),
        Some(Fate::Replaced(Placement::NoFit(refusal))) => {
            (None, Some(format!("it fits on no node: {refusal}")))
        }
        Some(Fate::AlreadyReplaced) => (None, Some(Wait::Terminating.to_string())),
        Some(_) => (None, Some("nothing recreates it".into())),
        None => (None, Some("it has finished".into())),
    };
    Eviction {
        pod: key(pod),
        to: to.map(ToString::to_string),
        note,
        surge: false,
    }
}

fn key(pod: &Pod) -> String {
    ObjectKey::of(&pod.metadata).to_string()
}

pub(super) fn remark(pod: &Pod, reason: &impl ToString) -> Remark {
    Remark {
        pod: key(pod),
        reason: reason.to_string(),
    }
}

/// A pod that is left to finish, for that reason.
pub(super) fn finishing(pod: &Pod, why: &Wait) -> Eviction {
    Eviction {
        pod: key(pod),
        to: None,
        note: Some(why.to_string()),
        surge: false,
    }
}

/// The `emptyDir` volumes that go with the pod.
pub(super) fn lost_data(pod: &Pod) -> Option<Remark> {
    let scratch = volumes(pod).filter(|volume| volume.empty_dir.is_some());
    let names = listing(scratch.map(|volume| &volume.name));
    (!names.is_empty()).then(|| remark(pod, &format_args!("emptyDir {names} is deleted")))
}
