//! What waits for what, and what a failure stops.

use std::time::Duration;

use serde_json::json;
use windlass_api::steps::{MAX_STEPS, StepState};
use windlass_conditions::Phase;

use super::world::{World, job, map, widget, with};
use crate::{
    action::Verb,
    outcome::{
        Reason::{Degraded, Invalid, Progressing, Ready, StepFailed, Suspended},
        Verdict,
    },
};

#[test]
fn an_object_is_recorded_before_it_is_applied() {
    let mut world = World::new([map("a")]);
    let first = world.call().unwrap();
    assert_eq!(
        (first.recheck_after, world.requests.len()),
        (Some(Duration::ZERO), 0)
    );
    assert!(first.progress.stages["install"][0].object_ref.is_some());
}

#[test]
fn steps_that_are_invalid_have_no_effect() {
    let mut world = World::new([map("a"), with(map("b"), "ignoreFields", json!(["data.*"]))]);
    world.says(Invalid, "install step b: ignoreFields");
    assert!(world.requests.is_empty());
}

#[test]
fn a_failure_stops_the_rest_unless_it_may_continue() {
    let mut world = World::new([job("j", "1"), map("after")]);
    world.says(Progressing, "is running");
    let failed = world.end_jobs("Failed").says(StepFailed, "install step j");
    assert!(failed.summary().is_stalled() && world.maps().is_empty());
    assert_eq!(
        failed.progress.stages["install"][1].state,
        StepState::NotExecuted
    );

    let tolerated = with(job("j", "1"), "onFailed", "StepContinue");
    world
        .change([tolerated, map("after")])
        .says(Progressing, "is running");
    let ready = world.end_jobs("Failed").says(Ready, "install step j");
    assert_eq!(ready.progress.stages["install"][0].state, StepState::Failed);
    assert_eq!(world.maps(), ["after"]);
}

#[test]
fn a_timeout_never_fires_early_and_a_failure_that_heals_resumes() {
    let mut world = World::new([with(widget("w"), "timeoutSeconds", 60), map("after")]);
    world.settle();
    let recheck = world
        .report("w", "False")
        .says(Progressing, "Widget shop/w")
        .recheck_after;
    assert_eq!(recheck.unwrap().as_secs(), 60);
    world.wait(60).says(Progressing, "");
    world
        .wait(1)
        .says(StepFailed, "timed out after 60 s (timeoutSeconds)");
    let healed = world.report("w", "True").says(Ready, "all steps complete");
    assert!(!healed.summary().is_stalled());

    assert_eq!(world.maps(), ["after"]);
}

#[test]
fn steps_that_are_not_awaited_go_out_together_and_hold_only_the_end_of_their_stage() {
    let hasty = |step| with(step, "wait", false);
    let mut world = World::new([
        hasty(widget("w")),
        hasty(map("a")),
        hasty(map("b")),
        map("c"),
    ]);
    assert_eq!(
        world.says(Progressing, "step w").stages[0].phase,
        Phase::Configured
    );
    assert!(world.requests.iter().map(Vec::len).eq([1, 2, 1]));
    world.report("w", "True").says(Ready, "");
}

#[test]
fn an_object_is_degraded_after_30_seconds_and_holds_up_nothing() {
    let mut world = World::new([widget("w"), map("a")]);
    world.settle();
    let ready = world.report("w", "True").says(Ready, "").progress.clone();
    world.report("w", "False").says(Ready, "");
    assert_eq!(world.wait(29).says(Ready, "").progress, ready);
    let degraded = world.wait(1).says(Degraded, "as reported");
    assert!(!degraded.summary().is_stalled());

    world.cluster.delete("a");
    world.restart().says(Degraded, "install step w");
    assert_eq!(world.maps(), ["a"]);
    assert_eq!(
        world.report("w", "True").says(Ready, "").progress.record,
        ready.record
    );
}

#[test]
fn a_suspended_run_starts_and_restores_nothing_but_releases_its_job() {
    let mut world = World::new([map("a"), job("j", "1"), map("b")]);
    world.settle();
    world.is_suspended = true;
    world.cluster.delete("a");
    world.end_jobs("Complete").says(Suspended, "");
    let job = &world.cluster.objects[&world.cluster.names_of("Job")[0]];
    assert!(job["metadata"]["finalizers"] == json!([]) && world.maps().is_empty());

    world.is_suspended = false;
    world.says(Ready, "");
    assert_eq!((world.maps().len(), world.runs()), (2, vec!["1"]));
}

#[test]
fn a_thousand_steps_install_and_tear_down_in_a_few_calls() {
    let steps = (0..MAX_STEPS).map(|index| with(map(&format!("m{index}")), "wait", false));
    let mut world = World::new(steps);
    for left in [MAX_STEPS, 0] {
        let is_done = (0..4).any(|_| {
            world.cluster.deliver();
            let outcome = world.call().unwrap();
            let is_done = outcome.verdict == Verdict::Done && outcome.recheck_after.is_none();
            world.stored = outcome.progress;
            is_done
        });
        assert!(is_done, "more than four calls to leave {left}");
        let requests = world.requests.drain(..).flatten();
        let writes = requests.filter(|(verb, _)| *verb != Verb::Get).count();
        assert_eq!((world.maps().len(), writes), (left, MAX_STEPS));
        world.delete([]);
    }
}

#[test]
fn steps_whose_statuses_would_not_fit_beside_their_owner_have_no_effect() {
    let mut world = World::new((0..900).map(|index| map(&format!("m{index}"))));
    world
        .annotate("large", &"x".repeat(1_000_000))
        .says(Invalid, "size limit");
    assert!(world.requests.is_empty());
}

#[test]
fn two_steps_may_not_apply_the_same_object() {
    let mut world = World::new([map("a"), with(map("a"), "name", "again")]);
    world.says(Invalid, "applies the same object");
    assert!(world.requests.is_empty());
}
