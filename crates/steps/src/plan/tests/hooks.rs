//! Steps that run once for each revision, and going back.

use serde_json::{Value, json};

use super::world::{World, job_object, map, set, with};
use crate::outcome::Reason;

fn hook(step: Value, settings: Value) -> Value {
    with(step, "hook", settings)
}

fn deploy(world: &mut World, revision: &str, steps: &[Value], result: &str) {
    world.revision = Some(revision.into());
    world.change(steps.to_vec());
    for _ in 0..4 {
        world.settle();
        world.end_jobs(result).wait(2);
    }
}

#[test]
fn hooks_run_once_for_each_revision_on_their_occasion() {
    let steps = [
        hook(job_object("i", "install"), json!({ "onlyOn": "Install" })),
        hook(job_object("u", "upgrade"), json!({ "onlyOn": "Upgrade" })),
        hook(set("both"), json!({ "cleanUp": true })),
        map("web"),
    ];
    let mut world = World::new([]);
    world.publish("both", &[map("script"), job_object("b", "both")]);
    for revision in ["1", "1", "2", "2"] {
        deploy(&mut world, revision, &steps, "Complete");
        world.restart().says(Reason::Ready, "");
        assert_eq!(world.maps(), ["web"]);
    }
    assert_eq!(world.runs(), ["install", "both", "upgrade", "both"]);
    assert_eq!(world.cluster.names_of("Job"), ["i", "u"]);
}

#[test]
fn going_back_runs_nothing_again_and_keeps_the_failed_job() {
    let first = [
        hook(job_object("h", "hook"), json!({})),
        job_object("j", "v1"),
    ];
    let mut world = World::new([]);
    deploy(&mut world, "1", &first, "Complete");
    let ran = world.stored.stages["install"][1].object_spec_hash.clone();

    for (second, failed) in [
        (job_object("j", "v2"), "j"),
        (job_object("new", "v2"), "new"),
    ] {
        world.already_run.clear();
        deploy(&mut world, "2", &[second], "Failed");
        world.says(Reason::StepFailed, "");

        let runs = world.runs().len();
        world.already_run = vec!["1".into(), ran.clone()];
        deploy(&mut world, "1", &first, "Complete");
        world.says(Reason::Ready, "");
        assert_eq!(world.runs().len(), runs);
        assert_eq!(
            world.cluster.objects[failed]["status"]["conditions"][0]["type"],
            "Failed"
        );
    }

    // The Job that was skipped counts as run from then on.
    world.already_run.clear();
    deploy(&mut world, "3", &first, "Complete");
    assert_eq!(world.runs(), ["hook", "v1", "v2", "v2", "hook"]);
    assert!(!world.cluster.objects.contains_key("new"));
}

#[test]
fn a_revision_that_returns_after_going_back_runs_its_hooks_again_even_if_they_ask_to_stay() {
    let annotations = json!({ "helm.sh/hook": "pre-upgrade", "helm.sh/resource-policy": "keep" });
    let mut world = World::new([]);
    world.publish(
        "h",
        &[with(
            job_object("j", "hook"),
            "object.metadata.annotations",
            annotations,
        )],
    );
    for (revision, already_run) in [("1", None), ("2", None), ("1", Some("1")), ("2", None)] {
        world.already_run = already_run.into_iter().map(String::from).collect();
        deploy(
            &mut world,
            revision,
            &[hook(set("h"), json!({}))],
            "Complete",
        );
        world.says(Reason::Ready, "");
    }
    assert_eq!(world.runs(), ["hook"; 3]);
}
