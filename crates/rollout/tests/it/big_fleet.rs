//! Many nodes, on a control plane of their own, under a watch that sees every step.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use tokio::{
    sync::{Mutex, MutexGuard},
    task::JoinSet,
};
use windlass_api::navarchos::{NodeReplacement, Phase};
use windlass_testkit::{Faults, SharedCluster, Wait};

use crate::lab::{Lab, OPERATOR, operate};

pub(crate) async fn fleet() -> (Lab, MutexGuard<'static, ()>) {
    static CLUSTER: SharedCluster = SharedCluster::new();
    static TURN: Mutex<()> = Mutex::const_new(());
    let cluster = CLUSTER
        .get(OPERATOR.builder(), |cluster| OPERATOR.await_rights(cluster))
        .await;
    (
        Lab::of(cluster, &cluster.namespace("fleet").await),
        TURN.lock().await,
    )
}

/// Shows `check` the nodes in progress after every change, until that many replacements are completed.
pub(crate) async fn watch(lab: &Lab, count: usize, mut check: impl FnMut(&[&str])) -> Result<()> {
    let is_done = |all: &[NodeReplacement]| {
        let ours = |phase| {
            all.iter()
                .filter(move |one| one.phase() == phase && one.name_any().starts_with(lab.name()))
        };
        let busy: Vec<_> = ours(Phase::InProgress)
            .map(|one| &*one.spec.node_name)
            .collect();
        check(&busy);
        ours(Phase::Completed).count() == count
    };
    Wait::new()
        .within(Duration::from_mins(5))
        .for_list(&lab.replacements, is_done)
        .await?;
    Ok(())
}

#[tokio::test]
async fn two_overlapping_rollouts_and_two_operators_keep_the_limit_on_fifty_nodes() -> Result<()> {
    let (lab, _turn) = fleet().await;
    let names: Vec<_> = (0..50).map(|index| format!("{index:02}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    lab.add_nodes(&names).await?;
    lab.workload("Deployment", "web", 10, &json!({})).await?;
    // The stricter one has the last node, so it is active to the end.
    for (name, nodes, limit) in [("wide", &names[..30], 8), ("strict", &names[20..], 4)] {
        lab.roll(name, json!({ "nodeSelectors": [lab.selector(nodes, 0)], "maxUnavailable": limit, "uncordon": true, "recovery": { "minHealthySeconds": 0 } })).await?;
    }

    let lagging = Faults::new();
    let _lag = ["nodereplacements", "noderollouts", "nodes"]
        .map(|resource| lagging.delay_watch(resource, Duration::from_millis(300)));
    let _operators: JoinSet<_> = [Faults::new(), lagging.clone()]
        .map(|faults| operate(lab.cluster, faults))
        .into_iter()
        .collect();
    let mut most = 0;
    watch(&lab, 60, |busy| {
        assert!(
            busy.len() <= 4 && BTreeSet::from_iter(busy).len() == busy.len(),
            "{busy:?}"
        );
        most = most.max(busy.len());
    })
    .await?;
    assert_eq!(most, 4);
    for name in ["wide", "strict"] {
        assert_eq!(lab.completed(&lab.says(name, "Completed").await?).len(), 30);
    }
    assert!(lab.cordoned().await?.is_empty());
    Ok(())
}
