//! The operator's memory in a large cluster, beside that of plain reflectors.

use std::{fmt::Debug, fs, pin::pin, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use kube::{
    Api, Client, Resource,
    runtime::{WatchStreamExt, reflector, watcher},
};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};
use windlass_api::{
    paralus::{Task, Tasklet},
    pvpool::Checkout,
};
use windlass_testkit::Wait;

use crate::{
    Lab, create,
    pools::Resources,
    steps::{App, Tasks},
};

/// The cluster's nodes.
pub const NODES: usize = 500;
const TASKS: usize = 200;
const PODS_PER_TASK: usize = 50;
const CHECKOUTS: usize = 1000;
const SPARES: usize = 50;
/// Those of [`reflect`].
const KINDS: usize = 7;

/// The most resident memory that each process ever had, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Peaks {
    /// While it served the checkouts and installed the Tasks, and through the relist.
    pub operator: u64,
    /// Through their first list and the relist.
    pub reflectors: u64,
}

/// Has the operator fill the cluster, then restarts the API server, so that every watch lists again.
///
/// `reflectors` is a program that calls [`reflect`].
pub async fn peaks(lab: &Lab, reflectors: &mut Command) -> Result<Peaks> {
    let operator = lab.operator(&[]).await?;
    let (client, namespace) = (lab.cluster.client(), lab.cluster.namespace("large").await);
    let patient = Wait::new().within(Duration::from_mins(10));
    let pool = Resources::new(&client, namespace.name());
    pool.create_pool(SPARES, None).await?;
    (pool.check_out((0..CHECKOUTS).map(|index| format!("taken-{index}")))).await?;
    pool.settle(patient.clone(), SPARES, CHECKOUTS).await?;
    let app = App::of(5).with_deployments(1, PODS_PER_TASK);
    (Tasks::new(&client, &namespace).await?.install(app, TASKS)).await?;

    let mut reflectors = reflectors
        .env_clear()
        .env("KUBECONFIG", lab.cluster.kubeconfig_path())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut lists = BufReader::new(reflectors.stdout.take().context("no pipe")?).lines();
    let mut await_lists = async || {
        for _ in 0..KINDS {
            let line = tokio::time::timeout(Duration::from_mins(5), lists.next_line()).await;
            line.context("a reflector didn't list")??
                .context("the reflectors ended")?;
        }
        anyhow::Ok(())
    };
    await_lists().await?;
    // A watch can resume after a restart, unless something was written since its last event.
    let label = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "later"}});
    namespace.apply(&label.to_string()).await?;
    lab.cluster.restart_api_server().await?;
    await_lists().await?;

    // The operator can learn of this pod only by the end of its relist.
    let spec = json!({"nodeName": "node-1", "containers": [{"name": "last", "image": "last"}]});
    let last = json!({"metadata": {"name": "last"}, "spec": spec});
    create(&namespace.api::<Pod>(), last).await?;
    let has_relisted = || async {
        let label = "resource=\"pods\",state=\"requested\"";
        let pods = operator.metric("windlass_cluster_resources", label).await?;
        ensure!(
            pods > (TASKS * PODS_PER_TASK) as u64,
            "it knows {pods} pods"
        );
        Ok(())
    };
    patient.eventually("the relist", has_relisted).await?;
    let reads = lab.requests().await?.reads;
    // Resuming takes one request for each kind. A list of the pods alone takes this many pages.
    let pages = (TASKS * PODS_PER_TASK / 100) as u64;
    ensure!(reads >= pages, "{reads} reads are no relist");
    Ok(Peaks {
        operator: peak(&operator.process)?,
        reflectors: peak(&reflectors)?,
    })
}

fn peak(process: &Child) -> Result<u64> {
    let id = process.id().context("the process has ended")?;
    let status = fs::read_to_string(format!("/proc/{id}/status")).context("this needs Linux")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes = line.context("no VmHWM")?.trim_end_matches("kB").trim();
    Ok(kibibytes.parse::<u64>()? * 1024)
}

/// Keeps the objects in reflectors, as kube-rs does by default, and prints a line for each list.
pub async fn reflect() -> Result<()> {
    async fn keep<K>(client: &Client)
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let (_store, writer) = reflector::store();
        let events = watcher(Api::<K>::all(client.clone()), watcher::Config::default());
        let mut events = pin!(events.default_backoff().reflect(writer));
        while let Some(event) = events.next().await {
            if let Ok(watcher::Event::InitDone) = event {
                println!("{}", K::plural(&()));
            }
        }
    }

    let client = &Client::try_default().await?;
    tokio::join!(
        keep::<Node>(client),
        keep::<Pod>(client),
        keep::<Checkout>(client),
        keep::<PersistentVolumeClaim>(client),
        keep::<PersistentVolume>(client),
        keep::<Task>(client),
        keep::<Tasklet>(client),
    );
    Ok(())
}
