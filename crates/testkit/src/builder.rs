use std::{num::NonZero, sync::LazyLock, thread::available_parallelism, time::Duration};

use futures::{StreamExt as _, TryStreamExt as _, stream};
use tokio::sync::Semaphore;

use crate::{
    Binaries, Cluster, Error, Installer, NodeOptions, Result,
    apply::apply,
    background::{Background, pinned_client, run_on},
    crypto,
    error::Context as _,
    namespace,
    plane::{ControlPlane, Tuning},
    restore::restore,
    sim::Simulator,
    storage_class,
};

/// A start keeps about one core busy. Only starts are limited: a limit on running clusters would
/// deadlock tests that need two.
static STARTS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(available_parallelism().map_or(1, NonZero::get)));

/// The settings of a [`Cluster`] that has not started yet.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterBuilder {
    nodes: usize,
    binaries: Option<Binaries>,
    manifests: Vec<String>,
    backups: Vec<String>,
    tuning: Tuning,
}

impl Cluster {
    /// The default settings: one node.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }
}

impl Default for ClusterBuilder {
    fn default() -> Self {
        Self {
            nodes: 1,
            binaries: None,
            manifests: Vec::new(),
            backups: Vec::new(),
            tuning: Tuning::default(),
        }
    }
}

impl ClusterBuilder {
    /// Starts with this many simulated nodes, named `node-1` and up. The default is one.
    pub fn nodes(mut self, count: usize) -> Self {
        self.nodes = count;
        self
    }

    /// Uses these binaries, and not the ones that [`Installer::from_env`] finds.
    pub fn binaries(mut self, binaries: Binaries) -> Self {
        self.binaries = Some(binaries);
        self
    }

    /// Applies these manifests before the controller manager starts.
    ///
    /// This is the best place for CRDs: the garbage collector looks for new kinds only every 30 s.
    pub fn manifests(mut self, yaml: impl Into<String>) -> Self {
        self.manifests.push(yaml.into());
        self
    }

    /// Starts with these objects exactly as they are, UIDs, times and statuses included, as after a
    /// restore of etcd. Use it to test that a controller resumes what an earlier version stored.
    ///
    /// They are stored after the [`manifests`](Self::manifests), which must hold their CRDs, and
    /// nothing validates them. Each Node among them is simulated. Volumes get no disks.
    pub fn restore(mut self, yaml: impl Into<String>) -> Self {
        self.backups.push(yaml.into());
        self
    }

    /// How long a node may be silent before the controller manager marks it unreachable. The
    /// default is 50 s, as in Kubernetes, and the least is 1 s. Heartbeats speed up to match.
    pub fn node_monitor_grace_period(mut self, period: Duration) -> Self {
        self.tuning.node_grace = period;
        self
    }

    /// The controller manager's limit on its own requests, per second and in a burst.
    /// The default is 500 and 1000; a stock cluster has 20 and 30.
    pub fn controller_manager_rate_limit(mut self, per_second: u32, burst: u32) -> Self {
        self.tuning.rate_limit = (per_second, burst);
        self
    }

    /// Adds a flag such as `--feature-gates=…` to the API server, after the testkit's own.
    pub fn api_server_flag(mut self, flag: impl Into<String>) -> Self {
        self.tuning.api_server_flags.push(flag.into());
        self
    }

    /// Adds a flag to the controller manager, after the testkit's own.
    pub fn controller_manager_flag(mut self, flag: impl Into<String>) -> Self {
        self.tuning.controller_manager_flags.push(flag.into());
        self
    }

    /// Starts the cluster, and returns once its nodes can take pods.
    ///
    /// # Errors
    ///
    /// If the binaries can't be found or installed, a component doesn't come up, or one of the
    /// [`manifests`](Self::manifests) is refused. Whatever had started is removed.
    pub async fn start(self) -> Result<Cluster> {
        self.tuning.validate()?;
        crypto::provider();
        let background = Background::start()?;
        let (plane, simulator, client) = run_on(background.handle(), self.launch()).await??;
        Ok(Cluster::assemble(background, plane, simulator, client))
    }

    async fn launch(self) -> Result<(ControlPlane, Simulator, kube::Client)> {
        let binaries = match self.binaries {
            Some(binaries) => binaries,
            None => tokio::task::spawn_blocking(|| Installer::from_env().ensure())
                .await
                .while_trying_to("look for the Kubernetes binaries")??,
        };
        let _turn = STARTS
            .acquire()
            .await
            .while_trying_to("queue for a start")?;
        let heartbeat = self.tuning.heartbeat();
        let plane = ControlPlane::new(binaries, self.tuning)?;
        plane.start_api_server().await?;

        let client = pinned_client(&tokio::runtime::Handle::current(), plane.admin_config())?;
        apply(&client, "default", &storage_class::manifests()).await?;
        for yaml in &self.manifests {
            apply(&client, "default", yaml).await?;
        }
        let mut restored_nodes = Vec::new();
        for yaml in &self.backups {
            restored_nodes.extend(restore(&client, &plane.etcd_socket(), yaml).await?);
        }
        plane.start_controllers()?;
        let populate = async {
            let simulator = Simulator::start(client.clone(), heartbeat).await?;
            for name in restored_nodes {
                simulator.adopt_node(NodeOptions::new(name)).await?;
            }
            stream::iter(1..=self.nodes)
                .map(|index| simulator.add_node(NodeOptions::new(format!("node-{index}"))))
                .buffer_unordered(16)
                .try_collect::<Vec<_>>()
                .await?;
            namespace::await_service_account(&client, "default").await?;
            Ok::<_, Error>(simulator)
        };
        let simulator = plane.unless_one_exits(populate).await?;
        Ok((plane, simulator, client))
    }
}
