//! The gates after the drain: workloads that must recover, and volumes that must detach.

use anyhow::Result;
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{PersistentVolume, Pod},
        storage::v1::VolumeAttachment,
    },
    jiff::Timestamp,
};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};
use windlass_api::navarchos::Phase;
use windlass_health::allocation::State;
use windlass_rollout::marks;
use windlass_testkit::{
    DetachHold, SimulatedCsi, lab::overlaid, storage_class::CSI, wait_for_list,
};

use crate::{
    lab::{Lab, delete, merge, message},
    workloads::{is_ready, sim},
};

fn quick() -> Value {
    json!({ "recovery": { "minHealthySeconds": 0 } })
}

fn pinned_to_a(lab: &Lab) -> Value {
    json!({ "spec": { "nodeSelector": { "lab": lab.name(), "id": "a" } } })
}

#[tokio::test]
async fn a_node_is_complete_only_after_the_minimum_healthy_time() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.workload("Deployment", "web", 2, &json!({})).await?;
    lab.add_nodes(&["b"]).await?;
    lab.roll("r", json!({ "nodeSelectors": [lab.selector(&["a"], 0)], "recovery": { "minHealthySeconds": 3 } })).await?;
    let done = lab.node_says("a", "Completed", "").await?;
    let workloads = json!(done.work().unwrap().workloads);
    assert_eq!(
        [
            &workloads[0]["kind"],
            &workloads[0]["name"],
            &workloads[0]["ready"]
        ],
        [&json!("Deployment"), &json!("web"), &json!(2)]
    );

    let pods = lab.pods.list(&ListParams::default()).await?;
    let ready: Vec<Timestamp> = pods
        .iter()
        .filter_map(|pod| State::of(pod).ready_since)
        .collect();
    let completed = done.status.unwrap().completion_timestamp.unwrap().0;
    assert!(
        ready.len() == 2
            && ready
                .iter()
                .all(|at| completed.as_second() - at.as_second() >= 3),
        "{ready:?} {completed}"
    );
    Ok(())
}

#[tokio::test]
async fn a_missed_deadline_fails_the_node_naming_the_workload_and_the_cause() -> Result<()> {
    let lab = Lab::new(&["a", "b"]).await?;
    lab.workload("StatefulSet", "db", 1, &pinned_to_a(&lab))
        .await?;
    lab.roll(
        "r",
        json!({ "recovery": { "minHealthySeconds": 0, "deadlineSeconds": 4 } }),
    )
    .await?;
    let failed = lab
        .node_says(
            "a",
            "NotRecovered",
            &format!("StatefulSet {}/db (0 of 1", lab.name()),
        )
        .await?;
    assert!(
        message(failed.conditions()).contains("unschedulable"),
        "{:?}",
        failed.conditions()
    );
    assert_eq!(lab.says("r", "NodesFailed").await?.phase(), Phase::Failed);
    assert_eq!(lab.cordoned().await?, ["a"]);
    Ok(())
}

#[tokio::test]
async fn the_job_does_not_wait_for_the_gate_and_with_uncordon_a_tied_pod_comes_back() -> Result<()>
{
    let lab = Lab::new(&["a"]).await?;
    lab.workload("StatefulSet", "db", 1, &pinned_to_a(&lab))
        .await?;
    lab.roll(
        "r",
        overlaid(
            quick(),
            &json!({ "uncordon": true, "afterDrain": lab.after_drain(&json!({})) }),
        ),
    )
    .await?;
    assert_eq!(
        lab.node_says("a", "Completed", "")
            .await?
            .status
            .unwrap()
            .evicted_pods,
        ["db-0"]
    );
    assert!(is_ready(&lab.pods.get("db-0").await?));
    Ok(())
}

#[tokio::test]
async fn what_was_broken_has_shrunk_or_is_deleted_does_not_block_nor_do_jobs() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.workload("Deployment", "shrinking", 2, &json!({}))
        .await?;
    lab.workload("Deployment", "deleted", 1, &json!({})).await?;
    let broken = lab
        .workload("Deployment", "broken", 1, &json!({}))
        .await?
        .remove(0);
    merge(&lab.pods, &broken.name_any(), sim("never-ready", "true")).await?;
    let on_a =
        json!({ "spec": { "restartPolicy": "Never", "nodeSelector": { "lab": lab.name() } } });
    let spec =
        &lab.after_drain(&overlaid(sim("run-time", "forever"), &on_a))["jobTemplate"]["spec"];
    lab.put(&json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": "batch" }, "spec": spec })).await?;
    let is_set = |pods: &[Pod]| {
        pods.len() == 5
            && pods
                .iter()
                .all(|pod| is_ready(pod) != (pod.uid() == broken.uid()))
    };
    wait_for_list(&lab.pods, is_set).await?;

    // No other node takes these pods, so none of them comes back.
    lab.roll("r", quick()).await?;
    let waiting = lab
        .node_says("a", "Recovering", "/shrinking (0 of 2")
        .await?;
    let text = message(waiting.conditions());
    assert!(
        text.contains("/deleted (") && !text.contains("/broken (") && !text.contains("/batch ("),
        "{text}"
    );
    let deployments = lab.api::<Deployment>();
    delete(&deployments, "deleted").await?;
    merge(
        &deployments,
        "shrinking",
        json!({ "spec": { "replicas": 1 } }),
    )
    .await?;
    lab.node_says("a", "Recovering", "/shrinking (0 of 1")
        .await?;
    merge(
        &deployments,
        "shrinking",
        json!({ "spec": { "replicas": 0 } }),
    )
    .await?;
    lab.says("r", "Completed").await?;
    Ok(())
}

