//! What a schedule does next. No I/O, and no clock.

use std::{cmp::Reverse, sync::Arc};

use k8s_openapi::{api::core::v1::Node, jiff::Timestamp};
use kube::{Resource, ResourceExt};
use windlass_api::{
    child_name, fingerprint,
    navarchos::{
        NodeRollout, NodeRolloutSchedule, NodeRolloutScheduleStatus, Phase, ScheduleResult,
    },
};
use windlass_conditions::Summary;
use windlass_health::meta::{controls, is_terminating};
use windlass_runtime::{describe, time::seconds_after};

use super::cron::{BadSchedule, Times};
use crate::{
    controller::roster::refusal,
    marks::{SCHEDULE, label_value},
    selection::{SelectionError, select},
    status::on_the_wire,
    text::shortened,
    window::Gate,
};

/// The reason of a schedule whose rollout the server refuses.
pub(super) const NOT_CREATED: &str = "ErrorCreatingRollout";

pub(super) struct Observed<'a> {
    pub(super) schedule: &'a NodeRolloutSchedule,
    /// Those that it controls, or that have its label: a restore from backup drops the owner.
    pub(super) rollouts: Vec<Arc<NodeRollout>>,
    pub(super) nodes: Vec<&'a Node>,
    pub(super) now: Timestamp,
}

pub(super) enum Plan {
    /// Create this, and plan again.
    Start(Box<NodeRollout>),
    /// Write the status, and then delete the surplus.
    Report {
        status: NodeRolloutScheduleStatus,
        summary: Summary,
        surplus: Vec<Arc<NodeRollout>>,
    },
}

