//! Turns an outcome into the conditions of a resource's stages. No I/O.

use k8s_openapi::jiff::Timestamp;
use windlass_api::paralus::StageCondition;
use windlass_conditions::{IllegalMove, Phase, Role, Stage};

use crate::outcome::{NOT_STARTED, Outcome, Reason};

fn phases<S: Stage>(outcome: &Outcome) -> Vec<(S, (Phase, String))> {
    let with_role = |role| {
        S::ALL
            .iter()
            .copied()
            .filter(move |stage| stage.role() == role)
    };
    let own = (outcome.stages.iter()).map(|stage| (stage.phase, stage.reason.clone()));
    let (pending, message) = (
        (Phase::Pending, NOT_STARTED.to_owned()),
        outcome.summary().message,
    );
    let (accepted, readiness) = match outcome.reason {
        Reason::TearingDown | Reason::TeardownFailed => {
            return with_role(Role::Teardown).zip(own).collect();
        }
        Reason::Suspended if outcome.stages.is_empty() => return Vec::new(),
        Reason::Invalid if outcome.stages.is_empty() => ((Phase::Failed, message), pending.clone()),
        _ if outcome
            .stages
            .iter()
            .any(|stage| stage.phase != Phase::Complete) =>
        {
            ((Phase::Complete, "accepted".into()), pending.clone())
        }
        _ => (
            (Phase::Complete, "accepted".into()),
            (outcome.verdict.phase(), message),
        ),
    };
    (with_role(Role::Accept).zip([accepted]))
        .chain(with_role(Role::Converge).zip(own.chain(std::iter::repeat(pending))))
        .chain(with_role(Role::Ready).zip([readiness]))
        .collect()
}

pub(super) fn write_stages<S: Stage>(
    outcome: &Outcome,
    list: &mut Vec<StageCondition>,
    now: Timestamp,
) {
    for (stage, (phase, reason)) in phases::<S>(outcome) {
        let mut moved = stage.advance(list, phase, &reason, now);
        // A new generation, or drift, opens a stage again.
        if let Err(IllegalMove::Backwards { .. }) = moved {
            stage.restart(list, NOT_STARTED, now);
            moved = stage.advance(list, phase, &reason, now);
        }
        if let Err(error) = moved {
            tracing::error!(%error, "can't report a stage");
        }
    }
}
