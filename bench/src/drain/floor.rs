//! A bare drain: it evicts the moment that the budget allows it.

use std::pin::pin;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use k8s_openapi::api::{
    core::v1::{Node, Pod},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api,
    api::EvictParams,
    runtime::{WatchStreamExt, watcher},
};

use super::placement::Placement;
use crate::{Lab, observer::Observer};

pub(super) fn allows(budget: &PodDisruptionBudget) -> bool {
    (budget.status.as_ref()).is_some_and(|status| status.disruptions_allowed > 0)
}

pub(super) async fn drain(
    lab: &Lab,
    namespace: &str,
    nodes: &[String],
    placement: &Observer<Placement>,
) -> Result<()> {
    let client = || lab.client.clone();
    let pods = Api::<Pod>::namespaced(client(), namespace);
    let budgets = Api::<PodDisruptionBudget>::namespaced(client(), namespace);
    let mut versions = pin!(watcher(budgets, watcher::Config::default()).applied_objects());
    let mut until = async |is_open| loop {
        let budget = versions.try_next().await?.context("the watch ended")?;
        if allows(&budget) == is_open {
            return anyhow::Ok(());
        }
    };
    for node in nodes {
        Api::<Node>::all(client()).cordon(node).await?;
        for pod in placement.read(|pods| pods.on(node).cloned().collect::<Vec<_>>()) {
            until(true).await?;
            pods.evict(&pod, &EvictParams::default()).await?;
            until(false).await?;
        }
    }
    Ok(())
}
