//! Claims that have a pool as their data source.

use anyhow::Result;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::{Value, json};
use windlass_pvpool::{DrawAction, DrawState};
use windlass_testkit::{
    Fault, Faults, Match, SimulatedCsi, Verb,
    storage_class::{CSI, IMMEDIATE},
    wait_for, wait_for_list, wait_gone,
};

use crate::{
    lab::{FAULTS, Lab, checkout, delete, draw, exclusive, merge, pool, volume_of, with},
    planners::{Kind, parse, spare, the_pool},
};

const NOT_SERVED: &str = "windlass.dev/not-served";

/// A claim in the namespace of [`the_pool`], whose class is the default.
pub(crate) fn state(claim: Value) -> DrawState {
    let claim = with(
        with(claim, "metadata.namespace", "n"),
        "metadata.uid",
        "claim",
    );
    let mut state = DrawState::new(parse(claim));
    let default = json!({ "storageclass.kubernetes.io/is-default-class": "true" });
    state.classes = vec![parse(
        json!({ "metadata": { "name": "fast", "annotations": default }, "provisioner": "any" }),
    )];
    state.pool = Some(the_pool(1));
    state
}

fn warning(state: &DrawState) -> Option<String> {
    match state.plan().action() {
        Some(DrawAction::Warn { message, .. }) => Some(message.clone()),
        _ => None,
    }
}

