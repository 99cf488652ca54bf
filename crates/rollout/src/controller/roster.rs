//! The nodes of one rollout, and where each stands. A lone replacement is a roster of one.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::{api::core::v1::Node, jiff::Timestamp};
use kube::ResourceExt;
use serde_json::{Map, Value, json};
use windlass_api::{
    child_name, fingerprint,
    navarchos::{NodeReplacement, NodeRollout, Phase, Procedure, SelectedNode, Stage},
};
use windlass_conditions::{Status, get, status_of};
use windlass_health::{
    meta::{controller_of_kind, is_terminating, uid},
    node,
};

use super::{
    checkpoint::{Link, ReplacementCheckpoint},
    inventory::Inventory,
    jobs,
    report::retry_request,
};
use crate::{
    hold::Hold,
    marks::{NODE, ROLLOUT, label_value},
    window::{BadWindow, Gate},
};

/// The reason of a rollout whose spec selects no node.
pub(super) const ERROR_FILTERING: &str = "ErrorFilteringNodes";

pub(super) struct Roster {
    pub(super) procedure: Procedure,
    pub(super) entries: Vec<Entry>,
    /// How many of its nodes may be in progress.
    pub(super) limit: usize,
    pub(super) window: Option<Result<Gate, BadWindow>>,
    pub(super) max_failed: usize,
    /// What keeps all of its nodes from starting, apart from what the entries show.
    pub(super) obstacle: Option<Hold>,
}

pub(super) struct Entry {
    pub(super) selected: SelectedNode,
    pub(super) replacement: Option<Arc<NodeReplacement>>,
    pub(super) node: Option<Arc<Node>>,
    pub(super) phase: Phase,
}

impl Entry {
    /// Whether its cordon is still to come, as far as is known.
    pub(super) fn awaits_drain(&self) -> bool {
        let stage = self
            .replacement
            .as_ref()
            .and_then(|one| Some(one.work()?.stage));
        self.phase == Phase::New
            || (self.phase == Phase::InProgress && stage == Some(Stage::Asking))
    }

    /// Whether its turn has come, and it wasn't skipped.
    pub(super) fn has_begun(&self) -> bool {
        self.phase != Phase::New && !self.is_skipped()
    }

    pub(super) fn is_skipped(&self) -> bool {
        self.replacement
            .as_ref()
            .is_some_and(|one| one.is_skipped())
    }

    /// The `beforeDrain` Job that told it to wait, and until when.
    pub(super) fn deferral(&self) -> Option<(String, Timestamp)> {
        let work = self.replacement.as_ref()?.work()?;
        Some((
            jobs::key(work.before_drain.as_ref()?).to_string(),
            work.ask_again_at.as_ref()?.0,
        ))
    }
}

impl Roster {
    pub(super) fn of(
        rollout: &NodeRollout,
        selected: Vec<SelectedNode>,
        inventory: &Inventory,
        now: Timestamp,
    ) -> Self {
        let owned = inventory.replacements_by_owner.get(uid(rollout));
        let owned: HashMap<_, _> = owned
            .into_iter()
            .map(|replacement| (replacement.name_any(), replacement))
            .collect();
        let completed: HashSet<_> = rollout
            .status
            .iter()
            .flat_map(|status| &status.replacements_completed)
            .collect();
        let awaited = rollout
            .status
            .as_ref()
            .map_or(&[][..], |status| &status.awaited_replacements);
        let entry = |selected: SelectedNode| {
            // Anyone can write an owner reference, so it must be for the very node too.
            let replacement = owned
                .get(&replacement_name(rollout, &selected))
                .cloned()
                .filter(|replacement| {
                    replacement.spec.node_name == selected.name
                        && replacement.node_uid() == Some(&selected.uid)
                });
            Entry {
                phase: match &replacement {
                    _ if completed.contains(&selected.name) => Phase::Completed,
                    Some(replacement) => replacement.phase(),
                    None if selected.uid.is_empty() && !awaited.contains(&selected.name) => {
                        Phase::Completed
                    }
                    None => Phase::New,
                },
                node: inventory.node(&selected.name, &selected.uid),
                replacement,
                selected,
            }
        };
        let is_incomplete = status_of(rollout.conditions(), NodeRollout::REPLACEMENTS_CREATED)
            == Some(Status::False);
        Self {
            procedure: without_nulls(&rollout.spec.procedure),
            limit: rollout.spec.procedure.max_unavailable.of(selected.len()),
            window: rollout
                .spec
                .procedure
                .window
                .as_ref()
                .map(|window| Gate::of(window, now)),
            max_failed: rollout.spec.max_failed as usize,
            entries: selected.into_iter().map(entry).collect(),
            obstacle: if is_terminating(rollout) {
                Some(Hold::Abandoned)
            } else {
                (is_incomplete || !awaited.is_empty()).then_some(Hold::Incomplete)
            },
        }
    }

