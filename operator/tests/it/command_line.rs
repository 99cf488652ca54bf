use std::{net::TcpListener, path::Path, process::Command};

use anyhow::Result;
use k8s_openapi::api::{
    batch::v1::Job,
    coordination::v1::{Lease, LeaseSpec},
};
use kube::api::PostParams;
use serde_json::json;
use windlass_testkit::{Cluster, Process, eventually, wait_for, wait_for_list};

use crate::{install::kubectl, site};

fn windlass(args: &[&str], kubeconfig: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
    command
        .env_clear()
        .env("KUBECONFIG", kubeconfig)
        .env("WINDLASS_METRICS_ADDR", "0")
        .args(args);
    command
}

/// The one line with which `windlass run` gives up.
fn complaint(kubeconfig: &Path) -> String {
    let output = windlass(&["run"], kubeconfig).output().unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        (output.status.code(), text.lines().count()),
        (Some(1), 1),
        "{text}"
    );
    text
}

async fn logs(process: &Process, text: &str) -> Result<()> {
    let has_it = || async {
        let log = process.output();
        if log.contains(text) { Ok(()) } else { Err(log) }
    };
    Ok(eventually(text, has_it).await?)
}

#[test]
fn a_missing_or_broken_kubeconfig_or_server_gives_one_clear_line() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("kubeconfig");
    assert!(complaint(&path).contains("no usable kubeconfig"));

    std::fs::write(&path, "users:\n- name: u\n  user: {token: tangerine\n")?;
    let text = complaint(&path);
    assert!(
        text.contains("malformed at line") && !text.contains("tangerine"),
        "{text}"
    );

    let server = format!("http://{}", TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{ "name": "c", "context": { "cluster": "c" } }],
        "clusters": [{ "name": "c", "cluster": { "server": server } }],
    });
    std::fs::write(&path, kubeconfig.to_string())?;
    let text = complaint(&path);
    assert!(
        text.contains(&server) && text.contains("Connection refused"),
        "{text}"
    );
    Ok(())
}

#[tokio::test]
async fn from_an_empty_cluster_to_a_clean_stop() -> Result<()> {
    let cluster = Cluster::builder().start().await?;
    let admin = cluster.kubeconfig_path();
    let text = complaint(&cluster.kubeconfig_for("nobody", &[])?);
    assert!(
        text.contains("lacks cluster-wide permissions")
            && text.contains("on pools (pvpool.puppet.com)"),
        "{text}"
    );
    assert!(complaint(admin).contains("windlass crds | kubectl apply -f -"));

    // Client-side, whose annotation has a size limit that a large CRD would pass.
    let crds = cluster.dir().join("crds.yaml");
    std::fs::write(&crds, windlass(&["crds"], admin).output()?.stdout)?;
    let kubectl = |args: &[&str]| {
        let output = cluster.kubectl().unwrap().args(args).output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    };
    kubectl(&["apply", "-f", crds.to_str().unwrap()]);
    let older = r#"[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/initBackoff"}]"#;
    kubectl(&[
        "patch",
        "crd/pools.pvpool.puppet.com",
        "--type=json",
        "-p",
        older,
    ]);
    kubectl(&[
        "delete",
        "validatingadmissionpolicybinding/checkout-needs-use-of-pool.windlass.dev",
    ]);
    assert_eq!(
        complaint(admin),
        "windlass: the CustomResourceDefinition pools.pvpool.puppet.com is outdated: it lacks the field \
         status.initBackoff, and 1 more must be applied too. Run: windlass crds | kubectl apply -f -\n"
    );
    kubectl(&["apply", "-f", crds.to_str().unwrap()]);
    kubectl(&["wait", "--for=condition=Established", "crd", "--all"]);

    let mut operator = cluster.spawn_process(&mut windlass(
        &["run", "--default-init-image", "example.test/true"],
        admin,
    ))?;
    let namespace = cluster.namespace("run").await;
    // No pod may start, so that the Job stays for us to see.
    cluster.nodes()[0].set_reachable(false).await?;
    namespace
        .apply(
            "{apiVersion: pvpool.puppet.com/v1alpha1, kind: Pool, metadata: {name: p}, spec: {selector: {matchLabels: {a: b}},
              template: {metadata: {labels: {a: b}}, spec: {resources: {requests: {storage: 1Mi}}}}}}",
        )
        .await?;
    let jobs = wait_for_list(&namespace.api::<Job>(), |jobs| !jobs.is_empty()).await?;
    assert_eq!(
        json!(jobs[0].spec)["template"]["spec"]["containers"][0]["image"],
        "example.test/true"
    );

    assert!(
        operator.terminate().await?.success(),
        "{}",
        operator.output()
    );
    assert!(
        operator.output().trim_end().ends_with("stopped"),
        "{}",
        operator.output()
    );
    Ok(())
}