#[test]
fn a_claim_that_the_pool_cannot_serve_is_told_why() {
    let size = "spec.resources.requests.storage";
    for (field, value, why) in [
        (size, json!("1Mi"), None),
        (size, json!("1M"), None),
        ("spec.accessModes", json!(["ReadOnlyMany"]), None),
        ("spec.accessModes", json!(["ReadWriteOncePod"]), None),
        ("spec.volumeMode", json!("Filesystem"), None),
        (
            size,
            json!("1025Ki"),
            Some("1049600 bytes, and the pool's is only 1048576"),
        ),
        (
            "spec.storageClassName",
            json!("slow"),
            Some(r#"is "slow", and the pool's is "fast""#),
        ),
        (
            "spec.accessModes",
            json!(["ReadWriteMany"]),
            Some("more writers"),
        ),
        ("spec.volumeMode", json!("Block"), Some("spec.volumeMode")),
        (
            "spec.volumeAttributesClassName",
            json!("gold"),
            Some("volumeAttributesClassName"),
        ),
        ("spec.selector", json!({}), Some("spec.selector")),
        (
            "spec.dataSourceRef.name",
            json!("q"),
            Some("pool n/q doesn't exist"),
        ),
        (
            "spec.dataSourceRef.namespace",
            json!("m"),
            Some("its own namespace"),
        ),
        (
            "metadata.ownerReferences",
            json!(spare(0, Kind::Available).claim.owner_references()),
            Some("own spares"),
        ),
    ] {
        let state = state(with(draw("c", "fast"), field, value));
        let told = warning(&state);
        assert_eq!(state.waiter().is_some(), why.is_none(), "{field}: {told:?}");
        assert!(
            told.clone()
                .unwrap_or_default()
                .contains(why.unwrap_or_default()),
            "{told:?}"
        );
    }
}

#[test]
fn a_template_without_a_class_has_the_default_one() {
    let mut state = state(draw("c", "fast"));
    let classless = with(
        json!(*the_pool(1)),
        "spec.template.spec.storageClassName",
        "",
    );
    state.pool = Some(parse(classless));
    assert!(state.waiter().is_some());
}

#[test]
fn a_claim_takes_only_a_free_spare_of_its_pool_that_is_large_enough() {
    for (kind, size, is_taken) in [
        (Kind::Available, "1Mi", true),
        (Kind::Outdated, "1Gi", true),
        (Kind::Outdated, "1Ki", false),
        (Kind::Promised, "1Mi", false),
        (Kind::Running, "1Mi", false),
        (Kind::Foreign, "1Mi", false),
        (Kind::Stranded, "1Mi", false),
        (Kind::Lost, "1Mi", false),
    ] {
        let (mut state, mut spare) = (state(draw("c", "fast")), spare(0, kind));
        let volume = with(
            json!(spare.volume.as_deref()),
            "spec.storageClassName",
            "fast",
        );
        spare.volume = Some(parse(with(volume, "spec.capacity.storage", size)));
        let expected = spare
            .volume
            .clone()
            .filter(|_| is_taken)
            .map(DrawAction::MoveVolume);
        state.spare = Some(spare);
        assert_eq!(state.plan().action(), expected.as_ref(), "{kind:?} {size}");

        // A provisioner that ignores the source was quicker.
        state.volumes = vec![parse(
            json!({ "metadata": {}, "spec": { "claimRef": { "uid": "claim" } } }),
        )];
        assert_eq!(state.plan().action(), None);
    }
}

#[test]
fn the_scheduler_chooses_again_if_its_node_is_gone() {
    let selected = json!({ "volume.kubernetes.io/selected-node": "gone" });
    let state = state(with(draw("c", "fast"), "metadata.annotations", selected));
    assert_eq!(state.plan().action(), Some(&DrawAction::Reschedule));
}

#[tokio::test]
async fn a_claim_gets_a_spare_in_one_write_and_outlives_the_pool() -> Result<()> {
    let lab = Lab::new().await;
    let volume = volume_of(&lab.fill(&pool(1, CSI)).await?[0]);
    lab.put(&draw("c", CSI)).await?;
    assert_eq!(lab.bound("c").await?.name_any(), volume);
    lab.event("c", "Drawn", &volume).await?;
    let writes_to = |writes: Vec<windlass_testkit::RecordedRequest>, name: &str| {
        let stored = writes.iter().filter(|write| json!(write.status()) == 200);
        stored
            .filter(|write| write.name.as_deref() == Some(name))
            .count()
    };
    assert_eq!(
        (
            writes_to(FAULTS.writes(), &volume),
            writes_to(lab.writes(), "c")
        ),
        (1, 0)
    );

    delete(&lab.pools, "p").await?;
    wait_gone(&lab.pools, "p").await?;
    let kept = lab.bound("c").await?;
    assert!(lab.claims.get("c").await?.owner_references().is_empty());
    delete(&lab.claims, "c").await?;
    let disk = SimulatedCsi::handle_of(&kept).unwrap();
    Ok(lab.cluster.csi().wait_deleted(disk).await?)
}

#[tokio::test]
async fn a_warning_ends_with_its_cause() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&with(
        draw("c", IMMEDIATE),
        "spec.resources.requests.storage",
        "2Mi",
    ))
    .await?;
    lab.event("c", "PoolDoesNotExist", "/p doesn't exist")
        .await?;
    lab.put(&pool(1, IMMEDIATE)).await?;
    lab.event("c", "PoolMismatch", "requests.storage").await?;
    lab.settled().await?;
    let size = "spec.template.spec.resources.requests.storage";
    lab.put(&with(pool(1, IMMEDIATE), size, "2Mi")).await?;
    assert_eq!(
        json!(lab.bound("c").await?.spec)["capacity"]["storage"],
        "2Mi"
    );
    wait_for(&lab.claims, "c", |claim| {
        !claim.annotations().contains_key(NOT_SERVED)
    })
    .await?;
    Ok(())
}

#[tokio::test]
async fn claims_and_checkouts_stand_in_one_queue() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&pool(0, IMMEDIATE)).await?;
    let names = ["d", "b", "c", "a"];
    for (waiting, name) in (1..).zip(names) {
        let waiter = if waiting % 2 == 0 {
            checkout(name)
        } else {
            draw(name, IMMEDIATE)
        };
        lab.put(&waiter).await?;
        wait_for(&lab.pools, "p", |pool| {
            json!(pool.status)["waiting"] == waiting
        })
        .await?;
    }
    lab.event("d", "NotAvailable", "waiting for a spare")
        .await?;
    lab.put(&pool(1, IMMEDIATE)).await?;
    let mut served = Vec::new();
    for name in names {
        served.push(Some(lab.bound(name).await?.name_any()));
    }
    let mut swaps = FAULTS.writes();
    swaps.retain(|write| served.contains(&write.name));
    let mut order: Vec<_> = swaps.into_iter().map(|write| write.name).collect();
    order.dedup();
    assert_eq!(order, served);
    wait_for(&lab.pools, "p", |pool| json!(pool.status)["waiting"] == 0).await?;
    Ok(())
}

