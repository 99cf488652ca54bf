use std::{net::TcpListener, path::Path, process::Command};

use anyhow::Result;
use k8s_openapi::api::batch::v1::Job;
use serde_json::json;
use windlass_testkit::{Cluster, wait_for_list};

fn windlass(args: &[&str], kubeconfig: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
    command.env_clear().env("KUBECONFIG", kubeconfig).args(args);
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

#[test]
fn a_missing_kubeconfig_or_server_gives_one_clear_line() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("kubeconfig");
    assert!(complaint(&path).contains("no usable kubeconfig"));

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
        let mut kubectl = Command::new(cluster.kubectl_path().unwrap());
        let output = kubectl
            .env("KUBECONFIG", admin)
            .env("KUBECACHEDIR", cluster.dir().join("cache"))
            .args(args)
            .output()
            .unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    };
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
