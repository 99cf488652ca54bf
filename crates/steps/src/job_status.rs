//! What a step's status says about its Job, or about an object that is a Job. No I/O.

use windlass_api::steps::{JobState, ObjectState, StepStatus};

use crate::{outcome::Verdict, reference::name_of};

pub(crate) fn is_created(status: &StepStatus) -> bool {
    status.job_ref.as_ref().is_some_and(|job| job.uid.is_some())
}

pub(crate) fn has_ended(status: &StepStatus) -> bool {
    matches!(status.job_state, JobState::Complete | JobState::Failed) && is_created(status)
}

/// Whether the Job was under way when a backup was made, and hasn't come back from it.
pub(crate) fn is_lost(status: &StepStatus) -> bool {
    status.job_state == JobState::Created && !is_created(status)
}

/// Whether a retry runs the Job again.
pub(crate) fn is_unsuccessful(status: &StepStatus) -> bool {
    status.job_state == JobState::Failed || is_lost(status)
}

/// What the state of the status's Job means for its step.
pub(crate) fn verdict_of(status: &StepStatus) -> Verdict {
    match status.job_state {
        JobState::Complete => Verdict::Done,
        JobState::Failed => Verdict::Failed(status.job_reason.clone()),
        _ if is_lost(status) => Verdict::Failed(format!(
            "{} was under way when the backup was made, and its result is unknown; a retry runs it again",
            status.job_ref.as_ref().map(name_of).unwrap_or_default()
        )),
        _ => Verdict::Waiting(status.job_reason.clone()),
    }
}

/// The run of an object that is a Job, in the fields that the run of a `jobTemplate` has.
pub(crate) fn of_object(status: &StepStatus) -> Option<StepStatus> {
    let reference = status.object_ref.as_ref().filter(|object| {
        object.api_version.as_deref() == Some("batch/v1") && object.kind.as_deref() == Some("Job")
    })?;
    let mut job = StepStatus::default();
    job.job_state = match (status.object_run, &reference.uid, status.object_state) {
        (Some(state), ..) => state,
        (None, None, _) => return None,
        (None, Some(_), ObjectState::Complete) => JobState::Complete,
        (None, Some(_), _) => JobState::Created,
    };
    job.job_ref = Some(reference.clone());
    job.job_reason.clone_from(&status.object_reason);
    job.job_spec_hash.clone_from(&status.object_spec_hash);
    Some(job)
}

/// Writes back what has become of the run that [`of_object`] gave.
pub(crate) fn set_of_object(status: &mut StepStatus, job: StepStatus) {
    if let Some(reference) = &mut status.object_ref {
        reference.uid = job.job_ref.and_then(|job| job.uid);
    }
    (status.object_run, status.object_reason) = (Some(job.job_state), job.job_reason);
}
