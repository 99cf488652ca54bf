//! Merges what one reconcile found into the status of a rollout or a replacement.
//!
//! ```
//! use k8s_openapi::jiff::Timestamp;
//! use windlass_api::navarchos::NodeRolloutStatus;
//! use windlass_rollout::status::{Merge, RolloutResult};
//!
//! let mut result = RolloutResult::default();
//! result.replacements_completed = vec!["a".into(), "b".into(), "a".into()];
//! let status = result.merge(&NodeRolloutStatus::default(), Timestamp::now())?;
//! assert_eq!(status.replacements_completed_count, 2);
//! # Ok::<(), windlass_rollout::status::WrittenOnce>(())
//! ```

use std::{collections::HashSet, fmt::Display};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::core::object::HasStatus;
use serde::Serialize;
use windlass_api::navarchos::{
    NodeReplacement, NodeReplacementStatus, NodeRollout, NodeRolloutStatus, Phase, PodReason,
    RolloutCondition,
};
use windlass_conditions::Update;
use windlass_runtime::{Cacheable, StatusWriter, Written};

/// What a condition should say. An error can't be given without a reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    reason: String,
    error: Option<String>,
}

impl Finding {
    /// The condition is True, for this one-word reason.
    pub fn reason(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            error: None,
        }
    }

    /// The condition is False instead, with this message.
    #[must_use]
    pub fn with_error(mut self, error: impl Display) -> Self {
        self.error = Some(error.to_string());
        self
    }
}

/// What one reconcile found out about a rollout. The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RolloutResult {
    /// The new phase.
    pub phase: Option<Phase>,
    /// The names of all its nodes. Written once.
    pub replacements_created: Option<Vec<String>>,
    /// Nodes to add to the completed ones.
    pub replacements_completed: Vec<String>,
    /// When it was completed. Written once.
    pub completion_timestamp: Option<Timestamp>,
    /// The condition `ReplacementsCreated`.
    pub created: Option<Finding>,
    /// The condition `ReplacementsInProgress`.
    pub in_progress: Option<Finding>,
}

/// What one reconcile found out about a replacement. The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ReplacementResult {
    /// The new phase.
    pub phase: Option<Phase>,
    /// The pods that the node had when it was cordoned. Written once.
    pub node_pods: Option<Vec<String>>,
    /// Pods to add to the evicted ones.
    pub evicted_pods: Vec<String>,
    /// The pods that stay, in place of the earlier list.
    pub ignored_pods: Option<Vec<PodReason>>,
    /// The pods that can't be evicted, in place of the earlier list.
    pub failed_pods: Option<Vec<PodReason>>,
    /// When it was completed. Written once.
    pub completion_timestamp: Option<Timestamp>,
    /// The condition `NodeCordoned`.
    pub cordoned: Option<Finding>,
}

/// A merge would change a field that is written once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("status.{field} already has another value, and is written only once")]
#[non_exhaustive]
pub struct WrittenOnce {
    /// The field's name on the wire.
    pub field: &'static str,
}

