//! The components' command lines. Paths are relative to the cluster's folder.

use std::{process::Command, time::Duration};

use crate::{Error, Result};

pub(super) const CONTROLLER_MANAGER_KUBECONFIG: &str = "controller-manager.kubeconfig";
pub(super) const SCHEDULER_KUBECONFIG: &str = "scheduler.kubeconfig";

// Socket files need no free port, and keep other users out of etcd. It insists on `host:port`.
const ETCD_CLIENTS: &str = "unix://etcd-clients:0";
const ETCD_PEERS: &str = "unix://etcd-peers:0";

/// A killed etcd leaves its socket files, and the next one can't bind over them.
pub(super) fn etcd_socket_files() -> [&'static str; 2] {
    [ETCD_CLIENTS, ETCD_PEERS].map(|url| url.trim_start_matches("unix://"))
}

#[derive(Clone, Debug)]
pub(crate) struct Tuning {
    pub(crate) node_grace: Duration,
    pub(crate) rate_limit: (u32, u32),
    pub(crate) api_server_flags: Vec<String>,
    pub(crate) controller_manager_flags: Vec<String>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            node_grace: Duration::from_secs(50),
            rate_limit: (500, 1000),
            api_server_flags: Vec::new(),
            controller_manager_flags: Vec::new(),
        }
    }
}

impl Tuning {
    pub(crate) fn validate(&self) -> Result<()> {
        let problem = if self.node_grace < Duration::from_secs(1) {
            "the node monitor grace period must be at least 1 s"
        } else if self.rate_limit.0 == 0 || self.rate_limit.1 == 0 {
            "the controller manager's rate limit and burst must be above zero"
        } else {
            return Ok(());
        };
        Err(Error::Invalid(problem.to_owned()))
    }

    pub(crate) fn heartbeat(&self) -> Duration {
        (self.node_grace / 5).min(Duration::from_secs(10))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Component {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
}

impl Component {
    pub(super) fn program(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
        }
    }

    pub(super) fn configure(self, command: &mut Command, port: u16, tuning: &Tuning) {
        match self {
            Self::Etcd => etcd(command),
            Self::ApiServer => api_server(command, port, tuning),
            Self::ControllerManager => controller_manager(command, tuning),
            Self::Scheduler => {
                command.args([
                    "--kubeconfig",
                    SCHEDULER_KUBECONFIG,
                    "--leader-elect=false",
                    "--secure-port=0",
                ]);
                command.args(["--kube-api-qps=500", "--kube-api-burst=1000"]);
            }
        }
    }
}

fn etcd(command: &mut Command) {
    command
        .args(["--name=test", "--data-dir=etcd", "--logger=zap"])
        .args([
            "--listen-client-urls",
            ETCD_CLIENTS,
            "--advertise-client-urls",
            ETCD_CLIENTS,
        ])
        .args([
            "--listen-peer-urls",
            ETCD_PEERS,
            "--initial-advertise-peer-urls",
            ETCD_PEERS,
        ])
        .arg(format!("--initial-cluster=test={ETCD_PEERS}"))
        // A lone member still waits out an election before it serves.
        .args(["--heartbeat-interval=20", "--election-timeout=200"])
        // As a variable, because a version that lacks the setting then only warns.
        .env("ETCD_UNSAFE_NO_FSYNC", "true");
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
}

fn api_server(command: &mut Command, port: u16, tuning: &Tuning) {
    command
        .args(["--etcd-servers", ETCD_CLIENTS])
        .arg(format!("--secure-port={port}"))
        .args([
            "--bind-address=127.0.0.1",
            "--permit-port-sharing",
            // Endpoints may not be loopback addresses, so the `kubernetes` service gets none.
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--client-ca-file=ca.crt",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-account-key-file=tokens.pub",
            "--service-account-signing-key-file=tokens.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--kubelet-preferred-address-types=InternalIP",
            "--audit-policy-file=volumes-policy.json",
            "--audit-log-path=volumes.log",
        ])
        .args(&tuning.api_server_flags);
}

fn controller_manager(command: &mut Command, tuning: &Tuning) {
    let (per_second, burst) = tuning.rate_limit;
    command
        .args(["--kubeconfig", CONTROLLER_MANAGER_KUBECONFIG])
        .args([
            "--leader-elect=false",
            "--secure-port=0",
            "--service-account-private-key-file=tokens.key",
            "--root-ca-file=ca.crt",
            "--enable-hostpath-provisioner",
            "--flex-volume-plugin-dir=flex",
        ])
        .arg(format!("--kube-api-qps={per_second}"))
        .arg(format!("--kube-api-burst={burst}"))
        .arg(format!(
            "--node-monitor-grace-period={}ms",
            tuning.node_grace.as_millis()
        ))
        .arg(format!(
            "--node-monitor-period={}ms",
            (tuning.heartbeat() / 2).as_millis()
        ))
        .args(&tuning.controller_manager_flags);
}
