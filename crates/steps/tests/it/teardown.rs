use anyhow::Result;
use k8s_openapi::api::{core::v1::PersistentVolumeClaim, events::v1::Event, rbac::v1::RoleBinding};
use kube::{Api, ResourceExt, api::DeleteParams};
use serde_json::json;
use windlass_api::paralus::{FINALIZER, RETRY, TEARDOWN};
use windlass_conditions::{STALLED, is_true};
use windlass_testkit::{Fault, Match, TestNamespace, Verb, wait_for, wait_for_list, wait_gone};

use crate::lab::{
    FAULTS, Lab, claim, delete, held_job, job, map, merge, resource, says, tasklet, with, workload,
};

fn way_out(value: &str) -> serde_json::Value {
    json!({ "metadata": { "annotations": { TEARDOWN: value } } })
}

async fn event(events: &Api<Event>, reason: &str, text: &str) -> Result<()> {
    let fits = |event: &Event| {
        event.reason.as_deref() == Some(reason) && event.note.as_ref().unwrap().contains(text)
    };
    Ok(wait_for_list(events, |events| events.iter().any(fits))
        .await
        .map(drop)?)
}

#[tokio::test]
async fn pre_delete_runs_to_its_end_and_then_each_object_is_gone_before_the_one_before_it()
-> Result<()> {
    let lab = Lab::new().await;
    let web = workload("Deployment", "web", &[("stuck-terminating", "true")]);
    lab.put(&tasklet(json!({ "install": [claim("data"), map("config"), web], "preDelete": [map("script"), held_job("backup")] }))).await?;
    assert_eq!(
        lab.tasklet_says("Ready", "").await?.finalizers(),
        [FINALIZER]
    );
    assert_eq!(lab.jobs_started(), 0);

    // Native owner references would let this remove everything at once.
    lab.tasklets
        .delete("t", &DeleteParams::foreground())
        .await?;
    lab.tasklet_says("TearingDown", "is running").await?;
    assert!(
        lab.deployments
            .get("web")
            .await?
            .metadata
            .deletion_timestamp
            .is_none()
    );
    let pods = wait_for_list(&lab.pods, |pods| pods.len() == 2).await?;
    let named = |prefix: &str| {
        pods.iter()
            .map(ResourceExt::name_any)
            .find(|name| name.starts_with(prefix))
            .unwrap()
    };
    merge(
        &lab.pods,
        &named("t-backup"),
        json!({ "metadata": { "annotations": { "windlass.dev/sim.run-time": "0s" } } }),
    )
    .await?;

    assert!(
        lab.tasklet_says("TearingDown", "web is being deleted")
            .await?
            .is_pre_deleted()
    );
    wait_for(&lab.pods, &named("web"), |pod| {
        pod.metadata.deletion_timestamp.is_some()
    })
    .await?;
    assert_eq!(lab.map_names().await?, ["config"]);
    merge(
        &lab.pods,
        &named("web"),
        json!({ "metadata": { "annotations": null } }),
    )
    .await?;
    wait_gone(&lab.tasklets, "t").await?;
    assert_eq!((lab.map_names().await?.len(), lab.jobs_started()), (0, 1));
    lab.api::<PersistentVolumeClaim>().get("data").await?;
    event(&lab.api(), "Kept", "data").await
}

#[tokio::test]
async fn a_failing_pre_delete_stalls_and_names_both_ways_out() -> Result<()> {
    for (way, left) in [("skip-pre-delete", 0), ("orphan", 1)] {
        let lab = Lab::new().await;
        let spec = json!({ "install": [map("m")], "preDelete": [job("j", &[("exit-code", "1")])] });
        lab.put(&resource("Task", json!({ "tasklet": { "spec": spec } })))
            .await?;
        says(&lab.tasks, "t", "Ready", "").await?;
        delete(&lab.tasks, "t").await?;
        let stalled = says(
            &lab.tasks,
            "t",
            "TeardownFailed",
            "windlass.dev/teardown to skip-pre-delete or orphan",
        )
        .await?;
        assert!(is_true(stalled.conditions(), STALLED));
        assert_eq!(lab.map_names().await?, ["m"]);

        merge(&lab.tasks, "t", way_out(way)).await?;
        wait_gone(&lab.tasks, "t").await?;
        wait_gone(&lab.tasklets, "t").await?;
        assert_eq!(lab.map_names().await?.len(), left);
    }
    Ok(())
}

#[tokio::test]
async fn a_lost_right_stalls_and_is_never_replaced_by_the_operators() -> Result<()> {
    let lab = Lab::without_rights().await;
    lab.grant("RoleBinding", "default").await;
    lab.install(json!([map("m")]), "Ready").await?;
    delete(&lab.api::<RoleBinding>(), lab.name()).await?;
    lab.await_right("default", false).await;
    delete(&lab.tasklets, "t").await?;
    lab.tasklet_says("TeardownFailed", "cannot delete resource \"configmaps\"")
        .await?;
    merge(&lab.tasklets, "t", way_out("orphan")).await?;
    wait_gone(&lab.tasklets, "t").await?;
    assert_eq!(lab.map_names().await?, ["m"]);
    event(&lab.api(), "Orphaned", "ConfigMap").await
}

