//! How steps end.

use std::collections::HashMap;

use windlass_api::steps::{Progress, StepState, StepStatus};
use windlass_runtime::Manager;

use super::{kind::Kind, tasklet};

const OUTCOMES: [(StepState, &str); 2] = [
    (StepState::Complete, "complete"),
    (StepState::Failed, "failed"),
];

pub(super) fn mount<K: Kind>(manager: &mut Manager, kind: &'static str) {
    manager.report_readiness(kind, K::stage_conditions);
    manager.report_states(kind, K::stage_conditions);
    let outcomes = manager.metrics().counter(
        "windlass_step_outcomes",
        "Steps that completed or failed",
        ["kind", "outcome"],
    );
    for (_, outcome) in OUTCOMES {
        outcomes.add([kind, outcome], 0);
    }
    manager.cache::<K>().on_change(move |before, after| {
        if let Some((before, after)) = before.map(K::stored).zip(after.map(K::stored)) {
            let earlier: HashMap<_, _> = standings(&before).collect();
            for (step, standing) in standings(&after) {
                let outcome = OUTCOMES.iter().find(|(state, _)| *state == standing.0);
                if let Some((_, outcome)) =
                    outcome.filter(|_| earlier.get(&step) != Some(&standing))
                {
                    outcomes.add([kind, outcome], 1);
                }
            }
        }
    });
}

/// The state of each step, with what it was run on. A Task's Tasklet counts its own steps.
fn standings(progress: &Progress) -> impl Iterator<Item = ([&str; 2], (StepState, [&str; 2]))> {
    let stages = progress.stages.iter();
    stages
        .filter(|(stage, _)| *stage != tasklet::STAGE)
        .flat_map(|(stage, steps)| {
            steps.iter().map(move |step: &StepStatus| {
                let revision = [&*step.object_spec_hash, &*step.job_spec_hash];
                ([&**stage, &*step.name], (step.state, revision))
            })
        })
}
