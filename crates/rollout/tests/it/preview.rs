//! Previews of rollouts on a live cluster.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use windlass_rollout::preview::{Preview, Snapshot};
use windlass_testkit::{Faults, lab::overlaid};

use crate::{
    lab::{Lab, cluster},
    workloads::{bare, needing},
};

pub(crate) async fn lab() -> Lab {
    let cluster = cluster().await;
    Lab::of(cluster, &cluster.namespace("preview").await)
}

/// The preview of a rollout of all of the lab's nodes, with the lab's prefixes left out of its text.
pub(crate) async fn preview(lab: &Lab, spec: &Value) -> Result<(Preview, String)> {
    let spec = overlaid(
        json!({ "nodeSelectors": [{ "matchLabels": { "lab": lab.name() } }] }),
        spec,
    );
    let faults = Faults::new();
    let snapshot = Snapshot::load(&faults.client(lab.cluster.config())?).await?;
    let preview = snapshot.preview(&serde_json::from_value(spec)?, Timestamp::now())?;
    assert!(faults.writes().is_empty());
    let text = preview
        .to_string()
        .replace(&lab.n(""), "")
        .replace(&format!("{}/", lab.name()), "");
    Ok((preview, text))
}

/// The short names of the nodes of each wave, as in `a b, c`.
pub(crate) fn waves(lab: &Lab, preview: &Preview) -> String {
    let names = preview.waves.iter().map(|wave| {
        wave.nodes
            .iter()
            .map(|node| &*node.name)
            .collect::<Vec<_>>()
            .join(" ")
    });
    names.collect::<Vec<_>>().join(", ").replace(&lab.n(""), "")
}

#[tokio::test]
async fn nodes_that_stay_cordoned_offer_no_room_later() -> Result<()> {
    let lab = lab().await;
    lab.add_nodes(&["a"]).await?;
    lab.workload("StatefulSet", "db", 1, &json!({})).await?;
    lab.add_nodes(&["b"]).await?;

    let (closed, text) = preview(&lab, &json!({})).await?;
    assert_eq!(closed.stops_at_wave, Some(2), "{text}");
    assert!(
        text.contains("evict    db-0 -> b")
            && text.contains("BLOCKED  db-0 (its workload can't recover"),
        "{text}"
    );
    assert!(
        !preview(&lab, &json!({ "recovery": { "disabled": true } }))
            .await?
            .0
            .would_block
    );
    let (reopened, text) = preview(&lab, &json!({ "uncordon": true })).await?;
    assert!(
        !reopened.would_block && waves(&lab, &reopened) == "b, a",
        "{text}"
    );
    Ok(())
}

#[tokio::test]
async fn waves_follow_priority_the_limit_and_enforced_capacity() -> Result<()> {
    let lab = lab().await;
    for node in ["a", "b"] {
        lab.add_node_with_cpu(node, "1").await?;
        lab.pod(
            &format!("on-{node}"),
            node,
            &overlaid(
                needing("1"),
                &json!({ "spec": { "nodeSelector": { "lab": lab.name() } } }),
            ),
        )
        .await?;
    }
    lab.add_node_with_cpu("c", "1").await?;
    let ranked = json!({ "nodeSelectors": [lab.selector(&["a", "b"], 0), lab.selector(&["c"], 1)], "maxUnavailable": 2 });
    let reopening = overlaid(ranked.clone(), &json!({ "uncordon": true }));
    assert_eq!(waves(&lab, &preview(&lab, &reopening).await?.0), "c, a b");

    let enforce = json!({ "capacityCheck": "Enforce" });
    let (one_by_one, text) = preview(&lab, &overlaid(reopening, &enforce)).await?;
    assert_eq!(
        (&*waves(&lab, &one_by_one), one_by_one.would_block),
        ("c, a, b", false),
        "{text}"
    );
    let (stuck, text) = preview(&lab, &overlaid(ranked, &enforce)).await?;
    assert!(
        stuck.stops_at_wave == Some(2)
            && text.contains("Enforce waits for room")
            && text.contains("Wave 3 (not reached)"),
        "{text}"
    );
    Ok(())
}

#[tokio::test]
async fn budgets_refusals_and_what_is_ignored_are_named() -> Result<()> {
    let lab = lab().await;
    lab.add_nodes(&["a"]).await?;
    lab.workload("DaemonSet", "agent", 1, &json!({})).await?;
    for (pod, extra) in [
        ("strict", json!({})),
        ("doubled", json!({})),
        ("loose", json!({})),
        ("bare", bare()),
    ] {
        lab.pod(pod, "a", &extra).await?;
    }
    for (budget, app, min_available) in [
        ("quorum", "strict", 1),
        ("one", "doubled", 0),
        ("two", "doubled", 0),
        ("lax", "loose", 0),
    ] {
        lab.budget(budget, app, min_available).await?;
    }
    let (preview, text) = preview(&lab, &json!({})).await?;
    assert_eq!(preview.waves[0].nodes[0].blockers.len(), 3, "{text}");
    for line in [
        "BLOCKED  strict (budget quorum allows no disruption)",
        "BLOCKED  doubled (budgets one, two overlap",
        "BLOCKED  bare (it has no controller",
        "(it belongs to a DaemonSet)",
    ] {
        assert!(text.contains(line), "{line} in {text}");
    }
    Ok(())
}
