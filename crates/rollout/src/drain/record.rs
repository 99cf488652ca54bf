//! What a drain must remember, since the pods that it evicted can't tell it.

use std::time::Duration;

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use serde::{Deserialize, Serialize};
use windlass_health::{
    meta::{is_terminating, uid},
    pod::has_finished,
};
use windlass_runtime::time;

use super::{
    filter::Options,
    mobility::tolerates_cordon,
    progress::{PodRef, Progress, Wait},
    release::controller_uid,
    treatment::{Exemption, Treatment},
};

/// After this many late pods of one controller, evicting more at once would only churn them.
const MOST_RETURNS: usize = 10;

/// How long the next one may stay. It doubles for each after that.
const FIRST_STAY: Duration = Duration::from_secs(10);

/// How much longer a pod is left alone, after so many late ones of its controller.
///
/// Never for good: a scheduler that lags, as after an outage, stops once it learns of the cordon.
fn stay_left(pod: &Pod, returns: usize, now: Timestamp) -> Option<Duration> {
    let doublings = returns.checked_sub(MOST_RETURNS)?.min(16);
    let age = now.duration_since(pod.metadata.creation_timestamp.as_ref()?.0);
    let stay = FIRST_STAY * (1 << doublings);
    Some(stay.saturating_sub(age.try_into().unwrap_or_default())).filter(|left| !left.is_zero())
}

/// What a drain must remember across a restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Record {
    /// When the drain began. The timeout counts from here.
    pub started_at: Timestamp,
    /// The pods that are evicted, or are to be.
    pub targets: Vec<Target>,
}

/// A pod that a drain evicts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Target {
    /// The pod.
    pub pod: PodRef,
    /// The UID of its controller.
    pub controller: Option<String>,
    /// Whether its replacement may come back to the cordoned node.
    pub tolerates_cordon: bool,
    /// Whether it arrived after the drain began.
    pub late: bool,
}

impl Target {
    fn of(pod: &Pod, late: bool) -> Self {
        Self {
            pod: PodRef::of(pod),
            controller: controller_uid(pod),
            tolerates_cordon: tolerates_cordon(pod) && !has_finished(pod),
            late,
        }
    }

    /// Whether the one could be the other's replacement.
    fn is_akin(&self, other: &Self) -> bool {
        self.controller == other.controller
            && self.pod.namespace == other.pod.namespace
            && (self.controller.is_some() || self.pod.name == other.pod.name)
    }
}

impl Record {
    pub(crate) fn new(started_at: Timestamp, targets: Vec<Target>) -> Self {
        Self {
            started_at,
            targets,
        }
    }

    /// Sorts the node's pods, and adds the new targets. A pod that is to be evicted comes out as due.
    pub(super) fn take_in(
        &mut self,
        pods: &[&Pod],
        options: &Options,
        is_first_look: bool,
        now: Timestamp,
    ) -> Progress {
        let mut pods = pods.to_vec();
        pods.sort_by_key(|pod| (&pod.metadata.namespace, &pod.metadata.name));
        let mut progress = Progress::default();
        let mut new = Vec::new();
        for &pod in &pods {
            let target = Target::of(pod, !is_first_look);
            let is_known = self.targets.iter().any(|known| known.pod == target.pod);
            let kin = || {
                self.targets
                    .iter()
                    .filter(|known| !is_known && known.is_akin(&target))
            };
            let stay = stay_left(pod, kin().filter(|known| known.late).count(), now);
            let wait = match options.treatment_at(pod, now) {
                Treatment::Ignore(why) => {
                    progress.ignored.push((target.pod, why));
                    continue;
                }
                _ if target.tolerates_cordon && kin().any(|known| known.tolerates_cordon) => {
                    progress.ignored.push((target.pod, Exemption::CameBack));
                    continue;
                }
                Treatment::Refuse(why) => {
                    progress.refused.push((target.pod, why));
                    continue;
                }
                _ if stay.is_some() => {
                    progress.recheck_after = progress.recheck_after.into_iter().chain(stay).min();
                    progress.waiting.push((target.pod, Wait::KeepsComingBack));
                    continue;
                }
                Treatment::LetFinish => options.reason_to_wait(pod, now),
                Treatment::Evict if is_terminating(pod) => Wait::Terminating,
                Treatment::Evict => Wait::Due,
            };
            let end = match wait {
                Wait::Marked(mark) => mark.end(),
                _ => options.given_up_at(pod),
            };
            let left = end.map(|end| time::until(end, now));
            progress.recheck_after = progress.recheck_after.into_iter().chain(left).min();
            progress.waiting.push((target.pod.clone(), wait));
            new.extend((!is_known).then_some(target));
        }
        self.targets.extend(new);
        let targets = self.targets.iter().map(|target| &target.pod);
        progress.drained = targets
            .filter(|target| pods.iter().all(|pod| uid(*pod) != target.uid))
            .cloned()
            .collect();
        progress
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_pod_that_keeps_coming_back_goes_after_a_pause() {
        let start = Timestamp::UNIX_EPOCH;
        let mut record = Record::new(start, Vec::new());
        let mut look = |index: usize, now| {
            let owner = json!({ "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true });
            let name = format!("web-{index}");
            let metadata = json!({ "namespace": "shop", "name": name, "uid": name, "creationTimestamp": start, "ownerReferences": [owner] });
            let pod: Pod = from_value(json!({ "metadata": metadata })).unwrap();
            let mut progress = record.take_in(&[&pod], &Options::default(), index == 0, now);
            (progress.waiting.remove(0).1, progress.recheck_after)
        };
        for index in 0..=MOST_RETURNS {
            assert_eq!(look(index, start), (Wait::Due, None));
        }
        let next = MOST_RETURNS + 1;
        assert_eq!(look(next, start), (Wait::KeepsComingBack, Some(FIRST_STAY)));
        assert_eq!(look(next, start + FIRST_STAY), (Wait::Due, None));
        assert_eq!(look(next + 1, start).1, Some(2 * FIRST_STAY));
    }
}
