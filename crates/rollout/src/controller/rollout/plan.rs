//! The status of a rollout, from what was observed. No I/O.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use windlass_api::navarchos::{NodeRollout, NodeRolloutStatus, Phase, SelectedNode};
use windlass_conditions::Summary;
use windlass_runtime::{ErrorExt, time::seconds_after};

use super::cadence::is_large;
use crate::{
    controller::{
        checkpoint::{PATIENCE, after_restore},
        report::retry_request,
        roster::{ERROR_FILTERING, Entry, Roster},
    },
    hold::Hold,
    marks::RETRY,
    status::{Finding, Merge, RolloutResult, WrittenOnce, on_the_wire},
    text::{listing, shortened},
    window::Gate,
};

pub(super) const ERROR_CREATING: &str = "ErrorCreatingNodeReplacements";

/// Navarchos's 48 hours.
const DEFAULT_TTL_SECONDS: u32 = 172_800;

type Merged = Result<NodeRolloutStatus, WrittenOnce>;

/// Why the replacements aren't all there.
pub(super) struct Trouble(Summary);

impl Trouble {
    pub(super) fn lasting(reason: &str, message: String) -> Self {
        Self(Summary::stalled(reason, message))
    }

    pub(super) fn of(reason: &str, error: &kube::Error) -> Self {
        Self(Summary::waiting(reason, error.describe()).stalled_if(error.is_refusal()))
    }

    fn finding(&self) -> Finding {
        Finding::reason(&self.0.reason).with_error(&self.0.message)
    }
}

pub(super) fn unresolved(rollout: &NodeRollout, trouble: &Trouble, now: Timestamp) -> Merged {
    let result = RolloutResult {
        created: Some(trouble.finding()),
        ..RolloutResult::default()
    };
    merge(rollout, &result, &trouble.0, now)
}

/// For a rollout whose spec selects no node.
pub(super) fn refused(rollout: &NodeRollout, message: String, now: Timestamp) -> Merged {
    let mut status = unresolved(rollout, &Trouble::lasting(ERROR_FILTERING, message), now)?;
    status.observed_retry = retry_request(rollout);
    Ok(status)
}

/// For a rollout that is restored from a backup, at which time it may have been completed.
pub(super) fn restored(
    rollout: &NodeRollout,
    selected: Vec<SelectedNode>,
    completion: Option<Timestamp>,
    now: Timestamp,
) -> Merged {
    let mut rollout = rollout.clone();
    let status = resolved(&rollout, selected, now)?;
    let status = rollout.status.insert(status);
    let Some(completion) = completion else {
        return Ok(status.clone());
    };
    let tally = tally(
        status.replacements_completed_count,
        status.replacements_created_count,
    );
    let mut result = RolloutResult {
        created: Some(Finding::reason("CreatedNodeReplacements")),
        ..RolloutResult::default()
    };
    let summary = complete(&mut result, &tally, completion);
    merge(&rollout, &result, &summary, now)
}

fn tally(completed: usize, all: usize) -> String {
    format!("{completed} of {all} nodes are completed")
}

fn complete(result: &mut RolloutResult, tally: &str, at: Timestamp) -> Summary {
    result.phase = Some(Phase::Completed);
    result.completion_timestamp = Some(at);
    result.in_progress = Some(Finding::reason("ReplacementsCompleted").with_error(tally));
    Summary::ready("Completed", tally)
}

pub(super) fn resolved(
    rollout: &NodeRollout,
    selected: Vec<SelectedNode>,
    now: Timestamp,
) -> Merged {
    let names = selected.iter().map(|node| node.name.clone()).collect();
    let result = RolloutResult {
        replacements_created: Some(names),
        ..RolloutResult::default()
    };
    let mut status = merge(
        rollout,
        &result,
        &Summary::waiting("Progressing", "creating the replacements"),
        now,
    )?;
    status.selected_nodes = selected;
    Ok(status)
}

