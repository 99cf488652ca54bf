//! The stage that waits for the node's `DaemonSet` pods to be ready again.

use k8s_openapi::jiff::Timestamp;
use windlass_api::navarchos::Stage;
use windlass_conditions::Summary;
use windlass_health::node;
use windlass_runtime::time::{seconds_after, until};

use super::{
    agents::{Agent, NOT_READY},
    decision::Planned,
    observe::Observed,
};
use crate::text::listing;

impl Observed<'_> {
    /// Waits for the agents before the node is reopened.
    pub(super) fn verify(&self) -> Planned {
        if self.procedure().uncordon && !node::is_ready(&self.node) {
            return self.await_ready_node();
        }
        let recovery = &self.procedure().recovery;
        let start = self
            .work
            .since
            .0
            .max(node::ready_since(&self.node).unwrap_or(Timestamp::MIN));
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
            let summary = Summary::waiting(reason, format!("waiting for {names}"));
            self.report(self.work.clone(), &summary, Some(until(wake, self.now)))
        })
    }
}
