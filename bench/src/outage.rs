//! What a drain of every node costs the workloads, on real containers.

mod tally;

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Namespace, Node, Pod, Service, ServiceAccount},
    discovery::v1::EndpointSlice,
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass_api::navarchos::NodeRollout;
use windlass_conditions::{READY, STALLED, is_true};
use windlass_testkit::Wait;

use self::tally::{Departures, Endpoints};
use crate::{create, observer::Observer, operator::Operator, tools};

/// Each Deployment has a Service. Only `guarded` has a budget, of `minAvailable: 1`.
pub const WORKLOADS: [(&str, usize); 4] = [("lone", 1), ("guarded", 1), ("pair", 2), ("many", 5)];

/// Who drains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// An operator that is running, given a `NodeRollout`.
    Windlass,
    /// `kubectl drain` and `uncordon` on each node in turn. It would wait for `guarded` for ever,
    /// and is told to leave that.
    Kubectl,
}

/// What the workloads went through.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Harm {
    /// For how long each Service had no ready endpoint, in the order of [`WORKLOADS`].
    pub outages: [Duration; 4],
    /// How often each pod that was to be drained had to leave a node, on average.
    pub evictions_per_pod: f64,
}

/// Gives each side so many turns, in a throwaway cluster of three nodes.
pub async fn compare(binary: &Path, kubeconfig: &Path, rounds: u8) -> Result<[Vec<Harm>; 2]> {
    tools::install_crds(kubeconfig).await?;
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        let operator = Operator::start(binary, kubeconfig, &[]).await?;
        ours.push(measure(kubeconfig, Side::Windlass).await?);
        drop(operator);
        theirs.push(measure(kubeconfig, Side::Kubectl).await?);
    }
    Ok([ours, theirs])
}

/// Starts every pod on the first node, and then drains and reopens each node.
pub async fn measure(kubeconfig: &Path, side: Side) -> Result<Harm> {
    let client = Client::try_from(tools::config(kubeconfig).await?)?;
    let namespaces = Api::<Namespace>::all(client.clone());
    let name = create(
        &namespaces,
        json!({"metadata": {"generateName": "outage-"}}),
    )
    .await?
    .name_any();
    let harm = measure_in(&client, kubeconfig, &name, side).await;
    let rollouts = Api::<NodeRollout>::all(client);
    if rollouts.get_opt(&name).await?.is_some() {
        rollouts.delete(&name, &DeleteParams::background()).await?;
    }
    namespaces
        .delete(&name, &DeleteParams::background())
        .await?;
    patient().gone(&namespaces, &name).await?;
    harm
}

fn patient() -> Wait {
    Wait::new().within(Duration::from_mins(5))
}

async fn measure_in(
    client: &Client,
    kubeconfig: &Path,
    namespace: &str,
    side: Side,
) -> Result<Harm> {
    let api = Api::<Node>::all(client.clone());
    let nodes: Vec<_> = api
        .list(&ListParams::default())
        .await?
        .iter()
        .map(ResourceExt::name_any)
        .collect();
    let slices = Api::<EndpointSlice>::namespaced(client.clone(), namespace);
    let endpoints = Observer::start(slices, Endpoints::take_in).await?;
    let all_serve = |seen: &Endpoints| {
        WORKLOADS
            .iter()
            .all(|(name, replicas)| seen.ready(name) == *replicas)
    };
    for node in &nodes[1..] {
        api.cordon(node).await?;
    }
    populate(client, namespace).await?;
    endpoints.until("ready workloads", all_serve).await?;
    for node in &nodes[1..] {
        api.uncordon(node).await?;
    }
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let departures = Observer::start(pods, Departures::take_in).await?;

    let mut drained = WORKLOADS
        .iter()
        .map(|(_, replicas)| replicas)
        .sum::<usize>();
    match side {
        Side::Windlass => roll_out(client, namespace).await?,
        Side::Kubectl => {
            drained -= 1;
            for node in &nodes {
                let flags = ["--ignore-daemonsets", "--pod-selector=app!=guarded"];
                tools::kubectl_in(kubeconfig, &[&["drain", node], &flags[..]].concat()).await?;
                api.uncordon(node).await?;
            }
        }
    }
    departures
        .until("the evictions", |seen| seen.count() >= drained)
        .await?;
    endpoints.until("recovered workloads", all_serve).await?;
    let number = |count: usize| u32::try_from(count).map(f64::from);
    Ok(Harm {
        outages: endpoints.read(|seen| WORKLOADS.map(|(name, _)| seen.outage(name))),
        evictions_per_pod: number(departures.read(Departures::count))? / number(drained)?,
    })
}

/// A new pod is ready two to three seconds after its start.
async fn populate(client: &Client, namespace: &str) -> Result<()> {
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
    patient().for_object(&accounts, "default", |_| true).await?;
    let deployments = Api::<Deployment>::namespaced(client.clone(), namespace);
    let services = Api::<Service>::namespaced(client.clone(), namespace);
    for (name, replicas) in WORKLOADS {
        let (metadata, labels) = (json!({"name": name}), json!({"app": name}));
        let container = json!({
            "name": "web",
            "image": "busybox:stable-musl",
            "command": ["httpd", "-f", "-p", "8080"],
            "readinessProbe": {"tcpSocket": {"port": 8080}, "initialDelaySeconds": 2, "periodSeconds": 1, "timeoutSeconds": 10},
        });
        let pod = json!({"terminationGracePeriodSeconds": 1, "containers": [container]});
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
        create(&deployments, json!({"metadata": metadata, "spec": spec})).await?;
        let spec = json!({"selector": labels, "ports": [{"port": 8080}]});
        create(&services, json!({"metadata": metadata, "spec": spec})).await?;
    }
    let budgets = Api::<PodDisruptionBudget>::namespaced(client.clone(), namespace);
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}});
    create(
        &budgets,
        json!({"metadata": {"name": "guarded"}, "spec": spec}),
    )
    .await?;
    Ok(())
}

async fn roll_out(client: &Client, name: &str) -> Result<()> {
    let rollouts = Api::<NodeRollout>::all(client.clone());
    let spec = json!({"allNodes": true, "uncordon": true, "recovery": {"minHealthySeconds": 1}});
    create(&rollouts, json!({"metadata": {"name": name}, "spec": spec})).await?;
    let has_ended = |rollout: &NodeRollout| {
        [READY, STALLED]
            .iter()
            .any(|end| is_true(rollout.conditions(), end))
    };
    let ended = patient()
        .for_object(&rollouts, name, has_ended)
        .await
        .context("the rollout didn't end")?;
    ensure!(
        is_true(ended.conditions(), READY),
        "{:?}",
        ended.conditions()
    );
    Ok(())
}
