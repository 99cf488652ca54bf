use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use windlass_conditions::{READY, get};
use windlass_pvpool::{Error, marks};
use windlass_testkit::{
    DiskState, Fault, Faults, Match, PodBehavior, SimulatedCsi, Verb,
    storage_class::{CSI, CSI_WAIT},
    wait_for, wait_for_list, wait_gone,
};

use crate::lab::{FAULTS, Lab, delete, merge, pool, read_only, volume_of, with, with_job};

/// The creation of that volume's copy.
fn copying(original: &str) -> Match {
    let prefix = original.to_owned();
    Match::any()
        .verb(Verb::Create)
        .resource("persistentvolumes")
        .when(move |r| {
            r.name
                .as_ref()
                .is_some_and(|name| name.starts_with(&prefix))
        })
}

#[tokio::test]
async fn a_csi_volume_is_copied_and_its_disk_lives_as_long_as_the_checkout() -> Result<()> {
    let lab = Lab::new().await;
    let original = lab
        .volumes
        .get(&volume_of(&lab.fill(&pool(1, CSI_WAIT)).await?[0]))
        .await?;
    let disk = SimulatedCsi::handle_of(&original).unwrap();
    lab.put(&read_only("c")).await?;

    let copy = lab.acquired("c").await?;
    wait_gone(&lab.volumes, &original.name_any()).await?;
    let mut expected = with(json!(original.spec), "csi.readOnly", true);
    expected["accessModes"] = json!(["ReadOnlyMany"]);
    expected["claimRef"] = json!(copy.spec)["claimRef"].clone();
    assert_eq!(json!(copy.spec), expected);
    assert_eq!(lab.cluster.csi().disk(disk), Some(DiskState::Exists));

    delete(&lab.checkouts, "c").await?;
    lab.cluster.csi().wait_deleted(disk).await?;
    lab.clear().await
}

#[tokio::test]
async fn a_checkout_deleted_before_its_copy_exists_frees_the_disk_by_the_saved_policy() -> Result<()>
{
    for policy in ["Delete", "Retain"] {
        let lab = Lab::new().await;
        let spare = lab.fill(&pool(1, CSI)).await?.remove(0);
        let name = volume_of(&spare);
        let original = merge(
            &lab.volumes,
            &name,
            json!({ "spec": { "persistentVolumeReclaimPolicy": policy } }),
        )
        .await?;
        let disk = SimulatedCsi::handle_of(&original).unwrap();
        let held = FAULTS.inject(copying(&name), Fault::Hold);
        lab.put(&read_only("c")).await?;
        let copy = held.hit().await?.name.unwrap();

        let retained = wait_for(&lab.volumes, &name, |volume| {
            json!(volume.status)["phase"] == "Released"
        })
        .await?;
        assert_eq!(retained.annotations()[marks::RECLAIM_POLICY], policy);
        assert_eq!(
            json!(retained.spec)["persistentVolumeReclaimPolicy"],
            "Retain"
        );
        delete(&lab.checkouts, "c").await?;
        wait_gone(&lab.claims, "c").await?;
        assert_eq!(lab.cluster.csi().disk(disk), Some(DiskState::Exists));

        held.release();
        wait_gone(&lab.volumes, &name).await?;
        if policy == "Delete" {
            lab.cluster.csi().wait_deleted(disk).await?;
            lab.clear().await?;
        } else {
            wait_for(&lab.volumes, &copy, |volume| {
                json!(volume.status)["phase"] == "Released"
            })
            .await?;
            assert_eq!(lab.cluster.csi().disk(disk), Some(DiskState::Exists));
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_original_that_lingers_does_not_bring_its_copy_back() -> Result<()> {
    let (lab, faults) = (Lab::new().await, Faults::new());
    let name = volume_of(&lab.fill(&pool(1, CSI)).await?[0]);
    let finalizers = |list| json!({ "metadata": { "finalizers": list } });
    let hold = finalizers(json!(["test.windlass.dev/hold"]));
    merge(&lab.volumes, &name, hold).await?;
    lab.put(&read_only("c")).await?;
    let copy = lab.acquired("c").await?.name_any();
    let original = wait_for(&lab.volumes, &name, |volume| {
        volume.metadata.deletion_timestamp.is_some()
    })
    .await?;
    delete(&lab.checkouts, "c").await?;
    wait_gone(&lab.volumes, &copy).await?;

    let inventory = lab.inventory(&faults);
    inventory.finish_read_only_copy(&original).await?;
    assert!(faults.writes().is_empty(), "{}", faults.trace());
    merge(&lab.volumes, &name, finalizers(json!([]))).await?;
    lab.clear().await
}

#[tokio::test]
async fn a_refused_copy_is_explained_and_made_once_it_is_allowed() -> Result<()> {
    let lab = Lab::new().await;
    let name = volume_of(&lab.fill(&pool(1, CSI)).await?[0]);
    let refused = FAULTS.inject(copying(&name), Fault::Status(403));
    lab.put(&read_only("c")).await?;
    wait_for(&lab.checkouts, "c", |c| {
        get(c.conditions(), READY)
            .is_some_and(|ready| ready.message.contains("can't create the read-only volume"))
    })
    .await?;
    refused.release();
    let copy = lab.acquired("c").await?;
    assert!(
        copy.annotations()
            .keys()
            .all(|key| !key.starts_with("windlass.dev/"))
    );
    lab.clear().await
}

#[tokio::test]
async fn the_copy_waits_until_the_init_jobs_attachment_is_gone() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&with_job(
        pool(1, CSI),
        &[(PodBehavior::RUN_TIME, "forever")],
    ))
    .await?;
    let is_running = |pod: &_| json!(pod)["status"]["phase"] == "Running";
    let pod = wait_for_list(&lab.pods, |pods| pods.iter().any(is_running))
        .await?
        .remove(0);
    let name = volume_of(&lab.claims.get(&pod.labels()["job-name"]).await?);
    let original = lab.volumes.get(&name).await?;
    let attached = lab
        .cluster
        .csi()
        .hold_detach(SimulatedCsi::handle_of(&original).unwrap());
    let end = json!({ "metadata": { "annotations": { PodBehavior::RUN_TIME: "0s" } } });
    merge(&lab.pods, &pod.name_any(), end).await?;

    lab.put(&read_only("c")).await?;
    wait_for(&lab.checkouts, "c", |c| {
        get(c.conditions(), READY).is_some_and(|ready| ready.message.contains("detached from node"))
    })
    .await?;
    // Caches that have yet to see the attachment are no excuse.
    let (reserved, blind) = (lab.volumes.get(&name).await?, lab.inventory(&Faults::new()));
    let outcome = blind.finish_read_only_copy(&reserved).await;
    assert!(
        matches!(outcome, Err(Error::StillAttached(_))),
        "{outcome:?}"
    );
    let copy = volume_of(&lab.claims.get("c").await?);
    assert_eq!(lab.volumes.get_opt(&copy).await?, None);

    drop(attached);
    assert_eq!(lab.acquired("c").await?.name_any(), copy);
    delete(&lab.pools, "p").await.map_err(Into::into)
}
