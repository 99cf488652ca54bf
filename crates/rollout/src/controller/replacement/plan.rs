//! The next step of the work on a node. No I/O, and no clock.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{api::batch::v1::Job, jiff::Timestamp};
use kube::ResourceExt;
use windlass_api::navarchos::{NodeReplacementStatus, Phase, Procedure, Stage, Work};
use windlass_conditions::Summary;
use windlass_health::node::{self, is_cordoned};
use windlass_jobs::OneOff;
use windlass_runtime::ErrorExt;

use super::{ending, observe::Observed, pod_lists};
use crate::{
    controller::time::{seconds_after, until},
    controller::{
        cordon::{self, UnverifiedJob},
        jobs::Role,
        report::{completed, status_saying},
    },
    drain::{Outcome, Progress, Record},
    marks::DRAIN_COMPLETED,
    recovery::Shortfall,
    status::{Finding, Merge, ReplacementResult, WrittenOnce, on_the_wire},
    text::listing,
};

pub(super) enum Step {
    /// Change the cluster. The status already records the intent.
    Act(Action),
    /// Write the status, and look again after that long at the latest.
    Report {
        status: Box<NodeReplacementStatus>,
        recheck: Option<Duration>,
    },
}

pub(super) enum Action {
    Cordon,
    Label(String),
    StartJob(Box<OneOff>),
    DeleteJob(Arc<Job>),
    MarkJob(UnverifiedJob),
    Uncordon,
}

pub(super) type Planned = Result<Step, WrittenOnce>;