    /// For a replacement that is in no rollout's roster, once it is known which node it means.
    /// `stopped` are the original UIDs of the rollouts that left an orphan which has failed.
    pub(super) fn alone(
        replacement: Arc<NodeReplacement>,
        cluster_size: usize,
        stopped: &HashSet<String>,
        inventory: &Inventory,
        now: Timestamp,
    ) -> Option<Self> {
        let (spec, node_uid) = (&replacement.spec, replacement.node_uid()?);
        let is_stray = controller_of_kind::<NodeRollout>(&*replacement).is_some()
            || is_terminating(&*replacement);
        let obstacle =
            match ReplacementCheckpoint::read(&replacement).and_then(|found| found.rollout) {
                _ if is_stray => Some(Hold::Abandoned),
                Some(rollout) if rollout.link != Link::Orphaned => Some(Hold::Abandoned),
                Some(rollout) => stopped.contains(&rollout.uid).then_some(Hold::Stopped),
                None => None,
            };
        Some(Self {
            procedure: without_nulls(&spec.procedure),
            limit: spec.procedure.max_unavailable.of(cluster_size),
            window: spec
                .procedure
                .window
                .as_ref()
                .map(|window| Gate::of(window, now)),
            max_failed: 0,
            obstacle,
            entries: vec![Entry {
                selected: SelectedNode::builder()
                    .name(&spec.node_name)
                    .uid(node_uid)
                    .priority(spec.replacement.priority)
                    .build(),
                node: inventory.node(&spec.node_name, node_uid),
                phase: replacement.phase(),
                replacement: Some(replacement),
            }],
        })
    }

    pub(super) fn in_phase(&self, phase: Phase) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .filter(move |entry| entry.phase == phase)
    }

    /// Whether too many nodes have failed, or only failed ones are left.
    pub(super) fn has_stopped(&self) -> bool {
        let [failed, completed] =
            [Phase::Failed, Phase::Completed].map(|phase| self.in_phase(phase).count());
        failed > self.max_failed || (failed > 0 && failed + completed == self.entries.len())
    }

    /// The nodes that it reopened and is done with, and that aren't Ready.
    pub(super) fn relapsed(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| {
            entry.phase != Phase::InProgress
                && entry
                    .replacement
                    .as_ref()
                    .and_then(|replacement| replacement.work())
                    .is_some_and(|work| work.reopened)
                && entry
                    .node
                    .as_deref()
                    .is_some_and(|node| !node::is_ready(node))
        })
    }

    /// When its window next opens or closes.
    pub(super) fn next_change(&self) -> Option<Timestamp> {
        match self.window {
            Some(Ok(Gate::OpenUntil(at) | Gate::ClosedUntil(at))) => Some(at),
            _ => None,
        }
    }

    /// Why none of its nodes may start. Other rollouts then don't wait for its priorities.
    pub(super) fn halt(&self) -> Option<Hold> {
        if self.obstacle.is_some() {
            self.obstacle.clone()
        } else if self.has_stopped() {
            Some(Hold::Stopped)
        } else if self.procedure.paused {
            Some(Hold::Paused)
        } else if self.relapsed().count() >= self.limit {
            Some(Hold::Relapsed)
        } else {
            match self.window.clone()? {
                Ok(Gate::OpenUntil(_)) => None,
                Ok(Gate::ClosedUntil(at)) => Some(Hold::Window(at)),
                Err(error) => Some(Hold::BadWindow(error)),
            }
        }
    }

    /// Whether the replacement has the rollout's latest settings.
    pub(super) fn is_up_to_date(&self, replacement: &NodeReplacement) -> bool {
        let theirs = &replacement.spec.procedure;
        *theirs == self.procedure || without_nulls(theirs) == self.procedure
    }
}

