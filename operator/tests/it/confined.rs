//! `--namespaces`, with exactly the roles that `windlass manifests` prints for it.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use windlass_runtime::{Connection, Rights};
use windlass_testkit::{Cluster, Process, eventually};

use crate::{
    install::{ACCOUNT, expect, install, kubectl},
    site::{POOLS, ROLLOUTS, STEPS, create, object, read, says},
    work::map,
};

const SETUP: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: a}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: b}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: steps}
roleRef: {kind: ClusterRole, name: cluster-admin}
subjects:
- {kind: ServiceAccount, namespace: a, name: default}
- {kind: ServiceAccount, namespace: b, name: default}
";

fn within(namespace: &str, mut object: Value) -> Value {
    object["metadata"]["namespace"] = namespace.into();
    object
}

fn tasklet(namespace: &str, name: &str, step: &Value) -> Value {
    within(
        namespace,
        object(STEPS, "Tasklet", name, json!({ "install": [step] })),
    )
}

fn job_in(namespace: &str) -> Value {
    let pod = json!({ "containers": [{ "name": "run", "image": "busybox" }] });
    json!({ "metadata": { "namespace": namespace }, "spec": { "template": { "spec": pod } } })
}

/// Installs the controllers, confined to `a` and `b`, and runs them as the installed account.
async fn start(cluster: &Cluster, controllers: &str, rights: Rights) -> Result<Process> {
    let flags = ["--controllers", controllers, "--namespaces", "a,b"];
    install(
        cluster,
        &[&flags[..], &["--image", "windlass:dev"]].concat(),
    )?;
    let connection = Connection::new(cluster.config_for(ACCOUNT, &[]))?.confined_to("a,b".parse()?);
    eventually("the roles", || rights.check(&connection)).await?;
    kubectl(cluster, "wait --for=condition=Established crd --all")?;
    Ok(cluster.spawn_process(run(cluster)?.args(flags))?)
}

fn run(cluster: &Cluster) -> Result<Command> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
    (command
        .env_clear()
        .env("KUBECONFIG", cluster.kubeconfig_for(ACCOUNT, &[])?))
    .args(["run", "--metrics-addr=0"]);
    Ok(command)
}

async fn expect_all(cluster: &Cluster, cases: &[(Value, &str, &str)]) -> Result<()> {
    for (object, ..) in cases {
        create(cluster, object).await?;
    }
    for (object, status, text) in cases {
        eventually("the status", || says(cluster, object, status, text)).await?;
    }
    Ok(())
}

async fn stop(mut operator: Process) -> Result<()> {
    operator.terminate().await?;
    let log = operator.output();
    ensure!(!log.contains("forbidden"), "{log}");
    Ok(())
}

#[tokio::test]
async fn each_controller_works_with_the_printed_roles() -> Result<()> {
    let cluster = &Cluster::builder().nodes(2).manifests(SETUP).start().await?;
    pools_and_rollouts_keep_only_the_cluster_wide_rights_of_volumes_and_drains(cluster).await?;
    steps_need_only_roles_and_refuse_what_lies_outside(cluster).await
}

