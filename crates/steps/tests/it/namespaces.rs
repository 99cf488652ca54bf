use anyhow::Result;
use k8s_openapi::api::core::v1::{self, ConfigMap};
use kube::{Api, ResourceExt};
use serde_json::json;
use windlass_api::paralus::Namespace;
use windlass_conditions::Staged;
use windlass_testkit::wait_gone;

use crate::lab::{Lab, delete, map, resource, says, with};

#[tokio::test]
async fn the_real_namespace_is_deleted_only_if_asked_and_if_we_created_it() -> Result<()> {
    for (existed, delete_namespace, survives) in [
        (false, false, true),
        (false, true, false),
        (true, true, true),
    ] {
        let lab = Lab::new().await;
        let (resources, real, name) = (
            lab.api::<Namespace>(),
            Api::<v1::Namespace>::all(lab.client()),
            format!("{}-made", lab.name()),
        );
        if existed {
            lab.put(
                &json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } }),
            )
            .await?;
        }
        for team in ["a", "b"] {
            let metadata =
                json!({ "name": name, "labels": { "team": team }, "creationTimestamp": null });
            let spec = json!({ "init": [map("before")], "namespaceMeta": metadata, "postCreate": [map("after")], "deleteNamespace": delete_namespace });
            lab.put(&resource("Namespace", spec)).await?;
            let ready = says(&resources, "t", "Ready", "").await?;
            assert!(
                ready.is_created()
                    && ready.is_post_created()
                    && ready.is_converged()
                    && ready.is_ready()
            );
            let made = real.get(&name).await?;
            assert_eq!(
                (&*made.labels()["team"], made.uid()),
                (team, ready.status.unwrap().namespace_ref.unwrap().uid)
            );
        }
        let inside = Api::<ConfigMap>::namespaced(lab.client(), &name);
        assert!(inside.get_opt("after").await?.is_some() && lab.map_names().await? == ["before"]);

        delete(&resources, "t").await?;
        wait_gone(&resources, "t").await?;
        assert_eq!(
            real.get_opt(&name)
                .await?
                .map(|left| left.metadata.deletion_timestamp),
            survives.then_some(None)
        );
        assert!(inside.get_opt("after").await?.is_none() && lab.map_names().await?.is_empty());
    }
    Ok(())
}

#[tokio::test]
async fn kubectl_still_means_the_core_resource_and_knows_the_short_names() -> Result<()> {
    let lab = Lab::without_rights().await;
    let get = |resource| {
        let mut kubectl = lab.cluster.kubectl().unwrap();
        String::from_utf8(
            kubectl
                .args(["get", resource, "-o", "name", "-n", lab.name()])
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    for kind in ["Task", "Tasklet", "Namespace"] {
        lab.put(&resource(kind, json!({ "suspend": true }))).await?;
    }
    assert!(
        ["namespaces", "namespace", "ns"]
            .into_iter()
            .all(|name| get(name).contains("namespace/kube-system"))
    );
    assert_eq!(
        get("rt,rtl,rns"),
        "task.cluster.paralus.dev/t\ntasklet.cluster.paralus.dev/t\nnamespace.cluster.paralus.dev/t\n"
    );
    Ok(())
}

#[tokio::test]
async fn a_resource_that_is_created_again_shares_the_namespace_that_it_left() -> Result<()> {
    let lab = Lab::new().await;
    let (resources, name) = (lab.api::<Namespace>(), format!("{}-made", lab.name()));
    let claimant = |delete_namespace: bool| {
        resource(
            "Namespace",
            json!({ "namespaceMeta": { "name": name }, "deleteNamespace": delete_namespace }),
        )
    };
    for delete_namespace in [false, true] {
        lab.put(&claimant(delete_namespace)).await?;
        says(&resources, "t", "Ready", "").await?;
        delete(&resources, "t").await?;
        wait_gone(&resources, "t").await?;
    }
    let left = Api::<v1::Namespace>::all(lab.client()).get(&name).await?;
    assert_eq!(left.metadata.deletion_timestamp, None);

    lab.put(&with(claimant(false), "metadata.name", "other"))
        .await?;
    says(
        &resources,
        "other",
        "StepFailed",
        "remove the annotation paralus.dev/ownerRef",
    )
    .await
    .map(drop)
}

#[tokio::test]
async fn an_impossible_name_is_refused_and_holds_up_no_deletion() -> Result<()> {
    let lab = Lab::new().await;
    let resources = lab.api::<Namespace>();
    for name in ["team/a", "team a"] {
        lab.put(&resource(
            "Namespace",
            json!({ "namespaceMeta": { "name": name }, "postCreate": [map("m")] }),
        ))
        .await?;
        says(&resources, "t", "Invalid", "can't be the name").await?;
        delete(&resources, "t").await?;
        wait_gone(&resources, "t").await?;
    }
    Ok(())
}
