//! `windlass status`, on what the real controllers have written.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};
use kube::{
    Api, CustomResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::{Value, json};
use windlass_api::pvpool::{Checkout, Pool};
use windlass_testkit::{Cluster, Process, TestNamespace, eventually};

const POOL: &str = "
{apiVersion: pvpool.puppet.com/v1alpha1, kind: Pool, metadata: {name: cache}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {storageClassName: csi-wait, resources: {requests: {storage: 1Mi}}}}}}
";

const PICKY_CHECKOUT: &str = "
{apiVersion: pvpool.puppet.com/v1alpha1, kind: Checkout, metadata: {name: picky},
  spec: {poolRef: {name: cache, namespace: POOLS}, nodeSelector: {zone: none}}}
";

const TASK: &str = "
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: steps},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: default}]}
---
apiVersion: cluster.paralus.dev/v2
kind: Task
metadata: {name: shop}
spec:
  init: [{name: settings, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}]
  preDelete: [{name: farewell, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}}]
  tasklet:
    spec:
      install:
      - name: migrate
        jobTemplate: {spec: {template: {metadata: {annotations: {windlass.dev/sim.exit-code: '3'}},
          spec: {containers: [{name: main, image: busybox}]}}}}
      - {name: app, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: c}}}
---
{apiVersion: cluster.paralus.dev/v2, kind: Namespace, metadata: {name: team}, spec: {}}
";

const GUARDED_POD: &str = "
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {nodeSelector: {kubernetes.io/hostname: node-1}, containers: [{name: db, image: busybox}]}}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}}
";

const ROLLOUT: &str = "
{apiVersion: navarchos.pusher.com/v1alpha1, kind: NodeRollout, metadata: {name: patch}, spec: {allNodes: true}}
";

/// `.ci/link` names the binary that it has installed.
fn windlass(kubeconfig: &Path, args: &str) -> Command {
    let binary = std::env::var_os("WINDLASS_TEST_BINARY");
    let mut command = Command::new(binary.unwrap_or_else(|| env!("CARGO_BIN_EXE_windlass").into()));
    command
        .env_clear()
        .env("KUBECONFIG", kubeconfig)
        .args(args.split(' '));
    command
}

