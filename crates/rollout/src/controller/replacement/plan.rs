//! The next step of the work on a node. No I/O, and no clock.

use kube::ResourceExt;
use windlass_api::navarchos::{NodeReplacementStatus, Phase, Stage};
use windlass_conditions::Summary;
use windlass_health::node::{self, is_cordoned};
use windlass_runtime::{ErrorExt, time::until};

use super::{
    decision::{Action, Decision, Planned},
    ending,
    observe::Observed,
    pod_lists,
};
use crate::{
    controller::cordon,
    drain::{Outcome, Progress, Record},
    marks::DRAIN_COMPLETED,
    recovery::Shortfall,
    status::{Finding, ReplacementResult, WrittenOnce},
    text::listing,
};

impl Observed<'_> {
    pub(super) fn plan(&self) -> Planned {
        if self.work.stage == Stage::Asking {
            return self.ask();
        }
        if self.work.stage < Stage::Reopening && !is_cordoned(&self.node) {
            return Ok(Decision::Act(Action::Cordon));
        }
        if let Some(mark) = ending::missing_mark(self.replacement, &self.node) {
            return Ok(Decision::Act(Action::MarkJob(mark)));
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
        Ok(Decision::Report {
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
            return Ok(Decision::Act(Action::Label(time)));
        }
        self.announce_job()
    }

    fn reopen(&self) -> Planned {
        if !is_cordoned(&self.node) {
            self.begin_recovery(true)
        } else if !node::is_ready(&self.node) {
            self.await_ready_node()
        } else if cordon::is_held_by(&self.node, self.replacement) {
            Ok(Decision::Act(Action::Uncordon))
        } else {
            self.begin_recovery(false)
        }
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

    /// The status after an action has failed. It is tried again until the stage's deadline, unless
    /// the server will never accept it.
    pub(super) fn after_failure(
        &self,
        action: &Action,
        error: &kube::Error,
    ) -> Result<NodeReplacementStatus, WrittenOnce> {
        let (reason, what) = action.failure();
        let message = format!("can't {what}: {}", error.describe());
        let is_hopeless = matches!(action, Action::StartJob(_)) && error.is_invalid();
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
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, sync::Arc, time::Duration};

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
            Decision::Act(action) => action.failure().1.into(),
            Decision::Report { status, .. } => format!(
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
    fn a_job_that_a_policy_denies_is_tried_again_and_an_invalid_one_fails_the_node() {
        for (cause, expected) in [
            (json!({ "message": "not tonight" }), Phase::InProgress),
            (
                json!({ "reason": "FieldValueRequired", "field": "spec" }),
                Phase::Failed,
            ),
        ] {
            let refusal =
                json!({ "code": 422, "reason": "Invalid", "details": { "causes": [cause] } });
            let refusal = kube::Error::Api(from_value(refusal).unwrap());
            plan(&rebooting(), Stage::RunningJob, |seen| {
                let Ok(Decision::Act(start)) = seen.plan() else {
                    unreachable!("the Job is yet to start")
                };
                let status = seen.after_failure(&start, &refusal).unwrap();
                assert_eq!(status.phase, expected);
                assert!(Summary::read(&status.conditions).unwrap().is_stalled());
            });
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