impl Observed<'_> {
    pub(super) fn plan(&self) -> Planned {
        if self.work.stage == Stage::Asking {
            return self.ask();
        }
        if self.work.stage < Stage::Reopening && !is_cordoned(&self.node) {
            return Ok(Step::Act(Action::Cordon));
        }
        if let Some(mark) = ending::missing_mark(self.replacement, &self.node) {
            return Ok(Step::Act(Action::MarkJob(mark)));
        }
        if let Some((progress, record)) = &self.progress {
            if self.work.stage == Stage::Draining {
                return self.drain(progress, record);
            } else if progress.outcome != Outcome::Drained {
                return self.report(
                    self.at(Stage::Draining),
                    &Summary::waiting("Draining", "a pod has arrived late"),
                    None,
                );
            }
        }
        match self.work.stage {
            Stage::Drained => self.after_eviction(),
            Stage::RunningJob => self.run_job(),
            Stage::Rebooting => self.await_reboot(),
            Stage::Verifying => self.verify(),
            Stage::Testing => self.test(),
            Stage::Reopening => self.reopen(),
            _ => self.recover(),
        }
    }

    pub(super) fn begin_drain(&self) -> Planned {
        let summary = Summary::waiting("Draining", "cordoning the node");
        self.report(self.at(Stage::Draining), &summary, None)
    }

    fn drain(&self, progress: &Progress, record: &Record) -> Planned {
        let mut result = pod_lists::result(self.replacement, progress, record);
        result.cordoned = Some(Finding::reason("NodeCordoned"));
        let mut work = if progress.outcome == Outcome::Drained {
            self.at(Stage::Drained)
        } else {
            self.work.clone()
        };
        work.evictions = pod_lists::evictions(record);

        let mut message = progress.to_string();
        if !progress.waiting.is_empty() && !node::is_ready(&self.node) {
            message.push_str("; the node isn't Ready, so it may be unable to stop them");
        }
        let is_blocked = progress.waiting.iter().any(|(_, wait)| wait.is_blocked());
        let summary = match progress.outcome {
            Outcome::Refused => Summary::stalled("DrainRefused", message),
            Outcome::TimedOut => Summary::stalled("DrainTimedOut", message),
            Outcome::Draining if is_blocked => Summary::waiting("DrainBlocked", message),
            Outcome::Draining | Outcome::Drained => Summary::waiting("Draining", message),
        };
        result.phase = summary.is_stalled().then_some(Phase::Failed);
        let status = self.status(work, &result, &summary)?.into();
        Ok(Step::Report {
            status,
            recheck: progress.recheck_after,
        })
    }

    fn after_eviction(&self) -> Planned {
        if !self.attached.is_empty() {
            return self.wait(
                "Detaching",
                "DetachTimedOut",
                &format!("volumes to detach: {}", listing(&self.attached)),
            );
        }
        let time = self.work.since.0.strftime("%Y-%m-%dT%Hh%Mm%Ss").to_string();
        if self.node.labels().get(DRAIN_COMPLETED) != Some(&time) {
            return Ok(Step::Act(Action::Label(time)));
        }
        self.announce_job()
    }

    pub(super) fn after_job(&self) -> Planned {
        if self.work.daemon_sets.is_empty() || self.procedure().recovery.disabled {
            return self.after_verification();
        }
        let summary = Summary::waiting("Verifying", "checking the node's DaemonSet pods");
        self.report(self.at(Stage::Verifying), &summary, None)
    }

    pub(super) fn after_verification(&self) -> Planned {
        match Role::Verify.new_record(self.replacement, None) {
            Some(record) => self.announce(Role::Verify, record),
            None => self.after_tests(),
        }
    }

    pub(super) fn after_tests(&self) -> Planned {
        if self.procedure().uncordon {
            self.report(
                self.at(Stage::Reopening),
                &Summary::waiting("Reopening", "reopening the node"),
                None,
            )
        } else {
            self.begin_recovery(false)
        }
    }

    fn reopen(&self) -> Planned {
        if !is_cordoned(&self.node) {
            self.begin_recovery(true)
        } else if !node::is_ready(&self.node) {
            self.await_ready_node()
        } else if cordon::is_held_by(&self.node, self.replacement) {
            Ok(Step::Act(Action::Uncordon))
        } else {
            self.begin_recovery(false)
        }
    }

    pub(super) fn await_ready_node(&self) -> Planned {
        self.wait(
            "Reopening",
            "NodeNotReady",
            "the node to be Ready, before it is uncordoned",
        )
    }

    fn begin_recovery(&self, reopened: bool) -> Planned {
        let mut work = self.at(Stage::Recovering);
        work.reopened = reopened;
        let Procedure {
            recovery, uncordon, ..
        } = self.procedure();
        if recovery.disabled && !uncordon && self.work.stage == Stage::Drained {
            return self.complete(work);
        }
        let cordoned =
            reopened.then(|| Finding::reason("NodeUncordoned").with_error("the node was reopened"));
        let result = ReplacementResult {
            cordoned,
            ..ReplacementResult::default()
        };
        let status = self
            .status(
                work,
                &result,
                &Summary::waiting("Recovering", "the work on the node is done"),
            )?
            .into();
        Ok(Step::Report {
            status,
            recheck: None,
        })
    }

    /// Waits until each workload is as healthy as it was, or has shrunk to fit.
    fn recover(&self) -> Planned {
        if let Some(wait) = self.recheck_agents() {
            return wait;
        }
        let (recovery, deadline) = (&self.procedure().recovery, self.deadline());
        let shortfall = Shortfall::of(
            &self.work.workloads,
            &self.standings,
            self.work.restored,
            recovery,
            deadline,
            self.now,
        );
        match shortfall.summary(self.now >= deadline) {
            None => self.complete(self.work.clone()),
            Some(summary) if summary.is_stalled() => self.fail(&summary.reason, summary.message),
            Some(summary) => self.report(
                self.work.clone(),
                &summary,
                Some(until(shortfall.wake, self.now)),
            ),
        }
    }

    fn complete(&self, work: Work) -> Planned {
        let message = match (self.work.reopened, self.procedure().uncordon) {
            (true, _) if self.work.skipped => "the node needed no more work, and was reopened",
            (false, _) if self.work.skipped => "the node needed no more work, and stays cordoned",
            (true, _) => "the node was drained and reopened",
            (false, true) => {
                "the node is drained, and stays closed because someone else cordoned it"
            }
            (false, false) => "the node is drained, and stays cordoned",
        };
        let summary = Summary::ready("Completed", message);
        let mut status = Box::new(completed(self.replacement, &summary, self.now)?);
        status.work = Some(work);
        Ok(Step::Report {
            status,
            recheck: None,
        })
    }

    /// The status after an action has failed. It is tried again until the stage's deadline, unless
    /// the server will never accept it.
    pub(super) fn after_failure(
        &self,
        action: &Action,
        error: &kube::Error,
    ) -> Result<NodeReplacementStatus, WrittenOnce> {
        let (reason, what) = action.failure();
        let message = format!("can't {what}: {}", error.describe());
        let is_hopeless =
            matches!(action, Action::StartJob(_)) && matches!(error.code(), Some(400 | 422));
        let result = ReplacementResult {
            phase: (is_hopeless || self.now >= self.deadline()).then_some(Phase::Failed),
            cordoned: matches!(action, Action::Cordon)
                .then(|| Finding::reason(reason).with_error(&message)),
            ..ReplacementResult::default()
        };
        let needs_person = result.phase.is_some() || error.is_refusal() || error.is_not_found();
        self.status(
            self.work.clone(),
            &result,
            &Summary::waiting(reason, message).stalled_if(needs_person),
        )
    }

    pub(super) fn procedure(&self) -> &Procedure {
        &self.replacement.spec.procedure
    }

    /// When the present stage has taken too long.
    pub(super) fn deadline(&self) -> Timestamp {
        let procedure = self.procedure();
        let role = match self.work.stage {
            Stage::Rebooting | Stage::Verifying | Stage::Reopening => Some(Role::AfterDrain),
            stage => Role::at(stage),
        };
        let seconds = match (self.work.stage, role.and_then(|role| role.spec(procedure))) {
            (_, Some((_, timeout_seconds))) => timeout_seconds,
            (Stage::Drained, _) => procedure.drain.detach_timeout_seconds,
            (Stage::Recovering, _) => procedure.recovery.deadline_seconds,
            _ => procedure.drain.timeout_seconds,
        };
        seconds_after(self.work.since.0, seconds)
    }

    /// The record, with that stage beginning now.
    pub(super) fn at(&self, stage: Stage) -> Work {
        let mut work = self.work.clone();
        (work.stage, work.since) = (stage, on_the_wire(self.now));
        work
    }

    /// Waits for `what` until the stage's deadline, and then fails the node.
    pub(super) fn wait(&self, reason: &str, overdue: &str, what: &str) -> Planned {
        if self.now >= self.deadline() {
            return self.fail(overdue, format!("timed out waiting for {what}"));
        }
        let recheck = until(self.deadline(), self.now);
        self.report(
            self.work.clone(),
            &Summary::waiting(reason, format!("waiting for {what}")),
            Some(recheck),
        )
    }

    pub(super) fn fail(&self, reason: &str, message: String) -> Planned {
        let result = ReplacementResult {
            phase: Some(Phase::Failed),
            ..ReplacementResult::default()
        };
        let status = self
            .status(
                self.work.clone(),
                &result,
                &Summary::stalled(reason, message),
            )?
            .into();
        Ok(Step::Report {
            status,
            recheck: None,
        })
    }

    pub(super) fn report(
        &self,
        work: Work,
        summary: &Summary,
        recheck: Option<Duration>,
    ) -> Planned {
        let status = self
            .status(work, &ReplacementResult::default(), summary)?
            .into();
        Ok(Step::Report { status, recheck })
    }

    fn status(
        &self,
        work: Work,
        result: &ReplacementResult,
        summary: &Summary,
    ) -> Result<NodeReplacementStatus, WrittenOnce> {
        let mut status = result.merge(
            &status_saying(self.replacement, summary, self.now),
            self.now,
        )?;
        status.work = Some(work);
        Ok(status)
    }
}

