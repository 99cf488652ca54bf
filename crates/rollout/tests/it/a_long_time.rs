//! The slowest tests.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::json;
use tokio::task::JoinSet;
use windlass_api::navarchos::{NodeReplacement, Phase};
use windlass_testkit::{Faults, Wait};

use crate::lab::{Lab, cluster, operate};

/// Shows `check` the nodes in progress after every change, until that many replacements are completed.
async fn watch(lab: &Lab, count: usize, mut check: impl FnMut(&[&str])) -> Result<()> {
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
async fn two_overlapping_rollouts_and_two_operators_keep_the_limit_on_sixteen_nodes() -> Result<()>
{
    let lab = Lab::idle(&[]).await?;
    let names: Vec<_> = (0..16).map(|index| format!("{index:02}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    lab.add_nodes(&names).await?;
    lab.workload("Deployment", "web", 4, &json!({})).await?;
    // The stricter one has the last node, so it is active to the end.
    for (name, nodes, limit) in [("wide", &names[..10], 8), ("strict", &names[6..], 4)] {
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
    watch(&lab, 20, |busy| {
        assert!(
            busy.len() <= 4 && BTreeSet::from_iter(busy).len() == busy.len(),
            "{busy:?}"
        );
        most = most.max(busy.len());
    })
    .await?;
    assert_eq!(most, 4);
    for name in ["wide", "strict"] {
        assert_eq!(lab.completed(&lab.says(name, "Completed").await?).len(), 10);
    }
    assert!(lab.cordoned().await?.is_empty());
    Ok(())
}

/// Up to a minute of waiting, so it takes none of the exclusive clusters. No other test has a rollout there.
#[tokio::test]
async fn a_closed_window_opens_by_itself() -> Result<()> {
    let cluster = cluster().await;
    let mut lab = Lab::of(cluster, &cluster.namespace("window").await);
    lab.add_nodes(&["a"]).await?;
    let opens = Timestamp::from_second((Timestamp::now().as_second() + 5) / 60 * 60 + 60)?;
    let [start, end] = [0, 1].map(|hours| {
        (opens + SignedDuration::from_hours(hours))
            .strftime("%H:%M")
            .to_string()
    });
    lab.roll(
        "nightly",
        json!({ "window": { "start": start, "end": end } }),
    )
    .await?;
    lab.restart_operator();
    let done = Wait::new()
        .within(Duration::from_mins(3))
        .for_object(&lab.rollouts, "nightly", |found| {
            found.phase() == Phase::Completed
        })
        .await?;
    assert!(done.status.unwrap().completion_timestamp.unwrap().0 >= opens);
    Ok(())
}
