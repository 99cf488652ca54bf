//! The controllers under test, and the clusters in which they run.

use std::sync::LazyLock;

use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::Config;
use serde_json::json;
use windlass_runtime::{Connection, Manager, check_access};

use crate::{Cluster, ClusterBuilder, ClusterPool, Faults, SharedCluster, Turn, eventually};

const USER: &str = "operator";

/// The requests of the operator in the [shared](Operator::shared) cluster. Narrow each fault to your own objects.
pub static FAULTS: LazyLock<Faults> = LazyLock::new(Faults::new);

/// The controllers under test. They run with exactly the rights that they declare.
#[derive(Debug)]
pub struct Operator {
    builder: fn() -> ClusterBuilder,
    rules: fn() -> Vec<PolicyRule>,
    mount: fn(&mut Manager),
    shared: SharedCluster,
    pool: ClusterPool,
}

impl Operator {
    /// `builder` describes a cluster with the CRDs, `rules` lists the rights, and `mount` adds the controllers.
    pub const fn new(
        builder: fn() -> ClusterBuilder,
        rules: fn() -> Vec<PolicyRule>,
        mount: fn(&mut Manager),
    ) -> Self {
        Self {
            builder,
            rules,
            mount,
            shared: SharedCluster::new(),
            pool: ClusterPool::new(4),
        }
    }

    /// The cluster in which one copy runs for all tests. [`FAULTS`] has its requests.
    pub async fn shared(&'static self) -> &'static Cluster {
        let setup = move |cluster| async move {
            self.await_rights(cluster).await;
            cluster.spawn(self.run(operator_config(cluster), FAULTS.clone()));
        };
        self.shared.get(self.builder(), setup).await
    }

    /// A cluster in which no copy runs, for one test at a time.
    pub async fn exclusive(&'static self) -> (&'static Cluster, Turn) {
        self.pool
            .take(self.builder(), move |cluster| self.await_rights(cluster))
            .await
    }

    /// The settings of a further cluster, in which the operator's user has its rights.
    pub fn builder(&self) -> ClusterBuilder {
        (self.builder)().manifests(grant(USER, &(self.rules)()))
    }

    /// Waits until the server knows of the operator's rights.
    pub async fn await_rights(&self, cluster: &Cluster) {
        await_rights(operator_config(cluster), &(self.rules)()).await;
    }

    /// Runs a copy until the future is dropped.
    ///
    /// # Panics
    ///
    /// If `config` isn't valid, or the controllers can't start.
    pub async fn run(&self, config: Config, faults: Faults) {
        let connection =
            Connection::with_layer(config, &faults).expect("the configuration should be valid");
        let mut manager = Manager::new(connection, "windlass.dev/test");
        (self.mount)(&mut manager);
        manager
            .run(std::future::pending())
            .await
            .expect("the controllers should start");
    }
}

/// The configuration of the user that an [`Operator`] runs as.
pub fn operator_config(cluster: &Cluster) -> Config {
    cluster.config_for(USER, &[])
}

/// The YAML of a `ClusterRole` with these rules, and of its binding to the user. Both have the user's name.
pub fn grant(user: &str, rules: &[PolicyRule]) -> String {
    let (group, metadata) = ("rbac.authorization.k8s.io", json!({ "name": user }));
    let version = format!("{group}/v1");
    let role = json!({ "apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules });
    let binding = json!({
        "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
        "subjects": [{ "apiGroup": group, "kind": "User", "name": user }],
        "roleRef": { "apiGroup": group, "kind": "ClusterRole", "name": user },
    });
    format!("---\n{role}\n---\n{binding}\n")
}

/// Waits until the user of `config` has these rights. A new binding takes a moment to apply.
///
/// # Panics
///
/// After 60 s.
pub async fn await_rights(config: Config, rules: &[PolicyRule]) {
    let connection = Connection::new(config).expect("the configuration should be valid");
    eventually("the rights", || check_access(&connection, rules))
        .await
        .expect("the rights should be granted");
}
