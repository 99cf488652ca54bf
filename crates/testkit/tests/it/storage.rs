use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim},
    storage::v1::VolumeAttachment,
};
use kube::{
    Api, ResourceExt as _,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};
use windlass_testkit::{
    DiskState, PodBehavior, SimulatedCsi, TestNamespace, storage_class, wait_for, wait_for_list,
    wait_gone,
};

use crate::fixture::{
    bound_volume, cluster, container, create_claim, host_path, is_ready, phase, start_pod,
};

const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

fn using_data() -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]})
}

async fn delete_claim(namespace: &TestNamespace) {
    namespace
        .api::<PersistentVolumeClaim>()
        .delete("data", &DeleteParams::default())
        .await
        .unwrap();
}

fn is_released(volume: &PersistentVolume) -> bool {
    volume
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
        == Some("Released")
}

/// A claim named `data` on a simulated disk, with the names of its volume and its disk.
async fn csi_claim(prefix: &str) -> (TestNamespace, Api<PersistentVolume>, String, String) {
    let cluster = cluster().await;
    let namespace = cluster.namespace(prefix).await;
    create_claim(&namespace, "data", Some(storage_class::CSI)).await;
    let volume = bound_volume(&namespace, "data").await;
    let handle = SimulatedCsi::handle_of(&volume).unwrap().to_owned();
    assert_eq!(cluster.csi().disk(&handle), Some(DiskState::Exists));
    (
        namespace,
        Api::all(cluster.client()),
        volume.name_any(),
        handle,
    )
}

#[tokio::test]
async fn the_default_class_gives_a_real_folder_to_a_pod() {
    let namespace = cluster().await.namespace("local").await;
    create_claim(&namespace, "data", None).await;
    let pods = start_pod(&namespace, "user", PodBehavior::new(), using_data()).await;
    let volume = bound_volume(&namespace, "data").await;
    assert_eq!(
        volume.spec.clone().unwrap().storage_class_name.unwrap(),
        storage_class::LOCAL_PATH
    );
    assert!(host_path(&volume).is_dir());
    wait_for(&pods, "user", is_ready).await.unwrap();

    pods.delete("user", &DeleteParams::default()).await.unwrap();
    delete_claim(&namespace).await;
    wait_gone(
        &Api::<PersistentVolume>::all(namespace.client()),
        &volume.name_any(),
    )
    .await
    .unwrap();
    assert!(!host_path(&volume).exists());
}

#[tokio::test]
async fn a_pod_waits_for_its_claim() {
    let namespace = cluster().await.namespace("unbound").await;
    let mut spec = using_data();
    // Past the scheduler, which would do the waiting otherwise.
    spec["nodeName"] = "node-1".into();
    let pods = start_pod(&namespace, "user", PodBehavior::new(), spec).await;
    assert_eq!(
        phase(
            &wait_for(&pods, "user", |pod| container(pod).is_some())
                .await
                .unwrap()
        ),
        "Pending"
    );
    create_claim(&namespace, "data", Some(storage_class::IMMEDIATE)).await;
    wait_for(&pods, "user", is_ready).await.unwrap();
}

#[tokio::test]
async fn a_disk_is_attached_for_its_pod_and_deleted_only_once_detached() {
    let cluster = cluster().await;
    let namespace = cluster.namespace("attach").await;
    create_claim(&namespace, "data", Some(storage_class::CSI_WAIT)).await;
    let pods = start_pod(&namespace, "user", PodBehavior::new(), using_data()).await;
    let node = wait_for(&pods, "user", is_ready)
        .await
        .unwrap()
        .spec
        .unwrap()
        .node_name
        .unwrap();
    let volume = bound_volume(&namespace, "data").await;
    let (name, handle) = (volume.name_any(), SimulatedCsi::handle_of(&volume).unwrap());
    assert!(
        json!(volume)["spec"]["nodeAffinity"]
            .to_string()
            .contains(&node)
    );

    let attachments = Api::<VolumeAttachment>::all(cluster.client());
    let ours = |attachment: &VolumeAttachment| {
        attachment.spec.source.persistent_volume_name.as_ref() == Some(&name)
    };
    let attachment = attachments
        .list(&ListParams::default())
        .await
        .unwrap()
        .into_iter()
        .find(ours)
        .unwrap();
    assert!(attachment.status.as_ref().unwrap().attached);
    let in_use = |node: &Node| {
        json!(node)["status"]["volumesInUse"]
            .to_string()
            .contains(handle)
    };
    wait_for(&Api::all(cluster.client()), &node, in_use)
        .await
        .unwrap();

    let hold = cluster.csi().hold_detach(handle);
    pods.delete("user", &DeleteParams::default()).await.unwrap();
    delete_claim(&namespace).await;
    let volumes = Api::all(cluster.client());
    wait_for(&volumes, &name, is_released).await.unwrap();
    let detaching =
        |attachment: &VolumeAttachment| attachment.metadata.deletion_timestamp.is_some();
    wait_for(&attachments, &attachment.name_any(), detaching)
        .await
        .unwrap();
    assert_eq!(cluster.csi().disk(handle), Some(DiskState::Exists));

    drop(hold);
    wait_for_list(&attachments, |all| !all.iter().any(ours))
        .await
        .unwrap();
    wait_gone(&volumes, &name).await.unwrap();
    assert_eq!(cluster.csi().disk(handle), Some(DiskState::Deleted));
}

