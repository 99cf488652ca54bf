//! An outcome as the standard conditions. No I/O.

use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use windlass_conditions::{self as conditions, Condition, Update};

use crate::{
    Outcome, Verdict,
    outcome::{ALL_COMPLETE, DEGRADED},
};

impl Outcome {
    /// Sets `Ready` for the owner's generation, and `Stalled` while a person must act.
    ///
    /// The reasons are those of a Task: `Ready`, `Progressing`, `Degraded`, `StepFailed`, `Invalid`,
    /// `TearingDown` and `TeardownFailed`. Other conditions stay as they are.
    pub fn set_conditions<C: Condition>(
        &self,
        owner: &impl Resource,
        list: &mut Vec<C>,
        now: Timestamp,
    ) {
        let metadata = owner.meta();
        let reason = match (&self.verdict, metadata.deletion_timestamp.is_some()) {
            (Verdict::Failed(_), true) => "TeardownFailed",
            (_, true) => "TearingDown",
            (Verdict::Failed(_), false) if self.stages.is_empty() => "Invalid",
            (Verdict::Failed(_), false) => "StepFailed",
            (Verdict::Waiting(_), false) if self.is_degraded => DEGRADED,
            (Verdict::Waiting(_), false) => "Progressing",
            (Verdict::Done, false) => "Ready",
        };
        let message = match &self.verdict {
            Verdict::Done if self.warnings.is_empty() => ALL_COMPLETE.into(),
            Verdict::Done => self.warnings.join("; "),
            other => other.text().into(),
        };
        let ready = Update::ready(reason == "Ready", reason)
            .message(message)
            .observed_generation(metadata.generation);
        conditions::set(list, ready.clone(), now);
        let is_stalled = matches!(self.verdict, Verdict::Failed(_));
        conditions::set_stalled(list, is_stalled.then_some(&ready), now);
    }
}
