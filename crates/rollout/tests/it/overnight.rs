//! The controls for a rollout that nobody watches: zones, windows and tolerated failures.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use windlass_api::navarchos::Phase;
use windlass_testkit::lab::overlaid;
use windlass_testkit::{Faults, SharedCluster, Wait};

use crate::{
    big_fleet::{fleet, watch},
    lab::{Lab, OPERATOR, condition, merge, message, operate},
    preview::{self, preview, waves},
    workloads::{bare, is_ready, sim},
};

/// A daily window between these many minutes from now, in a zone that is 5:45 ahead of UTC.
fn window(opens: i64, closes: i64) -> Value {
    let now = Timestamp::now();
    let [start, end] = [opens, closes].map(|minutes| {
        (now + SignedDuration::from_mins(minutes + 345))
            .strftime("%H:%M")
            .to_string()
    });
    json!({ "start": start, "end": end, "timeZone": "Asia/Kathmandu" })
}

async fn add_in_zones(lab: &Lab, nodes: &[(&str, &str)]) -> Result<()> {
    for (node, zone) in nodes {
        lab.cluster
            .add_node(lab.node_options(node).label("zone", *zone))
            .await?;
    }
    Ok(())
}

fn selecting(app: &str) -> Value {
    json!({ "matchLabels": { "app": app } })
}

fn build() -> Value {
    overlaid(
        overlaid(bare(), &sim("run-time", "forever")),
        &json!({ "spec": { "restartPolicy": "Never" } }),
    )
}

#[tokio::test]
async fn a_topology_key_binds_the_nodes_of_other_rollouts_too() -> Result<()> {
    let mut lab = Lab::idle(&[]).await?;
    add_in_zones(&lab, &[("a", "one"), ("b", "two"), ("c", "one")]).await?;
    lab.plug("a").await?;
    lab.roll("zonal", json!({ "nodeSelectors": [lab.selector(&["a"], 0)], "maxUnavailable": 3, "topologyKey": "zone" })).await?;
    lab.roll(
        "plain",
        json!({ "nodeSelectors": [lab.selector(&["b", "c"], 0)], "maxUnavailable": 3 }),
    )
    .await?;
    lab.restart_operator();
    lab.node_says("c", "Completed", "").await?;
    lab.node_says("b", "WaitingForTopology", "zone").await?;
    lab.unplug("a").await?;
    lab.says("plain", "Completed").await?;
    Ok(())
}

#[tokio::test]
async fn outside_its_window_a_rollout_finishes_its_nodes_starts_none_and_holds_up_no_other()
-> Result<()> {
    let lab = Lab::new(&["a", "b", "c"]).await?;
    lab.plug("a").await?;
    lab.roll(
        "r",
        json!({ "nodeSelectors": [lab.selector(&["a", "b"], 9)], "window": window(-60, 60) }),
    )
    .await?;
    lab.plugged("a").await?;
    lab.edit("r", json!({ "window": window(120, 180) })).await?;
    lab.unplug("a").await?;

    let waiting = lab.says("r", "WaitingForWindow").await?;
    let opens = waiting
        .status
        .as_ref()
        .unwrap()
        .next_window_opening
        .as_ref()
        .unwrap()
        .0;
    assert!(
        (115..=120).contains(&Timestamp::now().duration_until(opens).as_mins()),
        "{opens}"
    );
    assert_eq!(lab.completed(&waiting), ["a"]);
    lab.node_says("b", "WaitingForWindow", &opens.to_string())
        .await?;
    lab.roll("low", json!({ "nodeSelectors": [lab.selector(&["c"], 0)] }))
        .await?;
    lab.says("low", "Completed").await?;

    lab.edit("r", json!({ "window": { "timeZone": "Mars/Olympus" } }))
        .await?;
    assert_eq!(
        condition(
            lab.says("r", "InvalidWindow").await?.conditions(),
            "Stalled"
        ),
        "True/InvalidWindow"
    );
    assert_eq!(lab.cordoned().await?, ["a", "c"]);
    lab.edit("r", json!({ "window": window(-60, 60) })).await?;
    assert!(
        lab.says("r", "Completed")
            .await?
            .status
            .unwrap()
            .next_window_opening
            .is_none()
    );
    Ok(())
}

