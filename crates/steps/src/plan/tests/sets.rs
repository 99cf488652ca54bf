//! Steps of many objects.

use serde_json::{Value, json};

use super::{
    model::refusal,
    world::{Fate, World, and_job, job_object, map, object, set, widget, with},
};
use crate::{action::Verb, outcome::Reason};

fn installed(members: &[Value]) -> World {
    let mut world = World::new([set("all")]);
    world.publish("all", members).says(Reason::Ready, "");
    world.requests.clear();
    world
}

#[test]
fn tiers_go_in_order_and_their_objects_together_without_waiting_for_readiness() {
    let hook = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "hook",
    );
    let members = [
        hook,
        widget("w"),
        job_object("j", "seed"),
        map("a"),
        map("b"),
        object("v1", "Namespace", "n"),
    ];
    let mut world = World::new([set("all"), map("after")]);
    world
        .publish("all", &members)
        .says(Reason::Progressing, "(4 of 6 objects are ready)");
    let applies = world
        .requests
        .iter()
        .filter(|group| group[0].0 == Verb::Apply);
    let applies: Vec<Vec<_>> = applies
        .map(|group| group.iter().map(|own| &own.1).collect())
        .collect();
    assert_eq!(
        json!(applies),
        json!([["n"], ["a", "b"], ["j"], ["w"], ["hook"]])
    );

    world
        .end_jobs("Complete")
        .says(Reason::Progressing, "Widget shop/w");
    world.report("w", "True").says(Reason::Ready, "");
    assert_eq!(world.maps(), ["a", "after", "b"]);
}

#[test]
fn only_what_changed_or_drifted_is_written_also_after_a_restart() {
    let mut world = installed(&[map("a"), map("b"), object("v1", "Secret", "s")]);
    let changed = [
        map("a"),
        with(map("b"), "object.spec.size", 2),
        object("v1", "Secret", "s"),
    ];
    world.publish("all", &changed).says(Reason::Ready, "");
    assert_eq!(world.sent(Verb::Apply), ["b"]);

    let (drift, stored) = (json!({ "spec": { "size": 9 } }), world.stored.clone());
    world.edit("a", &drift).says(Reason::Ready, "");
    assert_eq!(world.sent(Verb::Apply), ["a"]);
    world.restart().says(Reason::Ready, "");
    assert!(world.requests.is_empty() && world.stored == stored);

    // The stored summary shows only which group was touched while nobody watched.
    world.edit("a", &drift).restart().says(Reason::Ready, "");
    assert_eq!(world.sent(Verb::Apply), ["a", "b"]);
    assert_eq!(world.cluster.objects["a"]["spec"]["size"], 1);
}

#[test]
fn what_leaves_is_pruned_unless_it_is_kept_or_has_moved() {
    let kept = with(
        map("kept"),
        "object.metadata.annotations",
        json!({ "helm.sh/resource-policy": "keep" }),
    );
    let mut world = installed(&[map("stays"), map("goes"), map("inline"), map("other"), kept]);
    world.change([map("inline"), set("second"), set("all")]);
    world
        .publish("all", &[map("stays")])
        .publish("second", &[map("other")]);
    world.says(Reason::Progressing, "pruning");
    world
        .wait(2)
        .says(Reason::Ready, "kept: ConfigMap shop/kept");
    assert_eq!(world.cluster.deleted, ["goes"]);

    world
        .change([set("all")])
        .publish("all", &[map("inline")])
        .settle();
    world.wait(2).says(Reason::Ready, "");
    assert_eq!(world.maps(), ["inline", "kept"]);
    assert!(!world.cluster.deleted.contains(&"inline".into()));
}