#[tokio::test]
async fn a_cold_volume_that_wins_the_race_is_reported_and_the_warm_one_is_not_left_free()
-> Result<()> {
    let lab = Lab::new().await;
    let warm = volume_of(&lab.fill(&pool(1, IMMEDIATE)).await?[0]);
    let retain = json!({ "spec": { "persistentVolumeReclaimPolicy": "Retain" } });
    merge(&lab.volumes, &warm, retain).await?;
    let swap = FAULTS.inject(Match::writes().name(&warm), Fault::Hold);
    lab.put(&draw("c", IMMEDIATE)).await?;
    swap.hit().await?;

    let cold = format!("cold-{}", lab.name());
    let spec = json!({
        "capacity": { "storage": "1Mi" }, "accessModes": ["ReadWriteOnce"], "storageClassName": IMMEDIATE,
        "hostPath": { "path": "/cold" }, "claimRef": { "namespace": lab.name(), "name": "c" },
    });
    let volume = json!({ "apiVersion": "v1", "kind": "PersistentVolume", "metadata": { "name": cold }, "spec": spec });
    lab.cluster.apply(&volume.to_string()).await?;
    merge(&lab.claims, "c", json!({ "spec": { "volumeName": cold } })).await?;
    lab.bound("c").await?;
    swap.release();

    lab.event("c", "ColdVolume", &cold).await?;
    wait_for(&lab.volumes, &warm, |volume| {
        json!(volume.status)["phase"] == "Released"
    })
    .await?;
    assert_eq!(lab.bound("c").await?.name_any(), cold);
    Ok(())
}

#[tokio::test]
async fn a_lost_reply_to_the_swap_wastes_no_second_spare() -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let (lab, faults) = (Lab::within(cluster).await, Faults::new());
    let _operator = lab.run_operator(&faults);
    lab.fill(&pool(2, IMMEDIATE)).await?;
    let stale = faults.hold_watch("persistentvolumes");
    let swaps = || Match::writes().resource("persistentvolumes");
    let _lost = faults.inject(swaps().once(), Fault::LoseReply);
    lab.put(&draw("c", IMMEDIATE)).await?;
    let volume = lab.bound("c").await?.name_any();
    lab.event("c", "Drawn", &volume).await?;
    stale.release();
    let mut writes = faults.writes();
    writes.retain(|write| write.resource == "persistentvolumes");
    assert_eq!(writes.len(), 1, "{}", faults.trace());
    delete(&lab.claims, "c").await?;
    lab.clear().await
}

#[tokio::test]
async fn pools_are_registered_as_a_data_source_once() -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let lab = Lab::within(cluster).await;
    let crd = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumepopulators.populator.storage.k8s.io
  annotations: {api-approved.kubernetes.io: 'unapproved, for a test'}
spec:
  group: populator.storage.k8s.io
  scope: Cluster
  names: {kind: VolumePopulator, plural: volumepopulators}
  versions:
  - {name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";
    cluster.apply(crd).await?;
    let kind = GroupVersionKind::gvk("populator.storage.k8s.io", "v1beta1", "VolumePopulator");
    let populators =
        Api::<DynamicObject>::all_with(cluster.client(), &ApiResource::from_gvk(&kind));
    for creations in [1, 0] {
        let faults = Faults::new();
        let _operator = lab.run_operator(&faults);
        let all = wait_for_list(&populators, |all| !all.is_empty()).await?;
        assert_eq!(
            all[0].data["sourceKind"],
            json!({ "group": "pvpool.puppet.com", "kind": "Pool" })
        );
        lab.fill(&pool(1 - creations, IMMEDIATE)).await?;
        let mut writes = faults.writes();
        writes.retain(|write| write.resource == "volumepopulators" && write.verb == Verb::Create);
        assert_eq!(writes.len(), creations as usize);
        if creations == 0 {
            lab.clear().await?;
        }
    }
    Ok(())
}
