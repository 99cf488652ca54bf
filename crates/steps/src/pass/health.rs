//! Follows an object that has been ready. Its health shows in the outcome, and holds up no step.

use std::sync::Arc;

use k8s_openapi::jiff::SignedDuration;
use kube::api::DynamicObject;
use windlass_api::steps::StepStatus;

use super::{Pass, target::Target};
use crate::{
    Verdict,
    run::Purpose,
    wanted::{WantedObject, WantedStep},
};

/// Long enough for a pod to restart. Until it has passed, nothing is written.
const GRACE: SignedDuration = SignedDuration::from_secs(30);

impl Pass<'_> {
    /// Keeps `objectReason` saying why the object is degraded, and empty while it isn't.
    pub(super) async fn follow_health(
        &self,
        step: &WantedStep<'_>,
        wanted: &WantedObject,
        target: &Target,
        object: &Arc<DynamicObject>,
        status: &mut StepStatus,
    ) {
        // It has had its own grace period, and its conditions are passed on.
        if wanted.purpose == Purpose::Delegate {
            return;
        }
        let verdict = (self.judge(step, wanted, target, object).await)
            .unwrap_or_else(|failure| Verdict::Waiting(failure.message));
        if verdict == Verdict::Done {
            self.memory.lock().unready_since.remove(&step.id);
            status.object_reason.clear();
            return;
        }
        let mut memory = self.memory.lock();
        let since = *memory
            .unready_since
            .entry(step.id.clone())
            .or_insert(self.now);
        drop(memory);
        // The clock starts anew after a restart, but what was degraded stays so.
        if status.object_reason.is_empty() && !self.is_past(since + GRACE) {
            return;
        }
        status.object_reason = format!("{target}: {}", verdict.text());
        let (mut notes, why) = (
            self.notes.lock(),
            format!("{}: {}", step.id, status.object_reason),
        );
        if step.may_fail {
            notes.warnings.push(why);
        } else {
            notes.degraded.get_or_insert(why);
        }
    }
}