#[test]
fn a_bad_flag_is_refused_before_anything_starts() {
    for flag in [
        "--sync-period=0s",
        "--sync-period=-5m",
        "--sync-period=soon",
        "--controllers=disks",
        "--controllers=",
        "--namespaces=",
        "--namespaces=a,*",
        "--leader-election=maybe",
        "--metrics-addr=8080",
        "--log-format=xml",
    ] {
        let output = windlass(&["run", flag], Path::new("unused"))
            .output()
            .unwrap();
        assert_eq!(
            output.status.code(),
            Some(2),
            "{flag}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

#[tokio::test]
async fn only_the_leader_works_and_sigterm_hands_over_with_only_the_enabled_controllers_rights()
-> Result<()> {
    let mut rules = windlass_pvpool::rules();
    rules.push(windlass_runtime::rule(
        "coordination.k8s.io",
        &["leases"],
        &["get", "list", "watch", "create", "update"],
    ));
    let (rbac, metadata) = ("rbac.authorization.k8s.io/v1", json!({ "name": "pools" }));
    let role =
        json!({ "apiVersion": rbac, "kind": "ClusterRole", "metadata": metadata, "rules": rules });
    let binding = json!({
        "apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": { "kind": "ClusterRole", "name": "pools" }, "subjects": [{ "kind": "User", "name": "pools" }],
    });
    let manifests = format!(
        "{}---\n{role}\n---\n{binding}",
        windlass_api::pvpool::bundle().to_yaml()
    );
    let cluster = Cluster::builder().manifests(manifests).start().await?;
    let connection = windlass_runtime::Connection::new(cluster.config_for("pools", &[]))?;
    eventually("the rights", || {
        windlass_runtime::check_access(&connection, &rules)
    })
    .await?;

    let kubeconfig = cluster.kubeconfig_for("pools", &[])?;
    let start = |flag| {
        let args = [
            "run",
            flag,
            "--controllers",
            "pools",
            "--leader-election-id",
            "lock",
            "--sync-period",
            "1h30m",
        ];
        cluster.spawn_process(
            windlass(&args, &kubeconfig).env("WINDLASS_LEADER_ELECTION_NAMESPACE", "kube-public"),
        )
    };
    let mut first = start("--leader-election")?;
    logs(&first, "reconciling").await?;
    let mut second = start("--leader-election=true")?;
    logs(&second, "waiting to become the leader").await?;
    let leases = kube::Api::<Lease>::namespaced(cluster.client(), "kube-public");
    let held = leases.get("lock").await?.spec;
    wait_for(&leases, "lock", |lease| lease.spec != held).await?;
    assert!(!second.output().contains("reconciling"));

    assert!(first.terminate().await?.success(), "{}", first.output());
    let holder = |spec: Option<LeaseSpec>| spec.unwrap().holder_identity;
    assert_ne!(
        holder(leases.get("lock").await?.spec),
        holder(held),
        "it left the lease to run out"
    );
    logs(&second, "reconciling").await?;

    leases
        .delete("lock", &kube::api::DeleteParams::default())
        .await?;
    assert!(!second.wait().await?.success() && second.output().contains("no longer the leader"));
    Ok(())
}

#[tokio::test]
async fn no_log_level_shows_a_secret_that_the_server_quotes() -> Result<()> {
    let cluster = site::builder().nodes(0).start().await?;
    let mut command = windlass(&["run", "--controllers=steps"], cluster.kubeconfig_path());
    let operator = cluster.spawn_process(command.env("RUST_LOG", "trace"))?;
    logs(&operator, "reconciling").await?;

    // The start would have refused this CRD, so it becomes older than the binary only now.
    let older = r#"[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions"}]"#;
    kubectl(
        &cluster,
        &format!("patch crd/tasklets.cluster.paralus.dev --type=json -p {older}"),
    )?;
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "s" }, "stringData": { "password": "tangerine" } });
    let tasklet = |name: &str| {
        site::object(
            site::STEPS,
            "Tasklet",
            name,
            json!({ "install": [{ "name": "s", "object": secret }] }),
        )
    };
    let mut probe = tasklet("probe");
    probe["status"] = json!({ "conditions": [] });
    let mut strict =
        site::collection(&probe).create(&PostParams::default(), probe.to_string().into())?;
    *strict.uri_mut() =
        format!("{}?dryRun=All&fieldValidation=Strict", strict.uri().path()).parse()?;
    eventually("the older schema", || async {
        let answer = cluster.client().request_text(strict.clone()).await;
        answer.err().ok_or("it still has the field")
    })
    .await?;

    site::create(&cluster, &tasklet("t")).await?;
    logs(&operator, "status.conditions").await?;
    let log = operator.output();
    // The second is the first in base64.
    assert!(
        !log.contains("tangerine") && !log.contains("dGFuZ2VyaW5l"),
        "{log}"
    );
    Ok(())
}

#[test]
fn sweep_hands_its_arguments_over_or_says_what_to_install() -> Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let program = folder.path().join("windlass");
    std::fs::hard_link(env!("CARGO_BIN_EXE_windlass"), &program)?;
    let sweep = || {
        let arguments = ["sweep", "--help", "-o", "a b", "--", "./operator", "--"];
        Command::new(&program)
            .args(arguments)
            .env("PATH", "")
            .output()
    };
    let complaint = String::from_utf8(sweep()?.stderr)?;
    assert!(complaint.contains("cargo install"), "{complaint}");

    std::os::unix::fs::symlink("/bin/echo", folder.path().join("windlass-sweep"))?;
    assert_eq!(sweep()?.stdout, b"--help -o a b -- ./operator --\n");
    Ok(())
}
