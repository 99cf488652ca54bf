//! What depends on the pods that leave: their workloads, and their volumes.

use k8s_openapi::api::core::v1::Pod;
use windlass_api::navarchos::Work;
use windlass_health::{
    meta::{is_terminating, uid},
    pod::has_finished,
};

use super::volumes;
use crate::{controller::inventory::Inventory, workloads::add_new};

/// Adds the workloads and volumes of those leaving pods that the record doesn't have yet. They are
/// written with those pods, and so before their eviction.
pub(super) async fn note(
    inventory: &Inventory,
    work: &mut Work,
    leaving: &[&Pod],
) -> kube::Result<()> {
    for &pod in leaving {
        if work.evictions.iter().any(|known| known.uid == uid(pod)) {
            continue;
        }
        for volume in volumes::of(inventory, pod) {
            if !work.volumes.contains(&volume) {
                work.volumes.push(volume);
            }
        }
        if !has_finished(pod)
            && !is_terminating(pod)
            && let Some(workload) = inventory.workloads.of(pod).await?
        {
            add_new(&mut work.workloads, workload);
        }
    }
    Ok(())
}
