use windlass_conditions::{IllegalMove, Phase, Stage, Staged, set, stages};

use crate::{Standard, at};

#[derive(Default)]
struct Job(Vec<Standard>);

impl Job {
    fn conditions(&self) -> &[Standard] {
        &self.0
    }

    fn with(stages: &[(Step, Phase)]) -> Self {
        let mut job = Self::default();
        for &(stage, phase) in stages {
            set(
                &mut job.0,
                stage.condition(phase, format!("{stage:?}")),
                at(1),
            );
        }
        job
    }
}

stages! {
    enum Step for Job, Standard {
        Build = "Build", Converge, is_built;
        Clean = "Clean", Teardown, is_cleaned;
        Ship = "Ship", Converge, is_shipped;
        Live = "Live", Ready, is_live;
    }
}

#[test]
fn converged_needs_a_complete_condition_for_every_stage() {
    let empty = Job::default();
    assert!(
        !(empty.is_converged()
            || empty.is_failed()
            || empty.is_built()
            || empty.is_cleaned()
            || empty.is_live())
    );
    assert!(!Job::with(&[(Step::Build, Phase::Complete)]).is_converged());
    let done = Job::with(&[
        (Step::Build, Phase::Complete),
        (Step::Ship, Phase::Complete),
    ]);
    assert!(done.is_converged() && done.is_shipped());
}

#[test]
fn failures_are_told_apart_by_role() {
    let reasons = |stages: &[Step]| {
        let job = Job::with(
            &stages
                .iter()
                .map(|&stage| (stage, Phase::Failed))
                .collect::<Vec<_>>(),
        );
        assert_eq!(
            job.is_failed(),
            job.is_converge_failed() || job.is_ready_failed()
        );
        [
            job.failed_reason(),
            job.converge_failed_reason(),
            job.ready_failed_reason(),
        ]
        .map(|reason| reason.unwrap_or("-").to_owned())
    };
    assert_eq!(
        reasons(&[Step::Live, Step::Ship, Step::Build]),
        ["Build", "Build", "Live"]
    );
    assert_eq!(reasons(&[Step::Live]), ["Live", "-", "Live"]);
    assert_eq!(reasons(&[Step::Clean]), ["-", "-", "-"]);
}

#[test]
fn an_illegal_move_is_an_error_and_changes_nothing() {
    for from in Phase::ALL {
        for to in Phase::ALL {
            let mut job = Job::with(&[(Step::Build, from)]);
            let outcome = Step::Build.advance(&mut job.0, to, "Moved", at(2));
            let is_legal = from == to || (from != Phase::Complete && to != Phase::Pending);
            assert_eq!(outcome.is_ok(), is_legal, "{from} to {to}");
            assert_eq!(
                Step::Build.phase(&job.0),
                Some(if is_legal { to } else { from })
            );
        }
    }
}

#[test]
fn a_stage_waits_for_earlier_ones_but_teardown_stands_apart() {
    let mut job = Job::with(&[(Step::Build, Phase::Failed)]);
    let early = Step::Ship.advance(&mut job.0, Phase::InProgress, "Go", at(2));
    assert!(matches!(
        early,
        Err(IllegalMove::TooEarly {
            waits_for: "Build",
            ..
        })
    ));
    assert_eq!(
        Step::Clean.advance(&mut job.0, Phase::InProgress, "Go", at(2)),
        Ok(true)
    );
    assert_eq!(
        Step::Build.advance(&mut job.0, Phase::Complete, "Healed", at(3)),
        Ok(true)
    );
    assert_eq!(
        Step::Ship.advance(&mut job.0, Phase::Complete, "Go", at(3)),
        Ok(true)
    );

    Step::Build.restart(&mut job.0, "Changed", at(4));
    let phases: Vec<_> = Step::ALL
        .iter()
        .filter_map(|stage| stage.phase(&job.0))
        .collect();
    assert_eq!(
        phases,
        [
            Phase::Pending,
            Phase::InProgress,
            Phase::Pending,
            Phase::Pending
        ]
    );
}