#[tokio::test]
async fn max_failed_tolerates_that_many_and_the_rollout_ends_as_failed_naming_them() -> Result<()> {
    let lab = Lab::new(&["a", "b", "c", "d"]).await?;
    for node in ["a", "c"] {
        lab.pod(&format!("bare-{node}"), node, &bare()).await?;
    }
    lab.roll("r", json!({ "maxFailed": 1 })).await?;
    let stopped = lab.says("r", "NodesFailed").await?;
    assert_eq!(lab.completed(&stopped), ["b"]);
    lab.node_says("d", "RolloutStopped", "").await?;

    lab.edit("r", json!({ "maxFailed": 2 })).await?;
    let ended = lab.says("r", "NodesFailed").await?;
    assert_eq!(
        (ended.phase(), lab.completed(&ended)),
        (Phase::Failed, vec!["b".into(), "d".into()])
    );
    assert!(message(ended.conditions()).starts_with(&format!(
        "failed nodes: {}, {}.",
        lab.n("a"),
        lab.n("c")
    )));
    Ok(())
}

#[tokio::test]
async fn a_reopened_node_that_is_not_ready_counts_against_the_limit() -> Result<()> {
    let lab = Lab::new(&["a", "b", "c", "d"]).await?;
    lab.plug("b").await?;
    lab.plug("c").await?;
    lab.roll("r", json!({ "uncordon": true })).await?;
    lab.plugged("b").await?;
    lab.machine("a").set_ready(false).await?;
    lab.node_says("c", "ReopenedNodesNotReady", "").await?;
    lab.unplug("b").await?;
    lab.node_says("b", "Completed", "").await?;
    let stalled = lab.says("r", "ReopenedNodesNotReady").await?;
    assert!(message(stalled.conditions()).contains(&lab.n("a")));
    assert_eq!(
        condition(stalled.conditions(), "Stalled"),
        "True/ReopenedNodesNotReady"
    );

    lab.edit("r", json!({ "maxUnavailable": 2 })).await?;
    lab.plugged("c").await?;
    lab.node_says("d", "WaitingForSlot", "is 2").await?;
    lab.machine("a").set_ready(true).await?;
    lab.node_says("d", "Completed", "").await?;
    Ok(())
}

#[tokio::test]
async fn wait_for_lets_a_pod_finish_and_ignore_leaves_one_alone() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    for (name, extra) in [("build", build()), ("keeper", bare()), ("web", json!({}))] {
        lab.pod(name, "a", &extra).await?;
    }
    lab.roll(
        "r",
        json!({ "drain": { "waitFor": selecting("build"), "ignore": selecting("keeper") } }),
    )
    .await?;
    windlass_testkit::wait_gone(&lab.pods, "web").await?;
    lab.node_says("a", "Draining", "/build (it is left to finish)")
        .await?;
    lab.settle().await?;
    assert!(is_ready(&lab.pods.get("build").await?));

    merge(&lab.pods, "build", sim("run-time", "1ms")).await?;
    let status = lab.node_says("a", "Completed", "").await?.status.unwrap();
    assert_eq!(
        (status.evicted_pods, &*status.ignored_pods[0].name),
        (vec!["web".into(), "build".into()], "keeper")
    );
    assert!(is_ready(&lab.pods.get("keeper").await?));
    Ok(())
}

#[tokio::test]
async fn a_pod_that_does_not_finish_in_time_fails_the_node_and_keeps_running() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.pod("build", "a", &build()).await?;
    lab.roll(
        "r",
        json!({ "drain": { "waitFor": selecting("build"), "timeoutSeconds": 2 } }),
    )
    .await?;
    lab.node_says("a", "DrainTimedOut", "/build").await?;
    assert!(is_ready(&lab.pods.get("build").await?));
    Ok(())
}

