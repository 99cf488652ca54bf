//! The program on a real control plane, with nothing but its Role.
#![cfg(test)]

use std::{env, fs, path::Path, process::Command, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ConfigMap, Service},
};
use kube::{
    CustomResourceExt, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
    runtime::{Controller, controller::Action, finalizer, watcher},
};
use serde_json::{Value, json};
use website_controller::{Website, plan};
use windlass_conditions::{READY, is_true};
use windlass_runtime::{Connection, check_access, rule};
use windlass_steps::{Marks, Steps};
use windlass_testkit::{
    Cluster, Fault, Faults, Match, Process, Program, SharedCluster, Sweep, TestNamespace,
    eventually, wait_for, wait_for_list, wait_gone,
};

const PROGRAM: &str = env!("CARGO_BIN_EXE_website-controller");
const WEBSITE: &str = include_str!("../website.yaml");
const NAME: &str = "hello";

fn with_crd() -> windlass_testkit::ClusterBuilder {
    Cluster::builder().manifests(json!(Website::crd()).to_string())
}

async fn cluster() -> &'static Cluster {
    static CLUSTER: SharedCluster = SharedCluster::new();
    CLUSTER.get(with_crd(), async |_| ()).await
}

async fn start_program(namespace: &TestNamespace) -> Result<Process> {
    let (cluster, user) = (cluster().await, namespace.name());
    namespace.apply(include_str!("../role.yaml")).await?;
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": { "name": user },
        "roleRef": { "kind": "Role", "name": "website-controller" },
        "subjects": [{ "kind": "User", "name": user }],
    });
    namespace.put(&binding).await?;
    let connection = Connection::new(cluster.config_for(user, &[]))?.confined_to(user.parse()?);
    let rights = [rule("example.com", &["websites"], &["list"])];
    eventually("the role", || check_access(&connection, &rights)).await?;

    let path = cluster.kubeconfig_for(user, &[])?;
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(&path)?)?;
    kubeconfig["contexts"][0]["context"]["namespace"] = user.into();
    fs::write(&path, kubeconfig.to_string())?;
    Ok(cluster.spawn_process(Command::new(PROGRAM).env("KUBECONFIG", path))?)
}

async fn until_ready(namespace: &TestNamespace) -> Result<Website> {
    let is_ready = |site: &Website| {
        site.status.as_ref().is_some_and(|status| {
            status.observed_generation == site.metadata.generation
                && is_true(&status.conditions, READY)
        })
    };
    Ok(wait_for(&namespace.api(), NAME, is_ready).await?)
}

async fn edit<K>(api: kube::Api<K>, patch: Value) -> Result<()>
where
    K: Clone + serde::de::DeserializeOwned + std::fmt::Debug,
{
    let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
    api.patch(NAME, &params, &patch).await?;
    Ok(())
}

async fn delete_and_find_nothing_left(namespace: &TestNamespace) -> Result<()> {
    let sites = namespace.api::<Website>();
    sites.delete(NAME, &DeleteParams::default()).await?;
    wait_gone(&sites, NAME).await?;
    assert!(namespace.api::<ConfigMap>().get_opt(NAME).await?.is_none());
    assert!(namespace.api::<Deployment>().get_opt(NAME).await?.is_none());
    assert!(namespace.api::<Service>().get_opt(NAME).await?.is_none());
    Ok(())
}

#[tokio::test]
async fn the_leader_installs_and_its_successor_repairs_upgrades_and_tears_down() -> Result<()> {
    let namespace = cluster().await.namespace("life").await;
    let mut leader = start_program(&namespace).await?;
    namespace.apply(WEBSITE).await?;
    until_ready(&namespace).await?;
    let successor = start_program(&namespace).await?;
    assert!(leader.terminate().await?.success(), "{}", leader.output());

    let maps = namespace.api::<ConfigMap>();
    edit(maps.clone(), json!({ "data": { "index.html": "defaced" } })).await?;
    wait_for(&maps, NAME, |map| {
        json!(map.data)["index.html"] == "<h1>Hello</h1>"
    })
    .await?;
    let upgrade = json!({ "spec": { "image": "busybox:2" } });
    edit(namespace.api::<Website>(), upgrade).await?;
    let status = until_ready(&namespace).await?.status.unwrap();
    assert_eq!(status.progress.record.job_count, 2);

    delete_and_find_nothing_left(&namespace).await?;
    assert_eq!([leader.output(), successor.output()], ["", ""]);
    Ok(())
}

