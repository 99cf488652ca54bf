//! The node's own agents: each `DaemonSet` that had a ready pod on it must have one again.

use std::sync::Arc;

use k8s_openapi::{
    api::{
        apps::v1::DaemonSetSpec,
        core::v1::{Node, Pod, PodSpec},
    },
    jiff::Timestamp,
};
use windlass_api::navarchos::{Stage, Work, WorkloadRecord};
use windlass_cluster::selects_node;
use windlass_health::{allocation::State, explain_pods};

use super::{observe::Observed, plan::Planned, recovery::describe};
use crate::{
    controller::{
        Inventory,
        cordon::UnverifiedJob,
        verdict::{Verdict, seconds_after, until},
        workloads::{add_new, controller_record, is_same, named},
    },
    objects::{borrowed, is_deleting, is_node_ready, is_pod_ready, optional},
    text::listing,
};

/// The reason of a node that failed at this gate.
pub(super) const NOT_READY: &str = "DaemonSetPodsNotReady";

/// Adds the `DaemonSet` objects that have a ready pod on the node, or had one before an earlier Job.
pub(super) fn note(work: &mut Work, node: &Node, pods: &[&Pod]) {
    let ready = pods.iter().filter(|pod| is_pod_ready(pod));
    let owners = ready.filter_map(|pod| controller_record(pod));
    let earlier = UnverifiedJob::on(node)
        .into_iter()
        .flat_map(|job| job.daemon_sets);
    for record in owners
        .filter(|owner| owner.kind == "DaemonSet")
        .chain(earlier)
    {
        add_new(&mut work.daemon_sets, record);
    }
}

/// A `DaemonSet` that should have a ready pod on the node.
pub(super) struct Agent {
    record: WorkloadRecord,
    /// Its pods there that aren't being deleted.
    pods: Vec<Arc<Pod>>,
    /// For how many seconds its pod may still show as ready after it has broken.
    probe_delay: u32,
}

/// The longest that a readiness probe with Kubernetes' default settings takes to fail.
const DEFAULT_PROBE_DELAY: u32 = 31;

/// The longest that one of the pod's readiness probes takes to fail, in seconds.
fn probe_delay(pod: &PodSpec) -> u32 {
    let containers = pod
        .containers
        .iter()
        .chain(pod.init_containers.iter().flatten());
    let delays = containers.filter_map(|container| {
        let probe = container.readiness_probe.as_ref()?;
        let timeout = probe.timeout_seconds.unwrap_or(1);
        let period = probe.period_seconds.unwrap_or(10).max(timeout);
        Some(
            period
                .saturating_mul(probe.failure_threshold.unwrap_or(3))
                .saturating_add(timeout),
        )
    });
    delays.max().unwrap_or(0).unsigned_abs()
}

/// Those of the record, less the ones that are deleted or no longer select the node.
pub(super) fn observe(
    inventory: &Inventory,
    work: &Work,
    node: &Node,
    pods: &[Arc<Pod>],
) -> Vec<Agent> {
    let agent = |record: &WorkloadRecord| {
        let is_its = |pod: &&Arc<Pod>| {
            !is_deleting(&***pod)
                && controller_record(pod).is_some_and(|owner| is_same(&owner, record))
        };
        let pods: Vec<_> = pods.iter().filter(is_its).cloned().collect();
        let set = named(&inventory.workloads.daemon_sets, record);
        let template = set.as_ref().and_then(|set| {
            optional::<&DaemonSetSpec>(&set.spec)?
                .template
                .spec
                .as_ref()
        });
        let is_wanted = record.custom || template.is_some_and(|pod| selects_node(pod, node));
        (is_wanted || !pods.is_empty()).then(|| Agent {
            record: record.clone(),
            pods,
            probe_delay: template.map_or(DEFAULT_PROBE_DELAY, probe_delay),
        })
    };
    work.daemon_sets.iter().filter_map(agent).collect()
}

impl Agent {
    fn ready_since(&self) -> Option<Timestamp> {
        self.pods
            .iter()
            .filter_map(|pod| State::of(pod).ready_since)
            .min()
    }

    fn ailment(&self) -> String {
        let cause = match explain_pods(borrowed(&self.pods)) {
            Some(why) => why.to_string(),
            None if self.pods.is_empty() => "it has no pod on the node".into(),
            None => "its pod hasn't been ready for long enough".into(),
        };
        describe(&self.record, &cause)
    }
}

impl Observed<'_> {
    /// Waits for the agents before the node is reopened.
    pub(super) fn verify(&self) -> Planned {
        if self.procedure().uncordon && !is_node_ready(&self.node) {
            return self.await_ready_node();
        }
        let recovery = &self.procedure().recovery;
        let start = self
            .work
            .since
            .0
            .max(ready_since(&self.node).unwrap_or(Timestamp::MIN));
        // A pod that the Job has broken shows as ready until its probe has failed.
        let healthy_at = |agent: &Agent| {
            let since = agent.ready_since()?;
            Some(match self.work.job {
                Some(_) if since <= start => {
                    seconds_after(start, recovery.min_healthy_seconds.max(agent.probe_delay))
                }
                Some(_) => seconds_after(since, recovery.min_healthy_seconds),
                None => Timestamp::MIN,
            })
        };
        let delays = self.agents.iter().map(|agent| agent.probe_delay);
        self.await_agents(
            healthy_at,
            seconds_after(start, delays.fold(recovery.deadline_seconds, u32::max)),
        )
        .unwrap_or_else(|| self.after_verification())
    }

    /// The wait for agents that aren't ready at the very end, if there are any.
    pub(super) fn recheck_agents(&self) -> Option<Planned> {
        self.await_agents(
            |agent| agent.ready_since().map(|_| Timestamp::MIN),
            self.deadline(),
        )
    }

    fn await_agents(
        &self,
        healthy_at: impl Fn(&Agent) -> Option<Timestamp>,
        deadline: Timestamp,
    ) -> Option<Planned> {
        let is_ailing = |agent: &&Agent| healthy_at(agent).is_none_or(|at| at > self.now);
        let ailing: Vec<_> = self.agents.iter().filter(is_ailing).collect();
        if ailing.is_empty() || self.procedure().recovery.disabled {
            return None;
        }
        let names = listing(ailing.iter().map(|agent| agent.ailment()));
        Some(if self.now >= deadline {
            self.fail(NOT_READY, format!("not ready again in time: {names}"))
        } else {
            let wake = ailing
                .into_iter()
                .filter_map(healthy_at)
                .fold(deadline, Timestamp::min);
            let reason = if self.work.stage == Stage::Verifying {
                "Verifying"
            } else {
                "Recovering"
            };
            let verdict = Verdict::waiting(reason, format!("waiting for {names}"));
            self.report(self.work.clone(), &verdict, Some(until(wake, self.now)))
        })
    }
}

fn ready_since(node: &Node) -> Option<Timestamp> {
    let mut conditions = node.status.as_ref()?.conditions.iter().flatten();
    let ready =
        conditions.find(|condition| condition.type_ == "Ready" && condition.status == "True")?;
    Some(ready.last_transition_time.as_ref()?.0)
}