#[test]
fn a_source_that_is_missing_empty_or_malformed_fails_the_step_and_prunes_nothing() {
    let members = [map("a"), job_object("j", "once")];
    let mut world = World::new([set("all")]);
    world.publish("all", &members).settle();
    world.end_jobs("Complete").says(Reason::Ready, "");

    world.publish("all", &[]).wait(5).says(
        Reason::StepFailed,
        "ConfigMap shop/all-source: it holds no object",
    );
    world.edit("all-source", &json!({ "data": { "all": "a: [" } }));
    world.wait(5).says(Reason::StepFailed, "key all: line");
    world.cluster.delete("all-source");
    world
        .wait(5)
        .says(Reason::StepFailed, "can't read ConfigMap shop/all-source");
    let twice = [map("a"), with(map("a"), "object.spec.size", 2)];
    world
        .publish("all", &twice)
        .wait(5)
        .says(Reason::StepFailed, "two different manifests");

    world
        .publish("all", &members)
        .wait(5)
        .says(Reason::Ready, "");
    assert!(world.cluster.deleted.is_empty());
    assert_eq!(world.runs(), ["once"]);
}

#[test]
fn a_source_that_an_earlier_step_writes_is_read_after_that_and_its_change_reruns_the_job() {
    let steps = |size: u8| {
        let text = with(map("a"), "object.spec.size", size)["object"].to_string();
        [
            with(map("all-source"), "object.data.all", text),
            and_job(set("all"), "check"),
        ]
    };
    let mut world = World::new(steps(1));
    for size in [1, 2] {
        world
            .change(steps(size))
            .says(Reason::Progressing, "is running");
        assert_eq!(world.cluster.objects["a"]["spec"]["size"], size);
        world.end_jobs("Complete").says(Reason::Ready, "");
    }
    assert_eq!(world.runs(), ["check", "check"]);
}

#[test]
fn one_unready_object_degrades_the_whole_and_a_restart_does_not_hide_that() {
    let mut world = World::new([set("all")]);
    world.publish("all", &[map("a"), widget("w")]).settle();
    world.report("w", "True").says(Reason::Ready, "");
    world.report("w", "False").says(Reason::Ready, "");
    world.wait(31).says(Reason::Degraded, "Widget shop/w");
    world.restart().says(Reason::Degraded, "Widget shop/w");
    world.report("w", "True").says(Reason::Ready, "");
}

#[test]
fn a_teardown_goes_through_the_tiers_in_reverse_and_needs_no_source() {
    let claim = with(
        object("v1", "PersistentVolumeClaim", "data"),
        "object.status",
        json!({}),
    );
    let mut world = World::new([set("all")]);
    world
        .publish(
            "all",
            &[
                object("v1", "ServiceAccount", "account"),
                map("a"),
                claim,
                widget("w"),
            ],
        )
        .settle();
    world.cluster.delete("all-source");
    world
        .delete([])
        .restart()
        .says(Reason::TearingDown, "everything is removed");
    assert_eq!(world.cluster.deleted, ["w", "a", "account"]);
    assert_eq!(
        world.stored.record.kept,
        ["PersistentVolumeClaim shop/data"]
    );
}

#[test]
fn a_large_set_is_applied_in_several_calls_and_its_status_stays_small() {
    let members: Vec<_> = (0..5000).map(|n| map(&format!("m{n}"))).collect();
    let mut world = World::new([set("all")]);
    world.publish("all", &members).cluster.deliver();
    for _ in 0..2 {
        world.stored = world.call().unwrap().progress;
    }
    assert!((1000..5000).contains(&world.maps().len()));
    world.says(Reason::Ready, "");
    assert_eq!(world.sent(Verb::Apply).len(), 5000);
    assert!(json!(world.stored).to_string().len() < 30_000);
}

#[test]
fn a_refusal_that_its_own_role_may_cure_fails_the_step_only_once_it_has_lasted() {
    let mut world = World::new([set("all")]);
    world.publish(
        "all",
        &[
            object("rbac.authorization.k8s.io/v1", "Role", "r"),
            map("a"),
        ],
    );
    let refused = || Fate::Refused(refusal(403, "Forbidden"));
    world.fates = [Fate::Served, refused(), refused()].into();
    world.says(Reason::Progressing, "refused with 403");
    world.wait(4).says(Reason::StepFailed, "refused with 403");
    world.wait(4).says(Reason::Ready, "");
}