/// The exit code, and standard output followed by standard error.
fn status(kubeconfig: &Path, args: &str) -> (i32, String) {
    let output = windlass(kubeconfig, format!("status {args}").trim())
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

/// Whether the lines are these, where `…` stands for any text.
fn is_like(text: &str, expected: &[&str]) -> bool {
    let matches = |(line, pattern): (&str, &&str)| {
        regex::Regex::new(&format!("^{}$", regex::escape(pattern).replace('…', ".*")))
            .unwrap()
            .is_match(line)
    };
    text.lines().count() == expected.len() && text.lines().zip(expected).all(matches)
}

async fn until_it_shows(kubeconfig: &Path, args: &str, code: i32, expected: &[&str]) -> Result<()> {
    let look = || async {
        let (exit, text) = status(kubeconfig, args);
        ensure!(
            exit == code && is_like(&text, expected),
            "exit code {exit}:\n{text}"
        );
        Ok(())
    };
    Ok(eventually(&format!("status {args} to show {expected:#?}"), look).await?)
}

async fn until_it_prints(watch: &Process, text: &str) -> Result<()> {
    let look = || async {
        ensure!(watch.output().contains(text), "{}", watch.output());
        Ok(())
    };
    Ok(eventually(text, look).await?)
}

#[tokio::test]
async fn from_an_empty_cluster_to_a_tree_of_each_kind() -> Result<()> {
    let cluster = Cluster::builder().nodes(2).start().await?;
    let (admin, namespace) = (cluster.kubeconfig_path(), cluster.namespace("status").await);
    without_an_operator(&cluster, &namespace).await?;

    let bundle = windlass(admin, "crds").output()?.stdout;
    cluster.apply(str::from_utf8(&bundle)?).await?;
    let _operator = cluster.spawn_process(&mut windlass(admin, "run"))?;
    namespace.apply(&format!("{TASK}---{GUARDED_POD}")).await?;
    pools(&cluster, &namespace).await?;
    steps(admin, &namespace).await?;
    rollouts(&cluster, &namespace).await?;
    as_a_tenant(&cluster, &namespace).await
}

async fn without_an_operator(cluster: &Cluster, namespace: &TestNamespace) -> Result<()> {
    let admin = cluster.kubeconfig_path();
    for (args, complaint) in [
        ("", "serves none of the operator's kinds"),
        ("nr/a", "doesn't serve noderollouts.navarchos.pusher.com"),
        (
            "pods",
            "\"pods\" is none of the operator's kinds: pools, checkouts",
        ),
        ("pool/a/b", "expected KIND, KIND/NAME or KIND NAME"),
        ("pool/a -A", "across all namespaces"),
        ("--context nowhere", "nowhere"),
    ] {
        let (code, text) = status(admin, args);
        assert!(
            code == 1 && text.lines().count() == 1 && text.contains(complaint),
            "{args}: {text}"
        );
    }

    // Only one kind, and with a schema that lets anything in.
    let mut crd = json!(Pool::crd());
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    cluster.apply(&crd.to_string()).await?;
    assert_eq!(
        status(admin, ""),
        (0, "No resources found in the namespace default.\n".into())
    );
    assert_eq!(
        status(admin, "pool/a"),
        (
            1,
            "windlass: there is no Pool named a in the namespace default\n".into()
        )
    );
    namespace.apply(POOL).await?;
    namespace
        .apply(
            &POOL
                .replace("cache", "broken")
                .replace("{matchLabels: {a: b}}", "7"),
        )
        .await?;
    let expected = [
        "pool/broken in status-…  Unknown  doesn't decode…",
        "pool/cache in status-…  Pending  0 of 1 spares available: the operator hasn't seen…",
    ];
    until_it_shows(admin, "-A", 0, &expected).await?;
    namespace
        .api::<Pool>()
        .delete("broken", &DeleteParams::default())
        .await?;
    Ok(())
}

async fn pools(cluster: &Cluster, namespace: &TestNamespace) -> Result<()> {
    let (admin, here) = (cluster.kubeconfig_path(), namespace.name());
    cluster
        .apply(&PICKY_CHECKOUT.replace("POOLS", here))
        .await?;
    let expected = [
        "pool/cache  Ready  1 of 1 spares available",
        "├─ spare cache-…  Ready",
        "└─ checkout/picky in default  InProgress  claim picky from pool status-…/cache: …nodeSelector…",
    ];
    for target in [
        "pools",
        "Pool/cache",
        "pools.pvpool.puppet.com cache",
        "pool.v1alpha1.pvpool.puppet.com",
    ] {
        until_it_shows(admin, &format!("{target} -n {here}"), 0, &expected).await?;
    }
    let tree: Value =
        serde_json::from_str(&status(admin, &format!("pool/cache -n {here} -o json")).1)?;
    let waiting = &tree["children"][1];
    assert_eq!(
        json!([tree["state"], waiting["kind"], waiting["namespace"]]),
        json!(["Ready", "Checkout", "default"])
    );

    let watch = cluster.spawn_process(&mut windlass(admin, "status checkout/picky --watch"))?;
    until_it_prints(&watch, "checkout/picky  InProgress").await?;
    let checkouts = Api::<Checkout>::default_namespaced(cluster.client());
    let patch = Patch::Merge(json!({ "spec": { "nodeSelector": null } }));
    checkouts
        .patch("picky", &PatchParams::default(), &patch)
        .await?;
    until_it_prints(&watch, "checkout/picky  Ready").await?;
    checkouts.delete("picky", &DeleteParams::default()).await?;
    until_it_prints(&watch, "checkout/picky  Deleted\n").await?;
    let output = watch.output();
    assert!(
        output
            .lines()
            .zip(output.lines().skip(1))
            .all(|(a, b)| a != b),
        "{output}"
    );
    until_it_shows(
        admin,
        &format!("pools -n {here}"),
        0,
        &[expected[0], "└─ spare cache-…  Ready"],
    )
    .await
}

async fn steps(admin: &Path, namespace: &TestNamespace) -> Result<()> {
    let expected = [
        "task/shop  Stalled  …migrate…",
        "├─ stage init  Complete  1 of 1 steps complete",
        "│  └─ step settings  Complete",
        "├─ tasklet/shop  Stalled  …migrate…",
        "│  └─ stage install  Failed  0 of 2 steps complete",
        "│     ├─ step migrate  Failed  …code 3…",
        "│     └─ step app  Pending",
        "└─ stage preDelete  Pending  runs on deletion",
        "   └─ step farewell  Pending",
    ];
    until_it_shows(admin, &format!("rt -n {}", namespace.name()), 0, &expected).await?;
    // Its account may not create namespaces.
    let expected = [
        "namespace/team  Stalled  …",
        "└─ stage namespace  Failed  0 of 1 steps complete",
        "   └─ step …  Failed  …forbidden…",
    ];
    until_it_shows(admin, &format!("rns -n {}", namespace.name()), 0, &expected).await
}

async fn rollouts(cluster: &Cluster, namespace: &TestNamespace) -> Result<()> {
    let is_running =
        |pod: &k8s_openapi::api::core::v1::Pod| json!(pod.status)["phase"] == "Running";
    windlass_testkit::wait_for(&namespace.api(), "db-0", is_running).await?;
    cluster.apply(ROLLOUT).await?;
    let expected = [
        "noderollout/patch  InProgress  0 of 2 nodes complete: …",
        "├─ nodereplacement/node-1-…  InProgress  node node-1, … pods evicted: …",
        "│  ├─ check capacity  Failed  …db-0 fits on no node…",
        "│  └─ pod db-0  InProgress  …budget db…",
        "└─ nodereplacement/node-2-…  Pending  node node-2: …",
    ];
    until_it_shows(cluster.kubeconfig_path(), "nr patch", 0, &expected).await?;

    let all: Value = serde_json::from_str(&status(cluster.kubeconfig_path(), "-A -o json").1)?;
    let kinds: Vec<_> = all["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tree| &tree["kind"])
        .collect();
    assert_eq!(kinds, ["Pool", "Namespace", "Task", "NodeRollout"]);
    Ok(())
}

async fn as_a_tenant(cluster: &Cluster, namespace: &TestNamespace) -> Result<()> {
    let (tenant, here) = (cluster.kubeconfig_for("tenant", &[])?, namespace.name());
    let rights = "
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant},
  rules: [{apiGroups: [pvpool.puppet.com], resources: ['*'], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant},
  roleRef: {kind: Role, name: tenant}, subjects: [{kind: User, name: tenant}]}";
    namespace.apply(rights).await?;
    namespace
        .apply(
            &PICKY_CHECKOUT
                .replace("POOLS", here)
                .replace("name: cache", "name: absent"),
        )
        .await?;
    let expected = [
        "pool/cache  Ready  1 of 1 spares available",
        "checkout/picky  InProgress  claim picky from pool …/absent: …",
        "Warning: not shown, as you may not list them: namespaces, tasks, tasklets, noderolloutschedules, noderollouts, nodereplacements, persistentvolumeclaims",
    ];
    until_it_shows(&tenant, &format!("-n {here}"), 0, &expected).await?;
    until_it_shows(
        &tenant,
        "-A",
        1,
        &["windlass: pools.pvpool.puppet.com is forbidden: User \"tenant\" cannot list…"],
    )
    .await?;
    let expected = [
        expected[1],
        "windlass: can't watch the checkouts: …forbidden…",
    ];
    until_it_shows(&tenant, &format!("checkouts -n {here} -w"), 1, &expected).await
}
