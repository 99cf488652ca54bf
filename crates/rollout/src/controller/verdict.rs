//! What `Ready` and `Stalled` say.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use windlass_api::navarchos::{NodeReplacement, NodeReplacementStatus, RolloutCondition};
use windlass_conditions::{self as conditions, READY, STALLED, Status, Update};
use windlass_runtime::{Events, StatusWriter};

use super::Inventory;
use crate::marks::RETRY;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub(super) reason: String,
    pub(super) message: String,
    ready: bool,
    stalled: bool,
}

impl Verdict {
    pub(super) fn waiting(reason: &str, message: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            message: message.into(),
            ready: false,
            stalled: false,
        }
    }

    pub(super) fn done(reason: &str, message: impl Into<String>) -> Self {
        Self {
            ready: true,
            ..Self::waiting(reason, message)
        }
    }

    /// A person must act.
    pub(super) fn stalled(reason: &str, message: impl Into<String>) -> Self {
        Self::waiting(reason, message).stalled_if(true)
    }

    pub(super) fn stalled_if(self, stalled: bool) -> Self {
        Self { stalled, ..self }
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.stalled
    }

    /// The verdict that these conditions hold.
    pub(super) fn read(list: &[RolloutCondition]) -> Option<Self> {
        let ready = conditions::get(list, READY)?;
        Some(Self {
            ready: ready.status == Status::True,
            stalled: conditions::is_true(list, STALLED),
            ..Self::waiting(&ready.reason, &ready.message)
        })
    }

    pub(super) fn write(
        &self,
        list: &mut Vec<RolloutCondition>,
        generation: Option<i64>,
        now: Timestamp,
    ) {
        let update = Update::ready(self.ready, &self.reason)
            .message(&self.message)
            .observed_generation(generation);
        conditions::set_stalled(list, self.stalled.then_some(&update), now);
        conditions::set(list, update, now);
    }
}

/// Records an Event if a write has brought an object to its end, or into new trouble.
pub(super) fn announce(
    events: &Events,
    object: &impl Resource<DynamicType = ()>,
    before: &[RolloutCondition],
    after: &[RolloutCondition],
) {
    let gist = |verdict: &Verdict| (verdict.reason.clone(), verdict.stalled);
    let before = Verdict::read(before).as_ref().map(gist);
    match Verdict::read(after).filter(|after| Some(gist(after)) != before) {
        Some(news) if news.stalled => events.warning(object, &news.reason, &news.message),
        Some(news) if news.ready => events.normal(object, &news.reason, &news.message),
        _ => {}
    }
}

/// The replacement's status, with this verdict on its present generation.
pub(super) fn status_saying(
    replacement: &NodeReplacement,
    verdict: &Verdict,
    now: Timestamp,
) -> NodeReplacementStatus {
    let mut status = replacement.status.clone().unwrap_or_default();
    status.observed_generation = replacement.metadata.generation.unwrap_or_default();
    status.observed_uid = replacement.uid();
    verdict.write(&mut status.conditions, replacement.metadata.generation, now);
    status
}

/// Gives exactly this version of the replacement that status.
pub(super) async fn report(
    inventory: &Inventory,
    replacement: &NodeReplacement,
    next: NodeReplacementStatus,
) -> kube::Result<()> {
    let after = next.conditions.clone();
    StatusWriter::for_cache(&inventory.replacements)
        .compare_and_swap(replacement, |status| *status = next)
        .await?;
    announce(
        &inventory.events,
        replacement,
        replacement.conditions(),
        &after,
    );
    Ok(())
}

pub(super) fn retry_request(object: &impl Resource) -> Option<String> {
    object.annotations().get(RETRY).cloned()
}

pub(super) fn seconds_after(start: Timestamp, seconds: u32) -> Timestamp {
    start
        .checked_add(Duration::from_secs(seconds.into()))
        .unwrap_or(Timestamp::MAX)
}

pub(super) fn until(at: Timestamp, now: Timestamp) -> Duration {
    now.duration_until(at).try_into().unwrap_or_default()
}