/// Why [`update`] wrote nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UpdateError {
    /// The merge was refused.
    #[error(transparent)]
    Merge(#[from] WrittenOnce),
    /// The request failed. It is a conflict if the object changed meanwhile.
    #[error("a request failed")]
    Request(#[from] kube::Error),
}

/// A result that can be merged into a status.
pub trait Merge {
    /// The status.
    type Status;

    /// The status with this result merged in. `now` dates the conditions that change.
    ///
    /// # Errors
    /// If a field that is written once would get another value. The same value again is fine.
    fn merge(&self, status: &Self::Status, now: Timestamp) -> Result<Self::Status, WrittenOnce>;
}

impl Merge for RolloutResult {
    type Status = NodeRolloutStatus;

    fn merge(&self, status: &Self::Status, now: Timestamp) -> Result<Self::Status, WrittenOnce> {
        let mut next = status.clone();
        next.phase = self.phase.unwrap_or(next.phase);
        write_once(
            &mut next.replacements_created,
            self.replacements_created.clone(),
            "replacementsCreated",
        )?;
        complete_once(&mut next.completion_timestamp, self.completion_timestamp)?;
        unite(
            &mut next.replacements_completed,
            &self.replacements_completed,
        );
        next.replacements_created_count = next.replacements_created.as_ref().map_or(0, Vec::len);
        next.replacements_completed_count = next.replacements_completed.len();
        note(
            &mut next.conditions,
            NodeRollout::REPLACEMENTS_CREATED,
            self.created.as_ref(),
            now,
        );
        note(
            &mut next.conditions,
            NodeRollout::REPLACEMENTS_IN_PROGRESS,
            self.in_progress.as_ref(),
            now,
        );
        Ok(next)
    }
}

impl Merge for ReplacementResult {
    type Status = NodeReplacementStatus;

    fn merge(&self, status: &Self::Status, now: Timestamp) -> Result<Self::Status, WrittenOnce> {
        let mut next = status.clone();
        next.phase = self.phase.unwrap_or(next.phase);
        write_once(&mut next.node_pods, self.node_pods.clone(), "nodePods")?;
        complete_once(&mut next.completion_timestamp, self.completion_timestamp)?;
        unite(&mut next.evicted_pods, &self.evicted_pods);
        next.ignored_pods = self.ignored_pods.clone().unwrap_or(next.ignored_pods);
        next.failed_pods = self.failed_pods.clone().unwrap_or(next.failed_pods);
        next.node_pods_count = next.node_pods.as_ref().map_or(0, Vec::len);
        next.evicted_pods_count = next.evicted_pods.len();
        next.ignored_pods_count = next.ignored_pods.len();
        next.failed_pods_count = next.failed_pods.len();
        note(
            &mut next.conditions,
            NodeReplacement::NODE_CORDONED,
            self.cordoned.as_ref(),
            now,
        );
        Ok(next)
    }
}

/// Merges `result` into the status of exactly this version of `object`, and sends the difference,
/// if there is one.
///
/// # Errors
/// If the merge is refused, or the request fails.
pub async fn update<K>(
    writer: &StatusWriter<K>,
    object: &K,
    result: &impl Merge<Status = K::Status>,
    now: Timestamp,
) -> Result<Written<K>, UpdateError>
where
    K: Cacheable<DynamicType = ()> + HasStatus,
    K::Status: Clone + Default + Serialize,
{
    let next = result.merge(&object.status().cloned().unwrap_or_default(), now)?;
    Ok(writer
        .compare_and_swap(object, |status| *status = next)
        .await?)
}

fn write_once<T: PartialEq>(
    stored: &mut Option<T>,
    value: Option<T>,
    field: &'static str,
) -> Result<(), WrittenOnce> {
    match (&stored, value) {
        (None, value) => *stored = value,
        (Some(stored), Some(value)) if *stored != value => return Err(WrittenOnce { field }),
        _ => {}
    }
    Ok(())
}

fn complete_once(stored: &mut Option<Time>, at: Option<Timestamp>) -> Result<(), WrittenOnce> {
    write_once(stored, at.map(on_the_wire), "completionTimestamp")
}

/// The server keeps whole seconds, and a time must equal its copy there.
pub(crate) fn on_the_wire(at: Timestamp) -> Time {
    Time(Timestamp::from_second(at.as_second()).unwrap_or(at))
}

fn unite(list: &mut Vec<String>, more: &[String]) {
    let mut seen = HashSet::new();
    list.extend_from_slice(more);
    list.retain(|name| seen.insert(name.clone()));
}

fn note(
    conditions: &mut Vec<RolloutCondition>,
    type_: &str,
    finding: Option<&Finding>,
    now: Timestamp,
) {
    if let Some(Finding { reason, error }) = finding {
        let update = Update::new(type_, error.is_none(), reason)
            .message(error.as_deref().unwrap_or_default());
        windlass_conditions::set(conditions, update, now);
    }
}
