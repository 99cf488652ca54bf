//! Reconciles a `NodeRolloutSchedule`.

mod cron;
mod plan;

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, api::PropagationPolicy};
use windlass_api::navarchos::{NodeRollout, NodeRolloutSchedule};
use windlass_conditions::Summary;
use windlass_health::meta::{controls, is_terminating};
use windlass_runtime::{Cache, ErrorExt, Key, Manager, Next, Queue, StatusWriter, time::until};

use self::plan::{Observed, Plan};
use super::{
    inventory::{Inventory, is_current},
    roster::scheduling_fields,
};
use crate::{
    marks::{SCHEDULE, label_value},
    objects::borrowed,
};

struct Timetable {
    inventory: Arc<Inventory>,
    schedules: Cache<NodeRolloutSchedule>,
}

pub(super) fn mount(manager: &mut Manager, inventory: &Arc<Inventory>) {
    manager.report_readiness("NodeRolloutSchedule", NodeRolloutSchedule::conditions);
    manager.report_states("NodeRolloutSchedule", NodeRolloutSchedule::conditions);
    let (queue, schedules) = (Queue::new(), manager.cache::<NodeRolloutSchedule>());
    queue.follow(&schedules, |schedule| Some(Key::of(schedule)));
    let all = schedules.clone();
    queue.follow(&inventory.rollouts, move |rollout| {
        let mut owners = all.all();
        owners.retain(|schedule| has_made(schedule, rollout));
        owners.into_iter().map(|schedule| Key::of(&*schedule))
    });
    let (all, waker) = (schedules.clone(), queue.clone());
    inventory.nodes.on_change(move |before, after| {
        if before.map(scheduling_fields) != after.map(scheduling_fields) {
            for schedule in all.all() {
                waker.push(Key::of(&*schedule));
            }
        }
    });
    let timetable = Arc::new(Timetable {
        inventory: inventory.clone(),
        schedules,
    });
    manager.add_controller("rollout-schedule", &queue, move |key| {
        timetable.clone().reconcile(key)
    });
}

fn has_made(schedule: &NodeRolloutSchedule, rollout: &NodeRollout) -> bool {
    controls(schedule, rollout)
        || rollout.labels().get(SCHEDULE) == Some(&label_value(&schedule.name_any()))
}

impl Timetable {
    async fn reconcile(self: Arc<Self>, key: Key) -> kube::Result<Next> {
        let Some(schedule) = self
            .schedules
            .get(&key)
            .filter(|found| !is_terminating(&**found))
        else {
            return Ok(Next::OnChange);
        };
        let Inventory {
            rollouts,
            nodes,
            events,
            ..
        } = &*self.inventory;
        let (mut plan, writer) = (
            self.plan(&schedule),
            StatusWriter::for_cache(&self.schedules),
        );
        let last = schedule
            .status
            .as_ref()
            .and_then(|status| status.last_schedule_time.as_ref());
        // What comes of a time is for good, so it isn't decided from a cache that may be behind.
        if !matches!(&plan, Plan::Report { status, .. } if status.last_schedule_time.as_ref() == last)
        {
            if !is_current(&self.schedules, &schedule).await? {
                return Ok(Next::OnChange);
            }
            self.inventory.catch_up(rollouts).await?;
            self.inventory.catch_up(nodes).await?;
            plan = self.plan(&schedule);
        }
        match plan {
            Plan::Start(rollout) => {
                if let Err(error) = rollouts.create(&Key::of(&*rollout), &rollout).await {
                    let message =
                        format!("can't create {}: {}", rollout.name_any(), error.describe());
                    let summary =
                        Summary::waiting(plan::NOT_CREATED, message).stalled_if(error.is_refusal());
                    writer.report(&schedule, &summary, events, |_| {}).await?;
                    return Err(error);
                }
                events.normal(
                    &*schedule,
                    "Started",
                    &format!("created rollout {}", rollout.name_any()),
                );
                Ok(Next::OnChange)
            }
            Plan::Report {
                status,
                summary,
                surplus,
            } => {
                let next = status.next_schedule_time.as_ref().map(|time| time.0);
                // First, so that a rollout is never deleted before its time is recorded as served.
                writer
                    .report(&schedule, &summary, events, |stored| *stored = status)
                    .await?;
                for rollout in surplus {
                    rollouts
                        .delete(&rollout, PropagationPolicy::Background)
                        .await?;
                }
                Ok(next.map(|next| until(next, Timestamp::now())).into())
            }
        }
    }

    fn plan(&self, schedule: &NodeRolloutSchedule) -> Plan {
        let (mut rollouts, nodes) = (self.inventory.rollouts.all(), self.inventory.nodes.all());
        rollouts.retain(|rollout| has_made(schedule, rollout));
        let observed = Observed {
            schedule,
            rollouts,
            nodes: borrowed(&nodes),
            now: Timestamp::now(),
        };
        observed.plan()
    }
}