impl Observed<'_> {
    pub(super) fn plan(&self) -> Plan {
        let spec = &self.schedule.spec;
        let mut status = self.schedule.status.clone().unwrap_or_default();
        let expected = status.next_schedule_time.take().map(|time| time.0);
        let summary = match self.times() {
            Err(error) => Summary::stalled("InvalidSchedule", error.to_string()),
            Ok(_) if spec.suspend => Summary::ready("Suspended", "spec.suspend is set"),
            Ok((times, next)) => {
                // Only a time that was announced counts, so no edit or restore starts a rollout at once.
                if let Some(due) = expected.and_then(|expected| times.latest(expected, self.now)) {
                    match self.result_at(due) {
                        Some(result) => status.last_result = Some(result),
                        None => return Plan::Start(self.rollout_at(due).into()),
                    }
                    status.last_schedule_time = Some(on_the_wire(due));
                }
                status.next_schedule_time = Some(on_the_wire(next));
                self.summary(status.last_result, next)
            }
        };
        Plan::Report {
            status,
            summary,
            surplus: self.surplus(),
        }
    }

    fn times(&self) -> Result<(Times, Timestamp), BadSchedule> {
        let times = Times::new(&self.schedule.spec.schedule, &self.schedule.spec.time_zone)?;
        let next = times.next(self.now)?;
        Ok((times, next))
    }

    /// What has come of that time, unless a rollout is yet to be made for it.
    fn result_at(&self, due: Timestamp) -> Option<ScheduleResult> {
        let (spec, name) = (&self.schedule.spec, self.name_at(due));
        if self
            .rollouts
            .iter()
            .any(|rollout| rollout.name_any() == name)
        {
            Some(ScheduleResult::Started)
        } else if self.unfinished().is_some() {
            Some(ScheduleResult::PreviousUnfinished)
        } else if self.flaw().is_some()
            || self.now > seconds_after(due, spec.starting_deadline_seconds)
        {
            Some(ScheduleResult::Missed)
        } else {
            (select(&spec.template.spec, &self.nodes).err())
                .map(|_| ScheduleResult::NoMatchingNodes)
        }
    }

    /// Why a rollout of the template would stall at once.
    fn flaw(&self) -> Option<String> {
        let template = &self.schedule.spec.template.spec;
        let flaw = match select(template, &self.nodes) {
            Ok(_) | Err(SelectionError::NoMatch) => {
                Gate::of(template.procedure.window.as_ref()?, self.now)
                    .err()?
                    .to_string()
            }
            Err(error) => describe(&error),
        };
        Some(format!("spec.template.{flaw}"))
    }

    /// A failed one comes first. One that found no node will never do anything.
    fn unfinished(&self) -> Option<&NodeRollout> {
        let all = self.rollouts.iter().map(AsRef::as_ref);
        all.filter(|rollout: &&NodeRollout| {
            rollout.phase() != Phase::Completed && refusal(rollout).is_none()
        })
        .max_by_key(|rollout| (rollout.phase() == Phase::Failed, rollout.name_any()))
    }

    fn summary(&self, last: Option<ScheduleResult>, next: Timestamp) -> Summary {
        if let Some(rollout) = self.unfinished() {
            let name = rollout.name_any();
            return if rollout.phase() == Phase::Failed {
                let cause = Summary::read(rollout.conditions()).map(|why| shortened(&why.message));
                let message = format!(
                    "no rollout starts until you retry, skip or abort what failed in {name}: {}",
                    cause.unwrap_or_default()
                );
                Summary::stalled("LastRolloutFailed", message)
            } else {
                Summary::ready("RolloutUnderWay", format!("rollout {name} is under way"))
            };
        }
        if let Some(flaw) = self.flaw() {
            return Summary::stalled("InvalidTemplate", flaw);
        }
        // It would otherwise look healthy between its times, and never make a rollout.
        let status = self.schedule.status.as_ref();
        let is_current =
            status.map(|own| own.observed_generation) == self.schedule.metadata.generation;
        if let Some(refusal) = Summary::read(self.schedule.conditions())
            && refusal.reason == NOT_CREATED
            && refusal.is_stalled()
            && is_current
            && last == Some(ScheduleResult::Missed)
        {
            return Summary::stalled(refusal.reason, refusal.message);
        }
        let remark = match last {
            Some(ScheduleResult::NoMatchingNodes) => "no node matched last time; ",
            Some(ScheduleResult::Missed) => "the last time was missed; ",
            _ => "",
        };
        Summary::ready(
            "Scheduled",
            format!("{remark}the next rollout is due at {next}"),
        )
    }

    /// The same for every attempt, so that no crash or second operator can make two.
    fn name_at(&self, due: Timestamp) -> String {
        const LONGEST_STEM: usize = 49;
        let (name, time) = (self.schedule.name_any(), due.strftime("%Y%m%d-%H%M"));
        if name.len() <= LONGEST_STEM {
            return format!("{name}-{time}");
        }
        child_name(
            &name,
            &format!("{}-{time}", &fingerprint(name.as_str().into())[..6]),
        )
    }

    fn rollout_at(&self, due: Timestamp) -> NodeRollout {
        let template = self.schedule.spec.template.clone();
        let mut rollout = NodeRollout::new(&self.name_at(due), template.spec);
        *rollout.annotations_mut() = template.metadata.annotations;
        *rollout.labels_mut() = template.metadata.labels;
        (rollout.labels_mut()).insert(SCHEDULE.into(), label_value(&self.schedule.name_any()));
        (rollout.owner_references_mut()).extend(self.schedule.controller_owner_ref(&()));
        rollout
    }

    /// Its own rollouts beyond the history limits, and those whose nodes went before they were resolved.
    fn surplus(&self) -> Vec<Arc<NodeRollout>> {
        let (spec, mut own) = (&self.schedule.spec, self.rollouts.clone());
        own.retain(|rollout| controls(self.schedule, &**rollout) && !is_terminating(&**rollout));
        own.sort_by_cached_key(|rollout| Reverse(rollout.name_any()));
        let (mut worked, mut skipped) = (0, 0);
        own.retain(|rollout| match &rollout.status {
            Some(status) if status.phase == Phase::Completed => {
                let (count, limit) =
                    if status.replacements_skipped_count == status.replacements_created_count {
                        (&mut skipped, spec.skipped_history_limit)
                    } else {
                        (&mut worked, spec.history_limit)
                    };
                *count += 1;
                *count > limit
            }
            _ => refusal(rollout).is_some(),
        });
        own
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, from_value, json};
    use windlass_testkit::lab::overlaid;

    use super::*;
    use crate::controller::fixtures::{NOW, node};

    fn rollout(name: &str, phase: &str, skipped: u32) -> Arc<NodeRollout> {
        let owner =
            json!({ "apiVersion": "", "kind": "", "name": "s", "uid": "s", "controller": true });
        let status = json!({ "phase": phase, "replacementsCreatedCount": 2, "replacementsSkippedCount": skipped });
        let metadata = json!({ "name": name, "ownerReferences": [owner] });
        Arc::new(from_value(json!({ "metadata": metadata, "spec": {}, "status": status })).unwrap())
    }

    /// The plan of a daily schedule, so many minutes after it was due.
    fn plan(minutes: u64, extra: &Value, rollouts: &[Arc<NodeRollout>]) -> String {
        let schedule = json!({
            "metadata": { "name": "s", "uid": "s" },
            "spec": { "schedule": "0 8 * * *", "template": { "spec": { "allNodes": true } } },
            "status": { "nextScheduleTime": NOW },
        });
        let observed = Observed {
            schedule: &from_value(overlaid(schedule, extra)).unwrap(),
            rollouts: rollouts.to_vec(),
            nodes: vec![&node("a")],
            now: NOW + Duration::from_mins(minutes),
        }
        .plan();
        match observed {
            Plan::Start(rollout) => rollout.name_any(),
            Plan::Report {
                status,
                summary,
                surplus,
            } => {
                let result = status.last_result.map(|result| format!("{result:?}"));
                let surplus = surplus.iter().map(|rollout| rollout.name_any());
                let words: Vec<_> = [summary.reason]
                    .into_iter()
                    .chain(result)
                    .chain(surplus)
                    .collect();
                words.join(" ")
            }
        }
    }

    #[test]
    fn a_rollout_starts_only_at_an_announced_time_and_not_too_late() {
        let template = |spec: Value| json!({ "spec": { "template": { "spec": spec } } });
        let nowhere = json!({ "start": "01:00", "end": "02:00", "timeZone": "Mars" });
        for (minutes, extra, expected) in [
            (0, json!({}), "s-20270115-0800"),
            (60, json!({}), "s-20270115-0800"),
            (61, json!({}), "Scheduled Missed"),
            (3 * 24 * 60 + 5, json!({}), "s-20270118-0800"),
            (1, json!({ "status": null }), "Scheduled"),
            (
                1,
                json!({ "spec": { "schedule": "59 7 * * *" } }),
                "Scheduled",
            ),
            (1, json!({ "spec": { "suspend": true } }), "Suspended"),
            (
                1,
                json!({ "spec": { "timeZone": "Mars" } }),
                "InvalidSchedule",
            ),
            (
                1,
                template(json!({ "nodeSelectors": [{ "matchLabels": { "a": "b" } }] })),
                "Scheduled NoMatchingNodes",
            ),
            (
                1,
                template(json!({ "nodeNames": [{ "name": "typo" }] })),
                "InvalidTemplate Missed",
            ),
            (
                1,
                template(json!({ "window": nowhere })),
                "InvalidTemplate Missed",
            ),
        ] {
            assert_eq!(plan(minutes, &extra, &[]), expected, "{minutes} {extra}");
        }
    }

    #[test]
    fn a_refusal_outlasts_the_time_that_it_made_it_miss_but_not_an_edit() {
        let refused = json!({ "type": "Ready", "status": "False", "reason": NOT_CREATED, "message": "", "lastTransitionTime": NOW });
        let stalled = overlaid(
            refused.clone(),
            &json!({ "type": "Stalled", "status": "True" }),
        );
        for (generation, expected) in [(1, "ErrorCreatingRollout Missed"), (2, "Scheduled Missed")]
        {
            let status = json!({ "observedGeneration": 1, "conditions": [refused, stalled] });
            let extra = json!({ "metadata": { "generation": generation }, "status": status });
            assert_eq!(plan(61, &extra, &[]), expected);
        }
    }

    #[test]
    fn an_unfinished_rollout_keeps_the_next_from_starting() {
        for (name, phase, expected) in [
            ("s-1", "InProgress", "RolloutUnderWay PreviousUnfinished"),
            ("s-1", "Failed", "LastRolloutFailed PreviousUnfinished"),
            ("s-1", "Completed", "s-20270115-0800"),
            ("s-20270115-0800", "Completed", "Scheduled Started"),
        ] {
            assert_eq!(plan(1, &json!({}), &[rollout(name, phase, 0)]), expected);
        }
    }

    #[test]
    fn nights_without_work_push_no_other_rollout_out_of_the_history() {
        let history = [("1", 0), ("2", 1), ("3", 2), ("4", 2), ("5", 2)]
            .map(|(name, skipped)| rollout(name, "Completed", skipped));
        let limit = |limit| json!({ "spec": { "historyLimit": limit }, "status": null });
        assert_eq!(plan(1, &limit(2), &history), "Scheduled 4 3");
        assert_eq!(plan(1, &limit(1), &history), "Scheduled 4 3 1");
    }
}