/// kube's helper calls the reconciler's clean-up once, drops its own finalizer, and never calls it again.
#[tokio::test]
async fn neither_kubes_finalizer_helper_nor_a_conflict_stops_the_steps() -> Result<()> {
    let namespace = cluster().await.namespace("helper").await;
    let faults = Faults::new();
    let statuses = Match::writes().resource("websites/status");
    let held = faults.inject(statuses.once(), Fault::Hold);
    let connection = Connection::with_layer(cluster().await.config(), &faults)?;
    let connection = connection.confined_to(namespace.name().parse()?);
    let sites = namespace.api::<Website>();
    let controller = Controller::new(sites.clone(), watcher::Config::default());
    let marks = Marks::new("example.com", "helper");
    let (controller, steps) = Steps::attach(controller, connection, marks, plan).await?;
    let reconcile = |site, steps: Arc<Steps<Website>>| {
        let sites = sites.clone();
        async move {
            let run = async |event| match event {
                finalizer::Event::Apply(site) | finalizer::Event::Cleanup(site) => {
                    steps.reconcile(&site).await
                }
            };
            finalizer(&sites, "example.com/helper", site, run).await
        }
    };
    let retry = |_, _: &_, _| Action::requeue(Duration::from_millis(100));
    let results = controller.run(reconcile, retry, Arc::new(steps));
    let errors = results.filter_map(async |result| match result {
        Err(kube::runtime::controller::Error::ReconcilerFailed(
            error @ (finalizer::Error::ApplyFailed(_) | finalizer::Error::CleanupFailed(_)),
            _,
        )) => Some(error),
        _ => None,
    });
    let life = async {
        namespace.apply(WEBSITE).await?;
        held.hit().await?;
        let relabel = json!({ "metadata": { "labels": { "a": "b" } } });
        edit(sites.clone(), relabel).await?;
        held.release();
        until_ready(&namespace).await?;
        assert!(faults.writes().iter().any(|it| it.status() == Some(409)));
        delete_and_find_nothing_left(&namespace).await
    };
    let mut errors = Box::pin(errors);
    tokio::select! {
        error = errors.next() => panic!("{error:?}"),
        outcome = life => outcome,
    }
}

#[tokio::test]
async fn a_job_is_released_when_its_website_is_forced_away() -> Result<()> {
    let namespace = cluster().await.namespace("forced").await;
    // Without pods, the Job stays unfinished.
    let quota =
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: '0'}}}";
    namespace.apply(quota).await?;
    let mut program = start_program(&namespace).await?;
    namespace.apply(WEBSITE).await?;
    let jobs = namespace.api::<Job>();
    let held = |count| {
        move |jobs: &[Job]| {
            jobs.iter()
                .filter(|job| !job.finalizers().is_empty())
                .count()
                == count
        }
    };
    wait_for_list(&jobs, held(1)).await?;
    program.terminate().await?;

    let sites = namespace.api::<Website>();
    edit(sites.clone(), json!({ "metadata": { "finalizers": null } })).await?;
    sites.delete(NAME, &DeleteParams::default()).await?;
    let _program = start_program(&namespace).await?;
    wait_for_list(&jobs, held(0)).await?;
    Ok(())
}

#[tokio::test]
async fn it_survives_a_crash_at_any_write() -> Result<()> {
    let cluster = with_crd().start().await?;
    let program = Program::new(&cluster, [PROGRAM])
        .apply(WEBSITE)
        .until("website/hello=Ready".parse()?);
    let report = Sweep::new("website")
        .sample(3, 1)
        .run(&cluster, &program)
        .await?;
    assert!(report.passed.len() > 2, "{report:?}");
    Ok(())
}

#[tokio::test]
async fn the_manual_quotes_the_wiring_and_its_commands_work() -> Result<()> {
    let page = include_str!("../../../docs/steps-in-kube.md");
    let block = |fence| page.split(fence).nth(1)?.split("```").next();
    let wiring = include_str!("../src/main.rs");
    assert!(wiring.lines().count() <= 40);
    assert!(wiring.contains(block("```rust\n").context("there is no code")?));

    let cluster = Cluster::builder().start().await?;
    let programs = [
        Path::new(PROGRAM),
        cluster.kubectl_path().context("no kubectl")?,
    ];
    let folders = programs.map(|program| program.with_file_name(""));
    let inherited: Vec<_> = env::split_paths(&env::var("PATH")?).collect();
    let mut shell = Command::new("bash");
    shell
        .args([
            "-euo",
            "pipefail",
            "-c",
            block("```sh\n").context("there are no commands")?,
        ])
        .env(
            "PATH",
            env::join_paths(folders.into_iter().chain(inherited))?,
        )
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    let mut shell = cluster.spawn_process(&mut shell)?;
    ensure!(shell.wait().await?.success(), "{}", shell.output());
    assert!(shell.output().contains("all steps complete"));
    Ok(())
}

#[tokio::test]
async fn the_plan_never_sees_an_older_resource_than_the_reconciler_has() -> Result<()> {
    let (namespace, faults) = (cluster().await.namespace("stale").await, Faults::new());
    let sites = namespace.api::<Website>();
    namespace.apply(WEBSITE).await?;
    let connection = Connection::with_layer(cluster().await.config(), &faults)?;
    let connection = connection.confined_to(namespace.name().parse()?);
    let controller = Controller::new(sites.clone(), watcher::Config::default());
    let marks = Marks::new("example.com", "stale");
    let (_controller, steps) = Steps::attach(controller, connection, marks, plan).await?;

    let _stale = faults.hold_watch("websites");
    let relabel = json!({ "metadata": { "labels": { "a": "b" } } });
    edit(sites.clone(), relabel).await?;
    let action = steps.reconcile(&sites.get(NAME).await?).await?;
    assert_eq!((action, faults.writes()), (Action::await_change(), vec![]));
    Ok(())
}