#[tokio::test]
async fn deleting_a_bound_volume_first_still_deletes_its_disk() {
    let (namespace, volumes, name, handle) = csi_claim("volume-first").await;
    volumes
        .delete(&name, &DeleteParams::default())
        .await
        .unwrap();
    delete_claim(&namespace).await;
    cluster().await.csi().wait_deleted(&handle).await.unwrap();
    wait_gone(&volumes, &name).await.unwrap();
}

#[tokio::test]
async fn a_retained_disk_outlives_its_volume() {
    let (namespace, volumes, name, handle) = csi_claim("retain").await;
    let retain = Patch::Merge(json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    let retained = volumes
        .patch(&name, &PatchParams::default(), &retain)
        .await
        .unwrap();
    assert!(retained.finalizers().contains(&FINALIZER.to_owned()));
    delete_claim(&namespace).await;
    wait_for(&volumes, &name, is_released).await.unwrap();
    volumes
        .delete(&name, &DeleteParams::default())
        .await
        .unwrap();
    wait_gone(&volumes, &name).await.unwrap();
    assert_eq!(cluster().await.csi().disk(&handle), Some(DiskState::Exists));
}

#[tokio::test]
async fn a_copy_of_a_volume_deletes_the_disk_only_if_it_names_the_provisioner() {
    let cluster = cluster().await;
    let volumes = Api::<PersistentVolume>::all(cluster.client());
    let annotated = json!({"pv.kubernetes.io/provisioned-by": SimulatedCsi::DRIVER});
    for (name, annotations) in [("static-plain", json!({})), ("static-annotated", annotated)] {
        cluster.csi().create_disk(name);
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Mi"},
            "claimRef": {"namespace": "default", "name": "gone", "uid": "gone"},
            "csi": {"driver": SimulatedCsi::DRIVER, "volumeHandle": name},
            "persistentVolumeReclaimPolicy": "Delete",
        });
        let metadata = json!({"name": name, "annotations": annotations});
        let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec});
        cluster.apply(&volume.to_string()).await.unwrap();
    }
    wait_gone(&volumes, "static-annotated").await.unwrap();
    assert_eq!(
        cluster.csi().disk("static-annotated"),
        Some(DiskState::Deleted)
    );
    wait_for(&volumes, "static-plain", is_released)
        .await
        .unwrap();
    assert_eq!(cluster.csi().disk("static-plain"), Some(DiskState::Exists));
}

#[tokio::test]
async fn a_pod_does_not_start_on_a_disk_that_is_missing() {
    let cluster = cluster().await;
    let namespace = cluster.namespace("missing").await;
    let manifests = format!(
        "
apiVersion: v1
kind: PersistentVolume
metadata: {{name: diskless}}
spec:
  storageClassName: diskless
  accessModes: [ReadWriteOnce]
  capacity: {{storage: 1Mi}}
  csi: {{driver: {}, volumeHandle: diskless}}",
        SimulatedCsi::DRIVER
    );
    cluster.apply(&manifests).await.unwrap();
    create_claim(&namespace, "data", Some("diskless")).await;
    let pods = start_pod(&namespace, "user", PodBehavior::new(), using_data()).await;
    let refused = |all: &[VolumeAttachment]| {
        json!(all)
            .to_string()
            .contains("disk diskless does not exist")
    };
    wait_for_list(&Api::all(cluster.client()), refused)
        .await
        .unwrap();
    assert_eq!(phase(&pods.get("user").await.unwrap()), "Pending");
    cluster.csi().create_disk("diskless");
    wait_for(&pods, "user", is_ready).await.unwrap();
}
