//! The clean-up guarantee.
//!
//! Destructors don't run for a static, on Ctrl-C or on `SIGKILL`, but the kernel always closes a
//! dead process's pipes. So three small shells do the work, each when its input ends:
//!
//! - A *warden* leads a process group, and kills that group when we are gone. There is one for the
//!   components and one for the test's own programs. A child joins its group before it `exec`s, so
//!   there is no moment at which it would be missed.
//! - The *janitor* removes the volumes and the folder when we, the wardens and the components,
//!   which all hold its pipe, are gone.
//!
//! None is in the terminal's process group, so Ctrl-C doesn't reach them.

use std::{
    fs::{self, Permissions},
    io::{self, PipeWriter},
    os::unix::{fs::PermissionsExt as _, process::CommandExt as _},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::json;

use super::process::Process;
use crate::{Result, error::Context as _};

pub(super) const PROVISIONING_USER: &str = "system:kube-controller-manager";

/// Fixed in the host-path provisioner, and so shared by every cluster on the machine.
const VOLUMES: &str = "/tmp/hostpath_pv";

const GUEST_WARDEN: &str = "read -r _; kill -s KILL 0";

/// The provisioner makes a folder first and its volume second, and only the volume tells us whose
/// folder it is. So a cluster with claims runs on until provisioning has come to rest.
const COMPONENT_WARDEN: &str = r#"
read -r _
seen=0 rounds=0
while size=$(wc -c <"$1/volumes.log") && [ $size -ne $seen ] && [ $rounds -lt 30 ]; do
    seen=$size rounds=$((rounds + 1))
    sleep 0.3
done
kill -s KILL 0"#;

const JANITOR: &str = r#"
read -r _
grep -ho "\"hostPath\":{\"path\":\"$2/[0-9a-f-]\{36\}\"" "$1"/volumes*.log | cut -d '"' -f 6 |
    while read -r volume; do rm -rf "$volume"; done
rm -rf "$1""#;

pub(super) struct Sandbox {
    dir: PathBuf,
    guests: Child,
    components: Child,
    janitor: Child,
    janitor_pipe: Option<PipeWriter>,
    files: AtomicUsize,
}

impl Sandbox {
    pub(super) fn create() -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("windlass-cluster-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let dir = folder.path();
        let (reader, writer) = io::pipe()?;
        let janitor = shell(JANITOR, dir, reader.into(), Stdio::null())?;
        let guests = shell(
            GUEST_WARDEN,
            dir,
            Stdio::piped(),
            writer.try_clone()?.into(),
        )?;
        let components = shell(
            COMPONENT_WARDEN,
            dir,
            Stdio::piped(),
            writer.try_clone()?.into(),
        )?;
        fs::write(dir.join("volumes-policy.json"), audit_policy())?;
        // Left to the provisioner, it would be closed to the machine's other users.
        if fs::create_dir(VOLUMES).is_ok() {
            fs::set_permissions(VOLUMES, Permissions::from_mode(0o1777))?;
        }
        Ok(Self {
            dir: folder.keep(),
            guests,
            components,
            janitor,
            janitor_pipe: Some(writer),
            files: AtomicUsize::new(1),
        })
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(super) fn unique_path(&self, suffix: &str) -> PathBuf {
        self.dir.join(format!(
            "{}.{suffix}",
            self.files.fetch_add(1, Ordering::Relaxed)
        ))
    }

    pub(super) fn spawn_component(&self, command: &mut Command, name: &str) -> Result<Process> {
        // No component reads its input, so that is where it can hold the janitor's pipe.
        if let Some(pipe) = &self.janitor_pipe {
            command.stdin(
                pipe.try_clone()
                    .while_trying_to("share the watchdog's pipe")?,
            );
        }
        command.process_group(self.components.id().cast_signed());
        Process::spawn(command, self.dir.join(format!("{name}.log")))
    }

    pub(super) fn spawn_guest(&self, command: &mut Command) -> Result<Process> {
        command
            .stdin(Stdio::null())
            .process_group(self.guests.id().cast_signed());
        Process::spawn(command, self.unique_path("log"))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.janitor_pipe = None;
        // `wait` closes the child's input first.
        for shell in [&mut self.guests, &mut self.components, &mut self.janitor] {
            let _ = shell.wait();
        }
    }
}

/// A program with a warden of its own, so that dropping this also kills its children.
pub(crate) struct Family {
    pub(crate) head: Process,
    warden: Child,
}

impl Family {
    pub(crate) fn spawn(command: &mut Command, log: PathBuf) -> Result<Self> {
        let mut warden = shell(GUEST_WARDEN, &log, Stdio::piped(), Stdio::null())
            .while_trying_to("start a watchdog")?;
        command
            .stdin(Stdio::null())
            .process_group(warden.id().cast_signed());
        match Process::spawn(command, log) {
            Ok(head) => Ok(Self { head, warden }),
            Err(error) => {
                let _ = warden.wait();
                Err(error)
            }
        }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        let _ = self.warden.wait();
    }
}

fn shell(script: &str, dir: &Path, input: Stdio, output: Stdio) -> io::Result<Child> {
    Command::new("/bin/sh")
        .args([
            "-c",
            &format!("trap '' HUP INT TERM; {script}"),
            "windlass-watchdog",
        ])
        .args([dir, Path::new(VOLUMES)])
        .env(
            "PATH",
            format!(
                "/usr/bin:/bin:{}",
                std::env::var("PATH").unwrap_or_default()
            ),
        )
        .stdin(input)
        .stdout(output)
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
}

/// Has the API server itself log which volumes the provisioner makes, so that the list is whole
/// however this process ends. A volume that a test wrote by hand is not in it.
fn audit_policy() -> String {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {
                "level": "Request",
                "users": [PROVISIONING_USER],
                "verbs": ["create"],
                "resources": [{"resources": ["persistentvolumes"]}],
            },
            {
                "level": "Metadata",
                "verbs": ["create", "update", "patch"],
                "resources": [{"resources": ["persistentvolumeclaims"]}],
            },
        ],
    })
    .to_string()
}
