//! What one of our resources says about its latest spec.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use windlass_conditions::{READY, STALLED, Status, Summary, get};

use crate::{
    paralus::{RETRY, StageCondition},
    steps::StepRecord,
};

/// The conditions `Ready` and `Stalled` of a resource, whose `spec` and `status` are in `body`.
///
/// `None` until the controller has seen the latest generation and, for steps, the latest retry request.
pub fn current_summary(meta: &ObjectMeta, body: &Value) -> Option<Summary> {
    let status = &body["status"];
    // The conditions of all our kinds fit this shape.
    let conditions = Vec::<StageCondition>::deserialize(&status["conditions"]).ok()?;
    let retry = meta.annotations.as_ref().and_then(|all| all.get(RETRY));
    let asked = StepRecord::attempt_for(meta.generation, retry.map_or("", String::as_str));
    let can_retry = meta.deletion_timestamp.is_none() && body["spec"]["suspend"] != true;
    let is_earlier_attempt =
        (status["record"]["attempt"].as_str()).is_some_and(|seen| seen != asked);
    if get(&conditions, READY)?.observed_generation < meta.generation
        || (can_retry && is_earlier_attempt)
    {
        return None;
    }
    match get(&conditions, STALLED).filter(|own| own.status == Status::True) {
        // A pool can be ready, with a message that says so, and stalled too.
        Some(own) => Some(Summary::stalled(
            &own.reason,
            own.message.clone().unwrap_or_default(),
        )),
        None => Summary::read(&conditions),
    }
}
