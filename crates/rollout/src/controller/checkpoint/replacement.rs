//! The checkpoint of a replacement.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use windlass_api::navarchos::{NodeReplacement, NodeRollout, Phase, Stage, Work};
use windlass_conditions::Summary;
use windlass_health::meta::controller_of_kind;

use super::{annotation, rollout::original_uid};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::controller) struct ReplacementCheckpoint {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(in crate::controller) rollout: Option<Membership>,
    pub(in crate::controller) phase: Phase,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(in crate::controller) work: Option<Work>,
    /// How it ended, or that it found no node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(in crate::controller) outcome: Option<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(in crate::controller) completion_timestamp: Option<Time>,
    /// Whether it failed, and its node still had our cordon.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(in crate::controller) keeps_cordon: bool,
}

/// The rollout that made a replacement.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::controller) struct Membership {
    pub(in crate::controller) name: String,
    /// The rollout's first UID, which a restore keeps and a namesake lacks.
    pub(in crate::controller) uid: String,
    pub(in crate::controller) link: Link,
}

/// Tells a replacement that lost its owner reference in a restore from one that was orphaned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::controller) enum Link {
    Owned,
    /// It was restored, and its rollout has yet to adopt it.
    Restored,
    /// Its rollout was deleted with `--cascade=orphan`. No rollout adopts it.
    Orphaned,
}

impl Membership {
    pub(in crate::controller) fn of(rollout: &NodeRollout, link: Link) -> Self {
        Self {
            name: rollout.name_any(),
            uid: original_uid(rollout).to_owned(),
            link,
        }
    }
}

impl ReplacementCheckpoint {
    pub(in crate::controller) fn read(replacement: &NodeReplacement) -> Option<Self> {
        annotation::read(replacement)
    }

    pub(in crate::controller) fn write(&self, replacement: &mut NodeReplacement) {
        annotation::write(replacement, self);
    }

    /// The checkpoint of a restored replacement that has yet to get its status back.
    pub(in crate::controller) fn pending(replacement: &NodeReplacement) -> Option<Self> {
        let observed = replacement
            .status
            .as_ref()
            .and_then(|status| status.observed_uid.as_ref());
        match observed {
            Some(_) if observed == replacement.metadata.uid.as_ref() => None,
            // Its rollout has just created it.
            None if controller_of_kind::<NodeRollout>(replacement).is_some() => None,
            _ => Self::read(replacement),
        }
    }

    /// The checkpoint of the present status. `rollout` is the replacement's owner, if that exists.
    pub(in crate::controller) fn of(
        replacement: &NodeReplacement,
        rollout: Option<&NodeRollout>,
        has_cordon: bool,
    ) -> Self {
        let earlier = || {
            let mut membership = Self::read(replacement)?.rollout?;
            if membership.link == Link::Owned
                && controller_of_kind::<NodeRollout>(replacement).is_none()
            {
                membership.link = Link::Orphaned;
            }
            Some(membership)
        };
        let phase = replacement.phase();
        let has_outcome =
            matches!(phase, Phase::Completed | Phase::Failed) || replacement.node_uid().is_none();
        Self {
            rollout: rollout
                .map(|rollout| Membership::of(rollout, Link::Owned))
                .or_else(earlier),
            phase,
            work: replacement
                .work()
                .map(|work| for_checkpoint(replacement, work.clone())),
            outcome: Summary::read(replacement.conditions()).filter(|_| has_outcome),
            completion_timestamp: replacement
                .status
                .as_ref()
                .and_then(|status| status.completion_timestamp.clone()),
            keeps_cordon: phase == Phase::Failed && has_cordon,
        }
    }
}

/// Leaves out what a restore makes void or can find out again, since each change costs a write.
fn for_checkpoint(replacement: &NodeReplacement, mut work: Work) -> Work {
    (work.since, work.restored) = (Time(Timestamp::UNIX_EPOCH), false);
    work.evictions.retain(|pod| pod.tolerates_cordon);
    if let Some(job) = &mut work.job {
        job.uid = None;
    }
    // These Jobs only ask, so after a restore they run again.
    (work.before_drain, work.ask_again_at) = (None, None);
    match (&mut work.verify, replacement.phase()) {
        (Some(job), Phase::Failed) => job.uid = None,
        (job, _) => *job = None,
    }
    match replacement.phase() {
        Phase::Completed => {
            work.evictions.clear();
            work.workloads.clear();
            work.daemon_sets.clear();
            work.volumes.clear();
        }
        Phase::InProgress if !work.node_deleted => {
            if work.stage >= Stage::Reopening && replacement.spec.procedure.uncordon {
                (work.stage, work.reopened) = (Stage::Reopening, false);
            } else if work.stage == Stage::Asking || work.skipped {
                (work.stage, work.skipped) = (Stage::Asking, false);
            } else if work.job.is_none() {
                // The node is still cordoned, so a look at it shows how far the drain has come.
                work.stage = Stage::Draining;
            } else if work.stage == Stage::Testing {
                work.stage = Stage::Verifying;
            }
        }
        _ => {}
    }
    work
}
