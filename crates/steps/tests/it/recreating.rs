//! `recreate` deletes an object only if its replacement is accepted, and takes no data with it.

use anyhow::Result;
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{PersistentVolumeClaim, Secret},
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::{Value, json};
use windlass_testkit::{Verb, wait_for, wait_for_list};

use crate::lab::{Lab, claim, map, merge, secret, step, tasklet, with, workload};

#[tokio::test]
async fn only_an_immutable_field_recreates_and_only_if_asked_and_not_kept() -> Result<()> {
    let lab = Lab::new().await;
    let frozen = |value: &str| {
        with(
            with(map("m"), "object.immutable", true),
            "object.data.k",
            value,
        )
    };
    lab.install(json!([frozen("1")]), "Ready").await?;
    let first = lab.maps.get("m").await?.uid();
    let recreating = with(frozen("2"), "recreate", true);
    for (step, expected) in [
        (frozen("2"), "recreate: true"),
        (with(recreating.clone(), "keep", true), "it is kept"),
        (
            with(recreating.clone(), "object.data.not a key", "v"),
            "a valid config key",
        ),
    ] {
        lab.put(&tasklet(json!({ "install": [step] }))).await?;
        lab.tasklet_says("StepFailed", expected).await?;
        assert_eq!(lab.maps.get("m").await?.uid(), first);
    }
    lab.install(json!([recreating]), "Ready").await?;
    assert_eq!(json!(lab.maps.get("m").await?.data)["k"], "2");
    Ok(())
}

#[tokio::test]
async fn a_policys_denial_deletes_nothing_whatever_its_words() -> Result<()> {
    let lab = Lab::new().await;
    let denying = |operations: &str| {
        let step = with(map("m"), "object.metadata.labels.frozen", "true");
        with(with(step, "object.data.deny", operations), "recreate", true)
    };
    lab.install(
        json!([with(denying(""), "object.immutable", true)]),
        "Ready",
    )
    .await?;
    // Validation refuses the update of this one, and the policy its replacement.
    lab.install(json!([denying("CREATE")]), "StepFailed")
        .await?;
    lab.tasklet_says("StepFailed", "its replacement would be refused")
        .await?;

    let mutable = |operations| with(denying(operations), "object.metadata.name", "n");
    lab.install(
        json!([
            with(map("m"), "object", json!(lab.maps.get("m").await?)),
            with(mutable(""), "name", "n")
        ]),
        "Ready",
    )
    .await?;
    let deletions = || {
        lab.writes("configmaps")
            .iter()
            .filter(|write| write.verb == Verb::Delete)
            .count()
    };
    for operations in ["CREATE UPDATE", "UPDATE"] {
        lab.put(&tasklet(json!({ "install": [mutable(operations)] })))
            .await?;
        lab.tasklet_says("StepFailed", "changes are forbidden")
            .await?;
    }
    assert_eq!(deletions(), 0);
    Ok(())
}

#[tokio::test]
async fn a_field_that_a_rule_holds_fast_is_recreated_and_dependents_stay() -> Result<()> {
    let lab = Lab::new().await;
    let engine = |size: u8| {
        let object = json!({ "apiVersion": "test.windlass.dev/v1", "kind": "Engine", "metadata": { "name": "e" }, "size": size });
        json!([with(step(object), "recreate", true)])
    };
    lab.install(engine(1), "Ready").await?;
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("test.windlass.dev", "v1", "Engine"));
    let engines = Api::<DynamicObject>::namespaced_with(lab.client(), lab.name(), &kind);
    let owner = json!({ "apiVersion": kind.api_version, "kind": "Engine", "name": "e", "uid": engines.get("e").await?.uid() });
    lab.put(&with(
        map("data")["object"].clone(),
        "metadata.ownerReferences",
        json!([owner]),
    ))
    .await?;

    lab.install(engine(2), "Ready").await?;
    assert_eq!(engines.get("e").await?.data["size"], 2);
    assert_eq!(lab.maps.get("data").await?.owner_references(), []);
    Ok(())
}

/// A StatefulSet of no fixed size, whose claims go with it and with each pod that it gives up.
pub(crate) fn database(policy: &str, app: &str) -> Value {
    let mut set = with(
        workload("StatefulSet", app, &[]),
        "object.metadata.name",
        "db",
    );
    let spec = &mut set["object"]["spec"];
    spec.as_object_mut().unwrap().remove("replicas");
    spec["podManagementPolicy"] = policy.into();
    spec["persistentVolumeClaimRetentionPolicy"] =
        json!({ "whenDeleted": "Delete", "whenScaled": "Delete" });
    spec["volumeClaimTemplates"] = json!([claim("data")["object"]]);
    json!([with(set, "recreate", true)])
}

/// Installs the database, and scales it to two as an autoscaler would.
pub(crate) async fn install_database(lab: &Lab) -> Result<()> {
    lab.install(database("OrderedReady", "db"), "Ready").await?;
    let sets = lab.api::<StatefulSet>();
    merge(&sets, "db", json!({ "spec": { "replicas": 2 } })).await?;
    wait_for(&sets, "db", |set| json!(set.status)["readyReplicas"] == 2).await?;
    Ok(())
}

#[tokio::test]
async fn a_stateful_sets_claims_pods_and_size_outlive_it() -> Result<()> {
    let lab = Lab::new().await;
    install_database(&lab).await?;
    let uids = async || {
        let claims = wait_for_list(&lab.api::<PersistentVolumeClaim>(), |_| true).await?;
        assert!(
            claims
                .iter()
                .all(|claim| claim.metadata.deletion_timestamp.is_none())
        );
        let pods = wait_for_list(&lab.pods, |_| true).await?;
        let claims: Vec<_> = claims.iter().map(ResourceExt::uid).collect();
        anyhow::Ok((
            claims,
            pods.iter().map(ResourceExt::uid).collect::<Vec<_>>(),
        ))
    };
    let before = uids().await?;
    lab.install(database("Parallel", "db"), "Ready").await?;
    assert_eq!(uids().await?, before);

    // Pods that the selector no longer matches must make room.
    lab.install(database("Parallel", "renamed"), "Ready")
        .await?;
    let (claims, pods) = uids().await?;
    assert_eq!((claims, pods.len()), (before.0, 2));
    assert!(pods.iter().all(|pod| !before.1.contains(pod)));
    Ok(())
}

#[tokio::test]
async fn data_that_a_replacement_would_lack_stops_it() -> Result<()> {
    let lab = Lab::new().await;
    let recreating = |step| with(with(step, "recreate", true), "keep", false);
    let (data, login) = (
        recreating(claim("data")),
        recreating(secret(json!({ "a": "1" }))),
    );
    lab.install(json!([data, login]), "Ready").await?;
    merge(
        &lab.api::<Secret>(),
        "s",
        json!({ "stringData": { "issued": "2" } }),
    )
    .await?;
    for (steps, why) in [
        (
            json!([with(data, "object.spec.volumeMode", "Block")]),
            "it holds data",
        ),
        (
            json!([with(login, "object.type", "example.com/other")]),
            "would lose issued",
        ),
    ] {
        lab.put(&tasklet(json!({ "install": steps }))).await?;
        lab.tasklet_says("StepFailed", why).await?;
    }
    let writes = [lab.writes("secrets"), lab.writes("persistentvolumeclaims")].concat();
    assert!(writes.iter().all(|write| write.verb != Verb::Delete));
    Ok(())
}
