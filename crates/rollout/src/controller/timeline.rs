//! The Events that tell, on a Node, what is done to it.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use windlass_api::navarchos::{NodeReplacement, NodeReplacementStatus, Phase, Stage, Work};
use windlass_conditions::Summary;
use windlass_health::meta::controller;
use windlass_runtime::Events;

use super::jobs::{self, Role};
use crate::{hold::DEFERRED, text::listing};

pub(super) struct Entry {
    is_warning: bool,
    reason: &'static str,
    note: String,
}

impl Entry {
    fn normal(reason: &'static str, note: String) -> Self {
        Self {
            is_warning: false,
            reason,
            note,
        }
    }

    fn warning(reason: &'static str, note: String) -> Self {
        Self {
            is_warning: true,
            reason,
            note,
        }
    }

    /// `is_again` says that someone had lifted the cordon.
    pub(super) fn cordoned(replacement: &NodeReplacement, is_again: bool) -> Self {
        let who = author(replacement);
        if is_again {
            let note = format!(
                "the node was uncordoned while {who} works on it, and is cordoned again. Delete that to stop the work"
            );
            Self::warning("CordonedAgain", note)
        } else {
            Self::normal("Cordoned", format!("cordoned by {who}"))
        }
    }

    pub(super) fn reopened(replacement: &NodeReplacement) -> Self {
        Self::normal("Reopened", format!("uncordoned by {}", author(replacement)))
    }

    pub(super) fn record(&self, events: &Events, node: &Node) {
        if self.is_warning {
            events.warning(node, self.reason, &self.note);
        } else {
            events.normal(node, self.reason, &self.note);
        }
    }
}

fn author(replacement: &NodeReplacement) -> String {
    match controller(replacement) {
        Some(owner) => format!("{} {}", owner.kind, owner.name),
        None => format!("NodeReplacement {}", replacement.name_any()),
    }
}

/// What the step from the replacement's status to `next` deserves. No I/O.
pub(super) fn entries(replacement: &NodeReplacement, next: &NodeReplacementStatus) -> Vec<Entry> {
    // A status that comes back from a backup is no news.
    let (Some(last), Some(summary)) = (
        (replacement.status.as_ref()).filter(|last| last.observed_uid == next.observed_uid),
        Summary::read(&next.conditions),
    ) else {
        return Vec::new();
    };
    let (who, message, mut entries) = (author(replacement), &summary.message, Vec::new());
    if let (Some(before), Some(after), Phase::InProgress) = (&last.work, &next.work, next.phase) {
        // A budget blocks one pod after another, and that is one piece of news.
        let is_new = |reason: &String| last.failed_pods.iter().all(|pod| pod.reason != *reason);
        if next.failed_pods.iter().any(|pod| is_new(&pod.reason)) {
            let pods = next
                .failed_pods
                .iter()
                .map(|pod| format!("{} ({})", pod.name, pod.reason));
            entries.push(Entry::warning(
                "DrainBlocked",
                format!("waiting for {}", listing(pods)),
            ));
        }
        if (before.stage, after.stage) == (Stage::Draining, Stage::Drained) {
            let note = format!(
                "drained by {who}. Pods evicted: {}",
                next.evicted_pods_count
            );
            entries.push(Entry::normal("Drained", note));
        }
        entries.extend(of_jobs(before, after));
    }
    let said = Summary::read(&last.conditions).map(|last| last.reason);
    entries.extend(match (last.phase, next.phase) {
        (Phase::InProgress, Phase::InProgress) if summary.reason == "Paused" => (said.as_deref()
            != Some("Paused"))
        .then(|| Entry::normal("Paused", format!("{who}: {message}"))),
        (Phase::InProgress, Phase::New) => {
            Some(Entry::normal(DEFERRED, format!("{who}: {message}")))
        }
        (Phase::InProgress, Phase::Failed) => {
            Some(Entry::warning("RolloutFailed", format!("{who}: {message}")))
        }
        (Phase::New | Phase::InProgress | Phase::Failed, Phase::Completed)
            if summary.reason == NodeReplacement::SKIPPED =>
        {
            Some(Entry::normal(
                NodeReplacement::SKIPPED,
                format!("{who}: {message}"),
            ))
        }
        _ => None,
    });
    entries
}

fn of_jobs(before: &Work, after: &Work) -> Option<Entry> {
    // The outcome of `beforeDrain` is news enough, and it may run every minute.
    let role = Role::at(before.stage).filter(|role| *role != Role::BeforeDrain)?;
    let (earlier, record) = (role.record(before)?, role.record(after)?);
    let job = format!("{} Job {}", role.field(), jobs::key(record));
    if after.stage == Stage::Rebooting {
        Some(Entry::normal(
            "Rebooting",
            format!("{job} has ended, and the node must come back with a new boot ID"),
        ))
    } else if after.stage > before.stage && !after.node_deleted {
        Some(Entry::normal(
            "JobSucceeded",
            format!("{job} has succeeded"),
        ))
    } else {
        (earlier.uid.is_none() && record.uid.is_some())
            .then(|| Entry::normal("JobStarted", format!("{job} has started")))
    }
}