#[tokio::test]
async fn deleting_the_enclosing_namespace_never_hangs_and_lists_the_orphans() -> Result<()> {
    let (lab, other) = (Lab::new().await, Lab::without_rights().await);
    let elsewhere = |name| with(map(name), "object.metadata.namespace", other.name());
    let spec = json!({ "install": [elsewhere("refused"), elsewhere("removed"), map("inside"), held_job("j")], "preDelete": [job("backup", &[])] });
    lab.put(&resource("Task", json!({ "tasklet": { "spec": spec } })))
        .await?;
    says(&lab.tasks, "t", "Progressing", "is running").await?;
    let refused = Match::writes().namespace(other.name()).name("refused");
    let _refusal = FAULTS.inject(refused, Fault::Status(403));

    TestNamespace::clone(&lab).delete().await?;
    assert_eq!(other.map_names().await?, ["refused"]);
    event(
        &Api::namespaced(lab.client(), "default"),
        "Orphaned",
        &format!("left behind: ConfigMap {}/refused", other.name()),
    )
    .await
}

#[tokio::test]
async fn a_namespace_that_takes_the_accounts_rights_with_it_still_goes() -> Result<()> {
    let lab = Lab::without_rights().await;
    lab.grant("RoleBinding", "default").await;
    lab.put(&tasklet(
        json!({ "install": [map("m"), held_job("j")], "preDelete": [job("backup", &[])] }),
    ))
    .await?;
    lab.tasklet_says("Progressing", "is running").await?;
    delete(&lab.api::<RoleBinding>(), lab.name()).await?;
    lab.await_right("default", false).await;
    Ok(TestNamespace::clone(&lab).delete().await?)
}

#[tokio::test]
async fn a_task_passes_a_retry_and_a_mended_pre_delete_on_to_its_tasklet() -> Result<()> {
    let lab = Lab::new().await;
    let task = |step| {
        resource(
            "Task",
            json!({ "tasklet": { "spec": { "preDelete": [step] } } }),
        )
    };
    lab.put(&task(held_job("j"))).await?;
    says(&lab.tasks, "t", "Ready", "").await?;
    delete(&lab.tasks, "t").await?;
    lab.end_job(3).await?;
    says(&lab.tasks, "t", "TeardownFailed", "code 3").await?;

    merge(
        &lab.tasks,
        "t",
        json!({ "metadata": { "annotations": { RETRY: "again" } } }),
    )
    .await?;
    lab.end_job(4).await?;
    says(&lab.tasks, "t", "TeardownFailed", "code 4").await?;

    lab.put(&task(job("j", &[]))).await?;
    wait_gone(&lab.tasks, "t").await?;
    assert_eq!(lab.jobs_started(), 3);
    Ok(())
}

#[tokio::test]
async fn a_keep_that_a_suspended_task_has_not_passed_on_still_counts() -> Result<()> {
    let lab = Lab::new().await;
    let task = |steps, suspend: bool| {
        resource(
            "Task",
            json!({ "suspend": suspend, "tasklet": { "spec": { "install": steps } } }),
        )
    };
    lab.put(&task(json!([map("a"), map("b")]), false)).await?;
    says(&lab.tasks, "t", "Ready", "").await?;
    lab.put(&task(
        json!([with(map("a"), "keep", true), map("b"), map("new")]),
        true,
    ))
    .await?;
    wait_for(&lab.tasklets, "t", |tasklet| {
        tasklet.spec.suspend == Some(true)
    })
    .await?;
    let patches = Match::writes()
        .namespace(lab.name())
        .resource("tasklets")
        .verb(Verb::Patch);
    let conflicts = FAULTS.inject(patches, Fault::Status(409));
    delete(&lab.tasks, "t").await?;
    says(&lab.tasks, "t", "TearingDown", "updating the Tasklet").await?;
    drop(conflicts);
    wait_gone(&lab.tasks, "t").await?;
    assert_eq!(lab.map_names().await?, ["a"]);
    Ok(())
}

#[tokio::test]
async fn a_kind_that_cannot_be_watched_is_refused_and_holds_up_no_deletion() -> Result<()> {
    let lab = Lab::new().await;
    let binding = with(map("b"), "object.kind", "Binding");
    lab.put(&tasklet(json!({ "install": [binding] }))).await?;
    lab.tasklet_says("StepFailed", "can't be watched").await?;
    delete(&lab.tasklets, "t").await?;
    Ok(wait_gone(&lab.tasklets, "t").await?)
}
