//! Keeps the owner, with its status, below etcd's limit. Past it, progress could not be stored.

use serde_json::Value;
use windlass_api::steps::{Progress, Step};
use windlass_conditions::shorten;

use crate::accessor::Accessor;

/// etcd takes 1.5 MiB by default. This leaves room for conditions and the request's envelope.
const LIMIT: usize = 1_540_000;
/// The most that `kubectl apply` can add as an annotation. Caches drop it, so we assume that it's there.
const LAST_APPLIED: usize = 256 * 1024;
/// Reasons are kept whole up to this many bytes in all, and after that cut to a few words.
const REASON_BUDGET: usize = 32 * 1024;
const LONG_REASON: usize = 1024;
const SHORT_REASON: usize = 24;
/// A status without its names: field names, states, short reasons, UIDs and fingerprints.
const STEP: usize = 245;
const OBJECT: usize = 330;
const JOB: usize = 370;

pub(crate) fn without_status(mut owner: Value) -> usize {
    if let Some(fields) = owner.as_object_mut() {
        fields.remove("status");
    }
    owner.to_string().len()
}

/// What the statuses of sets take beyond those of their steps: inventories, and their Jobs' statuses.
pub(crate) fn of_sets(progress: &Progress, jobs: usize) -> usize {
    let groups = progress
        .stages
        .values()
        .flatten()
        .flat_map(|status| &status.inventory);
    let listed: usize = groups
        .map(|group| serde_json::json!(group).to_string().len())
        .sum();
    listed + jobs * (STEP + OBJECT + JOB)
}

/// Refuses steps whose statuses may not fit beside the owner and `extra` bytes of other statuses.
pub(crate) fn check<'a>(
    owner_bytes: usize,
    steps: impl IntoIterator<Item = &'a Step>,
    extra: usize,
) -> Result<(), String> {
    let status = |step: &Step| {
        let names = step.object.as_ref().map(|object| {
            let texts = [object.api_version(), object.kind(), object.name()];
            OBJECT + texts.into_iter().flatten().map(str::len).sum::<usize>()
        });
        let is_plain_job = step.wait_for.is_none() && step.manifests_from.is_empty();
        let names = names.unwrap_or(if is_plain_job { 0 } else { OBJECT });
        STEP + step.name.len() + names + step.job_template.as_ref().map_or(0, |_| JOB)
    };
    let last_applied = if owner_bytes < LAST_APPLIED {
        owner_bytes
    } else {
        0
    };
    let total = owner_bytes
        + last_applied
        + extra
        + REASON_BUDGET
        + steps.into_iter().map(status).sum::<usize>();
    if total <= LIMIT {
        return Ok(());
    }
    Err(format!(
        "with its status this resource could reach {total} bytes, and etcd's size limit leaves room for {LIMIT}; use manifestsFrom, or split it"
    ))
}

/// Cuts the reasons to what [`check`] allowed for.
pub(crate) fn cap_reasons(progress: &mut Progress) {
    let mut budget = REASON_BUDGET;
    for status in progress
        .stages
        .values_mut()
        .flatten()
        .chain(&mut progress.record.retired)
    {
        for reason in [
            &mut status.reason,
            &mut status.object_reason,
            &mut status.job_reason,
        ] {
            if reason.len() > SHORT_REASON {
                *reason = shorten(
                    reason,
                    if budget >= LONG_REASON {
                        LONG_REASON
                    } else {
                        SHORT_REASON
                    },
                )
                .into();
                budget = budget.saturating_sub(reason.len());
            }
        }
    }
}
