//! Starts the program behind a proxy, and kills it.

use std::{
    ffi::OsString,
    fs,
    path::PathBuf,
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, Client, ResourceExt as _,
    api::{DeleteParams, ListParams},
};
use tokio::time::sleep;
use tower::BoxError;

use super::proxy;
use crate::{Cluster, Launch, Match, Outcome, plane::Family};

/// These would lead a client to another cluster than the sweep's, or to a proxy that can't reach it.
const UNSET: [&str; 8] = [
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "KUBERNETES_MASTER",
    "KUBE_RS_DEBUG_OVERRIDE_URL",
    "HTTPS_PROXY",
    "https_proxy",
    "ALL_PROXY",
    "all_proxy",
];

pub(super) struct Supervisor {
    command: Vec<OsString>,
    dir: PathBuf,
    client: Client,
    current: Mutex<Current>,
}

#[derive(Default)]
struct Current {
    family: Option<Family>,
    /// Why the program no longer runs.
    ending: Option<String>,
}

impl Supervisor {
    pub(super) fn new(cluster: &Cluster, command: Vec<OsString>) -> Self {
        Self {
            command,
            dir: cluster.dir().into(),
            client: cluster.client(),
            current: Mutex::default(),
        }
    }

    /// Returns if the program can't be started, or ends by itself.
    pub(super) async fn run(&self, launch: Launch) {
        let Err(ending) = self.keep_running(launch).await;
        self.current().ending = Some(ending.to_string());
    }

    async fn keep_running(&self, launch: Launch) -> Result<std::convert::Infallible, BoxError> {
        let (faults, mut config) = (launch.faults, launch.config);
        // Renewals never stop, and Events are written on a best-effort basis.
        faults.ignore(Match::any().resource("leases"));
        faults.ignore(Match::writes().resource("events"));
        (config.default_retry, config.read_timeout) = (false, None);
        let kubeconfig = proxy::start(&self.dir, faults.client(config)?).await?;
        let mut may_restart = true;
        loop {
            self.expire_leases().await?;
            fs::write(self.dir.join("program.kubeconfig"), kubeconfig.to_string())?;
            self.spawn()?;
            let status = loop {
                sleep(Duration::from_millis(20)).await;
                // The process in `current` may be our successor's by now.
                if faults.is_stopped() {
                    std::future::pending::<()>().await;
                }
                let status = (self.current().family.as_mut()).map(|it| it.head.exit_status());
                if let Some(status) = status.flatten() {
                    break status;
                }
            };
            // To exit on a broken connection is sound: Kubernetes would start it again.
            let mut writes = faults.writes().into_iter();
            let had_cause = writes.any(|write| matches!(write.outcome, Outcome::ReplyLost(_)));
            if !(had_cause && std::mem::take(&mut may_restart)) {
                return Err(format!("the program ended with {status}").into());
            }
        }
    }

    fn spawn(&self) -> Result<(), BoxError> {
        let (program, arguments) = self.command.split_first().ok_or("no program is named")?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env("KUBECONFIG", self.dir.join("program.kubeconfig"));
        for name in UNSET {
            command.env_remove(name);
        }
        self.kill();
        let family = Family::spawn(&mut command, self.log()).map_err(|error| format!("{error:?}"));
        self.current().family = Some(family?);
        Ok(())
    }

    /// Or each start would wait for the lease of its dead predecessor to run out.
    async fn expire_leases(&self) -> kube::Result<()> {
        let of_programs = ListParams::default()
            .fields("metadata.namespace!=kube-node-lease")
            .labels("!apiserver.kubernetes.io/identity");
        let leases = Api::<Lease>::all(self.client.clone());
        for lease in leases.list(&of_programs).await? {
            if (lease.spec.as_ref()).is_some_and(|spec| spec.lease_duration_seconds.is_some()) {
                let namespace = lease.namespace().unwrap_or_default();
                Api::<Lease>::namespaced(self.client.clone(), &namespace)
                    .delete(&lease.name_any(), &DeleteParams::default())
                    .await?;
            }
        }
        Ok(())
    }

    /// Kills the program and its children, so that their ports are free again.
    pub(super) fn kill(&self) {
        *self.current() = Current::default();
    }

    pub(super) fn clear_output(&self) -> std::io::Result<()> {
        fs::write(self.log(), "")
    }

    pub(super) fn output(&self) -> String {
        let current = self.current();
        let tail = current.family.as_ref().map(|family| family.head.tail());
        let parts: Vec<_> = tail.into_iter().chain(current.ending.clone()).collect();
        parts.join("\n").trim().to_owned()
    }

    fn log(&self) -> PathBuf {
        self.dir.join("program.log")
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
