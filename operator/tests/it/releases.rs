//! `apply`, `diff`, `wait`, `history` and `rollback`, as people run them.

mod outside;

use std::{
    io::Write,
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, write::GzEncoder};
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ConfigMap, Secret},
};
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};
use windlass_api::paralus::Tasklet;
use windlass_testkit::{
    Cluster, TestNamespace,
    lab::{delete, merge, with},
    wait_for, wait_for_list,
};

use crate::site::{self, Operator};

/// Runs `windlass WORDS` with that input, checks the exit code, and returns all that it printed.
async fn windlass(cluster: &Cluster, words: &str, input: &str, code: i32) -> Result<String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
    let kubeconfig = cluster.kubeconfig_for("person", &["system:masters"])?;
    command
        .env_clear()
        .env("KUBECONFIG", kubeconfig)
        .args(words.split(' '));
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let input = input.to_owned();
    let run = move || {
        let mut child = command.spawn()?;
        child.stdin.take().unwrap().write_all(input.as_bytes())?;
        child.wait_with_output()
    };
    let output = tokio::task::spawn_blocking(run).await??;
    let text = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(
        output.status.code() == Some(code),
        "windlass {words}: {}\n{text:.4000}",
        output.status
    );
    Ok(text)
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name } })
}

fn hook(name: &str, events: &str, exit_code: &str) -> Value {
    let metadata = json!({ "annotations": { "windlass.dev/sim.exit-code": exit_code } });
    let pod =
        json!({ "restartPolicy": "Never", "containers": [{ "name": "main", "image": "busybox" }] });
    let job = with(
        object("batch/v1", "Job", name),
        "spec",
        json!({ "backoffLimit": 0, "template": { "metadata": metadata, "spec": pod } }),
    );
    with(
        job,
        "metadata.annotations",
        json!({ "helm.sh/hook": events }),
    )
}

fn objects(version: &str) -> Vec<Value> {
    let pod = json!({ "metadata": { "labels": { "app": "web" } }, "spec": { "containers": [{ "name": "main", "image": format!("web:{version}") }] } });
    vec![
        with(
            object("apps/v1", "Deployment", "web"),
            "spec",
            json!({ "replicas": 1, "selector": { "matchLabels": { "app": "web" } }, "template": pod }),
        ),
        with(
            object("v1", "Secret", "login"),
            "stringData.password",
            format!("hunter{version}"),
        ),
        object("v1", "ConfigMap", &format!("only-{version}")),
    ]
}

fn text(objects: impl IntoIterator<Item = Value>) -> String {
    objects
        .into_iter()
        .map(|own| format!("---\n{own}\n"))
        .collect::<Vec<_>>()
        .concat()
}

fn chart(version: &str, exit_code: &str) -> String {
    text(objects(version).into_iter().chain([hook(
        "migrate",
        "pre-install,pre-upgrade",
        exit_code,
    )]))
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(
        parts.iter().all(|part| text.contains(part)),
        "{parts:?} in:\n{text}"
    );
}

async fn image(lab: &TestNamespace) -> Result<Value> {
    Ok(
        json!(lab.api::<Deployment>().get("web").await?.spec)["template"]["spec"]["containers"][0]
            ["image"]
            .clone(),
    )
}

/// Manifests that have worked aren't rolled back for a fault of the cluster.
async fn keeps_what_has_worked(cluster: &Cluster, lab: &TestNamespace) -> Result<()> {
    let run = async |words: &str, input: &str, code| {
        windlass(cluster, &format!("{words} -n {}", lab.name()), input, code).await
    };
    let hold = |holders: Value| json!({ "metadata": { "finalizers": holders } });
    merge(
        &lab.api::<ConfigMap>(),
        "only-1",
        hold(json!(["test.windlass.dev/hold"])),
    )
    .await?;
    delete(&lab.api::<ConfigMap>(), "only-1").await?;
    wait_for(&lab.api::<Tasklet>(), "web", |own| {
        json!(own.status).to_string().contains("is being deleted")
    })
    .await?;
    let unchanged = run(
        "apply web -f - --rollback-on-failure --timeout 1s",
        &chart("1", "0"),
        3,
    )
    .await?;
    assert_has(&unchanged, &["have worked before"]);
    merge(&lab.api::<ConfigMap>(), "only-1", hold(json!([]))).await?;
    run("apply web -f -", &chart("1", "0"), 0).await?;
    Ok(())
}

