//! One eviction: sending it, reading the answer, and knowing when to send it again.

use std::time::Duration;

use k8s_openapi::{
    api::{core::v1::Pod, policy::v1::PodDisruptionBudget},
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, EvictParams, Preconditions},
    core::Status,
};
use windlass_health::pod::{self, has_finished};
use windlass_runtime::{Delays, ErrorExt, Refusals};

use super::{
    budget,
    filter::Options,
    progress::{PodRef, Wait},
};

/// The delays after a refusal whose end no watch shows.
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// The pod versions that were taken out of their set or put back, by UID, with what came of it.
pub(super) type Relabelings = Refusals<String, Option<String>, Wait>;

pub(super) const RETRIES: Delays = Delays::new(FIRST_RETRY, LONGEST_RETRY);

pub(super) async fn send(client: Client, pod: &PodRef, options: &Options) -> kube::Result<()> {
    let params = DeleteParams {
        grace_period_seconds: options.grace_period_seconds,
        preconditions: Some(Preconditions {
            uid: Some(pod.uid.clone()),
            resource_version: None,
        }),
        ..DeleteParams::default()
    };
    let pods = Api::<Pod>::namespaced(client, &pod.namespace);
    if options.disable_eviction {
        return pods.delete(&pod.name, &params).await.map(drop);
    }
    let params = EvictParams {
        delete_options: Some(params),
        ..EvictParams::default()
    };
    pods.evict(&pod.name, &params).await.map(drop)
}

/// All that the server's answer to an eviction depends on, as far as we can see it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Circumstances {
    budgets: Vec<String>,
    budget_versions: Vec<Option<String>>,
    budgets_allow: bool,
    ready: bool,
    finished: bool,
}

impl Circumstances {
    pub(super) fn of(pod: &Pod, budgets: &[&PodDisruptionBudget]) -> Self {
        let budgets = budget::covering(pod, budgets);
        Self {
            budgets: budgets.iter().map(|budget| budget.name_any()).collect(),
            budget_versions: budgets
                .iter()
                .map(|budget| budget.resource_version())
                .collect(),
            budgets_allow: budgets
                .iter()
                .all(|budget| budget::disruptions_allowed(budget) > 0),
            ready: pod::is_ready(pod),
            finished: has_finished(pod),
        }
    }

    /// Whether they are a reason for that answer. If so, a watch will show when the reason ends.
    fn explain(&self, answer: &Wait) -> bool {
        match answer {
            Wait::Terminating => true,
            Wait::Budget(_) => !self.budgets_allow,
            Wait::SeveralBudgets(_) => self.budgets.len() > 1,
            _ => false,
        }
    }
}

/// The answer to the last eviction of each pod, by UID.
#[derive(Debug, Default)]
pub(super) struct Attempts(Refusals<String, Circumstances, Wait>);

impl Attempts {
    pub(super) fn record(
        &mut self,
        uid: String,
        answer: &kube::Result<()>,
        circumstances: Circumstances,
        now: Timestamp,
    ) {
        let mut first = FIRST_RETRY;
        let answer = match answer {
            Ok(()) => Wait::Terminating,
            Err(kube::Error::Api(status)) => {
                let wait = classify(status);
                if let (Wait::Throttled, Some(details)) = (&wait, &status.details) {
                    // Jitter takes up to a quarter off, and must not undercut the server's wish.
                    first =
                        first.max(Duration::from_secs(details.retry_after_seconds.into()) * 4 / 3);
                }
                wait
            }
            Err(error) => Wait::Failed(error.describe()),
        };
        let delays =
            (!circumstances.explain(&answer)).then(|| Delays::new(first, first.max(LONGEST_RETRY)));
        self.0.record(uid, circumstances, answer, delays, now);
    }

    /// The last answer with the budgets named, and how long it is until a retry, if a timer decides that.
    pub(super) fn last(
        &self,
        uid: &str,
        present: &Circumstances,
        now: Timestamp,
    ) -> (Wait, Option<Duration>) {
        let Some(last) = self.0.last(uid) else {
            return (Wait::Due, None);
        };
        let wait = match &last.error {
            Wait::Budget(_) => Wait::Budget(present.budgets.first().cloned()),
            Wait::SeveralBudgets(_) => Wait::SeveralBudgets(present.budgets.clone()),
            other => other.clone(),
        };
        // Once the budget shows why, its watch will show when to try again.
        let timer = last.retry_after(now).filter(|_| !present.explain(&wait));
        (wait, timer)
    }

    pub(super) fn was_accepted(&self, uid: &str) -> bool {
        (self.0.last(uid)).is_some_and(|last| last.error == Wait::Terminating)
    }

    pub(super) fn is_due(&self, uid: &str, present: &Circumstances, now: Timestamp) -> bool {
        self.0.last(uid).is_none_or(|last| {
            let may_pass = match last.error {
                // A budget that allows nothing may still let an unready pod go.
                Wait::Budget(_) => present.budgets_allow || !present.ready || present.finished,
                Wait::SeveralBudgets(_) => present.budgets.len() < 2 || present.finished,
                _ => false,
            };
            (may_pass && *present != last.circumstances)
                || self.last(uid, present, now).1 == Some(Duration::ZERO)
        })
    }
}

fn classify(status: &Status) -> Wait {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    match status.code {
        // A budget that its controller hasn't seen yet gives no cause on older servers.
        429 if causes.any(|cause| cause.reason == "DisruptionBudget")
            || status.message.contains("disruption budget") =>
        {
            Wait::Budget(None)
        }
        429 => Wait::Throttled,
        403 if causes.any(|cause| cause.reason == "NamespaceTerminating") => {
            Wait::NamespaceTerminating
        }
        500 if status.message.contains("more than one PodDisruptionBudget") => {
            Wait::SeveralBudgets(Vec::new())
        }
        // The pod has gone, or a namesake has failed the precondition. The next look will show it.
        404 if status
            .details
            .as_ref()
            .is_some_and(|details| details.kind == "pods") =>
        {
            Wait::Terminating
        }
        409 if status.message.contains("UID in the precondition")
            || status.message.contains("UID in precondition") =>
        {
            Wait::Terminating
        }
        _ => Wait::Failed(status.message.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_lost_the_race_for_a_disruption_is_not_polled_once_the_budget_shows_that() {
        let budget = |version: &str, budgets_allow| Circumstances {
            budgets: vec!["web".into()],
            budget_versions: vec![Some(version.into())],
            budgets_allow,
            ready: true,
            finished: false,
        };
        let refusal = Status::failure(
            "it would violate the pod's disruption budget",
            "TooManyRequests",
        )
        .with_code(429);
        let (mut attempts, now) = (Attempts::default(), Timestamp::UNIX_EPOCH);
        attempts.record(
            "pod".into(),
            &Err(kube::Error::Api(refusal.into())),
            budget("1", true),
            now,
        );

        let is_due = |present, at| attempts.is_due("pod", &present, at);
        assert!(!is_due(budget("1", true), now) && is_due(budget("1", true), now + FIRST_RETRY));
        assert!(!is_due(budget("2", false), now + LONGEST_RETRY));
        assert!(is_due(budget("3", true), now));
    }
}
