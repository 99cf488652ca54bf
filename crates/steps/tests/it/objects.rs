//! Applying, owning and restoring objects.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::{
    core::v1::{ConfigMap, Service},
    rbac::v1::ClusterRole,
};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};
use serde_json::{Value, json};
use windlass_api::{paralus::OWNER_REF, steps::ObjectState};
use windlass_runtime::ErrorExt;
use windlass_testkit::{Fault, Match, wait_for};

use crate::lab::{FAULTS, Lab, delete, job, map, merge, step, tasklet, with, workload};

#[tokio::test]
async fn objects_are_marked_scoped_by_discovery_and_have_no_native_owner() -> Result<()> {
    let (lab, other) = (Lab::new().await, Lab::without_rights().await);
    let metadata = json!({ "name": lab.name(), "namespace": "ignored", "annotations": { "paralus.dev/original": "{}" } });
    let role = step(
        json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata }),
    );
    let ready = lab
        .install(
            json!([
                map("here"),
                with(map("there"), "object.metadata.namespace", other.name()),
                role
            ]),
            "Ready",
        )
        .await?;

    let role = Api::<ClusterRole>::all(lab.client())
        .get(lab.name())
        .await?;
    for metadata in [
        lab.maps.get("here").await?.metadata,
        other.maps.get("there").await?.metadata,
        role.metadata,
    ] {
        let annotations = metadata.annotations.unwrap();
        let owner = json!({ "apiVersion": "cluster.paralus.dev/v2", "kind": "Tasklet", "namespace": lab.name(), "name": "t", "uid": ready.uid() });
        assert_eq!(annotations[OWNER_REF].parse::<Value>()?, owner);
        assert_eq!(
            metadata.labels.unwrap().get("windlass.dev/owner"),
            ready.metadata.uid.as_ref()
        );
        assert!(
            metadata.owner_references.is_none()
                && !annotations.contains_key("paralus.dev/original")
        );
    }
    assert_eq!(
        ready.status.unwrap().install[2]
            .object_ref
            .as_ref()
            .unwrap()
            .namespace,
        None
    );
    Ok(())
}

#[tokio::test]
async fn an_apply_with_version_one_creates_or_else_conflicts() -> Result<()> {
    let lab = Lab::without_rights().await;
    let apply = Patch::Apply(with(
        map("m")["object"].clone(),
        "metadata.resourceVersion",
        "1",
    ));
    lab.maps
        .patch("m", &PatchParams::apply("test"), &apply)
        .await?;
    assert!(
        lab.maps
            .patch("m", &PatchParams::apply("test").force(), &apply)
            .await
            .unwrap_err()
            .is_conflict()
    );
    Ok(())
}