pub(super) fn progress(
    rollout: &NodeRollout,
    roster: &Roster,
    trouble: Option<&Trouble>,
    slot_holders: &BTreeSet<String>,
    now: Timestamp,
) -> Merged {
    let mut done: Vec<_> = roster.in_phase(Phase::Completed).collect();
    done.sort_by_key(|entry| {
        entry
            .replacement
            .as_ref()
            .and_then(|done| done.status.as_ref()?.completion_timestamp.as_ref())
    });
    // A replacement that is deleted can't say so any more.
    let known = rollout
        .status
        .as_ref()
        .map_or(0, |status| status.replacements_skipped_count);
    let skipped = known.max(done.iter().filter(|entry| entry.is_skipped()).count());
    let mut tally = tally(done.len(), roster.entries.len());
    if skipped > 0 {
        tally = format!("{tally}, {skipped} of them skipped");
    }
    let awaited = rollout
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.awaited_replacements);
    let mut result = RolloutResult {
        phase: trouble.is_none().then_some(Phase::InProgress),
        replacements_completed: done
            .iter()
            .map(|entry| entry.selected.name.clone())
            .collect(),
        created: Some(trouble.map_or_else(
            || Finding::reason("CreatedNodeReplacements"),
            Trouble::finding,
        )),
        in_progress: Some(Finding::reason("StillProgressing")),
        ..RolloutResult::default()
    };

    let summary = if done.len() == roster.entries.len() {
        complete(&mut result, &tally, now)
    } else if roster.has_stopped() {
        let failed: Vec<_> = roster.in_phase(Phase::Failed).collect();
        let names = names(&failed);

        result.phase = Some(Phase::Failed);
        result.in_progress = Some(
            Finding::reason("ReplacementsFailed").with_error(format!("failed nodes: {names}")),
        );
        let cause = lead(&failed, "failed");
        Summary::stalled(
            "NodesFailed",
            format!("{cause}. To go on: windlass rollout retry|skip"),
        )
    } else if let Some(trouble) = trouble {
        trouble.0.clone()
    } else if !awaited.is_empty() {
        let caveat = if is_large(roster.entries.len()) {
            ", and only they show which of these nodes are done"
        } else {
            ""
        };
        let message = format!(
            "the NodeReplacements of {} are yet to be restored{caveat}. To start those nodes again, set the annotation {RETRY} to a new value",
            listing(awaited)
        );
        Summary::waiting("Restoring", message).stalled_if(now >= after_restore(rollout, PATIENCE))
    } else {
        under_way(roster, slot_holders)
    };
    let mut status = merge(rollout, &result, &summary, now)?;
    status.replacements_skipped_count = skipped;
    status.next_window_opening = match roster.window {
        Some(Ok(Gate::ClosedUntil(at))) if roster.in_phase(Phase::New).next().is_some() => {
            Some(on_the_wire(at))
        }
        _ => None,
    };
    Ok(status)
}

/// Why an unfinished rollout waits. A node that needs a person comes first.
fn under_way(roster: &Roster, slot_holders: &BTreeSet<String>) -> Summary {
    let unfinished = roster
        .in_phase(Phase::InProgress)
        .chain(roster.in_phase(Phase::New));
    let mut summaries = unfinished.filter_map(|entry| Some((entry, summary_of(entry)?)));
    let mut running: Vec<_> = roster.in_phase(Phase::InProgress).collect();
    running.sort_by_cached_key(|entry| {
        summary_of(entry).is_none_or(|node| node.reason != "DrainBlocked")
    });

    let mut summary = if let Some((entry, node)) = summaries.find(|(_, node)| node.is_stalled()) {
        Summary::stalled(node.reason, cause(entry))
    } else if !running.is_empty() {
        let is_held =
            |entry: &&Entry| summary_of(entry).is_some_and(|node| node.reason == "Paused");
        let reason = match (running.iter().all(is_held), roster.procedure.paused) {
            (true, _) => "Paused",
            (false, true) => "Pausing",
            (false, false) => "Progressing",
        };
        Summary::waiting(reason, lead(&running, "in progress"))
    } else if let Some(hold) = roster.halt() {
        let halt = hold.summary();
        let needs_person = halt.is_stalled() || hold == Hold::Relapsed;
        halt.stalled_if(needs_person)
    } else {
        let next = roster.in_phase(Phase::New).next();
        let mut message = next.map(cause).unwrap_or_default();
        if !slot_holders.is_empty() {
            message = format!("{message} (slots are held by {})", listing(slot_holders));
        }
        Summary::waiting("Progressing", message)
    };
    if summary.reason == "Progressing" && is_large(roster.entries.len()) {
        summary.message = "under way; `windlass status` shows each node".into();
    }
    for (what, entries) in [
        ("failed", roster.in_phase(Phase::Failed).collect::<Vec<_>>()),
        ("not Ready", roster.relapsed().collect()),
    ] {
        if !entries.is_empty() {
            summary.message = format!("{} ({what}: {})", summary.message, names(&entries));
        }
    }
    summary
}

fn summary_of(entry: &Entry) -> Option<Summary> {
    Summary::read(entry.replacement.as_ref()?.conditions())
}

fn names(entries: &[&Entry]) -> String {
    listing(entries.iter().map(|entry| &entry.selected.name))
}

/// What the first of these nodes says. The others are only named, and have their own status.
fn lead(entries: &[&Entry], state: &str) -> String {
    match entries {
        [] => String::new(),
        [only] => cause(only),
        [first, others @ ..] => format!("{} (also {state}: {})", cause(first), names(others)),
    }
}

