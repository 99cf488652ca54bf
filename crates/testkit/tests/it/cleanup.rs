//! Each test runs this binary again as a victim, ends it badly, and looks for what is left.

use std::{
    env, fs,
    future::ready,
    io,
    os::unix::{fs::symlink, process::CommandExt as _},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::signal::unix;
use windlass_testkit::{
    Binaries, Cluster, Error, Installer, SharedCluster, Wait, eventually, storage_class,
};

use crate::fixture::{bound_volume, cluster, create_claim, host_path};

const ENDING: &str = "VICTIM_ENDING";

async fn provision(cluster: &Cluster) -> PathBuf {
    let namespace = cluster.namespace("volume").await;
    create_claim(&namespace, "data", Some(storage_class::IMMEDIATE)).await;
    let path = host_path(&bound_volume(&namespace, "data").await);
    fs::write(path.join("file"), "data").unwrap();
    path
}

/// The live processes that run in `root` or name it, by id and command line.
fn processes_under(root: &Path) -> Vec<(PathBuf, String)> {
    let inspect = |process: PathBuf| {
        let command =
            String::from_utf8_lossy(&fs::read(process.join("cmdline")).ok()?).replace('\0', " ");
        let inside = fs::read_link(process.join("cwd")).ok()?.starts_with(root);
        (inside || command.contains(root.to_str()?)).then_some((process, command))
    };
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| inspect(entry.ok()?.path()))
        .collect()
}

/// Plays the victim if this process was started as one. Otherwise, starts one and checks on it.
async fn leaves_nothing(test: &str, signal: Option<Signal>) {
    if let Some(report) = env::var_os(ENDING) {
        static CLUSTER: SharedCluster = SharedCluster::new();
        let cluster = CLUSTER.get(Cluster::builder(), |_| async {}).await;
        let mut probe = Command::new("sh");
        let probe = cluster.spawn_process(probe.args(["-c", r#"test -z "$HTTPS_PROXY""#]));
        assert!(probe.unwrap().wait().await.unwrap().success());
        let mut parent = Command::new("sh");
        let _guest = cluster
            .spawn_process(
                parent
                    .args(["-c", "sleep 600 & wait"])
                    .current_dir(cluster.dir()),
            )
            .unwrap();
        let volume = provision(cluster).await;
        assert!(processes_under(cluster.dir()).len() >= 8);
        let mut interrupts = unix::signal(unix::SignalKind::interrupt()).unwrap();
        symlink(volume, report).unwrap();
        assert!(signal.is_some(), "the victim panics");
        // A background job inherits an ignored SIGINT, so the victim acts out the default: an exit
        // with no destructors. It also ends if the test that started it does.
        let orphaned = tokio::task::spawn_blocking(|| io::read_to_string(io::stdin()));
        tokio::select! {
            _ = interrupts.recv() => {}
            _ = orphaned => {}
        }
        std::process::exit(130);
    }

    let bystander = provision(cluster().await).await;
    let (root, outside) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (report, kubeconfig) = (
        outside.path().join("volume"),
        outside.path().join("kubeconfig"),
    );
    fs::write(&kubeconfig, "whoever reads this fails: [").unwrap();
    // A proxy that never answers: the cluster must not use it.
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut victim = Command::new(env::current_exe().unwrap())
        .args(["--exact", &format!("cleanup::{test}")])
        .envs([
            (ENDING, report.as_path()),
            ("TMPDIR", root.path()),
            ("KUBECONFIG", &kubeconfig),
        ])
        .env(
            "HTTPS_PROXY",
            format!("http://{}", proxy.local_addr().unwrap()),
        )
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .process_group(0)
        .spawn()
        .unwrap();
    let patient = Wait::new().within(std::time::Duration::from_mins(3));
    let volume = patient
        .eventually("the victim's volume", || ready(fs::read_link(&report)))
        .await;
    // To the whole group, as a terminal does on Ctrl-C.
    if let Some(signal) = signal {
        kill_process_group(Pid::from_child(&victim), signal).unwrap();
    }
    assert!(!victim.wait().unwrap().success());

    let volume = volume.unwrap();
    let remains = || {
        let left = (
            processes_under(root.path()),
            fs::read_dir(root.path()).unwrap().count(),
            volume.exists(),
        );
        ready(if left == (Vec::new(), 0, false) {
            Ok(())
        } else {
            Err(left)
        })
    };
    eventually("the victim's remains to go", remains)
        .await
        .unwrap();
    assert!(bystander.join("file").exists());
}

#[tokio::test]
async fn after_a_panic() {
    leaves_nothing("after_a_panic", None).await;
}

#[tokio::test]
async fn after_ctrl_c() {
    leaves_nothing("after_ctrl_c", Some(Signal::INT)).await;
}

#[tokio::test]
async fn after_sigkill() {
    leaves_nothing("after_sigkill", Some(Signal::KILL)).await;
}

#[tokio::test]
async fn after_a_drop_but_not_a_folder_that_a_test_named() {
    let bystander = provision(cluster().await).await;
    let cluster = Cluster::builder().nodes(0).start().await.unwrap();
    let (dir, volume) = (cluster.dir().to_owned(), provision(&cluster).await);
    let spec = format!(
        "{{accessModes: [ReadWriteOnce], capacity: {{storage: 1Mi}}, hostPath: {{path: {}}}}}",
        bystander.display()
    );
    cluster
        .apply(&format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: foreign}}, spec: {spec}}}"
        ))
        .await
        .unwrap();
    drop(cluster);
    assert_eq!(processes_under(&dir), []);
    assert!(!dir.exists() && !volume.exists());
    assert!(bystander.join("file").exists());
}

#[tokio::test]
async fn after_a_failed_start() {
    let (real, broken) = (
        Installer::from_env().ensure().unwrap(),
        TempDir::new().unwrap(),
    );
    for program in ["etcd", "kube-apiserver", "kube-scheduler"] {
        symlink(real.dir().join(program), broken.path().join(program)).unwrap();
    }
    // A shell that is given the controller manager's flags complains, and exits.
    symlink("/bin/sh", broken.path().join("kube-controller-manager")).unwrap();
    let start = Cluster::builder()
        .binaries(Binaries::in_dir(broken.path()).unwrap())
        .start();
    let etcd_dir = eventually("etcd to run", || {
        let etcd = processes_under(broken.path())
            .into_iter()
            .find(|(_, command)| command.contains("/etcd "));
        ready(
            etcd.and_then(|(process, _)| fs::read_link(process.join("cwd")).ok())
                .ok_or("not yet"),
        )
    });
    let (outcome, dir) = tokio::join!(start, etcd_dir);

    let Err(Error::Component { component, log, .. }) = outcome else {
        panic!("{outcome:?}")
    };
    assert_eq!(component, "kube-controller-manager");
    assert!(log.contains("option"), "{log}");
    assert_eq!(processes_under(broken.path()), []);
    assert!(!dir.unwrap().exists());
}