#[tokio::test]
async fn manifests_exported_from_a_cluster_are_accepted() -> Result<()> {
    let (lab, source) = (Lab::new().await, Lab::without_rights().await);
    source
        .apply(
            "{apiVersion: v1, kind: Service, metadata: {name: svc}, spec: {ports: [{port: 80}]}}",
        )
        .await?;
    source
        .put(&workload("Deployment", "web", &[])["object"])
        .await?;
    let spec = with(
        job("j", &[])["jobTemplate"]["spec"].clone(),
        "template.spec.restartPolicy",
        "Never",
    );
    source.put(&json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": "once" }, "spec": spec })).await?;
    let exports = [
        json!(source.api::<Service>().get("svc").await?),
        json!(
            wait_for(
                &source.deployments,
                "web",
                |web| json!(web.status)["readyReplicas"] == 1
            )
            .await?
        ),
        json!(source.jobs.get("once").await?),
    ];
    lab.install(
        exports
            .map(|export| step(with(export, "metadata.namespace", lab.name())))
            .into(),
        "Ready",
    )
    .await
    .map(drop)
}

#[tokio::test]
async fn edits_and_deletions_are_undone_and_nothing_else_is_written() -> Result<()> {
    let lab = Lab::new().await;
    lab.install(
        json!([map("a"), map("b"), workload("Deployment", "web", &[])]),
        "Ready",
    )
    .await?;
    merge(
        &lab.maps,
        "b",
        json!({ "data": { "theirs": "1" }, "metadata": { "labels": { "theirs": "1" } } }),
    )
    .await?;
    let original = lab.maps.get("a").await?;
    let is_restored = |map: &ConfigMap| {
        (&map.data, map.labels(), map.annotations().get(OWNER_REF))
            == (
                &original.data,
                original.labels(),
                original.annotations().get(OWNER_REF),
            )
    };
    for edit in [
        json!({ "data": { "k": "edited" } }),
        json!({ "data": null }),
        json!({ "metadata": { "labels": null } }),
        json!({ "metadata": { "annotations": null } }),
    ] {
        merge(&lab.maps, "a", edit).await?;
        wait_for(&lab.maps, "a", is_restored).await?;
    }
    delete(&lab.maps, "a").await?;
    wait_for(&lab.maps, "a", is_restored).await?;
    lab.deployments
        .patch_scale(
            "web",
            &PatchParams::default(),
            &Patch::Merge(json!({ "spec": { "replicas": 0 } })),
        )
        .await?;
    wait_for(&lab.deployments, "web", |web| {
        json!(web.spec)["replicas"] == 1
    })
    .await?;

    // A change of one object writes that one.
    lab.install(
        json!([
            with(map("a"), "object.data", json!({ "new": "1" })),
            map("b"),
            workload("Deployment", "web", &[])
        ]),
        "Ready",
    )
    .await?;
    assert_eq!(json!(lab.maps.get("a").await?.data), json!({ "new": "1" }));
    assert_eq!(
        lab.writes("configmaps")
            .iter()
            .filter(|write| write.name.as_deref() == Some("b"))
            .count(),
        1
    );
    assert_eq!(
        lab.writes("deployments")
            .iter()
            .filter(|write| write.status() != Some(409))
            .count(),
        2
    );
    Ok(())
}

#[tokio::test]
async fn an_ignored_field_is_set_once_and_then_left_to_others() -> Result<()> {
    let lab = Lab::new().await;
    let web = with(
        with(
            workload("Deployment", "web", &[]),
            "object.spec.replicas",
            2,
        ),
        "ignoreFields",
        json!(["spec.replicas"]),
    );
    let replicas =
        async || anyhow::Ok(json!(lab.deployments.get("web").await?.spec)["replicas"].clone());
    lab.install(json!([web]), "Ready").await?;
    lab.install(
        json!([with(web.clone(), "object.spec.revisionHistoryLimit", 1)]),
        "Ready",
    )
    .await?;
    assert_eq!(replicas().await?, 2);

    let writes = lab.writes("deployments").len();
    let fields = |tasklet: &windlass_api::paralus::Tasklet| {
        tasklet.status.as_ref().unwrap().install[0]
            .object_fields_hash
            .clone()
    };
    let before = fields(&lab.tasklets.get("t").await?);
    lab.deployments
        .patch_scale(
            "web",
            &PatchParams::default(),
            &Patch::Merge(json!({ "spec": { "replicas": 3 } })),
        )
        .await?;
    wait_for(&lab.tasklets, "t", |tasklet| fields(tasklet) != before).await?;
    assert_eq!(lab.writes("deployments").len(), writes);
    lab.install(
        json!([with(web, "object.spec.revisionHistoryLimit", 2)]),
        "Ready",
    )
    .await?;
    assert_eq!(replicas().await?, 3);
    Ok(())
}

#[tokio::test]
async fn a_foreign_object_is_a_conflict_until_adopted_and_its_former_owner_then_leaves_it_alone()
-> Result<()> {
    let lab = Lab::new().await;
    lab.put(&with(map("m")["object"].clone(), "data.k", "theirs"))
        .await?;
    lab.install(json!([map("m")]), "StepFailed").await?;
    lab.tasklet_says("StepFailed", "isn't ours").await?;
    assert_eq!(json!(lab.maps.get("m").await?.data)["k"], "theirs");
    let adopting = with(map("m"), "adopt", true);
    lab.install(json!([adopting]), "Ready").await?;

    let heir = tasklet(json!({ "install": [with(adopting, "object.data.k", "heir's")] }));
    lab.put(&with(heir, "metadata.name", "heir")).await?;
    lab.tasklet_says("StepFailed", "was adopted by Tasklet")
        .await?;
    delete(&lab.tasklets, "t").await?;
    windlass_testkit::wait_gone(&lab.tasklets, "t").await?;
    assert_eq!(json!(lab.maps.get("m").await?.data)["k"], "heir's");
    Ok(())
}

#[tokio::test]
async fn a_passing_error_is_retried_and_an_invalid_object_is_sent_once() -> Result<()> {
    let lab = Lab::new().await;
    let outage = FAULTS.inject(
        Match::writes().namespace(lab.name()).resource("configmaps"),
        Fault::Status(500),
    );
    lab.put(&tasklet(json!({ "install": [map("a"), with(map("b"), "object.data", json!({ "not a key": "v" }))] }))).await?;
    wait_for(&lab.tasklets, "t", |t| {
        t.status
            .iter()
            .flat_map(|s| &s.install)
            .any(|step| step.object_state == ObjectState::Retry)
    })
    .await?;
    outage.release();
    let failed = lab.tasklet_says("StepFailed", "a valid config key").await?;
    assert_eq!(
        failed.status.unwrap().install[1].object_state,
        ObjectState::Failed
    );
    // Restoring the first object takes several more reconciles.
    delete(&lab.maps, "a").await?;
    wait_for(&lab.maps, "a", |_| true).await?;
    assert_eq!(
        lab.writes("configmaps")
            .iter()
            .filter(|write| write.status() == Some(422))
            .count(),
        1
    );

    lab.put(&tasklet(
        json!({ "install": [with(map("c"), "object.dataa", json!({}))] }),
    ))
    .await?;
    lab.tasklet_says("StepFailed", "dataa").await.map(drop)
}

#[tokio::test]
async fn any_text_arrives_as_it_was_written() -> Result<()> {
    let lab = Lab::new().await;
    let mut data = BTreeMap::new();
    // Every character, between spaces and beside its neighbours, and then texts that YAML gives a meaning.
    let characters = ('\0'..='\u{2fff}')
        .chain('\u{d700}'..='\u{e0ff}')
        .chain('\u{fd00}'..='\u{100ff}');
    data.insert(
        "all".to_owned(),
        characters
            .flat_map(|c| [' ', c, ' ', c])
            .collect::<String>(),
    );
    let words = [
        "null",
        "~",
        "yes",
        "1e3",
        "0o7",
        "<<",
        "a\u{85}--- b",
        " \u{2028} ",
        "\u{10ffff}",
        "\\u0041",
        "",
    ];
    data.extend(
        (0..)
            .zip(words)
            .map(|(n, word)| (format!("word-{n}"), word.into())),
    );
    let mut runner = TestRunner::deterministic();
    for n in 0..200 {
        let text = "(?s).{0,40}".new_tree(&mut runner).unwrap().current();
        data.insert(format!("random-{n}"), text);
    }
    let steps = json!({ "install": [with(map("m"), "object.data", json!(data))] });
    lab.tasklets
        .create(
            &PostParams::default(),
            &serde_json::from_value(tasklet(steps))?,
        )
        .await?;
    lab.tasklet_says("Ready", "").await?;
    let stored = lab.maps.get("m").await?.data.unwrap();
    let wrong: Vec<_> = data
        .keys()
        .filter(|key| stored.get(*key) != data.get(*key))
        .collect();
    assert!(wrong.is_empty(), "{wrong:?}");
    Ok(())
}

#[tokio::test]
async fn an_ignored_field_keeps_its_value_when_it_leaves_the_manifest() -> Result<()> {
    let lab = Lab::new().await;
    let ignored = json!([
        "spec.replicas",
        ".spec.template.spec.tolerations[?(@.key==\"spot\")]"
    ]);
    let bare = with(workload("Deployment", "web", &[]), "ignoreFields", ignored);
    let tolerations = json!([{ "key": "spot", "operator": "Exists" }]);
    let full = with(
        bare.clone(),
        "object.spec.template.spec.tolerations",
        tolerations.clone(),
    );
    lab.install(json!([with(full, "object.spec.replicas", 2)]), "Ready")
        .await?;
    let mut bare = with(bare, "object.spec.revisionHistoryLimit", 1);
    bare["object"]["spec"]
        .as_object_mut()
        .unwrap()
        .remove("replicas");
    lab.install(json!([bare]), "Ready").await?;
    let spec = json!(lab.deployments.get("web").await?.spec);
    assert_eq!(
        (&spec["replicas"], &spec["revisionHistoryLimit"]),
        (&json!(2), &json!(1))
    );
    assert_eq!(spec["template"]["spec"]["tolerations"], tolerations);
    Ok(())
}
