//! The reconciler. Its writes are ordered so that it may stop after any of them: the finalizer comes
//! before the lease, and the lease before the status.

use std::{net::IpAddr, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Service;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{Controller, controller::Action, watcher},
};
use serde_json::json;
use windlass_cluster::ipam::{Family, IpamStore, StoreError};

const CLASS: &str = "windlass.dev/example";
const FINALIZER: &str = "windlass.dev/example-address";

struct Context {
    client: Client,
    store: IpamStore,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Api(#[from] kube::Error),
}

pub(crate) async fn run(client: Client, store: IpamStore) {
    let retry = |service: Arc<Service>, error: &Error, _| {
        eprintln!("Service {}: {error}", service.name_any());
        Action::requeue(Duration::from_secs(2))
    };
    Controller::new(Api::all(client.clone()), watcher::Config::default())
        .run(reconcile, retry, Arc::new(Context { client, store }))
        .for_each(|_| async {})
        .await;
}

async fn reconcile(service: Arc<Service>, context: Arc<Context>) -> Result<Action, Error> {
    let api = Api::<Service>::namespaced(
        context.client.clone(),
        &service.namespace().unwrap_or_default(),
    );
    // By UID, so that a later Service of the same name is another owner.
    let owner = service.uid().unwrap_or_default();
    let class = service
        .spec
        .as_ref()
        .and_then(|spec| spec.load_balancer_class.as_deref());
    let wanted = class == Some(CLASS) && service.metadata.deletion_timestamp.is_none();
    let (ours, mut finalizers): (Vec<_>, Vec<_>) = service
        .finalizers()
        .iter()
        .cloned()
        .partition(|f| f == FINALIZER);

    match (wanted, ours.is_empty()) {
        (false, true) => return Ok(Action::await_change()),
        (false, false) => drop(context.store.release(&owner).await?),
        (true, true) => finalizers.push(FINALIZER.to_owned()),
        (true, false) => return assign(&api, &service, &owner, &context.store).await,
    }
    let patch = json!({"metadata": {"resourceVersion": service.resource_version(), "finalizers": finalizers}});
    api.patch(
        &service.name_any(),
        &PatchParams::default(),
        &Patch::Merge(patch),
    )
    .await?;
    Ok(Action::await_change())
}

async fn assign(
    api: &Api<Service>,
    service: &Service,
    owner: &str,
    store: &IpamStore,
) -> Result<Action, Error> {
    let families: Vec<_> = (service
        .spec
        .iter()
        .flat_map(|spec| spec.ip_families.iter().flatten()))
    .map(|family| {
        if family == "IPv6" {
            Family::V6
        } else {
            Family::V4
        }
    })
    .collect();
    let published: Vec<IpAddr> = (service.status.iter())
        .filter_map(|status| status.load_balancer.as_ref()?.ingress.as_ref())
        .flatten()
        .filter_map(|point| point.ip.as_ref()?.parse().ok())
        .collect();

    let addresses: Vec<IpAddr> = store
        .update(|ipam| {
            // Should the record have been lost, take back what the Service shows, if it is still free.
            for address in &published {
                let _ = ipam.lease_address(owner, *address);
            }
            families
                .iter()
                .map(|family| ipam.lease(owner, *family))
                .collect()
        })
        .await?;

    if addresses != published {
        let points: Vec<_> = addresses.iter().map(|ip| json!({"ip": ip})).collect();
        let patch = json!({
            "metadata": {"resourceVersion": service.resource_version()},
            "status": {"loadBalancer": {"ingress": points}},
        });
        api.patch_status(
            &service.name_any(),
            &PatchParams::default(),
            &Patch::Merge(patch),
        )
        .await?;
    }
    Ok(Action::await_change())
}