/// A pod on node a with a CSI disk, whose detaching is held up. Returns the volume's name too.
async fn slow_disk(lab: &Lab) -> Result<(String, DetachHold)> {
    let spec = json!({ "storageClassName": CSI, "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Mi" } } });
    lab.put(&json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": { "name": "data" }, "spec": spec })).await?;
    let volumes = json!({ "spec": { "volumes": [{ "name": "data", "persistentVolumeClaim": { "claimName": "data" } }] } });
    lab.pod("db", "a", &volumes).await?;
    let all = Api::<PersistentVolume>::all(lab.cluster.client())
        .list(&ListParams::default())
        .await?;
    let volume = all
        .iter()
        .find(|volume| json!(volume.spec)["claimRef"]["namespace"] == lab.name())
        .unwrap();
    Ok((
        volume.name_any(),
        lab.cluster
            .csi()
            .hold_detach(SimulatedCsi::handle_of(volume).unwrap()),
    ))
}

#[tokio::test]
async fn the_label_and_the_job_wait_for_volumes_to_detach_across_a_restart() -> Result<()> {
    let mut lab = Lab::new(&["a"]).await?;
    let (volume, hold) = slow_disk(&lab).await?;
    lab.roll("r", json!({ "afterDrain": lab.after_drain(&json!({})) }))
        .await?;
    assert_eq!(
        lab.node_says("a", "Detaching", &volume)
            .await?
            .work()
            .unwrap()
            .volumes,
        [volume]
    );
    lab.restart_operator();
    lab.settle().await?;
    assert!(
        lab.jobs
            .list(&ListParams::default())
            .await?
            .items
            .is_empty()
    );
    assert!(
        !lab.node("a")
            .await?
            .labels()
            .contains_key(marks::DRAIN_COMPLETED)
    );
    drop(hold);
    lab.says("r", "Completed").await?;
    Ok(())
}

#[tokio::test]
async fn an_in_tree_volume_that_attaches_through_csi_must_detach_too() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    let (name, size) = (lab.n("disk"), json!({ "storage": "1Gi" }));
    let object = |api_version, kind, spec| json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "spec": spec });
    let volume = json!({ "awsElasticBlockStore": { "volumeID": "vol-0a1" }, "capacity": size, "accessModes": ["ReadWriteOnce"] });
    let claim = json!({ "volumeName": name, "storageClassName": "", "resources": { "requests": size }, "accessModes": ["ReadWriteOnce"] });
    lab.put(&object("v1", "PersistentVolume", volume)).await?;
    lab.put(&object("v1", "PersistentVolumeClaim", claim))
        .await?;
    let volumes = json!({ "spec": { "volumes": [{ "name": "data", "persistentVolumeClaim": { "claimName": name } }] } });
    lab.pod("db", "a", &volumes).await?;

    // Kubernetes asks the CSI driver of EBS for the attachment, and this test answers for it.
    let attachments = Api::<VolumeAttachment>::all(lab.cluster.client());
    let is_ours = |one: &VolumeAttachment| one.spec.node_name == lab.n("a");
    let all = wait_for_list(&attachments, |all| all.iter().any(is_ours)).await?;
    let attachment = all.into_iter().find(is_ours).unwrap().name_any();
    merge(
        &attachments,
        &attachment,
        json!({ "metadata": { "finalizers": ["example.com/attacher"] } }),
    )
    .await?;
    let attached = Patch::Merge(json!({ "status": { "attached": true } }));
    attachments
        .patch_status(&attachment, &PatchParams::default(), &attached)
        .await?;

    lab.roll("r", json!({})).await?;
    lab.node_says("a", "Detaching", &name).await?;
    merge(
        &attachments,
        &attachment,
        json!({ "metadata": { "finalizers": null } }),
    )
    .await?;
    lab.says("r", "Completed").await?;
    Ok(())
}

#[tokio::test]
async fn a_pod_that_arrives_during_the_gates_is_drained_too() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.workload("Deployment", "web", 1, &json!({})).await?;
    lab.roll(
        "r",
        overlaid(quick(), &json!({ "drain": { "force": true } })),
    )
    .await?;
    lab.node_says("a", "Recovering", "/web (").await?;
    let spec =
        json!({ "nodeName": lab.n("a"), "containers": [{ "name": "app", "image": "busybox" }] });
    lab.put(
        &json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "late" }, "spec": spec }),
    )
    .await?;
    windlass_testkit::wait_gone(&lab.pods, "late").await?;
    lab.add_nodes(&["b"]).await?;
    assert!(
        lab.node_says("a", "Completed", "")
            .await?
            .status
            .unwrap()
            .evicted_pods
            .contains(&"late".into())
    );
    Ok(())
}
