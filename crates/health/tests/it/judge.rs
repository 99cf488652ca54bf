use std::time::Duration;

use serde_json::json;
use windlass_health::{
    Problem,
    allocation::{Judge, State, Verdict, Wait},
};

use crate::{
    at, parse,
    recorded::{history, last},
};

fn verdict(state: &State, now: i64) -> Verdict {
    Judge::new(Duration::from_secs(10), at(300)).verdict(state, at(now))
}

fn ready(started: i64, ready: i64) -> State {
    State::of(&parse(json!({
        "spec": {"nodeName": "a", "containers": [{"name": "app"}]},
        "status": {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at(ready)}],
            "containerStatuses": [{"name": "app", "ready": true, "state": {"running": {"startedAt": at(started)}}}],
        },
    })))
}

fn soaking_until(second: i64) -> Verdict {
    Verdict::Pending {
        why: Wait::MinHealthyTime,
        look_again: at(second),
    }
}

#[test]
fn healthy_after_the_minimum_time() {
    assert_eq!(verdict(&ready(0, 5), 14), soaking_until(15));
    assert_eq!(verdict(&ready(0, 5), 15), Verdict::Healthy);
}

#[test]
fn a_restart_starts_the_time_again() {
    assert_eq!(verdict(&ready(12, 5), 15), soaking_until(22));
}

#[test]
fn the_pods_times_decide_at_the_deadline() {
    assert_eq!(verdict(&ready(0, 290), 999), Verdict::Healthy);
    assert_eq!(verdict(&ready(0, 291), 299), soaking_until(300));
    assert_eq!(
        verdict(&ready(0, 291), 999),
        Verdict::Unhealthy(Wait::MinHealthyTime)
    );
}

#[test]
fn a_waiting_pod_is_pending_until_the_deadline() {
    for (name, words) in [
        ("bad-image", "cannot pull"),
        ("crash-loop", "crash loop"),
        ("unschedulable", "unschedulable"),
    ] {
        let state = State::of(&last(name));
        let why = Wait::Problem(state.problem.clone().unwrap());
        assert!(why.to_string().contains(words), "{why}");
        assert_eq!(
            verdict(&state, 299),
            Verdict::Pending {
                why: why.clone(),
                look_again: at(300)
            }
        );
        assert_eq!(verdict(&state, 300), Verdict::Unhealthy(why));
    }
}

#[test]
fn a_terminal_failure_is_unhealthy_at_once() {
    assert!(matches!(
        verdict(&State::of(&last("migrate")), 0),
        Verdict::Unhealthy(_)
    ));
    let mut lost = ready(0, 0);
    lost.update(None);
    assert_eq!(
        verdict(&lost, 20),
        Verdict::Unhealthy(Wait::Problem(Problem::Lost))
    );
}

#[test]
fn a_ready_pod_that_is_being_deleted_is_not_healthy() {
    let state = State::of(&history("running")[2]);
    assert_eq!(
        (state.problem, state.ready_since),
        (Some(Problem::Terminating), None)
    );
}
