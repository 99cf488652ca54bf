//! `waitFor`, expressions, guesses and `restartOn`.

use serde_json::{Value, json};

use super::world::{World, map, object, set, widget, with};
use crate::{action::Verb, outcome::Reason};

fn wait_for(name: &str) -> Value {
    json!({ "name": name, "waitFor": { "apiVersion": "example.com/v1", "kind": "Widget", "name": name } })
}

#[test]
fn a_foreign_object_is_read_once_for_each_version_and_never_written() {
    let mut world = World::new([wait_for("db"), map("web")]);
    world.says(Reason::Progressing, "Widget shop/db: it doesn't exist");
    world.cluster.put(widget("db")["object"].take());
    world
        .report("db", "False")
        .says(Reason::Progressing, "as reported");
    world.report("db", "True").says(Reason::Ready, "");
    assert_eq!(world.sent(Verb::Get), ["db"; 3]);

    world.report("db", "False").settle();
    world.wait(31).says(Reason::Degraded, "Widget shop/db");
    let foreign = world.cluster.objects["db"].clone();
    world.change([map("web")]).says(Reason::Ready, "");
    world
        .change([wait_for("db")])
        .delete([])
        .says(Reason::TearingDown, "removed");
    assert_eq!(world.cluster.objects["db"], foreign);
}

#[test]
fn expressions_decide_and_a_bad_one_is_refused_before_any_effect() {
    let step = with(
        widget("w"),
        "readyWhen.expression",
        "status.count >= spec.size",
    );
    let step = with(step, "failedWhen.expression", "status.phase == 'Broken'");
    let mut world = World::new([step.clone()]);
    world.says(
        Reason::Progressing,
        "readyWhen needs status, which isn't set",
    );
    world
        .edit("w", &json!({ "status": { "count": 0 } }))
        .says(Reason::Progressing, "doesn't hold");
    world
        .edit("w", &json!({ "status": { "phase": "Broken" } }))
        .says(Reason::StepFailed, "failedWhen holds");
    world
        .edit("w", &json!({ "status": { "count": 1, "phase": null } }))
        .says(Reason::Ready, "");

    let bad = with(step, "failedWhen.expression", "status.phase =");
    let mut world = World::new([map("first"), bad.clone()]);
    world.says(Reason::Invalid, "failedWhen.expression: column");
    world.pre_delete = serde_json::from_value(json!([bad])).unwrap();
    world
        .change([map("first")])
        .says(Reason::Invalid, "failedWhen.expression: column");
    assert!(world.cluster.objects.is_empty());
}

#[test]
fn costly_expressions_are_spread_over_calls() {
    let costly = "spec.many.all(a, spec.many.all(b, true))";
    let members: Vec<_> = (0..4)
        .map(|n| with(widget(&format!("w{n}")), "object.spec.many", vec![0; 500]))
        .collect();
    let mut world = World::new([with(set("all"), "readyWhen.expression", costly)]);
    world.publish("all", &members).cluster.deliver();
    world.stored = world.call().unwrap().progress;
    let outcome = world.call().unwrap();
    assert!(outcome.summary().message.contains("too costly"));
    assert_eq!(outcome.recheck_after, Some(std::time::Duration::ZERO));
    assert_eq!(world.memory.judged.len(), 1);
}

#[test]
fn a_guess_says_so_and_knowledge_does_not() {
    let mut world = World::new([widget("w"), map("m")]);
    world.settle();
    world
        .wait(60)
        .says(Reason::Progressing, "readyWhen overrules it");
    let outcome = world.report("w", "True").says(Reason::Ready, "");
    let statuses = &outcome.progress.stages["install"];
    assert!(statuses[0].guessed && statuses[0].reason.contains("a guess"));
    assert_eq!(statuses[1].reason, "complete");
}

#[test]
fn pods_restart_when_the_named_steps_change_and_only_then() {
    let workload = with(
        object("argoproj.io/v1alpha1", "Rollout", "app"),
        "object.spec.template.spec.containers",
        json!([]),
    );
    let mark = |world: &World| {
        let annotations =
            &world.cluster.objects["app"]["spec"]["template"]["metadata"]["annotations"];
        annotations["example.com/restart-on"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let steps = |settings: u8, other: u8| {
        let sized = |name, size| with(map(name), "object.spec.size", size);
        [
            sized("settings", settings),
            sized("other", other),
            with(workload.clone(), "restartOn", json!(["settings"])),
        ]
    };
    let mut world = World::new(steps(1, 1));
    world.settle();
    let first = mark(&world);
    world.change(steps(1, 2)).restart().settle();
    assert_eq!(mark(&world), first);
    world.change(steps(2, 2)).settle();
    assert_ne!(mark(&world), first);

    let mut world = World::new([with(set("all"), "restartOn", json!(["all"]))]);
    world
        .publish("all", &[workload.clone(), map("settings")])
        .settle();
    let first = mark(&world);
    world
        .publish(
            "all",
            &[
                workload.clone(),
                with(map("settings"), "object.spec.size", 2),
            ],
        )
        .settle();
    assert_ne!(mark(&world), first);

    let later = [
        with(workload, "restartOn", json!(["settings"])),
        map("settings"),
    ];
    World::new(later).says(Reason::Invalid, "settings must be an earlier step");
}
