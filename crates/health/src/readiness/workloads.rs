//! The rules for the kinds in the `apps` group.

use serde::Deserialize;

use super::{Error, Object, Options, PodCount, Readiness, Reason, Status};

/// The fields that the rules read. Unlike k8s-openapi's types it skips the pod template, and tells
/// a count of zero from a missing one.
#[derive(Deserialize)]
struct Workload {
    spec: Option<Spec>,
    status: Option<Counts>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    replicas: Option<i32>,
    progress_deadline_seconds: Option<i32>,
    update_strategy: Option<UpdateStrategy>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: Option<String>,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Deserialize)]
struct RollingUpdate {
    partition: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Counts {
    replicas: i32,
    fully_labeled_replicas: i32,
    current_replicas: i32,
    updated_replicas: i32,
    ready_replicas: i32,
    available_replicas: i32,
    current_revision: Option<String>,
    update_revision: Option<String>,
    desired_number_scheduled: Option<i32>,
    current_number_scheduled: i32,
    updated_number_scheduled: i32,
    number_available: i32,
    number_ready: i32,
}

fn read(object: Object<'_>) -> Result<(Spec, Counts), Error> {
    let Workload { spec, status } = object.parse()?;
    Ok((spec.unwrap_or_default(), status.unwrap_or_default()))
}

fn replica_failure(object: Object<'_>) -> Option<Reason> {
    let failure = object.condition("ReplicaFailure").filter(|c| c.is_true())?;
    Some(Reason::ReplicaFailure(failure.reported()))
}

fn unless(lack: Option<Reason>) -> Readiness {
    lack.map_or(Status::Current.because(Reason::Ready), |lack| {
        Status::InProgress.because(lack)
    })
}

pub(super) fn deployment(object: Object<'_>) -> Result<Readiness, Error> {
    let (spec, counts) = read(object)?;
    let want = spec.replicas.unwrap_or(1);
    let progress = object.condition("Progressing");
    if let Some(progress) = progress.filter(|c| c.reason() == Some("ProgressDeadlineExceeded")) {
        return Ok(Status::Failed.because(Reason::ProgressDeadlineExceeded(progress.reported())));
    }
    // The largest deadline means "none", and then the controller writes no Progressing condition.
    let finished = spec
        .progress_deadline_seconds
        .is_none_or(|seconds| seconds == i32::MAX)
        || progress.is_some_and(|c| c.is_true() && c.reason() == Some("NewReplicaSetAvailable"));
    let available = object
        .condition("Available")
        .is_some_and(super::object::Condition::is_true);

    let lack = Reason::too_few(PodCount::Created, counts.replicas, want)
        .or(Reason::too_few(
            PodCount::Updated,
            counts.updated_replicas,
            want,
        ))
        .or(Reason::too_many(counts.replicas, want))
        .or(Reason::too_few(
            PodCount::Available,
            counts.available_replicas,
            counts.updated_replicas,
        ))
        .or(Reason::too_few(
            PodCount::Ready,
            counts.ready_replicas,
            want,
        ))
        .or((!finished).then_some(Reason::RolloutUnfinished))
        .or((!available).then_some(Reason::Unavailable));
    // A refusal by a quota says more than the count that it causes.
    Ok(unless(
        lack.map(|lack| replica_failure(object).unwrap_or(lack)),
    ))
}

pub(super) fn stateful_set(object: Object<'_>, options: &Options) -> Result<Readiness, Error> {
    let (spec, counts) = read(object)?;
    let want = spec.replicas.unwrap_or(1);
    let strategy = spec.update_strategy.unwrap_or_default();
    let pods = Reason::too_few(PodCount::Created, counts.replicas, want)
        .or(Reason::too_few(
            PodCount::Ready,
            counts.ready_replicas,
            want,
        ))
        .or(Reason::too_many(counts.replicas, want));

    if strategy.r#type.as_deref() == Some("OnDelete") {
        return Ok(match pods {
            Some(lack) if options.strict => Status::InProgress.because(lack),
            _ => Status::Current.because(Reason::UpdatesOnDelete),
        });
    }
    let update = match strategy
        .rolling_update
        .and_then(|rolling| rolling.partition)
    {
        Some(partition) => Reason::too_few(
            PodCount::Updated,
            counts.updated_replicas,
            want.saturating_sub(partition),
        ),
        None if counts.current_replicas >= want
            && counts.current_revision == counts.update_revision =>
        {
            None
        }
        None => Reason::too_few(PodCount::Updated, counts.updated_replicas, want)
            .or(Some(Reason::RolloutUnfinished)),
    };
    Ok(unless(pods.or(update)))
}

pub(super) fn daemon_set(object: Object<'_>) -> Result<Readiness, Error> {
    let (_, counts) = read(object)?;
    // A new DaemonSet's counts are all zero, which would otherwise read as complete.
    let (Some(_), Some(want)) = (
        object.observed_generation(),
        counts.desired_number_scheduled,
    ) else {
        return Ok(Status::InProgress.because(Reason::NoStatus));
    };
    Ok(unless(
        Reason::too_few(PodCount::Created, counts.current_number_scheduled, want)
            .or(Reason::too_few(
                PodCount::Updated,
                counts.updated_number_scheduled,
                want,
            ))
            .or(Reason::too_few(
                PodCount::Available,
                counts.number_available,
                want,
            ))
            .or(Reason::too_few(PodCount::Ready, counts.number_ready, want)),
    ))
}

pub(super) fn replica_set(object: Object<'_>) -> Result<Readiness, Error> {
    let (spec, counts) = read(object)?;
    let want = spec.replicas.unwrap_or(1);
    Ok(unless(
        replica_failure(object)
            .or(Reason::too_few(
                PodCount::Labelled,
                counts.fully_labeled_replicas,
                want,
            ))
            .or(Reason::too_few(
                PodCount::Available,
                counts.available_replicas,
                want,
            ))
            .or(Reason::too_few(
                PodCount::Ready,
                counts.ready_replicas,
                want,
            ))
            .or(Reason::too_many(counts.replicas, want)),
    ))
}
