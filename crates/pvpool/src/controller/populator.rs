//! Registers Pool as a kind of data source, where the cluster has the CRD for that.
//!
//! Claims are served without it, but the cluster's validator of data sources warns about each.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams},
};
use serde_json::json;
use windlass_api::pvpool::Pool;
use windlass_runtime::{ErrorExt, Manager, Next, Queue};

use crate::{inventory::Inventory, source};

pub(super) const GROUP: &str = "populator.storage.k8s.io";
pub(super) const PLURAL: &str = "volumepopulators";
const NAME: &str = "windlass-pools";

/// The CRD may be installed later. It is looked for again this long after a claim draws from a pool.
const RECHECK: Duration = Duration::from_mins(1);

pub(super) fn mount(manager: &mut Manager, inventory: &Inventory) {
    let queue = Queue::new();
    queue.push(NAME);
    let is_registered = Arc::new(AtomicBool::new(false));
    let (is_done, later) = (is_registered.clone(), queue.delayed(RECHECK));
    // Look at `before`, which is `None` in a resync, so that a resync causes no request.
    inventory.claims.on_change(move |before, _| {
        if before.and_then(source::awaited_pool).is_some() && !is_done.load(Ordering::Relaxed) {
            later.push(NAME);
        }
    });
    let client = inventory.client.clone();
    manager.add_controller("populator", &queue, move |_| {
        let (client, is_registered) = (client.clone(), is_registered.clone());
        async move {
            match register(client).await {
                Ok(()) => is_registered.store(true, Ordering::Relaxed),
                Err(error) if error.is_not_found() => {}
                Err(error) => return Err(error),
            }
            Ok(Next::OnChange)
        }
    });
}

async fn register(client: kube::Client) -> kube::Result<()> {
    let kind = GroupVersionKind::gvk(GROUP, "v1beta1", "VolumePopulator");
    let kind = ApiResource::from_gvk_with_plural(&kind, PLURAL);
    let populators = Api::<DynamicObject>::all_with(client, &kind);
    let source = json!({ "group": Pool::group(&()), "kind": Pool::kind(&()) });
    let existing = populators.list(&ListParams::default()).await?;
    if existing
        .iter()
        .any(|other| other.data["sourceKind"] == source)
    {
        return Ok(());
    }
    let ours = DynamicObject::new(NAME, &kind).data(json!({ "sourceKind": source }));
    populators
        .create(&PostParams::default(), &ours)
        .await
        .map(drop)
}
