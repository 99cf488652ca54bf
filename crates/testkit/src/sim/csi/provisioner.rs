//! The rules of external-provisioner.

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{
        CSIPersistentVolumeSource, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm,
        PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec, VolumeNodeAffinity,
    },
    storage::v1::StorageClass,
};
use kube::{
    Resource as _, ResourceExt as _,
    api::{DeleteParams, ObjectMeta, PostParams, Preconditions},
};
use tokio::time::sleep;
use windlass_health::meta::has_finalizer;

use super::{
    attacher,
    driver::{DiskState, SimulatedCsi},
    finalizer::set_finalizer,
};
use crate::sim::{
    feed::{Feed, RETRY, changed},
    node_options::HOSTNAME,
    world::World,
};

const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const REQUESTED_FROM: &str = "volume.kubernetes.io/storage-provisioner";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// Gives a claim its disk and volume, once the volume binder asks for them.
pub(in crate::sim) async fn provision(world: Arc<World>, mut feed: Feed<PersistentVolumeClaim>) {
    let volume = loop {
        let outcome = match plan(&world, &feed.latest()).await {
            Ok(Some(volume)) => break volume,
            outcome => outcome.map(drop),
        };
        if !feed.next(outcome, std::future::pending()).await {
            return;
        }
    };
    world.csi.record(
        SimulatedCsi::handle_of(&volume).unwrap_or_default(),
        DiskState::Exists,
    );
    // Even if the claim goes meanwhile: only through its volume is the disk ever deleted.
    while let Err(error) = world.all().create(&PostParams::default(), &volume).await {
        if matches!(&error, kube::Error::Api(status) if status.is_already_exists()) {
            return;
        }
        tracing::debug!(%error, "the simulated provisioner will try again");
        sleep(RETRY).await;
    }
}

async fn plan(
    world: &World,
    claim: &PersistentVolumeClaim,
) -> kube::Result<Option<PersistentVolume>> {
    let ours = claim
        .annotations()
        .get(REQUESTED_FROM)
        .is_some_and(|name| name == SimulatedCsi::DRIVER);
    let unbound = |name: &Option<String>| name.as_deref().unwrap_or_default().is_empty();
    // Like the real one, it leaves a claim with a selector to wait for an existing volume.
    let Some(spec) = claim
        .spec
        .clone()
        .filter(|spec| ours && unbound(&spec.volume_name) && spec.selector.is_none())
    else {
        return Ok(None);
    };
    // And one with a source of a custom kind to that kind's volume populator.
    let group = (spec.data_source_ref.as_ref()).and_then(|source| source.api_group.as_deref());
    if !matches!(group, None | Some("" | "snapshot.storage.k8s.io")) {
        return Ok(None);
    }
    let Some(class) = &spec.storage_class_name else {
        return Ok(None);
    };
    let class = world.all::<StorageClass>().get(class).await?;
    let waits = class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer");
    let node = claim.annotations().get(SELECTED_NODE).filter(|_| waits);
    if waits && node.is_none() {
        return Ok(None);
    }
    let uid = claim.uid().unwrap_or_default();
    let deletes = class.reclaim_policy.as_deref() == Some("Delete");
    Ok(Some(PersistentVolume {
        metadata: ObjectMeta {
            name: Some(format!("pvc-{uid}")),
            annotations: Some(
                [(PROVISIONED_BY.to_owned(), SimulatedCsi::DRIVER.to_owned())].into(),
            ),
            finalizers: deletes.then(|| vec![FINALIZER.to_owned()]),
            ..ObjectMeta::default()
        },
        spec: Some(PersistentVolumeSpec {
            access_modes: spec.access_modes,
            capacity: spec.resources.and_then(|resources| resources.requests),
            claim_ref: Some(claim.object_ref(&())),
            csi: Some(CSIPersistentVolumeSource {
                driver: SimulatedCsi::DRIVER.to_owned(),
                volume_handle: format!("disk-{uid}"),
                ..CSIPersistentVolumeSource::default()
            }),
            mount_options: class.mount_options,
            node_affinity: node.map(|node| only_on(node)),
            persistent_volume_reclaim_policy: class.reclaim_policy,
            storage_class_name: spec.storage_class_name,
            volume_mode: spec.volume_mode,
            ..PersistentVolumeSpec::default()
        }),
        status: None,
    }))
}

fn only_on(node: &str) -> VolumeNodeAffinity {
    let hostname = NodeSelectorRequirement {
        key: HOSTNAME.to_owned(),
        operator: "In".to_owned(),
        values: Some(vec![node.to_owned()]),
    };
    let term = NodeSelectorTerm {
        match_expressions: Some(vec![hostname]),
        match_fields: None,
    };
    VolumeNodeAffinity {
        required: Some(NodeSelector {
            node_selector_terms: vec![term],
        }),
    }
}

/// Keeps a volume's finalizers right, and deletes it with its disk when its policy says so.
pub(in crate::sim) async fn reclaim(world: Arc<World>, mut feed: Feed<PersistentVolume>) {
    if SimulatedCsi::handle_of(&feed.latest()).is_none() {
        return;
    }
    loop {
        let mut attachments = world.attachments.subscribe();
        let outcome = sync(&world, &feed.latest()).await;
        if !feed.next(outcome, changed(&mut attachments)).await {
            return;
        }
    }
}

async fn sync(world: &World, volume: &PersistentVolume) -> kube::Result<()> {
    let (volumes, name) = (world.all(), volume.name_any());
    let terminating = volume.metadata.deletion_timestamp.is_some();
    let attached = attacher::is_attached(world, &name);
    if terminating && !attached && has_finalizer(volume, attacher::FINALIZER) {
        return set_finalizer(&volumes, volume, attacher::FINALIZER, false).await;
    }
    if volume
        .annotations()
        .get(PROVISIONED_BY)
        .is_none_or(|name| name != SimulatedCsi::DRIVER)
    {
        return Ok(());
    }
    let policy = volume
        .spec
        .as_ref()
        .and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
    if policy != Some("Delete") {
        return set_finalizer(&volumes, volume, FINALIZER, false).await;
    }
    match volume
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
    {
        Some("Bound") if !terminating => set_finalizer(&volumes, volume, FINALIZER, true).await,
        // A volume that was deleted without the finalizer leaks its disk, as in a real cluster.
        Some("Released") if !attached && (!terminating || has_finalizer(volume, FINALIZER)) => {
            world.csi.record(
                SimulatedCsi::handle_of(volume).unwrap_or_default(),
                DiskState::Deleted,
            );
            if terminating {
                return set_finalizer(&volumes, volume, FINALIZER, false).await;
            }
            let this_volume = Preconditions {
                uid: volume.uid(),
                resource_version: None,
            };
            volumes
                .delete(&name, &DeleteParams::default().preconditions(this_volume))
                .await
                .map(drop)
        }
        _ => Ok(()),
    }
}
