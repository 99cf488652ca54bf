//! The status of a rollout, from what was observed. No I/O.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use windlass_api::navarchos::{NodeRollout, NodeRolloutStatus, Phase, SelectedNode};
use windlass_runtime::ErrorExt;

use crate::{
    controller::{
        checkpoint::{PATIENCE, after_restore},
        roster::{ERROR_FILTERING, Entry, Roster},
        schedule::Hold,
        verdict::{Verdict, retry_request, seconds_after},
    },
    marks::RETRY,
    status::{Finding, Merge, RolloutResult, WrittenOnce, on_the_wire},
    text::listing,
    window::Gate,
};

pub(super) const ERROR_CREATING: &str = "ErrorCreatingNodeReplacements";

/// Navarchos's 48 hours.
const DEFAULT_TTL_SECONDS: u32 = 172_800;

type Merged = Result<NodeRolloutStatus, WrittenOnce>;

/// Why the replacements aren't all there.
pub(super) struct Trouble(Verdict);

impl Trouble {
    pub(super) fn lasting(reason: &str, message: String) -> Self {
        Self(Verdict::stalled(reason, message))
    }

    pub(super) fn of(reason: &str, error: &kube::Error) -> Self {
        Self(Verdict::waiting(reason, error.describe()).stalled_if(error.is_refusal()))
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
    let verdict = complete(&mut result, &tally, completion);
    merge(&rollout, &result, &verdict, now)
}

fn tally(completed: usize, all: usize) -> String {
    format!("{completed} of {all} nodes are completed")
}

fn complete(result: &mut RolloutResult, tally: &str, at: Timestamp) -> Verdict {
    result.phase = Some(Phase::Completed);
    result.completion_timestamp = Some(at);
    result.in_progress = Some(Finding::reason("ReplacementsCompleted").with_error(tally));
    Verdict::done("Completed", tally)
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
        &Verdict::waiting("Progressing", "creating the replacements"),
        now,
    )?;
    status.selected_nodes = selected;
    Ok(status)
}

pub(super) fn progress(
    rollout: &NodeRollout,
    roster: &Roster,
    trouble: Option<&Trouble>,
    now: Timestamp,
) -> Merged {
    let mut done: Vec<_> = roster.in_phase(Phase::Completed).collect();
    done.sort_by_key(|entry| {
        entry
            .replacement
            .as_ref()
            .and_then(|done| done.status.as_ref()?.completion_timestamp.as_ref())
    });
    let tally = tally(done.len(), roster.entries.len());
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

    let verdict = if done.len() == roster.entries.len() {
        complete(&mut result, &tally, now)
    } else if roster.has_stopped() {
        let names = listing(
            roster
                .in_phase(Phase::Failed)
                .map(|entry| &entry.selected.name),
        );
        let causes = listing(roster.in_phase(Phase::Failed).map(account));
        result.phase = Some(Phase::Failed);
        result.in_progress = Some(
            Finding::reason("ReplacementsFailed").with_error(format!("failed nodes: {names}")),
        );
        Verdict::stalled(
            "NodesFailed",
            format!(
                "failed nodes: {names}. Delete a node's NodeReplacement to try it again. {causes}"
            ),
        )
    } else if let Some(trouble) = trouble {
        trouble.0.clone()
    } else if !awaited.is_empty() {
        let message = format!(
            "the NodeReplacements of nodes that had started are yet to be restored: {}. \
             To start those nodes again instead, set the annotation {RETRY} to a new value",
            listing(awaited)
        );
        Verdict::waiting("Restoring", message).stalled_if(now >= after_restore(rollout, PATIENCE))
    } else {
        under_way(roster, tally)
    };
    let mut status = merge(rollout, &result, &verdict, now)?;
    status.next_window_opening = match roster.window {
        Some(Ok(Gate::ClosedUntil(at))) if roster.in_phase(Phase::New).next().is_some() => {
            Some(on_the_wire(at))
        }
        _ => None,
    };
    Ok(status)
}

fn under_way(roster: &Roster, mut tally: String) -> Verdict {
    for (what, entries) in [
        ("failed", roster.in_phase(Phase::Failed).collect::<Vec<_>>()),
        ("reopened and not Ready", roster.relapsed().collect()),
    ] {
        if !entries.is_empty() {
            tally = format!(
                "{tally}; {what}: {}",
                listing(entries.iter().map(|entry| &entry.selected.name))
            );
        }
    }
    let running: Vec<_> = roster.in_phase(Phase::InProgress).collect();
    let mut stalled = roster
        .entries
        .iter()
        .filter_map(|entry| Some((entry, verdict_of(entry).filter(Verdict::is_stalled)?)));
    if let Some((entry, verdict)) = stalled.find(|(entry, _)| entry.phase != Phase::Failed) {
        Verdict::stalled(&verdict.reason, format!("{tally}; {}", account(entry)))
    } else if !running.is_empty() {
        Verdict::waiting(
            "Progressing",
            format!("{tally}; {}", listing(running.into_iter().map(account))),
        )
    } else if let Some(hold) = roster.halt() {
        let halt = hold.verdict();
        Verdict::waiting(&halt.reason, format!("{tally}; {}", halt.message))
            .stalled_if(halt.is_stalled() || hold == Hold::Relapsed)
    } else {
        let next = roster
            .in_phase(Phase::New)
            .next()
            .map(account)
            .unwrap_or_default();
        Verdict::waiting("Progressing", format!("{tally}; {next}"))
    }
}

fn verdict_of(entry: &Entry) -> Option<Verdict> {
    Verdict::read(entry.replacement.as_ref()?.conditions())
}

/// A node and how it stands.
fn account(entry: &Entry) -> String {
    let node = &entry.selected.name;
    match verdict_of(entry) {
        // Its message changes with every pod that leaves, and a rollout's status can be large.
        Some(verdict) if verdict.reason == "Draining" => format!("{node}: draining"),
        Some(verdict) => format!("{node}: {}", verdict.message),
        None => format!("{node} is next"),
    }
}

/// For a rollout that is completed, but was edited since or was completed by Navarchos.
pub(super) fn completed(rollout: &NodeRollout, now: Timestamp) -> Merged {
    let verdict = Verdict::read(rollout.conditions())
        .unwrap_or_else(|| Verdict::done("Completed", "all nodes are completed"));
    saying(rollout, &verdict, now)
}

/// The present status, with another verdict.
pub(super) fn saying(rollout: &NodeRollout, verdict: &Verdict, now: Timestamp) -> Merged {
    merge(rollout, &RolloutResult::default(), verdict, now)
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
    verdict: &Verdict,
    now: Timestamp,
) -> Merged {
    let mut status = result.merge(&rollout.status.clone().unwrap_or_default(), now)?;
    status.observed_generation = rollout.metadata.generation.unwrap_or_default();
    status.observed_uid = rollout.uid();
    verdict.write(&mut status.conditions, rollout.metadata.generation, now);
    Ok(status)
}