impl Step {
    /// Whether it ends that stage, in whichever way.
    pub(super) fn leaves(&self, stage: Stage) -> bool {
        matches!(self, Self::Report { status, .. }
            if status.phase != Phase::InProgress || status.work.as_ref().is_some_and(|work| work.stage != stage))
    }
}

impl Action {
    fn failure(&self) -> (&'static str, &'static str) {
        match self {
            Self::Cordon => ("ErrorCordoningNode", "cordon the node"),
            Self::Label(_) => ("ErrorLabelingNode", "label the node"),
            Self::StartJob(_) => ("ErrorCreatingJob", "create the Job"),
            Self::DeleteJob(_) => ("ErrorDeletingJob", "delete the last beforeDrain Job"),
            Self::MarkJob(_) => ("ErrorAnnotatingNode", "annotate the node"),
            Self::Uncordon => ("ErrorUncordoningNode", "uncordon the node"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use k8s_openapi::api::core::v1::Node;
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::controller::fixtures::{NOW, node, replacement};

    /// Plans a step on a node that we cordoned, after `edit` has changed what is observed.
    fn plan(spec: &Value, stage: Stage, edit: impl FnOnce(&mut Observed)) -> String {
        let job = json!({ "namespace": "ops", "name": "patch", "bootID": "first" });
        let job = spec["afterDrain"].is_object().then_some(job);
        let work = json!({ "stage": stage, "since": NOW, "job": job });
        let replacement = replacement(
            "a",
            spec.clone(),
            &json!({ "phase": "InProgress", "work": work }),
        );
        let mut node = node("a");
        cordon::close(&mut node, &replacement);
        let mut observed = Observed {
            replacement: &replacement,
            work: replacement.work().unwrap().clone(),
            node: node.into(),
            pods: Vec::new(),
            progress: None,
            attached: BTreeSet::new(),
            job: None,
            standings: Vec::new(),
            agents: Vec::new(),
            is_paused: false,
            grace_end: NOW,
            now: NOW,
        };
        edit(&mut observed);
        match observed.plan().unwrap() {
            Step::Act(action) => action.failure().1.into(),
            Step::Report { status, .. } => format!(
                "{:?}/{}",
                status.phase,
                Summary::read(&status.conditions).unwrap().reason
            ),
        }
    }

    fn node_of<'o>(observed: &'o mut Observed) -> &'o mut Node {
        Arc::make_mut(&mut observed.node)
    }

    fn rebooting() -> Value {
        json!({ "afterDrain": { "reboot": true, "jobTemplate": { "spec": {} } } })
    }

    #[test]
    fn the_label_waits_for_volumes_and_one_that_stays_attached_fails_the_node() {
        assert_eq!(plan(&json!({}), Stage::Drained, |_| {}), "label the node");
        for (minutes, expected) in [(0, "InProgress/Detaching"), (60, "Failed/DetachTimedOut")] {
            let edit = |seen: &mut Observed| {
                (seen.attached, seen.now) =
                    (["pv".into()].into(), NOW + Duration::from_mins(minutes));
            };
            assert_eq!(plan(&json!({}), Stage::Drained, edit), expected);
        }
    }

    #[test]
    fn a_reboot_needs_both_a_new_boot_id_and_a_ready_node() {
        for (boot_id, ready, expected) in [
            ("first", "True", "InProgress/Rebooting"),
            ("second", "False", "InProgress/Rebooting"),
            ("second", "True", "InProgress/Recovering"),
        ] {
            let status = json!({ "nodeInfo": { "bootID": boot_id }, "conditions": [{ "type": "Ready", "status": ready }] });
            let edit = |seen: &mut Observed| node_of(seen).status = from_value(status).unwrap();
            assert_eq!(plan(&rebooting(), Stage::Rebooting, edit), expected);
        }
    }

    #[test]
    fn a_reboot_excuses_a_killed_job_and_not_one_that_failed_by_itself() {
        for (code, expected) in [(3, "Failed/JobFailed"), (137, "InProgress/Rebooting")] {
            let job = json!({ "metadata": { "uid": "j" }, "status": { "conditions": [{ "type": "Failed", "status": "True" }] } });
            let pod = json!({
                "metadata": { "ownerReferences": [{ "uid": "j", "controller": true }] },
                "status": { "containerStatuses": [{ "state": { "terminated": { "exitCode": code } } }] },
            });
            let edit = |seen: &mut Observed| {
                seen.work.job.as_mut().unwrap().uid = Some("j".into());
                (seen.job, seen.pods) = (
                    Some(Arc::new(from_value(job).unwrap())),
                    vec![Arc::new(from_value(pod).unwrap())],
                );
            };
            assert_eq!(plan(&rebooting(), Stage::RunningJob, edit), expected);
        }
    }

    #[test]
    fn uncordon_waits_for_ready_and_spares_the_cordon_of_another() {
        let reopen =
            |edit: fn(&mut Observed)| plan(&json!({ "uncordon": true }), Stage::Reopening, edit);
        assert_eq!(reopen(|_| {}), "uncordon the node");
        assert_eq!(
            reopen(|seen| node_of(seen).status = None),
            "InProgress/Reopening"
        );
        assert_eq!(
            reopen(|seen| cordon::disown(node_of(seen))),
            "InProgress/Recovering"
        );
    }
}
