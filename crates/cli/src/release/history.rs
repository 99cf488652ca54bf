//! The revisions of a release. No I/O.
//!
//! The present one is the Tasklet itself. Earlier ones are stored in a Secret when they are
//! replaced, so their outcomes are known whether or not a client waited for them.

use std::fmt;

use anyhow::Context;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use windlass_api::{
    current_summary,
    paralus::{Tasklet, TaskletSpec},
    steps::{JobState, Step},
};

use crate::output::one_line;

/// How many revisions are known, with the present one.
const LENGTH: usize = 10;

/// Annotations of the Tasklet, about its present revision.
pub(super) const NUMBER: &str = "windlass.dev/revision-number";
pub(super) const APPLIED_AT: &str = "windlass.dev/applied-at";
pub(super) const CAUSE: &str = "windlass.dev/cause";

/// It is a stored format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Revision {
    #[serde(flatten)]
    pub(super) line: Line,
    pub(super) spec: TaskletSpec,
    /// The fingerprints of the Jobs that have succeeded for it.
    jobs: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Line {
    pub(super) revision: u64,
    applied_at: Option<Timestamp>,
    outcome: Outcome,
    /// Such as `rollback to 3`.
    cause: String,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Outcome {
    Succeeded,
    Failed,
    /// It is under way, or was replaced before it ended.
    Unfinished,
}

impl Revision {
    /// `default_number` is for a Tasklet that wasn't written by `apply` itself.
    fn of(tasklet: &Tasklet, default_number: u64) -> Self {
        let (spec, status) = (&tasklet.spec, tasklet.status.clone().unwrap_or_default());
        let is_current = Some(status.observed_generation) == tasklet.metadata.generation;
        let summary = current_summary(&tasklet.metadata, &serde_json::json!(tasklet));
        let done = status.record.as_ref().map(|record| &record.revision);
        // It stays so, whatever has become of its objects since.
        let has_succeeded =
            done.is_some() && done == spec.revision.as_ref() && spec.already_run.is_empty();
        let outcome = match &summary {
            _ if is_current && has_succeeded => Outcome::Succeeded,
            Some(own) if own.is_ready() || own.reason == "Degraded" => Outcome::Succeeded,
            Some(own) if own.is_stalled() => Outcome::Failed,
            _ => Outcome::Unfinished,
        };
        let statuses = [&status.init, &status.install, &status.post_install]
            .into_iter()
            .flatten();
        let jobs = statuses.filter(|own| own.object_run == Some(JobState::Complete));
        let annotation = |key| tasklet.annotations().get(key);
        Self {
            line: Line {
                revision: annotation(NUMBER)
                    .and_then(|own| own.parse().ok())
                    .unwrap_or(default_number),
                applied_at: annotation(APPLIED_AT).and_then(|own| own.parse().ok()),
                outcome,
                cause: annotation(CAUSE).cloned().unwrap_or_default(),
                message: summary.map(|own| own.message).unwrap_or_default(),
            },
            spec: spec.clone(),
            jobs: jobs
                .map(|own| own.object_spec_hash.clone())
                .filter(|hash| !hash.is_empty())
                .collect(),
        }
    }

    /// The spec with which to go back to it.
    pub(super) fn revived(&self) -> TaskletSpec {
        let mut spec = self.spec.clone();
        let hooks = spec
            .revision
            .clone()
            .filter(|_| self.line.outcome == Outcome::Succeeded);
        spec.already_run
            .extend(hooks.into_iter().chain(self.jobs.iter().cloned()));
        spec.already_run.sort();
        spec.already_run.dedup();
        spec.suspend = None;
        spec
    }
}

/// The names of the Secrets with a spec's manifests.
pub(super) fn sources(spec: &TaskletSpec) -> impl Iterator<Item = &str> {
    let steps = [
        &spec.init,
        &spec.install,
        &spec.post_install,
        &spec.pre_delete,
    ]
    .into_iter()
    .flatten();
    let sources = steps.flat_map(|step: &Step| &step.manifests_from);
    sources.filter_map(|source| Some(source.secret_ref.as_ref()?.name.as_str()))
}

/// The last revisions of a release, from the oldest to the present one.
pub struct History(pub(super) Vec<Revision>);

impl History {
    pub(super) fn new(mut stored: Vec<Revision>, tasklet: &Tasklet) -> Self {
        let present = Revision::of(
            tasklet,
            stored.last().map_or(1, |last| last.line.revision + 1),
        );
        // A client can die after it has stored the present revision, and before it has replaced it.
        stored.retain(|own| own.line.revision < present.line.revision);
        stored.push(present);
        Self(stored)
    }

    /// Whether the present revision is one of new manifests that has never succeeded.
    pub(super) fn is_unproven(&self) -> bool {
        (self.0.last()).is_some_and(|own| {
            own.line.outcome != Outcome::Succeeded && own.spec.already_run.is_empty()
        })
    }

    pub(super) fn next_number(&self) -> u64 {
        self.0.last().map_or(1, |last| last.line.revision + 1)
    }

    /// Makes room for one more, and returns what has gone. The last that succeeded always stays.
    pub(super) fn make_room(&mut self) -> Vec<Revision> {
        let mut gone = Vec::new();
        while self.0.len() >= LENGTH {
            let last_good = self
                .0
                .iter()
                .rposition(|own| own.line.outcome == Outcome::Succeeded);
            gone.push(self.0.remove(usize::from(last_good == Some(0))));
        }
        gone
    }

    /// The revision with that number, or else the last that succeeded with other manifests.
    pub(super) fn target(&self, number: Option<u64>) -> anyhow::Result<&Revision> {
        let mut revisions = self.0.iter().rev();
        if let Some(number) = number {
            let known: Vec<_> = self
                .0
                .iter()
                .map(|own| own.line.revision.to_string())
                .collect();
            let found = revisions.find(|own| own.line.revision == number);
            return found.with_context(|| {
                format!("there is no revision {number}, only {}", known.join(", "))
            });
        }
        let present = revisions.next().map(|own| &own.spec.revision);
        let found = revisions.find(|own| {
            own.line.outcome == Outcome::Succeeded && Some(&own.spec.revision) != present
        });
        found.context("no earlier revision has succeeded")
    }
}

/// It leaves the specs out, since a pre-delete hook may hold a Secret.
impl Serialize for History {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let lines: Vec<_> = self.0.iter().map(|own| &own.line).collect();
        serde_json::json!({ "items": lines }).serialize(serializer)
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "REVISION  APPLIED               OUTCOME     CAUSE             MESSAGE"
        )?;
        for Revision { line, .. } in &self.0 {
            let at = line
                .applied_at
                .map_or_else(|| "unknown".into(), |at| format!("{at:.0}"));
            let (number, outcome) = (line.revision, format!("{:?}", line.outcome));
            let (cause, message) = (one_line(&line.cause), one_line(&line.message));
            writeln!(
                f,
                "{number:<8}  {at:20}  {outcome:10}  {cause:16}  {message}"
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};
    use windlass_api::{paralus::RETRY, steps::StepRecord};

    use super::*;

    /// Its manifests are told by its number.
    fn tasklet(number: u64, is_ready: bool) -> Tasklet {
        let condition = |type_: &str, holds: bool| json!({ "type": type_, "status": if holds { "True" } else { "False" }, "observedGeneration": 1 });
        let conditions = [
            condition("Ready", is_ready),
            condition("Stalled", !is_ready),
        ];
        let job = |state: &str| json!({ "objectRun": state, "objectSpecHash": state });
        from_value(json!({
            "metadata": { "generation": 1, "annotations": { NUMBER: number.to_string() } },
            "spec": { "revision": format!("r{number}") },
            "status": { "observedGeneration": 1, "conditions": conditions, "init": [job("StepJobComplete"), job("StepJobFailed")] },
        }))
        .unwrap()
    }

    #[test]
    fn a_failure_no_longer_counts_once_a_retry_is_asked_for() {
        let mut failed = json!(tasklet(1, false));
        failed["status"]["record"] = json!({ "attempt": StepRecord::attempt_for(Some(1), "") });
        let outcome = |tasklet: &Value| {
            Revision::of(&from_value(tasklet.clone()).unwrap(), 1)
                .line
                .outcome
        };
        assert_eq!(outcome(&failed), Outcome::Failed);
        failed["metadata"]["annotations"][RETRY] = "again".into();
        assert_eq!(outcome(&failed), Outcome::Unfinished);
    }

    #[test]
    fn ten_are_known_and_the_last_good_one_is_among_them() {
        let mut history = History::new(Vec::new(), &tasklet(1, true));
        for number in 2..=15 {
            history.make_room();
            history = History::new(history.0, &tasklet(number, number == 2));
        }
        let numbers = history.0.iter().map(|own| own.line.revision);
        assert!(numbers.eq([2].into_iter().chain(7..=15)));
        assert_eq!(
            history.target(None).unwrap().revived().already_run,
            ["StepJobComplete", "r2"]
        );
        assert_eq!(
            history.target(Some(7)).unwrap().revived().already_run,
            ["StepJobComplete"]
        );
        assert!(history.target(Some(1)).is_err());
    }

    #[test]
    fn a_revision_that_was_stored_and_never_replaced_counts_once() {
        let stored = History::new(Vec::new(), &tasklet(1, false)).0;
        let history = History::new(stored, &tasklet(1, true));
        assert_eq!(
            (history.0.len(), history.0[0].line.outcome),
            (1, Outcome::Succeeded)
        );
        assert!(history.target(None).is_err());
    }
}
