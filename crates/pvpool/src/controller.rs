//! The reconcilers, and the changes that wake each of them.

mod arrivals;
mod binder;
mod checkouts;
mod dispatch;
mod draws;
mod metrics;
mod nodes;
mod orphan_jobs;
mod pools;
mod populator;
mod refusals;
mod spares;
mod traffic;

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::{rbac::v1::PolicyRule, storage::v1::VolumeAttachment};
use windlass_runtime::{Key, Manager, Next, Queue, Rights, rule};

use self::dispatch::Dispatcher;
use crate::{
    error::Error,
    inventory::{self, Inventory},
    read_only,
    template::DEFAULT_INIT_IMAGE,
};

const ATTACHMENT_RECHECK: Duration = Duration::from_secs(30);

/// Settings of the reconcilers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The image of the Job that makes a WaitForFirstConsumer class provision a spare, for a pool
    /// without an `initJob`. Its own command runs, as an unprivileged user, and must exit with 0.
    pub default_init_image: String,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            default_init_image: DEFAULT_INIT_IMAGE.into(),
        }
    }
}

/// Adds the reconcilers of Pool and Checkout, and of claims that have a Pool as their data source.
///
/// The cluster needs [`windlass_api::pvpool::bundle`], and the connection the rights of [`rules`].
///
/// ```no_run
/// use windlass_runtime::{Connection, Manager};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let connection = Connection::new(kube::Config::infer().await?)?;
/// let mut manager = Manager::new(connection, "example.com/operator");
/// windlass_pvpool::mount(&mut manager, &windlass_pvpool::Options::default());
/// manager.run(std::future::pending()).await?;
/// # Ok(()) }
/// ```
pub fn mount(manager: &mut Manager, options: &Options) {
    let mut inventory = Inventory::new(manager);
    inventory.events = Some(manager.events());
    // Before any other listener, so that an arrival is noted before anything reacts to it.
    let dispatcher = Dispatcher::mount(manager, &inventory);
    pools::mount(
        manager,
        &inventory,
        &dispatcher,
        options.default_init_image.clone(),
    );
    checkouts::mount(manager, &inventory, &dispatcher);
    draws::mount(manager, &inventory, &dispatcher);
    populator::mount(manager, &inventory);
    orphan_jobs::mount(manager, &inventory);
    metrics::mount(manager, &inventory, &dispatcher.traffic);

    let originals = Queue::new();
    originals.follow(&inventory.volumes, |volume| {
        read_only::recipient(volume).map(|_| Key::of(volume))
    });
    originals.follow(&manager.cache::<VolumeAttachment>(), |attachment| {
        inventory::attached_volume(attachment).map(Key::cluster)
    });
    let inventory = Arc::new(inventory);
    manager.add_controller("read-only-copy", &originals, move |key| {
        let inventory = inventory.clone();
        async move {
            let Some(original) = inventory.volumes.get(&key) else {
                return Ok(Next::OnChange);
            };
            match inventory.finish_read_only_copy(&original).await {
                // The watch may never show an attachment that ends while it lists again.
                Err(Error::StillAttached(_)) => Ok(Next::After(ATTACHMENT_RECHECK)),
                outcome => outcome.map(|()| Next::OnChange),
            }
        }
    });
}

/// The rules of a `ClusterRole` with all of the [`rights`].
pub fn rules() -> Vec<PolicyRule> {
    rights().rules()
}

/// The rights that the reconcilers use.
pub fn rights() -> Rights {
    const GROUP: &str = "pvpool.puppet.com";
    const MANAGE: &[&str] = &["get", "list", "watch", "create", "patch", "delete"];
    let namespaced = [
        rule(GROUP, &["pools"], &["get", "list", "watch", "patch"]),
        rule(
            GROUP,
            &["checkouts"],
            &["get", "list", "watch", "patch", "delete"],
        ),
        rule(GROUP, &["pools/status", "checkouts/status"], &["patch"]),
        // For `blockOwnerDeletion`, on clusters that enforce permissions on owner references.
        rule(
            GROUP,
            &["pools/finalizers", "checkouts/finalizers"],
            &["update"],
        ),
        rule("", &["persistentvolumeclaims"], MANAGE),
        rule(
            "",
            &["pods", "resourcequotas", "limitranges"],
            &["list", "watch"],
        ),
        rule("batch", &["jobs"], MANAGE),
        rule("events.k8s.io", &["events"], &["create", "patch"]),
    ];
    Rights::default().namespaced(namespaced).cluster_wide([
        rule("", &["persistentvolumes"], MANAGE),
        rule("", &["nodes"], &["list", "watch"]),
        rule(
            "storage.k8s.io",
            &["storageclasses", "volumeattachments"],
            &["list", "watch"],
        ),
        rule(populator::GROUP, &[populator::PLURAL], &["list", "create"]),
    ])
}
