//! The annotations and labels by which a pod asks not to be evicted.

use std::fmt;

use k8s_openapi::{
    api::core::v1::Pod,
    jiff::{SignedDuration, Timestamp},
};
use kube::ResourceExt;
use windlass_health::pod::DO_NOT_DISRUPT;

const KARPENTER: &str = "karpenter.sh/do-not-disrupt";
const AUTOSCALER: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const CLUSTER_API: &str = "cluster.x-k8s.io/drain";

/// A pod's request to be left to finish. It displays as the annotation or label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mark {
    /// The annotation [`DO_NOT_DISRUPT`], which the Jobs of steps and pools have.
    Windlass,
    /// The annotation `karpenter.sh/do-not-disrupt: "true"`.
    Karpenter,
    /// The same annotation with a duration, which counts from the pod's start and ends at this time.
    KarpenterUntil(Timestamp),
    /// The annotation `cluster-autoscaler.kubernetes.io/safe-to-evict: "false"`.
    ClusterAutoscaler,
    /// The label `cluster.x-k8s.io/drain: wait-completed`.
    ClusterApi,
}

impl Mark {
    /// The mark that protects the pod at that time. One that never ends comes first.
    pub(super) fn of(pod: &Pod, now: Timestamp) -> Option<Self> {
        let annotation = |key| pod.annotations().get(key).map(String::as_str);
        if annotation(DO_NOT_DISRUPT) == Some("true") {
            Some(Self::Windlass)
        } else if annotation(KARPENTER) == Some("true") {
            Some(Self::Karpenter)
        } else if annotation(AUTOSCALER) == Some("false") {
            Some(Self::ClusterAutoscaler)
        } else if cluster_api_label(pod) == Some("wait-completed") {
            Some(Self::ClusterApi)
        } else {
            let duration: SignedDuration = annotation(KARPENTER)?.parse().ok()?;
            let started = pod
                .status
                .as_ref()
                .and_then(|status| status.start_time.as_ref());
            let start = started.or(pod.metadata.creation_timestamp.as_ref())?;
            let end = start.0.checked_add(duration).unwrap_or(Timestamp::MAX);
            (duration.is_positive() && now < end).then_some(Self::KarpenterUntil(end))
        }
    }

    /// When the protection ends by itself.
    pub(crate) fn end(self) -> Option<Timestamp> {
        match self {
            Self::KarpenterUntil(end) => Some(end),
            _ => None,
        }
    }
}

/// Whether the pod has Cluster API's request to be left on the node.
pub(super) fn asks_to_stay(pod: &Pod) -> bool {
    cluster_api_label(pod) == Some("skip")
}

fn cluster_api_label(pod: &Pod) -> Option<&str> {
    pod.labels().get(CLUSTER_API).map(String::as_str)
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Windlass => f.write_str(DO_NOT_DISRUPT),
            Self::Karpenter => f.write_str(KARPENTER),
            Self::KarpenterUntil(end) => write!(f, "{KARPENTER} until {end}"),
            Self::ClusterAutoscaler => write!(f, "{AUTOSCALER}=false"),
            Self::ClusterApi => write!(f, "{CLUSTER_API}=wait-completed"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::drain::{Exemption, Options, Record, Treatment, Wait};

    const START: &str = "2026-01-01T00:00:00Z";

    fn pod(place: &str, key: &str, value: &str) -> Value {
        let owner = json!({ "kind": "Job", "controller": true });
        json!({
            "metadata": { place: { key: value }, "ownerReferences": [owner] },
            "status": { "startTime": START },
        })
    }

    #[test]
    fn marks_are_honoured_unless_they_are_overridden() {
        let overriding = Options {
            override_marks: true,
            ..Options::default()
        };
        let stays = Treatment::Ignore(Exemption::Marked);
        for (place, key, value, expected) in [
            (
                "annotations",
                "windlass.dev/do-not-disrupt",
                "true",
                Treatment::LetFinish,
            ),
            (
                "annotations",
                "karpenter.sh/do-not-disrupt",
                "true",
                Treatment::LetFinish,
            ),
            ("annotations", KARPENTER, "false", Treatment::Evict),
            (
                "annotations",
                "cluster-autoscaler.kubernetes.io/safe-to-evict",
                "false",
                Treatment::LetFinish,
            ),
            ("annotations", AUTOSCALER, "true", Treatment::Evict),
            (
                "labels",
                "cluster.x-k8s.io/drain",
                "wait-completed",
                Treatment::LetFinish,
            ),
            ("labels", CLUSTER_API, "skip", stays),
        ] {
            let mut marked = pod(place, key, value);
            let running = from_value(marked.clone()).unwrap();
            assert_eq!(Options::default().treatment(&running), expected, "{marked}");
            assert_eq!(overriding.treatment(&running), Treatment::Evict, "{marked}");

            marked["status"]["phase"] = "Succeeded".into();
            let finished = Options::default().treatment(&from_value(marked).unwrap());
            assert_eq!(
                finished,
                if expected == stays {
                    stays
                } else {
                    Treatment::Evict
                }
            );
        }
    }

    #[test]
    fn a_mark_with_a_duration_wakes_the_drain_when_it_ends() {
        let pod: Pod = from_value(pod("annotations", KARPENTER, "1h30m")).unwrap();
        let after =
            |minutes| START.parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minutes);
        let look =
            |now| Record::new(now, Vec::new()).take_in(&[&pod], &Options::default(), true, now);
        let early = look(after(89));
        assert_eq!(
            early.waiting[0].1,
            Wait::Marked(Mark::KarpenterUntil(after(90)))
        );
        assert_eq!(early.recheck_after, Some(std::time::Duration::from_mins(1)));
        assert_eq!(look(after(90)).waiting[0].1, Wait::Due);
    }
}
