//! Dry runs before the first change.

use serde_json::Value;

use super::{
    model::refusal,
    world::{Fate, World, job, map, object, set, widget, with},
};
use crate::{action::Verb, outcome::Reason};

fn sized(name: &str, size: u8) -> Value {
    with(map(name), "object.spec.size", size)
}

fn mistyped(step: Value) -> Value {
    with(step, "object.spec.mistyped", true)
}

#[test]
fn a_typo_in_the_last_step_stops_everything_but_the_repair_of_drift() {
    let mut world = World::new([map("same"), map("first"), map("last")]);
    world.says(Reason::Ready, "");
    world.requests.clear();
    let steps = |last| {
        [
            map("same"),
            sized("first", 2),
            map("new"),
            job("migrate", "v2"),
            last,
        ]
    };
    world.change(steps(mistyped(map("last"))));
    world.says(Reason::StepFailed, "install step last: ConfigMap shop/last");
    assert!(world.sent(Verb::Apply).is_empty() && world.runs().is_empty());

    world.cluster.delete("same");
    world
        .change(steps(mistyped(map("last"))))
        .says(Reason::StepFailed, "found by a dry run");
    world
        .change(steps(sized("last", 2)))
        .says(Reason::Progressing, "is running");
    assert_eq!(world.maps(), ["first", "last", "new", "same"]);
}

#[test]
fn a_plain_install_and_a_single_change_need_no_dry_run() {
    let mut world = World::new([map("a"), set("all")]);
    world
        .publish("all", &[map("b"), map("c")])
        .says(Reason::Ready, "");
    world
        .publish("all", &[map("b"), sized("c", 2)])
        .says(Reason::Ready, "");
    assert!(world.sent(Verb::DryRunApply).is_empty());
    world
        .publish("all", &[sized("b", 3), sized("c", 3)])
        .says(Reason::Ready, "");
    assert_eq!(world.sent(Verb::DryRunApply), ["b", "c"]);
}

#[test]
fn a_refusal_counts_only_if_no_earlier_step_can_cure_it() {
    let role = object("rbac.authorization.k8s.io/v1", "RoleBinding", "first");
    let definition = with(
        object("v1", "Namespace", "first"),
        "object.metadata.name",
        "first",
    );
    for (first, last, (code, reason), is_stopped) in [
        (map("first"), map("last"), (403, "Forbidden"), true),
        (role, map("last"), (403, "Forbidden"), false),
        (definition, map("last"), (404, "NotFound"), false),
        (map("first"), map("last"), (422, "Invalid"), true),
        (map("first"), widget("last"), (422, "Invalid"), true),
        (map("first"), map("last"), (400, ""), false),
    ] {
        let mut world = World::new([first, last, job("migrate", "v1")]);
        world.stored = world.call().unwrap().progress;
        world.fates = [Fate::Served, Fate::Refused(refusal(code, reason))].into();
        let outcome = world.settle();
        assert_eq!(
            outcome.reason == Reason::StepFailed,
            is_stopped,
            "{code} {reason}"
        );
        assert_eq!(
            world.cluster.objects.contains_key("first"),
            !is_stopped,
            "{code} {reason}"
        );
    }
}

#[test]
fn what_an_earlier_step_should_have_cured_is_tried_again_before_a_job() {
    let steps = [
        object("v1", "Namespace", "first"),
        job("migrate", "v1"),
        mistyped(map("last")),
    ];
    let mut world = World::new(steps);
    world.stored = world.call().unwrap().progress;
    world.fates = [
        Fate::Served,
        Fate::Served,
        Fate::Refused(refusal(404, "NotFound")),
    ]
    .into();
    world.says(Reason::StepFailed, "install step last");
    assert!(world.cluster.objects.contains_key("first") && world.runs().is_empty());
}

#[test]
fn an_object_that_is_not_ours_stops_it_until_it_is_gone() {
    let mut world = World::new([job("migrate", "v1"), map("taken")]);
    world.cluster.put(map("taken")["object"].take());
    world.says(Reason::StepFailed, "isn't ours");
    assert!(world.runs().is_empty());
    world.cluster.delete("taken");
    let outcome = world.wait(120).says(Reason::Progressing, "is running");
    assert_eq!(outcome.progress.stages["install"][1].reason, "");
}