#[tokio::test]
async fn the_preview_honours_all_of_them() -> Result<()> {
    let lab = preview::lab().await;
    add_in_zones(&lab, &[("a", "one"), ("b", "two"), ("c", "one")]).await?;
    lab.pod("keeper", "a", &bare()).await?;
    lab.pod("build", "b", &build()).await?;

    let zonal = json!({ "maxUnavailable": 3, "topologyKey": "zone" });
    let (strict, text) = preview(&lab, &zonal).await?;
    assert_eq!(
        (&*waves(&lab, &strict), strict.stops_at_wave),
        ("a c, b", Some(1)),
        "{text}"
    );
    assert_eq!(
        preview(&lab, &overlaid(zonal, &json!({ "maxFailed": 1 })))
            .await?
            .0
            .stops_at_wave,
        Some(2)
    );
    let (tolerant, text) = preview(&lab, &json!({ "maxFailed": 2 })).await?;
    assert!(
        tolerant.would_block && tolerant.stops_at_wave.is_none() && text.contains("end as Failed"),
        "{text}"
    );

    let spec = json!({ "drain": { "waitFor": selecting("build"), "ignore": selecting("keeper") }, "window": window(120, 180) });
    let (gentle, text) = preview(&lab, &spec).await?;
    assert!(
        !gentle.would_block && text.starts_with("The window is closed"),
        "{text}"
    );
    assert!(
        text.contains("ignore   keeper") && text.contains("build (it is left to finish)"),
        "{text}"
    );
    assert!(
        preview(
            &lab,
            &json!({ "drain": { "waitFor": selecting("keeper"), "force": true } })
        )
        .await?
        .1
        .contains("restartPolicy is Always")
    );
    for (spec, complaint) in [
        (
            json!({ "window": { "start": "01:00", "end": "02:00", "timeZone": "Mars/Olympus" } }),
            "spec.window.timeZone",
        ),
        (json!({ "drain": { "ignore": {} } }), "spec.drain.ignore"),
    ] {
        assert!(
            preview(&lab, &spec)
                .await
                .unwrap_err()
                .to_string()
                .contains(complaint)
        );
    }
    Ok(())
}

#[tokio::test]
async fn sixty_nodes_in_three_zones_roll_one_zone_at_a_time() -> Result<()> {
    let (lab, _turn) = fleet().await;
    // Interleaved, so that the order of the names would mix the zones.
    let zone_of = |node: &str| node[node.len() - 2..].parse::<u32>().unwrap() % 3;
    let names: Vec<_> = (0..60).map(|index| format!("{index:02}")).collect();
    let additions = names.iter().map(|name| {
        lab.cluster.add_node(
            lab.node_options(name)
                .label("zone", zone_of(name).to_string()),
        )
    });
    futures::future::try_join_all(additions).await?;
    lab.roll(
        "zonal",
        json!({ "maxUnavailable": 3, "topologyKey": "zone", "uncordon": true }),
    )
    .await?;

    let _operator: JoinSet<_> = [operate(lab.cluster, Faults::new())].into_iter().collect();
    let (mut order, mut most) = (Vec::new(), 0);
    watch(&lab, 60, |busy| {
        order.extend(busy.iter().map(|node| zone_of(node)));
        order.dedup();
        most = most.max(busy.len());
    })
    .await?;
    assert_eq!((order, most), (vec![0, 1, 2], 3));
    lab.says("zonal", "Completed").await?;
    Ok(())
}

/// Up to a minute of waiting, so on a cluster that no other test needs.
#[tokio::test]
async fn a_closed_window_opens_by_itself() -> Result<()> {
    static CLUSTER: SharedCluster = SharedCluster::new();
    let cluster = CLUSTER
        .get(OPERATOR.builder(), |cluster| OPERATOR.await_rights(cluster))
        .await;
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
