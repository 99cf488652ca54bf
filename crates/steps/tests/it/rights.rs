//! A resource's author gains nothing that the accounts of its namespace lack.

use anyhow::Result;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use windlass_testkit::{wait_for, wait_gone};

use crate::{
    lab::{Lab, delete, job, map, resource, says, step, tasklet, with},
    tasks::task,
};

#[tokio::test]
async fn a_refusal_names_the_account_verb_and_resource_and_a_grant_heals_it() -> Result<()> {
    let lab = Lab::without_rights().await;
    for (steps, account, refused) in [
        (
            json!([job("j", &[])]),
            None,
            "default\" cannot create resource \"jobs\"",
        ),
        (
            json!([map("m")]),
            Some("installer"),
            "installer\" cannot patch resource \"configmaps\"",
        ),
    ] {
        lab.put(&with(task(steps), "spec.serviceAccountName", account))
            .await?;
        says(
            &lab.tasks,
            "t",
            "StepFailed",
            &format!("system:serviceaccount:{}:{refused}", lab.name()),
        )
        .await?;
    }
    lab.grant("RoleBinding", "installer").await;
    says(&lab.tasks, "t", "Ready", "").await.map(drop)
}

#[tokio::test]
async fn nothing_outside_the_accounts_reach_can_be_made() -> Result<()> {
    let (lab, victim) = (Lab::without_rights().await, Lab::new().await);
    lab.grant("RoleBinding", "default").await;
    let subjects =
        json!([{ "kind": "ServiceAccount", "namespace": lab.name(), "name": "default" }]);
    let role = json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin" });
    let binding = json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": { "name": "grab" }, "roleRef": role, "subjects": subjects });
    for (object, refused) in [
        (task(json!([step(binding)])), "clusterrolebindings"),
        (
            task(json!([with(
                job("j", &[]),
                "jobTemplate.metadata.namespace",
                victim.name()
            )])),
            "jobs",
        ),
        (
            with(
                task(json!([map("m")])),
                "spec.tasklet.metadata.namespace",
                victim.name(),
            ),
            "tasklets",
        ),
    ] {
        lab.put(&object).await?;
        says(
            &lab.tasks,
            "t",
            "StepFailed",
            &format!("resource \"{refused}\""),
        )
        .await?;
    }
    lab.put(&resource("Namespace", json!({}))).await?;
    says(
        &lab.api::<windlass_api::paralus::Namespace>(),
        "t",
        "StepFailed",
        "resource \"namespaces\"",
    )
    .await?;
    assert!(victim.tasklets.get_opt("t").await?.is_none());
    Ok(())
}

#[tokio::test]
async fn a_tasklet_elsewhere_is_made_with_the_tasks_rights_and_acts_as_an_account_there()
-> Result<()> {
    let (lab, other) = (Lab::without_rights().await, Lab::new().await);
    lab.grant("ClusterRoleBinding", "installer").await;
    let away = with(
        task(json!([map("m")])),
        "spec.tasklet.metadata.namespace",
        other.name(),
    );
    lab.put(&with(away, "spec.serviceAccountName", "installer"))
        .await?;
    says(&lab.tasks, "t", "Ready", "").await?;
    assert_eq!(
        (
            other.tasklets.get("t").await?.spec.service_account_name,
            other.map_names().await?
        ),
        (None, vec!["m".into()])
    );
    Ok(())
}

#[tokio::test]
async fn neither_a_step_nor_a_forged_status_reaches_anothers_object() -> Result<()> {
    let lab = Lab::without_rights().await;
    lab.put(&with(tasklet(json!({})), "metadata.name", "theirs"))
        .await?;
    lab.put(&map("theirs")["object"]).await?;
    let their_tasklet = wait_for(
        &lab.tasklets,
        "theirs",
        windlass_api::paralus::Tasklet::is_ready,
    )
    .await?;

    // The operator may write Tasklets, but not for a step, and not over a foreign one.
    let adopting = with(
        step(with(tasklet(json!({})), "metadata.name", "theirs")),
        "adopt",
        true,
    );
    lab.put(&resource("Task", json!({ "init": [adopting] })))
        .await?;
    says(&lab.tasks, "t", "StepFailed", "resource \"tasklets\"").await?;
    lab.put(&with(
        task(json!([])),
        "spec.tasklet.metadata.name",
        "theirs",
    ))
    .await?;
    says(&lab.tasks, "t", "StepFailed", "conflict").await?;

    lab.grant("RoleBinding", "default").await;
    let claimed = |api_version: &str, kind: &str, uid| json!([{ "name": "tasklet", "objectRef": { "apiVersion": api_version, "kind": kind, "namespace": lab.name(), "name": "theirs", "uid": uid } }]);
    let status = json!({
        "taskletCreate": claimed("cluster.paralus.dev/v2", "Tasklet", their_tasklet.uid()),
        "record": { "attempt": "forged", "retired": claimed("v1", "ConfigMap", lab.maps.get("theirs").await?.uid()) },
    });
    lab.tasks
        .patch_status(
            "t",
            &PatchParams::default(),
            &Patch::Merge(json!({ "status": status })),
        )
        .await?;
    wait_for(&lab.tasks, "t", |task| {
        json!(task.status)["record"]["attempt"] != "forged"
    })
    .await?;
    delete(&lab.tasks, "t").await?;
    wait_gone(&lab.tasks, "t").await?;
    assert_eq!(lab.tasklets.get("theirs").await?, their_tasklet);
    assert_eq!(lab.map_names().await?, ["theirs"]);
    Ok(())
}

#[tokio::test]
async fn a_conflict_tells_nothing_about_an_object_that_the_account_cannot_read() -> Result<()> {
    let (lab, victim) = (Lab::without_rights().await, Lab::new().await);
    victim.install(json!([map("m")]), "Ready").await?;
    lab.put(&tasklet(
        json!({ "install": [with(map("m"), "object.metadata.namespace", victim.name())] }),
    ))
    .await?;
    lab.tasklet_says("StepFailed", "is forbidden")
        .await
        .map(drop)
}
