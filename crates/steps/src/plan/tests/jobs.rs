//! When a Job runs, and when it doesn't run again.

use serde_json::json;

use super::world::{World, and_job, job, job_object, map, with};
use crate::outcome::Reason::{Progressing, Ready, StepFailed};

#[test]
fn a_job_runs_once_for_each_change_of_its_template_or_object() {
    let step = |size: i32, image| and_job(with(map("m"), "object.spec.size", size), image);
    let empty_field = "jobTemplate.spec.template.metadata.creationTimestamp";
    let mut world = World::new([]);
    for (steps, runs) in [
        (vec![step(1, "a")], 1),
        (vec![step(1, "a"), map("other")], 1),
        (vec![with(step(1, "a"), "name", "renamed")], 1),
        (vec![step(2, "a")], 2),
        (vec![step(2, "b")], 3),
        (vec![with(step(2, "b"), empty_field, json!(null))], 3),
        (vec![step(1, "a")], 4),
    ] {
        world.change(steps.clone()).settle();
        world.end_jobs("Complete").says(Ready, "");
        assert_eq!(
            (world.runs().len(), world.cluster.names_of("Job").len()),
            (runs, 1),
            "{steps:?}"
        );
    }
    // Neither its deletion, nor that of its object, nor a retry request is a change.
    for name in world.cluster.objects.clone().keys() {
        world.cluster.delete(name);
    }
    world.retry().restart().says(Ready, "");
    assert_eq!((world.runs().len(), world.maps().len()), (4, 1));
}

#[test]
fn a_failed_job_runs_again_only_for_a_retry_or_a_new_generation() {
    for step in [job, job_object] {
        let mut world = World::new([step("j", "1")]);
        world.settle();
        world.end_jobs("Failed").says(StepFailed, "the Job failed");
        world
            .wait(3600)
            .restart()
            .says(StepFailed, "the Job failed");
        world.retry().says(Progressing, "is running");
        world.end_jobs("Failed").says(StepFailed, "");
        world.change([step("j", "1"), map("m")]).settle();
        world.end_jobs("Complete").says(Ready, "");
        assert_eq!(world.runs().len(), 3);
    }
}

#[test]
fn a_running_job_ends_before_its_step_or_a_successor_of_another_name_goes_on() {
    let hasty = |image| with(and_job(map(image), image), "wait", false);
    for (first, second) in [
        (job("j", "1"), job("j", "2")),
        (job("migrate-1", "1"), job("migrate-2", "2")),
        (job_object("j", "1"), job_object("j", "2")),
        (hasty("1"), with(hasty("2"), "name", "1")),
    ] {
        let mut world = World::new([first]);
        world.settle();
        let before = world.cluster.objects.clone();
        world
            .change([second, map("next")])
            .says(Progressing, "must end first");
        assert_eq!(world.cluster.objects, before);
        world.end_jobs("Complete").settle();
        world.end_jobs("Complete").says(Ready, "");
        assert_eq!(world.runs(), ["1", "2"]);
    }
}

#[test]
fn a_job_that_is_deleted_midway_has_failed() {
    let mut world = World::new([job("j", "1")]);
    world.settle();
    world.cluster.delete(&world.cluster.names_of("Job")[0]);
    world.says(StepFailed, "deleted before");
    assert!(world.cluster.objects.is_empty() && world.runs() == ["1"]);
}

#[test]
fn no_job_starts_on_an_old_view_of_the_owner() {
    for step in [job, job_object] {
        let mut world = World::new([step("j", "1")]);
        world.is_owner_current = false;
        world.says(Progressing, "its owner has changed");
        assert!(world.runs().is_empty());
    }
}
