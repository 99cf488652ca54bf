//! The order of a teardown, and the ways out of one that is stuck.

use serde_json::json;

use super::world::{World, job, map, with};
use crate::outcome::Reason::{StepFailed, TeardownFailed, TearingDown};

const HOLD: &str = "example.com/hold";

#[test]
fn a_running_job_is_gone_before_pre_delete_and_one_that_stays_stalls() {
    let mut world = World::new([map("a"), map("b"), job("first", "1")]);
    world.settle();
    let first = world.cluster.names_of("Job").remove(0);
    world.edit(&first, &json!({ "metadata": { "finalizers": [HOLD] } }));
    world
        .delete([job("last", "2")])
        .says(TearingDown, "is being deleted");
    world
        .wait(301)
        .says(TeardownFailed, "skip-pre-delete or orphan");
    assert_eq!(world.runs(), ["1"]);

    world.edit(&first, &json!({ "metadata": { "finalizers": null } }));
    world.says(TearingDown, "preDelete step last");
    assert_eq!(world.maps(), ["a", "b"]);
    world
        .end_jobs("Complete")
        .says(TearingDown, "everything is removed");
    assert!(world.cluster.objects.is_empty() && world.cluster.deleted[2..] == ["b", "a"]);
}

#[test]
fn a_failed_pre_delete_has_two_ways_out() {
    for (way, left) in [("skip-pre-delete", 0), ("orphan", 1)] {
        let mut world = World::new([map("m")]);
        world.settle();
        world.delete([job("j", "1")]).settle();
        world.end_jobs("Failed").says(
            TeardownFailed,
            "example.com/teardown to skip-pre-delete or orphan",
        );
        world
            .annotate("example.com/teardown", way)
            .says(TearingDown, "everything is removed");
        assert_eq!(world.maps().len(), left);
    }
}

#[test]
fn keep_rescues_an_object_midway_even_beside_a_faulty_step() {
    let held = with(map("held"), "object.metadata.finalizers", json!([HOLD]));
    let mut world = World::new([map("data"), held.clone()]);
    world.settle();
    world
        .delete([])
        .says(TearingDown, "is held by example.com/hold");
    world.change([
        with(map("data"), "keep", true),
        with(held, "ignoreFields", json!(["data.*"])),
    ]);
    world.edit("held", &json!({ "metadata": { "finalizers": null } }));
    let done = world.says(TearingDown, "everything is removed");
    assert_eq!(done.progress.record.kept, ["ConfigMap shop/data"]);
    assert_eq!(world.maps(), ["data"]);
}

#[test]
fn a_kind_that_cannot_be_watched_is_refused_and_holds_up_no_deletion() {
    let mut world = World::new([with(map("b"), "object.kind", "Binding")]);
    world.says(StepFailed, "can't be watched");
    world.delete([]).says(TearingDown, "everything is removed");
}

#[test]
fn a_witness_without_its_owner_reference_leaves_everything_in_place() {
    for is_orphaning in [false, true] {
        let mut world = World::new([map("m")]);
        world.settings.witness_namespace = Some("default".into());
        world.settle();
        let witness = world.cluster.names_of("ControllerRevision").remove(0);
        if is_orphaning {
            world.edit(
                &witness,
                &json!({ "metadata": { "ownerReferences": null } }),
            );
        }
        world.delete([]).says(TearingDown, "everything is removed");
        // Otherwise the garbage collector deletes the witness.
        assert!(
            world
                .cluster
                .objects
                .keys()
                .eq([if is_orphaning { "m" } else { &witness }])
        );
    }
}
