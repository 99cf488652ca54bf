//! Applying, repairing and pruning.

use serde_json::json;
use windlass_runtime::Namespaces;

use super::{
    model::refusal,
    world::{Fate, World, job, map, object, with},
};
use crate::{
    action::Verb::{Apply, DryRunCreate, Get},
    outcome::Reason::{Progressing, Ready, StepFailed, TearingDown},
};

fn verbs(world: &mut World) -> Vec<crate::action::Verb> {
    let requests = world.requests.drain(..).flatten();
    requests.map(|(verb, _)| verb).collect()
}

#[test]
fn a_foreign_object_is_a_conflict_that_is_asked_about_with_backoff() {
    let mut world = World::new([map("m")]);
    world.cluster.put(map("m")["object"].take());
    world.says(StepFailed, "exists and isn't ours");
    assert_eq!(verbs(&mut world), [Apply, Get]);
    world.wait(1).settle();
    assert_eq!(verbs(&mut world), [Apply, Get]);
    world
        .change([with(map("m"), "adopt", true)])
        .says(Ready, "");
}

#[test]
fn an_unexplained_error_fails_the_step_only_if_it_is_the_manifests_fault() {
    let unexplained = || Fate::Refused(refusal(500, ""));
    for (fates, reason, expected) in [
        (
            vec![unexplained()],
            Ready,
            &[Apply, DryRunCreate, Apply][..],
        ),
        (
            vec![unexplained(), unexplained()],
            Progressing,
            &[Apply, DryRunCreate],
        ),
        (
            vec![unexplained(), Fate::Served, unexplained()],
            StepFailed,
            &[Apply, DryRunCreate, Apply],
        ),
    ] {
        let mut world = World::new([map("m")]);
        world.fates = fates.into();
        world.says(reason, "");
        assert_eq!(verbs(&mut world), expected);
        world.wait(1).says(Ready, "");
    }
    let mut world = World::new([with(map("m"), "object.spec.mistyped", true)]);
    world.says(StepFailed, "refused with 500");
    world.wait(3600).settle();
    assert_eq!(verbs(&mut world), [Apply, DryRunCreate]);
}

#[test]
fn an_object_is_recreated_only_if_asked_and_after_a_dry_run() {
    let changed = with(map("m"), "object.spec.immutable", 2);
    let mut world = World::new([map("m")]);
    world.settle();
    world
        .change([changed.clone()])
        .says(StepFailed, "with recreate: true");

    world.fates = [
        Fate::Served,
        Fate::Served,
        Fate::Refused(refusal(403, "Forbidden")),
    ]
    .into();
    world.change([with(changed, "recreate", true)]);
    world.says(StepFailed, "its replacement would be refused");
    assert!(world.cluster.deleted.is_empty());
    world.wait(1).says(Ready, "");
    assert_eq!(
        (world.cluster.deleted.len(), world.cluster.created.len()),
        (1, 2)
    );
}

#[test]
fn a_fight_with_another_controller_is_broken_off_for_the_rest_of_the_minute() {
    let (mut world, theirs) = (World::new([map("m")]), json!({ "spec": { "size": 9 } }));
    for _ in 0..20 {
        world.says(Ready, "");
        assert_eq!(world.cluster.objects["m"]["spec"]["size"], 1);
        world.edit("m", &theirs);
    }
    world.says(StepFailed, "ignoreFields");
    world.wait(60).says(Ready, "");
}

#[test]
fn a_confined_executor_refuses_what_it_cannot_watch_and_can_still_tear_down() {
    for step in [
        with(map("m"), "object.metadata.namespace", "other"),
        with(job("j", "1"), "jobTemplate.metadata.namespace", "other"),
    ] {
        let mut world = World::new([step]);
        world.settings.namespaces = Namespaces::only(["shop"]).unwrap();
        world.says(StepFailed, "namespace other isn't watched");
        world.delete([]).says(TearingDown, "everything is removed");
        assert!(world.requests.is_empty());
    }
}

#[test]
fn a_renamed_or_swapped_step_keeps_its_object() {
    let mut world = World::new([map("a"), map("b")]);
    world.settle();
    world
        .change([with(map("b"), "name", "a"), with(map("a"), "name", "c")])
        .says(Ready, "");
    assert_eq!(verbs(&mut world), [Apply, Apply]);
    world.change([with(map("d"), "name", "a")]).says(Ready, "");
    assert_eq!(world.maps(), ["d"]);
}

#[test]
fn a_tolerated_failure_holds_the_pruning_back() {
    let mut world = World::new([map("old")]);
    world.settle();
    world
        .change([with(job("j", "1"), "onFailed", "StepContinue")])
        .settle();
    world.end_jobs("Failed").says(Ready, "nothing is pruned");
    assert_eq!(world.maps(), ["old"]);
}

#[test]
fn what_cannot_be_deleted_stays_tracked_and_named() {
    let mut world = World::new([map("a"), map("stuck")]);
    world.settle();
    world
        .fates
        .push_back(Fate::Refused(refusal(403, "Forbidden")));
    let ready = world
        .change([])
        .says(Ready, "can't delete ConfigMap shop/stuck");
    assert_eq!(ready.progress.record.retired[0].name, "stuck");
    assert_eq!(world.maps(), ["stuck"]);
    world.wait(1).says(Ready, "all steps complete");
    assert!(world.maps().is_empty());
}

#[test]
fn claims_are_kept_by_default_and_what_was_kept_is_reported() {
    let claim = |name| object("v1", "PersistentVolumeClaim", name);
    let mut world = World::new([
        claim("data"),
        with(claim("scratch"), "keep", false),
        with(map("m"), "keep", true),
    ]);
    for name in ["data", "scratch"] {
        world.settle();
        world.edit(name, &json!({ "status": { "phase": "Bound" } }));
    }
    world.says(Ready, "");

    let kept = ["ConfigMap shop/m", "PersistentVolumeClaim shop/data"];
    let ready = world.change([]).says(Ready, kept[1]);
    assert_eq!(ready.progress.record.kept, kept);
    assert_eq!(world.cluster.names_of("PersistentVolumeClaim"), ["data"]);
    let again = world.change([claim("data")]).says(Ready, "");
    assert_eq!(again.progress.record.kept, kept[..1]);
}
