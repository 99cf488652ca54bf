//! `windlass manifests`, on a real control plane.

use std::{fs, process::Command};

use anyhow::{Result, ensure};
use k8s_openapi::api::{apps::v1::Deployment, rbac::v1::PolicyRule};
use kube::Api;
use serde_json::Value;
use windlass_runtime::{Connection, check_access};
use windlass_testkit::{Cluster, eventually, wait_for};

pub(crate) const ACCOUNT: &str = "system:serviceaccount:windlass-system:windlass";

pub(crate) fn manifests(flags: &[&str]) -> Result<String> {
    let mut windlass = Command::new(env!("CARGO_BIN_EXE_windlass"));
    let output = windlass.env_clear().arg("manifests").args(flags).output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8(output.stderr)?
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs kubectl from the root of the checkout. A warning is an error.
pub(crate) fn kubectl(cluster: &Cluster, args: &str) -> Result<String> {
    let output = cluster
        .kubectl()
        .unwrap()
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .args(args.split(' '))
        .output()?;
    ensure!(
        output.stderr.is_empty(),
        "{args}: {}",
        String::from_utf8(output.stderr)?
    );
    Ok(String::from_utf8(output.stdout)?)
}

pub(crate) async fn await_rights(cluster: &Cluster, rules: &[PolicyRule]) -> Result<()> {
    let connection = Connection::new(cluster.config_for(ACCOUNT, &[]))?;
    Ok(eventually("the rights", || check_access(&connection, rules)).await?)
}

pub(crate) fn install(cluster: &Cluster, flags: &[&str]) -> Result<String> {
    let file = cluster.dir().join("install.yaml");
    fs::write(&file, manifests(flags)?)?;
    kubectl(cluster, &format!("apply -f {}", file.display()))
}

/// Waits until each question for `kubectl auth can-i` has its answer.
pub(crate) async fn expect(cluster: &Cluster, user: &str, answers: &[(&str, bool)]) -> Result<()> {
    for (question, is_allowed) in answers {
        let ask = || async {
            // An admission policy's verb and a subresource make kubectl warn.
            let answer = cluster
                .kubectl()
                .unwrap()
                .args(["auth", "can-i", "--as", user])
                .args(question.split(' '))
                .output()?;
            let wanted: &[u8] = if *is_allowed { b"yes" } else { b"no" };
            ensure!(answer.stdout.starts_with(wanted), "{answer:?}");
            Ok(())
        };
        eventually(&format!("{user}: {question}"), ask).await?;
    }
    Ok(())
}

#[tokio::test]
async fn one_apply_installs_it_and_each_role_has_only_its_rights() -> Result<()> {
    let cluster = Cluster::builder().nodes(2).start().await?;
    install(&cluster, &["--image", "windlass:dev"])?;
    // The namespace enforces the restricted profile, so these pods have passed it.
    let deployments = Api::<Deployment>::namespaced(cluster.client(), "windlass-system");
    wait_for(&deployments, "windlass", |deployment| {
        deployment
            .status
            .as_ref()
            .and_then(|status| status.ready_replicas)
            == Some(2)
    })
    .await?;
    let unrestricted = kubectl(&cluster, "-n windlass-system run root --image=busybox");
    assert!(
        unrestricted
            .unwrap_err()
            .to_string()
            .contains("violates PodSecurity \"restricted")
    );

    // `kubectl diff` prints nothing only if the committed base is the same install.
    assert_eq!(kubectl(&cluster, "diff -k operator/manifests")?, "");

    for role in ["view", "edit", "admin", "windlass-pool-user"] {
        kubectl(
            &cluster,
            &format!("create rolebinding {role} --clusterrole={role} --user={role}"),
        )?;
    }
    for editor in ["edit", "admin"] {
        let answers = [
            ("create tasks", true),
            ("list tasklets", true),
            ("delete namespaces.cluster.paralus.dev", true),
            ("create checkouts", true),
            ("patch pools --subresource=scale", true),
            ("use pools", true),
            ("use pools -n kube-public", false),
            ("patch checkouts --subresource=status", false),
            ("create noderollouts", false),
        ];
        expect(&cluster, editor, &answers).await?;
    }
    let answers = [
        ("watch pools", true),
        ("get tasks", false),
        ("get tasklets --subresource=status", false),
        ("list namespaces.cluster.paralus.dev", false),
        ("create tasks", false),
        ("use pools", false),
    ];
    expect(&cluster, "view", &answers).await?;
    expect(
        &cluster,
        "windlass-pool-user",
        &[("use pools/any", true), ("delete pools", false)],
    )
    .await?;
    let answers = [
        ("update leases/windlass -n windlass-system", true),
        ("patch leases/windlass-node-slots -n kube-system", true),
        ("patch leases/kube-scheduler -n kube-system", false),
        ("create leases -n kube-system", false),
        ("impersonate serviceaccounts", true),
    ];
    expect(&cluster, ACCOUNT, &answers).await?;

    install(
        &cluster,
        &["--image", "windlass:dev", "--controllers", "pools"],
    )?;
    let answers = [
        ("impersonate serviceaccounts", false),
        ("list secrets", false),
        ("patch nodes", false),
        ("create pods --subresource=eviction", false),
        ("create persistentvolumeclaims", true),
    ];
    expect(&cluster, ACCOUNT, &answers).await
}

#[test]
fn only_the_chosen_controllers_are_installed_and_run() -> Result<()> {
    let yaml = manifests(&[
        "--image",
        "a.example:5000/b@sha256:0f",
        "--controllers",
        "rollouts,rollouts",
    ])?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml)?;
    let names = |kind| {
        let of_kind = objects.iter().filter(|object| object["kind"] == kind);
        of_kind
            .map(|object| object["metadata"]["name"].as_str().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        names("CustomResourceDefinition"),
        [
            "noderollouts.navarchos.pusher.com",
            "nodereplacements.navarchos.pusher.com",
            "noderolloutschedules.windlass.dev"
        ]
    );
    assert_eq!(names("ClusterRole"), ["windlass"]);
    let container = &objects.last().unwrap()["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "a.example:5000/b@sha256:0f");
    assert_eq!(container["args"][1], "--controllers=rollouts");

    for bad in ["", "two words", "https://a.example/b"] {
        let refusal = manifests(&["--image", bad]).unwrap_err().to_string();
        assert!(refusal.contains("--image"), "{refusal}");
    }
    Ok(())
}
