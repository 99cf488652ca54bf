use std::{fmt, sync::OnceLock, thread};

use futures::{FutureExt as _, channel::oneshot, executor::block_on, future::Shared};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, api::ListParams};

use crate::{Cluster, ClusterBuilder, Result, error::Context as _};

type Outcome = Result<&'static Cluster, String>;

/// One cluster for all the tests in a binary, started by the first that asks.
///
/// ```no_run
/// use windlass_testkit::{Cluster, SharedCluster};
///
/// # const CRDS: &str = "";
/// # async fn run_controller(_: kube::Client) {}
/// async fn cluster() -> &'static Cluster {
///     static CLUSTER: SharedCluster = SharedCluster::new();
///     let builder = Cluster::builder().nodes(2).manifests(CRDS);
///     CLUSTER
///         .get(builder, |cluster| async move {
///             cluster.spawn(run_controller(cluster.client()));
///         })
///         .await
/// }
/// ```
///
/// The cluster is removed when the process ends.
#[derive(Default)]
pub struct SharedCluster {
    outcome: OnceLock<Shared<oneshot::Receiver<Outcome>>>,
}

impl SharedCluster {
    /// A cluster that has not started yet.
    pub const fn new() -> Self {
        Self {
            outcome: OnceLock::new(),
        }
    }

    /// The cluster, once it has started and `setup` has finished. Only the first call's arguments
    /// are used.
    ///
    /// `setup` runs on the cluster's own runtime, so the clients and tasks that it makes outlive
    /// the calling test. The garbage collector knows the CRDs that it installs.
    ///
    /// # Panics
    ///
    /// In every caller, if the start fails or `setup` panics.
    #[expect(clippy::panic, reason = "no test can go on without its cluster")]
    pub async fn get<F, Fut>(&self, builder: ClusterBuilder, setup: F) -> &'static Cluster
    where
        F: FnOnce(&'static Cluster) -> Fut + Send + 'static,
        Fut: Future<Output = ()> + Send + 'static,
    {
        let outcome = self.outcome.get_or_init(|| {
            let (sender, receiver) = oneshot::channel();
            // On a thread of its own, so that the start goes on if the first test is cancelled.
            thread::spawn(move || {
                sender.send(block_on(start(builder, setup)).map_err(|error| format!("{error:?}")))
            });
            receiver.shared()
        });
        match outcome.clone().await {
            Ok(Ok(cluster)) => cluster,
            Ok(Err(error)) => panic!("the shared cluster did not start: {error}"),
            Err(oneshot::Canceled) => panic!("the shared cluster's start panicked"),
        }
    }
}

async fn start<F, Fut>(builder: ClusterBuilder, setup: F) -> Result<&'static Cluster>
where
    F: FnOnce(&'static Cluster) -> Fut + Send + 'static,
    Fut: Future<Output = ()> + Send + 'static,
{
    let cluster: &'static Cluster = Box::leak(Box::new(builder.start().await?));
    let known = count_crds(cluster).await?;
    cluster
        .spawn(async move { setup(cluster).await })
        .await
        .while_trying_to("set up the cluster")?;
    if count_crds(cluster).await? > known {
        cluster.restart_controller_manager()?;
    }
    Ok(cluster)
}

async fn count_crds(cluster: &Cluster) -> Result<usize> {
    let crds = Api::<CustomResourceDefinition>::all(cluster.client());
    Ok(crds
        .list_metadata(&ListParams::default())
        .await?
        .items
        .len())
}

impl fmt::Debug for SharedCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedCluster")
            .field(&self.outcome.get().and_then(Shared::peek))
            .finish()
    }
}