/// What of a node matters for selecting and ordering it.
pub(super) fn scheduling_fields(node: &Node) -> impl PartialEq {
    (uid(node), node.labels(), node::is_ready(node))
}

/// Why the rollout selected no node, unless it was edited or retried since. Nothing else makes it look
/// again: a label that appears days later must not start a forgotten rollout.
pub(super) fn refusal(rollout: &NodeRollout) -> Option<&str> {
    let status = rollout.status.as_ref()?;
    let created = get(&status.conditions, NodeRollout::REPLACEMENTS_CREATED)?;
    let stands = created.reason == ERROR_FILTERING
        && status.replacements_created.is_none()
        && Some(status.observed_generation) == rollout.metadata.generation
        // A status without a UID is from a version that recorded no retries.
        && (status.observed_retry == retry_request(rollout) || status.observed_uid.is_none());
    stands.then_some(&created.message)
}

/// The nodes that the rollout was resolved to, if it has been.
pub(super) fn resolved(rollout: &NodeRollout, inventory: &Inventory) -> Option<Vec<SelectedNode>> {
    let status = rollout.status.as_ref()?;
    if !status.selected_nodes.is_empty() {
        return Some(status.selected_nodes.clone());
    }
    // Navarchos began this rollout. Its replacements say which nodes were meant; without one, a
    // name might be a namesake's by now, so it gets no UID and counts as gone.
    let names = status.replacements_created.as_ref()?;
    let owned = inventory.replacements_by_owner.get(uid(rollout));
    let inherit = |name: &String| {
        let replacement = owned
            .iter()
            .find(|replacement| replacement.spec.node_name == *name);
        SelectedNode::builder()
            .name(name)
            .uid(
                replacement
                    .and_then(|replacement| replacement.node_uid())
                    .unwrap_or_default(),
            )
            .priority(replacement.map_or(0, |replacement| replacement.spec.replacement.priority))
            .maybe_replacement(replacement.map(|replacement| replacement.name_any()))
            .build()
    };
    Some(names.iter().map(inherit).collect())
}

/// The same for every attempt, so that no crash or stale cache can make a second replacement.
pub(super) fn replacement_name(rollout: &NodeRollout, node: &SelectedNode) -> String {
    let derived = || {
        child_name(
            &node.name,
            &fingerprint(json!([uid(rollout), node.uid]))[..10],
        )
    };
    node.replacement.clone().unwrap_or_else(derived)
}

/// Labels a copy of a replacement with its node and its rollout.
pub(super) fn label(replacement: &mut NodeReplacement, rollout: Option<&NodeRollout>) {
    let node = Some((NODE, replacement.spec.node_name.clone()));
    let labels = node
        .into_iter()
        .chain(rollout.map(|rollout| (ROLLOUT, rollout.name_any())));
    (replacement.labels_mut()).extend(labels.map(|(key, name)| (key.into(), label_value(&name))));
}

/// A merge patch can't set a null, so a template with one could never be handed down exactly.
fn without_nulls(procedure: &Procedure) -> Procedure {
    fn strip(fields: &mut Map<String, Value>) {
        fields.retain(|_, value| !value.is_null());
        fields
            .values_mut()
            .filter_map(Value::as_object_mut)
            .for_each(strip);
    }
    let mut procedure = procedure.clone();
    let templates = [
        procedure
            .before_drain
            .as_mut()
            .map(|job| &mut job.job_template),
        procedure
            .after_drain
            .as_mut()
            .map(|job| &mut job.job_template),
        procedure.verify.as_mut().map(|job| &mut job.job_template),
    ];
    for template in templates.into_iter().flatten() {
        strip(&mut template.spec);
    }
    procedure
}
