use std::{
    fmt,
    path::{Path, PathBuf},
    process::Command,
};

use kube::{Client, Config, api::DynamicObject};
use tokio::task::JoinHandle;

use crate::{
    Binaries, NodeOptions, Process, Result, SimulatedCsi, SimulatedNode, TestNamespace,
    apply::apply,
    background::{Background, pinned_client},
    plane::ControlPlane,
    sim::Simulator,
};

/// A running control plane with simulated nodes.
///
/// Its processes, its folder and its provisioned volumes are removed when it is dropped, or when
/// this process ends in any way, even by `SIGKILL`.
pub struct Cluster {
    // First, so that spawned controllers stop before the API server does.
    background: Background,
    plane: ControlPlane,
    simulator: Simulator,
    client: Client,
}

impl Cluster {
    pub(crate) fn assemble(
        background: Background,
        plane: ControlPlane,
        simulator: Simulator,
        client: Client,
    ) -> Self {
        Self {
            background,
            plane,
            simulator,
            client,
        }
    }

    /// The administrator's configuration.
    pub fn config(&self) -> Config {
        self.plane.admin_config()
    }

    /// The administrator's client. It works from any runtime for as long as the cluster lives.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// A kubeconfig file for the administrator.
    pub fn kubeconfig_path(&self) -> &Path {
        self.plane.admin_kubeconfig()
    }

    /// The configuration of a user who has no rights until a binding names them or their groups.
    ///
    /// The user authenticates by client certificate, and so can impersonate others if allowed to.
    /// A service account's name, `system:serviceaccount:NAMESPACE:NAME`, works too.
    ///
    /// # Panics
    ///
    /// If the system can't generate a key.
    pub fn config_for(&self, user: &str, groups: &[&str]) -> Config {
        self.plane
            .config_for(user, groups)
            .expect("a client certificate should be issued")
    }

    /// A client for [`config_for`](Self::config_for) that works from any runtime.
    ///
    /// # Panics
    ///
    /// If the system can't generate a key.
    pub fn client_for(&self, user: &str, groups: &[&str]) -> Client {
        pinned_client(self.background.handle(), self.config_for(user, groups))
            .expect("the cluster's own configuration should be valid")
    }

    /// Writes a kubeconfig for [`config_for`](Self::config_for) into the cluster's folder.
    ///
    /// # Errors
    ///
    /// If the file can't be written.
    pub fn kubeconfig_for(&self, user: &str, groups: &[&str]) -> Result<PathBuf> {
        self.plane.kubeconfig_for(user, groups)
    }

    /// The cluster's folder, which holds each component's log and is removed with the cluster.
    pub fn dir(&self) -> &Path {
        self.plane.dir()
    }

    /// The binaries that the cluster runs.
    pub fn binaries(&self) -> &Binaries {
        self.plane.binaries()
    }

    /// Where kubectl is, if anywhere. See [`Binaries::kubectl`].
    pub fn kubectl_path(&self) -> Option<&Path> {
        self.binaries().kubectl()
    }

    /// A command that runs kubectl as the administrator, if kubectl is anywhere.
    pub fn kubectl(&self) -> Option<Command> {
        let mut kubectl = Command::new(self.kubectl_path()?);
        kubectl.envs(self.kubectl_environment());
        Some(kubectl)
    }

    /// The cache in the home folder goes by the server's address, so it could list an earlier cluster's kinds.
    fn kubectl_environment(&self) -> [(&'static str, PathBuf); 2] {
        [
            ("KUBECONFIG", self.kubeconfig_path().into()),
            ("KUBECACHEDIR", self.dir().join("kubectl-cache")),
        ]
    }

    /// Runs a future, such as a controller, on the cluster's own runtime until the cluster stops.
    ///
    /// A client that you build from a [`Config`] is tied to the runtime that built it, so build it
    /// inside the future.
    pub fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        self.background.handle().spawn(future)
    }

