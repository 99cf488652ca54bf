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
use windlass_runtime::{Delays, ErrorExt};

use super::{PodRef, Wait, budget};
use crate::objects::{has_finished, is_pod_ready};

/// For the refusals whose end no watch shows.
const RETRY: Delays = Delays::new(Duration::from_millis(500), Duration::from_secs(30));

pub(super) async fn send(
    client: Client,
    pod: &PodRef,
    grace_period_seconds: Option<u32>,
) -> kube::Result<()> {
    let params = EvictParams {
        delete_options: Some(DeleteParams {
            grace_period_seconds,
            preconditions: Some(Preconditions {
                uid: Some(pod.uid.clone()),
                resource_version: None,
            }),
            ..DeleteParams::default()
        }),
        ..EvictParams::default()
    };
    Api::<Pod>::namespaced(client, &pod.namespace)
        .evict(&pod.name, &params)
        .await
        .map(drop)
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
            ready: is_pod_ready(pod),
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

#[derive(Debug)]
pub(super) struct Attempt {
    answer: Wait,
    circumstances: Circumstances,
    failures: u32,
    retry_at: Option<Timestamp>,
}

impl Attempt {
    pub(super) fn new(
        answer: &kube::Result<()>,
        circumstances: Circumstances,
        earlier: Option<&Self>,
        now: Timestamp,
    ) -> Self {
        let failures = earlier.map_or(0, |earlier| earlier.failures) + 1;
        let mut delay = RETRY.after(failures, &mut rand::rng());
        let answer = match answer {
            Ok(()) => Wait::Terminating,
            Err(kube::Error::Api(status)) => {
                let wait = classify(status);
                if let (Wait::Throttled, Some(details)) = (&wait, &status.details) {
                    delay = delay.max(Duration::from_secs(details.retry_after_seconds.into()));
                }
                wait
            }
            Err(error) => Wait::Failed(error.describe()),
        };
        Self {
            retry_at: now
                .checked_add(delay)
                .ok()
                .filter(|_| !circumstances.explain(&answer)),
            answer,
            circumstances,
            failures,
        }
    }

    pub(super) fn retry_at(&self) -> Option<Timestamp> {
        self.retry_at
    }

    /// The answer, with the budgets named.
    pub(super) fn wait(&self, present: &Circumstances) -> Wait {
        match &self.answer {
            Wait::Budget(_) => Wait::Budget(present.budgets.first().cloned()),
            Wait::SeveralBudgets(_) => Wait::SeveralBudgets(present.budgets.clone()),
            other => other.clone(),
        }
    }

    pub(super) fn is_worth_repeating(&self, present: &Circumstances, now: Timestamp) -> bool {
        let past = &self.circumstances;
        let has_news = match self.answer {
            // A budget that allows nothing may still let an unready pod go.
            Wait::Budget(_) => {
                present != past && (present.budgets_allow || !present.ready || present.finished)
            }
            Wait::SeveralBudgets(_) => {
                present != past && (present.budgets.len() < 2 || present.finished)
            }
            _ => false,
        };
        has_news || self.retry_at.is_some_and(|at| at <= now)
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