async fn upgrades_and_goes_back(cluster: &Cluster) -> Result<()> {
    let lab = cluster.namespace("releases").await;
    let run = async |words: &str, input: &str, code| {
        windlass(cluster, &format!("{words} -n {}", lab.name()), input, code).await
    };
    let migration = async || lab.api::<Job>().get("migrate").await.map(|job| job.uid());
    assert_has(
        &run("diff web -f -", &chart("1", "0"), 3).await?,
        &["run Job", "+kind: Deployment", "create 3"],
    );
    assert_has(
        &run("apply web -f -", &chart("1", "0"), 0).await?,
        &["web is ready at revision 1"],
    );
    let (first, before) = (migration().await?, lab.api::<Tasklet>().get("web").await?);
    run("apply web -f -", &chart("1", "0"), 0).await?;
    assert_has(
        &run("diff web -f -", &chart("1", "0"), 0).await?,
        &["No changes"],
    );
    assert_eq!(
        lab.api::<Tasklet>().get("web").await?.metadata.generation,
        before.metadata.generation
    );

    let diff = run("diff web -f -", &chart("2", "0"), 3).await?;
    assert_has(
        &diff,
        &[
            "run Job",
            "image: web:1",
            "image: web:2",
            "*** (after)",
            "prune ConfigMap",
        ],
    );
    assert!(!diff.contains("hunter") && !diff.contains("aHVudGVy") && migration().await? == first);
    run("apply web -f -", &chart("2", "0"), 0).await?;
    assert!(
        migration().await? != first && lab.api::<ConfigMap>().get_opt("only-1").await?.is_none()
    );

    assert_has(
        &run("apply web -f -", &chart("3", "7"), 3).await?,
        &["exit code 7"],
    );
    assert_has(&run("wait tasklet/web", "", 3).await?, &["exit code 7"]);
    let failed = migration().await?;
    run("rollback web 1", "", 0).await?;
    assert_eq!(
        (image(&lab).await?, migration().await?),
        (json!("web:1"), failed)
    );

    let typo = chart("5", "0").replace("replicas", "replicsa");
    assert_has(
        &run("apply web -f - --rollback-on-failure", &typo, 3).await?,
        &["replicsa", "back to revision 4"],
    );
    run("wait tasklet/web", "", 0).await?;
    keeps_what_has_worked(cluster, &lab).await?;
    let history: Value = serde_json::from_str(&run("history web -o json", "", 0).await?)?;
    let outcomes = history["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|own| &own["outcome"]);
    assert!(
        outcomes.eq([
            "Succeeded",
            "Succeeded",
            "Failed",
            "Succeeded",
            "Failed",
            "Succeeded"
        ]),
        "{history}"
    );

    delete(&lab.api::<Tasklet>(), "web").await?;
    wait_for_list(&lab.api::<Secret>(), <[_]>::is_empty).await?;
    assert!(
        lab.api::<Job>()
            .list(&ListParams::default())
            .await?
            .items
            .is_empty()
    );
    Ok(())
}

async fn takes_over_from_helm(cluster: &Cluster) -> Result<()> {
    let lab = cluster.namespace("helm").await;
    let run = async |words: &str, input: &str, code| {
        windlass(cluster, &format!("{words} -n {}", lab.name()), input, code).await
    };
    for object in objects("1") {
        lab.put(&object).await?;
    }
    let hooks =
        [json!({ "manifest": hook("migrate", "pre-install,pre-upgrade", "0").to_string() })];
    let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
    zipped.write_all(
        json!({ "manifest": text(objects("1")), "hooks": hooks })
            .to_string()
            .as_bytes(),
    )?;
    let mut record = with(
        object("v1", "Secret", "sh.helm.release.v1.old.v1"),
        "stringData.release",
        STANDARD.encode(zipped.finish()?),
    );
    record["metadata"]["labels"] =
        json!({ "owner": "helm", "name": "old", "version": "1", "status": "deployed" });
    lab.put(&with(record, "type", "helm.sh/release.v1")).await?;
    let edited = merge(
        &lab.api::<Deployment>(),
        "web",
        json!({ "spec": { "replicas": 2 } }),
    )
    .await?;

    assert_has(
        &run("apply web --from-helm old", "", 0).await?,
        &["Deployment web differs", "is ready"],
    );
    run("apply web --from-helm old", "", 0).await?;
    assert_eq!(lab.api::<Deployment>().get("web").await?.spec, edited.spec);
    assert!(lab.api::<Job>().get_opt("migrate").await?.is_none());
    assert!(
        lab.api::<Secret>()
            .list(&ListParams::default().labels("owner=helm"))
            .await?
            .items
            .is_empty()
    );

    run("apply web -f -", &chart("2", "0"), 0).await?;
    assert!(image(&lab).await? == "web:2" && lab.api::<Job>().get_opt("migrate").await?.is_some());
    Ok(())
}

#[tokio::test]
async fn releases_install_upgrade_go_back_and_are_taken_over() -> Result<()> {
    let cluster = &site::builder().nodes(1).start().await?;
    let map = object("v1", "ConfigMap", "early").to_string();
    assert_has(
        &windlass(cluster, "apply early -f -", "# nothing", 1).await?,
        &["the input is empty"],
    );
    assert_has(
        &windlass(cluster, "apply early -f -", &map, 1).await?,
        &["no operator", "windlass manifests | kubectl apply"],
    );

    let mut operator = Operator::start(cluster).await?;
    // What a client has stored is carried out without it.
    wait_for(
        &kube::Api::<ConfigMap>::default_namespaced(cluster.client()),
        "early",
        |_| true,
    )
    .await?;
    let both = futures::future::try_join(
        upgrades_and_goes_back(cluster),
        takes_over_from_helm(cluster),
    );
    operator.vouch(Box::pin(both).await.map(drop))
}
