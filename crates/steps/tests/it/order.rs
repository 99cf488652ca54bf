//! What waits for what, and what a failure stops.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
    core::GroupVersionKind,
};
use serde_json::json;
use windlass_api::{paralus::TaskletStage, steps::ObjectState};
use windlass_conditions::{NodeConditionType, Phase, Stage, Staged, Status};
use windlass_testkit::{Fault, Match, eventually, wait_for, wait_for_list};

use crate::lab::{
    FAULTS, Lab, claim, crd, delete, gate, held_job, map, open, step, tasklet, with, workload,
};

#[tokio::test]
async fn the_object_then_its_readiness_then_its_job_then_the_next_step_and_stage() -> Result<()> {
    let lab = Lab::new().await;
    let first = with(
        gate("a"),
        "jobTemplate",
        held_job("a")["jobTemplate"].clone(),
    );
    lab.put(&tasklet(
        json!({ "init": [first, map("b")], "install": [gate("c")], "postInstall": [map("d")] }),
    ))
    .await?;

    let waiting = lab
        .tasklet_says("Progressing", "{.data.open} isn't set")
        .await?;
    assert_eq!(
        (lab.map_names().await?, lab.jobs_started()),
        (vec!["a".into()], 0)
    );
    assert!(
        waiting.is_upserted()
            && !waiting.is_inited()
            && !waiting.is_converged()
            && !waiting.is_failed()
    );
    assert_eq!(
        TaskletStage::Install.phase(waiting.conditions()),
        Some(Phase::Pending)
    );
    open(&lab, "a").await?;
    lab.tasklet_says("Progressing", "is running").await?;
    assert_eq!(lab.map_names().await?, ["a"]);
    lab.end_job(0).await?;
    assert!(
        lab.tasklet_says("Progressing", "install step c")
            .await?
            .is_inited()
    );
    assert_eq!(lab.map_names().await?, ["a", "b", "c"]);
    open(&lab, "c").await?;

    let ready = lab.tasklet_says("Ready", "").await?;
    assert!(
        ready.is_installed()
            && ready.is_post_installed()
            && ready.is_converged()
            && ready.is_ready()
    );
    let status = json!(ready.status);
    let shape: Vec<_> = status["conditions"][0]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect();
    assert_eq!(shape, ["lastUpdateTime", "reason", "status", "type"]);
    let first = &status["init"][0];
    assert_eq!(
        json!([first["state"], first["objectState"], first["jobState"]]),
        json!(["StepComplete", "StepObjectComplete", "StepJobComplete"])
    );
    assert!(
        [
            &first["objectRef"]["uid"],
            &first["jobRef"]["uid"],
            &first["objectSpecHash"],
            &first["jobSpecHash"]
        ]
        .iter()
        .all(|field| field.is_string())
    );
    Ok(())
}

#[tokio::test]
async fn steps_that_are_not_awaited_go_out_together_and_hold_only_the_end_of_their_stage()
-> Result<()> {
    let lab = Lab::new().await;
    let hasty = |step| with(step, "wait", false);
    let held = FAULTS.inject(
        Match::writes().namespace(lab.name()).resource("configmaps"),
        Fault::Hold,
    );
    lab.put(&tasklet(json!({ "install": [hasty(gate("a")), hasty(map("b")), hasty(map("c")), map("d")], "postInstall": [map("e")] }))).await?;
    eventually("three requests at once", || async {
        (held.hits() == 3).then_some(()).ok_or(held.hits())
    })
    .await?;
    held.release();

    wait_for(&lab.tasklets, "t", |t| {
        TaskletStage::Install.phase(t.conditions()) == Some(Phase::Configured)
    })
    .await?;
    assert_eq!(lab.map_names().await?, ["a", "b", "c", "d"]);
    open(&lab, "a").await?;
    lab.tasklet_says("Ready", "").await?;
    assert_eq!(lab.writes("configmaps").len(), 5);
    Ok(())
}

#[tokio::test]
async fn a_new_kind_is_usable_in_the_next_step_and_waits_for_its_status() -> Result<()> {
    let lab = Lab::new().await;
    let custom = |kind: &str, name: &str| {
        step(
            json!({ "apiVersion": "test.windlass.dev/v1", "kind": kind, "metadata": { "name": name } }),
        )
    };
    let by_condition = with(
        custom("Gadget", "second"),
        "readyWhen",
        json!({ "condition": "Synced" }),
    );
    let steps = json!([
        step(crd("Note", false)),
        custom("Note", "note"),
        step(crd("Gadget", true)),
        custom("Gadget", "first"),
        by_condition
    ]);
    lab.put(&tasklet(json!({ "install": steps }))).await?;

    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("test.windlass.dev", "v1", "Gadget"));
    let gadgets = Api::<DynamicObject>::namespaced_with(lab.client(), lab.name(), &kind);
    let report = async |name, type_| {
        let status = json!({ "status": { "conditions": [{ "type": type_, "status": "True" }] } });
        gadgets
            .patch_status(name, &PatchParams::default(), &Patch::Merge(status))
            .await
    };
    lab.tasklet_says("Progressing", "step first: Gadget")
        .await?;
    report("first", "Ready").await?;
    lab.tasklet_says("Progressing", "condition Synced isn't set")
        .await?;
    report("second", "Synced").await?;
    lab.tasklet_says("Ready", "").await.map(drop)
}

#[tokio::test]
async fn a_new_generation_interrupts_a_wait_whose_cause_is_named() -> Result<()> {
    let lab = Lab::new().await;
    // The claim waits for its first consumer, and passes.
    lab.put(&tasklet(json!({ "install": [claim("data"), workload("Deployment", "web", &[("image-pull-failure", "true")])] }))).await?;
    let waiting = lab.tasklet_says("Progressing", "pull").await?;
    assert_eq!(
        waiting.status.unwrap().install[1].object_state,
        ObjectState::Created
    );
    lab.install(
        json!([claim("data"), workload("Deployment", "web", &[])]),
        "Ready",
    )
    .await
    .map(drop)
}

#[tokio::test]
async fn a_stateful_set_stuck_on_an_old_pod_is_named_with_the_remedy() -> Result<()> {
    let lab = Lab::new().await;
    lab.install(
        json!([workload(
            "StatefulSet",
            "db",
            &[("image-pull-failure", "true")]
        )]),
        "Progressing",
    )
    .await?;
    wait_for_list(&lab.pods, |pods| pods.len() == 1).await?;
    lab.put(&tasklet(
        json!({ "install": [workload("StatefulSet", "db", &[])] }),
    ))
    .await?;
    let stuck = lab.tasklet_says("Progressing", "delete").await?;
    assert!(stuck.status.unwrap().install[0].reason.contains("db-0"));
    delete(&lab.pods, "db-0").await?;
    lab.tasklet_says("Ready", "").await.map(drop)
}

#[tokio::test]
async fn node_conditions_are_read_from_a_real_node() -> Result<()> {
    let node = Api::<Node>::all(Lab::without_rights().await.client())
        .get("node-1")
        .await?;
    let types = [
        NodeConditionType::Ready,
        NodeConditionType::MemoryPressure,
        NodeConditionType::DiskPressure,
        NodeConditionType::OutOfDisk,
    ];
    assert_eq!(
        types.map(|type_| type_.status_on(&node)),
        [
            Some(Status::True),
            Some(Status::False),
            Some(Status::False),
            None
        ]
    );
    assert_eq!(NodeConditionType::Ready.status_on(&Node::default()), None);
    Ok(())
}
