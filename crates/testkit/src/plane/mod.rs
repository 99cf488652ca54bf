//! The four real components, and the files that they need.

mod flags;
mod pki;
mod process;
mod sandbox;

use std::{
    collections::BTreeMap,
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use kube::{Client, Config, config::Kubeconfig};
use tokio::{net::TcpSocket, time::sleep};

pub use self::process::Process;
use self::{flags::Component, pki::Authority, sandbox::Sandbox};
pub(crate) use self::{flags::Tuning, sandbox::Family};
use crate::{Binaries, Error, Result, Wait, error::Context as _};

const MASTERS: &[&str] = &["system:masters"];
const START_LIMIT: Duration = Duration::from_mins(2);

pub(crate) struct ControlPlane {
    // Before `running`: the sandbox lets the provisioner finish, and a `Process` kills at once.
    sandbox: Sandbox,
    running: Mutex<BTreeMap<Component, Process>>,
    binaries: Binaries,
    tuning: Tuning,
    authority: Authority,
    address: SocketAddr,
    admin: Config,
    admin_kubeconfig: PathBuf,
    _reservation: TcpSocket,
}

impl ControlPlane {
    pub(crate) fn new(binaries: Binaries, tuning: Tuning) -> Result<Self> {
        let sandbox =
            Sandbox::create().while_trying_to("create the cluster's folder and its watchdog")?;
        let (reservation, address) = reserve_port().while_trying_to("reserve a loopback port")?;
        let authority =
            Authority::generate().while_trying_to("generate a certificate authority")?;
        authority
            .write_server_files(sandbox.dir())
            .while_trying_to("write the server's keys")?;
        let write = |file: &str, user| {
            let kubeconfig = authority.kubeconfig(address, user, MASTERS)?;
            write_kubeconfig(&sandbox.dir().join(file), &kubeconfig).map(|()| kubeconfig)
        };
        write(
            flags::CONTROLLER_MANAGER_KUBECONFIG,
            sandbox::PROVISIONING_USER,
        )?;
        write(flags::SCHEDULER_KUBECONFIG, "system:kube-scheduler")?;
        let admin = load(write("kubeconfig", "admin")?)?;
        Ok(Self {
            admin_kubeconfig: sandbox.dir().join("kubeconfig"),
            running: Mutex::default(),
            _reservation: reservation,
            sandbox,
            binaries,
            tuning,
            authority,
            address,
            admin,
        })
    }

    pub(crate) fn dir(&self) -> &Path {
        self.sandbox.dir()
    }

    pub(crate) fn etcd_socket(&self) -> PathBuf {
        let [clients, _peers] = flags::etcd_socket_files();
        self.dir().join(clients)
    }

    pub(crate) fn binaries(&self) -> &Binaries {
        &self.binaries
    }

    pub(crate) fn admin_config(&self) -> Config {
        self.admin.clone()
    }

    pub(crate) fn admin_kubeconfig(&self) -> &Path {
        &self.admin_kubeconfig
    }

    pub(crate) fn config_for(&self, user: &str, groups: &[&str]) -> Result<Config> {
        load(self.authority.kubeconfig(self.address, user, groups)?)
    }

    pub(crate) fn kubeconfig_for(&self, user: &str, groups: &[&str]) -> Result<PathBuf> {
        let path = self.sandbox.unique_path("kubeconfig");
        write_kubeconfig(
            &path,
            &self.authority.kubeconfig(self.address, user, groups)?,
        )?;
        Ok(path)
    }

    pub(crate) fn spawn_guest(&self, command: &mut Command) -> Result<Process> {
        self.sandbox.spawn_guest(command)
    }

    /// Starts etcd and the API server, unless they run already, and waits until both serve.
    pub(crate) async fn start_api_server(&self) -> Result<()> {
        self.start(Component::Etcd)?;
        self.start(Component::ApiServer)?;
        let client = Client::try_from(self.admin_config())?;
        let get = |path| {
            let request = http::Request::get(path)
                .body(Vec::new())
                .map_err(kube::Error::HttpError);
            async { client.request_text(request?).await }
        };
        // Readiness is cached for a moment, so only a read shows that etcd is back.
        let ready = Wait::new()
            .within(START_LIMIT)
            .eventually("readiness", || async {
                get("/readyz").await?;
                get("/api/v1/namespaces/default").await
            });
        match self.unless_one_exits(ready).await {
            Err(Error::Timeout { after, report, .. }) => Err(Error::Component {
                component: Component::ApiServer.program().to_owned(),
                problem: format!("was not ready after {after:?} ({report})"),
                log: self
                    .running()
                    .get(&Component::ApiServer)
                    .map(Process::tail)
                    .unwrap_or_default(),
            }),
            outcome => outcome.map(drop),
        }
    }

    pub(crate) fn start_controllers(&self) -> Result<()> {
        self.start(Component::ControllerManager)?;
        self.start(Component::Scheduler)
    }

    pub(crate) fn restart_controller_manager(&self) -> Result<()> {
        self.running().remove(&Component::ControllerManager);
        self.start(Component::ControllerManager)
    }

    pub(crate) fn stop_api_server(&self) {
        self.running().remove(&Component::ApiServer);
    }

    pub(crate) fn stop_etcd(&self) {
        self.running().remove(&Component::Etcd);
    }

    /// Awaits `work`, but fails at once, with the log, if a component exits meanwhile.
    pub(crate) async fn unless_one_exits<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let exit = async {
            loop {
                sleep(Duration::from_millis(100)).await;
                if let Some(error) = self.first_exit() {
                    return error;
                }
            }
        };
        tokio::select! {
            outcome = work => self.first_exit().map_or(outcome, Err),
            error = exit => Err(error),
        }
    }

    fn first_exit(&self) -> Option<Error> {
        self.running().iter_mut().find_map(|(component, process)| {
            Some(Error::Component {
                problem: format!("ended with {}", process.exit_status()?),
                component: component.program().to_owned(),
                log: process.tail(),
            })
        })
    }

    fn start(&self, component: Component) -> Result<()> {
        let mut running = self.running();
        if running
            .get_mut(&component)
            .is_some_and(|process| process.exit_status().is_none())
        {
            return Ok(());
        }
        if component == Component::Etcd {
            for file in flags::etcd_socket_files() {
                let _ = fs::remove_file(self.dir().join(file));
            }
        }
        let mut command = Command::new(self.binaries.dir().join(component.program()));
        // The caller's KUBECONFIG, proxy and ETCD_* settings must not reach the components.
        command
            .env_clear()
            .env("HOME", self.dir())
            // Half as many garbage collections, since tests run short of CPU before memory.
            .env("GOGC", "200")
            .current_dir(self.dir());
        component.configure(&mut command, self.address.port(), &self.tuning);
        running.insert(
            component,
            self.sandbox
                .spawn_component(&mut command, component.program())?,
        );
        Ok(())
    }

    fn running(&self) -> MutexGuard<'_, BTreeMap<Component, Process>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Binds a free port without listening on it. Nothing else can take the port while the socket
/// lives, even during a restart, but the API server may share it.
fn reserve_port() -> std::io::Result<(TcpSocket, SocketAddr)> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    // Only now: with sharing on, the kernel could hand out another cluster's port as a free one.
    socket.set_reuseport(true)?;
    let address = socket.local_addr()?;
    Ok((socket, address))
}

fn write_kubeconfig(path: &Path, kubeconfig: &Kubeconfig) -> Result<()> {
    let text = serde_json::to_string_pretty(kubeconfig).while_trying_to("encode a kubeconfig")?;
    fs::write(path, text).while_trying_to(format!("write {}", path.display()))
}

fn load(kubeconfig: Kubeconfig) -> Result<Config> {
    let mut config = Config::try_from(kubeconfig).while_trying_to("load a generated kubeconfig")?;
    // kube would send even loopback traffic to HTTPS_PROXY.
    config.proxy_url = None;
    Ok(config)
}