fn cause(entry: &Entry) -> String {
    let node = &entry.selected.name;
    match summary_of(entry) {
        // Its message changes with every pod that leaves, and a rollout's status can be large.
        Some(summary) if summary.reason == "Draining" => format!("{node}: draining"),
        Some(summary) => format!("{node}: {}", shortened(&summary.message)),
        None => format!("{node} is next"),
    }
}

/// For a rollout that is completed, but was edited since or was completed by Navarchos.
pub(super) fn completed(rollout: &NodeRollout, now: Timestamp) -> Merged {
    let summary = Summary::read(rollout.conditions())
        .unwrap_or_else(|| Summary::ready("Completed", "all nodes are completed"));
    saying(rollout, &summary, now)
}

/// The present status, with another summary.
pub(super) fn saying(rollout: &NodeRollout, summary: &Summary, now: Timestamp) -> Merged {
    merge(rollout, &RolloutResult::default(), summary, now)
}

/// When a completed rollout is deleted, if ever.
pub(super) fn expiry(rollout: &NodeRollout) -> Option<Timestamp> {
    let is_generated = rollout
        .metadata
        .generate_name
        .as_ref()
        .is_some_and(|prefix| !prefix.is_empty());
    let ttl = rollout
        .spec
        .ttl_seconds_after_finished
        .or(is_generated.then_some(DEFAULT_TTL_SECONDS))?;
    Some(seconds_after(
        rollout.status.as_ref()?.completion_timestamp.as_ref()?.0,
        ttl,
    ))
}

fn merge(
    rollout: &NodeRollout,
    result: &RolloutResult,
    summary: &Summary,
    now: Timestamp,
) -> Merged {
    let mut status = result.merge(&rollout.status.clone().unwrap_or_default(), now)?;

    status.observed_uid = rollout.uid();
    summary.write_status(&mut status, rollout.metadata.generation, now);
    Ok(status)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use windlass_api::navarchos::NodeRolloutSpec;

    use super::*;
    use crate::controller::fixtures::{NOW, roster};

    /// The phase and the message of a rollout whose first nodes say these things.
    fn status(mut roster: Roster, nodes: &[Summary]) -> (Phase, String) {
        for (entry, node) in roster.entries.iter_mut().zip(nodes) {
            let replacement = Arc::make_mut(entry.replacement.as_mut().unwrap());
            node.write_status(replacement.status.as_mut().unwrap(), None, NOW);
        }
        let rollout = NodeRollout::new("r", NodeRolloutSpec::default());
        let status = progress(&rollout, &roster, None, &BTreeSet::new(), NOW).unwrap();
        (
            status.phase,
            Summary::read(&status.conditions).unwrap().message,
        )
    }

    #[test]
    fn the_message_leads_with_the_node_that_is_blocked() {
        let nodes = [
            ("a", Phase::InProgress),
            ("b", Phase::InProgress),
            ("c", Phase::Failed),
        ];
        let summaries = [
            Summary::waiting("Draining", "waiting for web"),
            Summary::waiting("DrainBlocked", "waiting for db"),
        ];
        let (phase, message) = status(roster(&json!({ "maxFailed": 1 }), 0, &nodes), &summaries);
        assert_eq!(
            (phase, &*message),
            (
                Phase::InProgress,
                "b: waiting for db (also in progress: a) (failed: c)"
            )
        );
    }

    #[test]
    fn with_only_tolerated_failures_left_it_has_failed_and_says_so_briefly() {
        let nodes = [
            ("a", Phase::Failed),
            ("b", Phase::Completed),
            ("c", Phase::Failed),
        ];
        let wordy = Summary::stalled("JobFailed", "exit code 3 ".repeat(100));
        let (phase, message) = status(roster(&json!({ "maxFailed": 2 }), 0, &nodes), &[wordy]);
        assert!(phase == Phase::Failed && message.len() < 256, "{message}");
        assert!(
            message.starts_with("a: exit code 3") && message.contains("… (also failed: c)"),
            "{message}"
        );
    }

    #[test]
    fn only_a_generated_rollout_expires_by_default() {
        for (prefix, ttl, expected) in [
            (None, None, None),
            (Some("generated-"), None, Some(48 * 3600)),
            (None, Some(2), Some(2)),
        ] {
            let mut rollout = NodeRollout::new("r", NodeRolloutSpec::default());
            rollout.metadata.generate_name = prefix.map(String::from);
            rollout.spec.ttl_seconds_after_finished = ttl;
            assert_eq!(expiry(&rollout), None, "it isn't completed");
            let status = rollout.status.insert(NodeRolloutStatus::default());
            status.completion_timestamp = Some(on_the_wire(NOW));
            assert_eq!(
                expiry(&rollout),
                expected.map(|seconds| seconds_after(NOW, seconds))
            );
        }
    }
}
