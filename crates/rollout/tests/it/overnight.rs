//! The controls for a rollout that nobody watches: zones, windows and tolerated failures.

use anyhow::Result;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use windlass_testkit::lab::overlaid;

use crate::{
    lab::{Lab, condition, merge, message},
    preview,
    preview::{preview, waves},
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
async fn outside_its_window_a_rollout_finishes_its_nodes_and_starts_none() -> Result<()> {
    let lab = Lab::new(&["a", "b"]).await?;
    lab.plug("a").await?;
    lab.roll("r", json!({ "window": window(-60, 60) })).await?;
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

    lab.edit("r", json!({ "window": { "timeZone": "Mars/Olympus" } }))
        .await?;
    assert_eq!(
        condition(
            lab.says("r", "InvalidWindow").await?.conditions(),
            "Stalled"
        ),
        "True/InvalidWindow"
    );
    assert_eq!(lab.cordoned().await?, ["a"]);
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