    /// Starts a program that ends, with its children, no later than the cluster does.
    ///
    /// Unless the command says otherwise, `KUBECONFIG` names the administrator's file, kubectl's cache
    /// is in the cluster's folder, and `HTTPS_PROXY` is removed. The program's input is empty, and its
    /// output goes to [`Process::log_path`].
    ///
    /// # Errors
    ///
    /// If the program can't be started.
    pub fn spawn_process(&self, command: &mut Command) -> Result<Process> {
        let is_unset =
            |command: &Command, wanted| command.get_envs().all(|(name, _)| name != wanted);
        for (name, path) in self.kubectl_environment() {
            if is_unset(command, name) {
                command.env(name, path);
            }
        }
        // kube would send the program's requests to a proxy, even those for loopback.
        for proxy in ["HTTPS_PROXY", "https_proxy"] {
            if is_unset(command, proxy) {
                command.env_remove(proxy);
            }
        }
        self.plane.spawn_guest(command)
    }

    /// Creates a namespace whose name is `prefix` and a random suffix, ready to take pods.
    ///
    /// # Panics
    ///
    /// If it can't be created, as when `prefix` is not valid in a name.
    pub async fn namespace(&self, prefix: &str) -> TestNamespace {
        TestNamespace::create(self.client(), prefix)
            .await
            .expect("a namespace should be created")
    }

    /// Applies YAML documents in order, server-side and with strict field validation, and returns
    /// the stored objects. After a CRD, it waits until the new kind is served.
    ///
    /// A namespaced object that names no namespace goes into `default`. The garbage collector takes
    /// up to 30 s to notice a new kind: see [`manifests`](crate::ClusterBuilder::manifests).
    ///
    /// # Errors
    ///
    /// [`Error::Kube`](crate::Error::Kube) holds the server's refusal; the documents before that
    /// one stay applied. If any document is malformed, none is applied.
    pub async fn apply(&self, yaml: &str) -> Result<Vec<DynamicObject>> {
        apply(&self.client, "default", yaml).await
    }

    /// Adds a simulated node, and returns once it is ready.
    ///
    /// # Errors
    ///
    /// If the name is taken or the server refuses the node.
    pub async fn add_node(&self, options: NodeOptions) -> Result<SimulatedNode> {
        self.simulator.add_node(options).await
    }

    /// The simulated node of this name.
    pub fn node(&self, name: &str) -> Option<SimulatedNode> {
        self.simulator.node(name)
    }

    /// All simulated nodes, by name.
    pub fn nodes(&self) -> Vec<SimulatedNode> {
        self.simulator.nodes()
    }

    /// The simulated CSI driver.
    pub fn csi(&self) -> &SimulatedCsi {
        self.simulator.csi()
    }

    /// Kills the API server. Connections break, and new ones are refused.
    pub fn stop_api_server(&self) {
        self.plane.stop_api_server();
    }

    /// Kills etcd. The API server stays up, and can neither read nor write.
    pub fn stop_etcd(&self) {
        self.plane.stop_etcd();
    }

    /// Starts whichever of etcd and the API server is stopped, with the same data and address, and
    /// returns once requests are served.
    ///
    /// # Errors
    ///
    /// If one of them doesn't come up.
    pub async fn resume(&self) -> Result<()> {
        self.plane.start_api_server().await
    }

    /// Kills the API server and starts it again.
    ///
    /// # Errors
    ///
    /// If it doesn't come up.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.stop_api_server();
        self.resume().await
    }

    /// Kills etcd and starts it again, under the running API server.
    ///
    /// # Errors
    ///
    /// If it doesn't come up.
    pub async fn restart_etcd(&self) -> Result<()> {
        self.stop_etcd();
        self.resume().await
    }

    /// Kills the controller manager and starts it again, so that the garbage collector and the
    /// quota controller learn of new CRDs at once. It doesn't wait for their first pass.
    ///
    /// # Errors
    ///
    /// If the program can't be started.
    pub fn restart_controller_manager(&self) -> Result<()> {
        self.plane.restart_controller_manager()
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster")
            .field("dir", &self.dir())
            .finish_non_exhaustive()
    }
}