async fn steps_need_only_roles_and_refuse_what_lies_outside(cluster: &Cluster) -> Result<()> {
    let operator = start(cluster, "steps", windlass_steps::rights()).await?;
    let answers = [
        ("list secrets -n a", true),
        ("list secrets -n default", false),
        ("list namespaces", false),
        // The earlier install had this right.
        ("patch nodes", false),
    ];
    expect(cluster, ACCOUNT, &answers).await?;
    let ignored = tasklet("default", "ignored", &map("m"));
    create(cluster, &ignored).await?;

    let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Mi" } } });
    let steps = json!([
        { "name": "claim", "object": object("v1", "PersistentVolumeClaim", "data", claim) },
        { "name": "job", "jobTemplate": job_in("a") },
    ]);
    let task = object(
        STEPS,
        "Task",
        "app",
        json!({ "tasklet": { "spec": { "install": steps } } }),
    );
    let map_in = |namespace| json!({ "name": "map", "object": within(namespace, map("m")["object"].take()) });
    let outside = "namespace default isn't watched: the controller is confined to a,b";
    let cases = [
        (within("a", task), "True", ""),
        (tasklet("b", "across", &map_in("a")), "True", ""),
        (tasklet("b", "map", &map_in("default")), "False", outside),
        (
            tasklet(
                "b",
                "job",
                &json!({ "name": "job", "jobTemplate": job_in("default") }),
            ),
            "False",
            outside,
        ),
        (
            within("b", object(STEPS, "Namespace", "team", json!({}))),
            "False",
            "cluster-scoped",
        ),
    ];
    expect_all(cluster, &cases).await?;
    for namespace in ["a", "b"] {
        kubectl(
            cluster,
            &format!(
                "-n {namespace} delete tasks,tasklets,namespaces.cluster.paralus.dev --all --timeout=30s"
            ),
        )?;
    }
    assert_eq!(
        kubectl(cluster, "-n a get jobs -l windlass.dev/owner-uid -o name")?,
        ""
    );
    assert_eq!(
        read(cluster, &ignored).await?["metadata"]["finalizers"],
        Value::Null
    );
    stop(operator).await?;

    let ends_with = async |namespaces, text| {
        let flags = ["--controllers", "steps", "--namespaces", namespaces];
        let operator = cluster.spawn_process(run(cluster)?.args(flags))?;
        let log = || async {
            operator
                .output()
                .contains(text)
                .then_some(())
                .ok_or_else(|| operator.output())
        };
        anyhow::Ok(eventually(text, log).await?)
    };
    ends_with(
        "a,default",
        "impersonate on serviceaccounts in namespace default",
    )
    .await?;

    // It may not list the CRDs, and finds an outdated one all the same.
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/suspend";
    let older = json!([{ "op": "remove", "path": field }]);
    kubectl(
        cluster,
        &format!("patch crd/tasks.cluster.paralus.dev --type=json -p {older}"),
    )?;
    eventually("the published schema", || async {
        let document: Value =
            kubectl(cluster, &format!("get --raw /openapi/v3/apis/{STEPS}"))?.parse()?;
        let spec =
            &document["components"]["schemas"]["dev.paralus.cluster.v2.Task"]["properties"]["spec"];
        ensure!(spec.is_object() && spec["properties"]["suspend"].is_null());
        Ok(())
    })
    .await?;
    ends_with("a,b", "is outdated: it lacks the field spec.suspend").await
}

async fn pools_and_rollouts_keep_only_the_cluster_wide_rights_of_volumes_and_drains(
    cluster: &Cluster,
) -> Result<()> {
    let rollouts = windlass_rollout::rights(&windlass_rollout::Options::default());
    let rights = [windlass_pvpool::rights(), rollouts].into_iter().collect();
    let operator = start(cluster, "pools,rollouts", rights).await?;
    let answers = [
        ("create persistentvolumeclaims -n default", false),
        ("create jobs -n default", false),
        ("list pools -n default", false),
        ("create events.events.k8s.io -n kube-public", false),
        ("create pods --subresource=eviction -n default", true),
    ];
    expect(cluster, ACCOUNT, &answers).await?;

    let labels = json!({ "pool": "p" });
    let claim = json!({ "resources": { "requests": { "storage": "1Mi" } } });
    let pool = json!({ "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": claim } });
    let checkout = json!({ "poolRef": { "name": "p", "namespace": "a" } });
    let cases = [
        (within("a", object(POOLS, "Pool", "p", pool)), "True", ""),
        (
            within("b", object(POOLS, "Checkout", "c", checkout)),
            "True",
            "",
        ),
    ];
    expect_all(cluster, &cases).await?;

    // A drain must see the pods of every namespace.
    let pod =
        json!({ "nodeName": "node-1", "containers": [{ "name": "web", "image": "busybox" }] });
    let pod = object("v1", "Pod", "elsewhere", pod);
    create(cluster, &pod).await?;
    let rollout = json!({
        "nodeNames": [{ "name": "node-1" }], "drain": { "force": true },
        "afterDrain": { "jobTemplate": job_in("a") }, "recovery": { "disabled": true },
    });
    expect_all(
        cluster,
        &[(object(ROLLOUTS, "NodeRollout", "r", rollout), "True", "")],
    )
    .await?;
    assert!(read(cluster, &pod).await.is_err());
    stop(operator).await
}
