//! A resource's author gains nothing that the accounts of its namespace lack.

use anyhow::Result;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use windlass_api::paralus::Tasklet;
use windlass_testkit::{eventually, wait_for, wait_gone};

use crate::{
    lab::{Lab, delete, job, map, merge, resource, says, step, tasklet, with},
    tasks::task,
};

#[tokio::test]
async fn a_refusal_names_the_account_verb_and_resource_and_a_grant_heals_it() -> Result<()> {
    let lab = Lab::without_rights().await;
    lab.put(&json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": "installer" } })).await?;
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
    let their_tasklet = wait_for(&lab.tasklets, "theirs", Tasklet::is_ready).await?;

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

#[tokio::test]
async fn writing_steps_needs_the_right_to_impersonate_their_accounts() -> Result<()> {
    let lab = Lab::without_rights().await;
    let user = lab.name();
    lab.apply(&format!(
        "apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{name: author}}
rules:
- {{apiGroups: [cluster.paralus.dev], resources: ['*'], verbs: ['*']}}
- {{apiGroups: [''], resources: [serviceaccounts], resourceNames: [weak, default], verbs: [impersonate]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{name: author}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: author}}
subjects: [{{kind: User, name: {user}}}]"
    ))
    .await?;
    let client = lab.cluster.client_for(user, &[]);
    let put = async |object: &Value| lab.apply_as(&client, &object.to_string()).await.map(drop);
    let acting = |kind, account: Value| {
        resource(
            kind,
            json!({ "suspend": true, "serviceAccountName": account }),
        )
    };
    eventually("the role", || async {
        put(&acting("Task", "weak".into())).await
    })
    .await?;

    let nested = |account: &str, namespace: Value| {
        let tasklet = json!({ "metadata": { "namespace": namespace }, "spec": { "serviceAccountName": account } });
        with(acting("Task", "weak".into()), "spec.tasklet", tasklet)
    };
    let mut cases = vec![
        (nested("", json!(null)), None),
        (nested("weak", json!(null)), None),
        // The Task's account makes that one, and is judged then.
        (nested("strong", "elsewhere".into()), None),
    ];
    for namespace in [json!(null), "".into(), user.into()] {
        cases.push((
            nested("strong", namespace),
            Some("spec.tasklet.spec.serviceAccountName"),
        ));
    }
    for kind in ["Task", "Tasklet", "Namespace"] {
        cases.extend([
            (acting(kind, "strong".into()), Some("/strong")),
            (acting(kind, json!(null)), Some("every service account")),
            (acting(kind, "".into()), Some("every service account")),
            (acting(kind, "weak".into()), None),
            (acting(kind, "strong".into()), Some("/strong")),
        ]);
    }
    for (object, refusal) in cases {
        let error = put(&object)
            .await
            .err()
            .map(|error| format!("{:#}", anyhow::Error::from(error)));
        let is_right = error
            .as_ref()
            .zip(refusal)
            .map_or(error.is_none() && refusal.is_none(), |(error, text)| {
                error.contains(text)
            });
        assert!(is_right, "{object}: {error:?}");
    }

    // Of another's resource, only the steps and their account are out of reach.
    lab.put(&with(
        acting("Tasklet", "strong".into()),
        "spec.install",
        json!([map("m")]),
    ))
    .await?;
    let tasklets = Api::<Tasklet>::namespaced(client.clone(), user);
    for (patch, is_allowed) in [
        (json!({ "spec": { "install": [map("other")] } }), false),
        (json!({ "spec": { "install": null } }), false),
        (json!({ "spec": { "preDelete": [map("other")] } }), false),
        (json!({ "metadata": { "labels": { "a": "b" } } }), true),
        (json!({ "spec": { "suspend": null } }), true),
    ] {
        assert_eq!(
            merge(&tasklets, "t", patch.clone()).await.is_ok(),
            is_allowed,
            "{patch}"
        );
    }
    Ok(())
}
