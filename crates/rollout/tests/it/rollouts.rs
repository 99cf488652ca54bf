//! From a spec to drained nodes.

use anyhow::Result;
use k8s_openapi::jiff::civil::DateTime;
use kube::{
    ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;
use windlass_api::navarchos::{NodeRollout, Phase};
use windlass_rollout::marks;
use windlass_testkit::{Fault, Match, Verb, wait_for};

use crate::{
    lab::{API_VERSION, Lab, condition, manifest, merge, message},
    workloads::bare,
};

#[tokio::test]
async fn a_rollout_drains_labels_and_reports_and_then_falls_silent() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    let agent = lab.workload("DaemonSet", "agent", 1, &json!({})).await?[0].name_any();
    lab.pod(
        "web",
        "a",
        &json!({ "spec": { "volumes": [{ "name": "tmp", "emptyDir": {} }] } }),
    )
    .await?;
    let other = Lab::of(lab.cluster, &lab.cluster.namespace("other").await);
    other
        .pod("web", "a", &json!({ "spec": { "nodeName": lab.n("a") } }))
        .await?;
    lab.roll("r", json!({})).await?;

    let rollout = lab.says("r", "Completed").await?;
    let status = json!(rollout.status);
    assert_eq!(
        (&status["phase"], &status["replacementsCreated"]),
        (&json!("Completed"), &json!([lab.n("a")]))
    );
    assert_eq!(
        [
            &status["replacementsCreatedCount"],
            &status["replacementsCompletedCount"]
        ],
        [1, 1]
    );
    assert!(status["completionTimestamp"].is_string());
    assert_eq!(
        condition(rollout.conditions(), "ReplacementsCreated"),
        "True/CreatedNodeReplacements"
    );
    assert_eq!(
        condition(rollout.conditions(), "ReplacementsInProgress"),
        "False/ReplacementsCompleted"
    );

    let replacement = lab.node_says("a", "Completed", "stays cordoned").await?;
    assert_eq!(
        condition(replacement.conditions(), "NodeCordoned"),
        "True/NodeCordoned"
    );
    let mut status = replacement.status.unwrap();
    status.evicted_pods.sort_by_key(String::len);
    assert_eq!(
        status.evicted_pods,
        ["web".to_owned(), format!("{}/web", other.name())]
    );
    assert_eq!(
        (
            status.node_pods_count,
            status.failed_pods_count,
            &status.ignored_pods[0].name
        ),
        (3, 0, &agent)
    );

    lab.settle().await?;
    let node = lab.node("a").await?;
    DateTime::strptime("%Y-%m-%dT%Hh%Mm%Ss", &node.labels()[marks::DRAIN_COMPLETED])?;
    assert!(!node.annotations().contains_key(marks::CORDONED_BY));
    assert_eq!(lab.cordoned().await?, ["a"]);
    assert!(lab.rollouts.get("r").await?.finalizers().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_bad_selection_stalls_before_any_node_is_touched_and_can_be_corrected() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.roll(
        "typo",
        json!({ "nodeNames": [{ "name": lab.n("a") }, { "name": "nowhere" }] }),
    )
    .await?;
    lab.roll(
        "none",
        json!({ "nodeSelectors": [lab.selector(&["z"], 9)] }),
    )
    .await?;
    for (name, text) in [
        ("typo", "no node named nowhere"),
        ("none", "no node matches"),
    ] {
        let rollout = lab.says(name, "ErrorFilteringNodes").await?;
        assert_eq!(
            condition(rollout.conditions(), "Stalled"),
            "True/ErrorFilteringNodes"
        );
        assert_eq!(
            condition(rollout.conditions(), "ReplacementsCreated"),
            "False/ErrorFilteringNodes"
        );
        assert!(message(rollout.conditions()).contains(text) && rollout.phase() == Phase::New);
    }
    lab.settle().await?;
    assert!(
        lab.replacements
            .list(&ListParams::default())
            .await?
            .items
            .is_empty()
    );

    lab.edit("typo", json!({ "nodeNames": [{ "name": lab.n("a") }] }))
        .await?;
    lab.says("typo", "Completed").await?;
    Ok(())
}

#[tokio::test]
async fn nodes_are_resolved_once_and_edits_reach_only_those_that_have_not_started() -> Result<()> {
    let lab = Lab::new(&["a", "b"]).await?;
    lab.plug("a").await?;
    lab.roll("r", json!({})).await?;
    lab.plugged("a").await?;
    let running = lab.says("r", "Progressing").await?;
    assert_eq!(
        condition(running.conditions(), "ReplacementsInProgress"),
        "True/StillProgressing"
    );
    lab.add_nodes(&["late"]).await?;

    let refusal = lab
        .edit("r", json!({ "nodeNames": [{ "name": lab.n("late") }] }))
        .await
        .unwrap_err();
    assert!(
        refusal
            .to_string()
            .contains("immutable once the nodes are resolved"),
        "{refusal}"
    );
    lab.edit("r", json!({ "uncordon": true, "paused": true }))
        .await?;
    lab.node_says("b", "Paused", "").await?;
    lab.unplug("a").await?;
    assert_eq!(lab.completed(&lab.says("r", "Paused").await?), ["a"]);

    lab.edit("r", json!({ "paused": false })).await?;
    assert_eq!(
        lab.completed(&lab.says("r", "Completed").await?),
        ["a", "b"]
    );
    assert_eq!(lab.cordoned().await?, ["a"]);
    Ok(())
}

#[tokio::test]
async fn failed_requests_show_under_the_inherited_reasons() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.roll(
        "warm-up",
        json!({ "nodeSelectors": [lab.selector(&["z"], 0)] }),
    )
    .await?;
    lab.says("warm-up", "ErrorFilteringNodes").await?;
    let refuse = |verb, resource| {
        lab.faults.inject(
            Match::any().verb(verb).resource(resource),
            Fault::Status(403),
        )
    };
    let faults = (
        refuse(Verb::List, "nodes"),
        refuse(Verb::Create, "nodereplacements"),
        refuse(Verb::Patch, "nodes"),
    );
    let no_slot = lab
        .faults
        .inject(Match::writes().resource("leases"), Fault::Status(403));
    lab.roll("r", json!({})).await?;

    for (fault, reason) in [
        (faults.0, "ErrorListingNodes"),
        (faults.1, "ErrorCreatingNodeReplacements"),
    ] {
        assert_eq!(
            condition(
                lab.says("r", reason).await?.conditions(),
                "ReplacementsCreated"
            ),
            format!("False/{reason}")
        );
        fault.release();
    }
    lab.says("r", "ErrorTakingSlot").await?;
    no_slot.release();
    let replacement = lab
        .node_says("a", "ErrorCordoningNode", "can't cordon")
        .await?;
    assert_eq!(
        condition(replacement.conditions(), "NodeCordoned"),
        "False/ErrorCordoningNode"
    );
    faults.2.release();
    lab.says("r", "Completed").await?;
    Ok(())
}

#[tokio::test]
async fn a_replacement_works_on_its_own() -> Result<()> {
    let lab = Lab::new(&["a", "b"]).await?;
    lab.pod("bare", "a", &bare()).await?;
    for (name, spec) in [
        (
            "forced",
            json!({ "nodeName": lab.n("a"), "drain": { "force": true } }),
        ),
        (
            "namesake",
            json!({ "nodeName": lab.n("b"), "nodeUID": "of-an-earlier-node" }),
        ),
        ("typo", json!({ "nodeName": lab.n("z") })),
    ] {
        lab.cluster
            .apply(&manifest("NodeReplacement", name, &spec).to_string())
            .await?;
    }
    assert_eq!(
        lab.node_says("a", "Completed", "")
            .await?
            .status
            .unwrap()
            .evicted_pods,
        ["bare"]
    );
    assert_eq!(
        lab.node_says("b", "NodeGone", "").await?.phase(),
        Phase::Completed
    );
    assert_eq!(
        condition(
            lab.node_says("z", "NodeNotFound", "").await?.conditions(),
            "Stalled"
        ),
        "True/NodeNotFound"
    );
    assert_eq!(lab.cordoned().await?, ["a"]);
    Ok(())
}

#[tokio::test]
async fn a_blocked_drain_names_the_pod_and_budget_and_is_quiet() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.pod("db", "a", &json!({})).await?;
    lab.budget("quorum", "db", 1).await?;
    lab.roll("r", json!({})).await?;
    let status = lab
        .node_says("a", "DrainBlocked", "budget quorum")
        .await?
        .status
        .unwrap();
    assert_eq!(
        json!(status.failed_pods),
        json!([{ "name": "db", "reason": "budget quorum allows no disruption" }])
    );
    wait_for(&lab.rollouts, "r", |rollout| {
        message(rollout.conditions()).contains("/db (budget quorum")
    })
    .await?;
    lab.settle().await?;

    lab.budget("quorum", "db", 0).await?;
    assert_eq!(
        lab.node_says("a", "Completed", "")
            .await?
            .status
            .unwrap()
            .failed_pods_count,
        0
    );
    Ok(())
}

#[tokio::test]
async fn a_forged_owner_gets_nothing_handed_down() -> Result<()> {
    let lab = Lab::new(&["a", "b"]).await?;
    let spec = json!({ "nodeSelectors": [lab.selector(&["a"], 0)], "paused": true, "afterDrain": lab.after_drain(&json!({})) });
    lab.roll("r", spec).await?;
    let mut forged = manifest(
        "NodeReplacement",
        "forged",
        &json!({ "nodeName": lab.n("b") }),
    );
    forged["metadata"]["ownerReferences"] =
        json!([owner_reference(&lab.says("r", "Paused").await?)]);
    lab.cluster.apply(&forged.to_string()).await?;
    lab.edit("r", json!({ "paused": false })).await?;
    assert_eq!(lab.completed(&lab.says("r", "Completed").await?), ["a"]);
    assert!(
        lab.node_says("b", "NotInRollout", "")
            .await?
            .spec
            .procedure
            .after_drain
            .is_none()
    );
    Ok(())
}

fn owner_reference(rollout: &NodeRollout) -> serde_json::Value {
    json!({ "apiVersion": API_VERSION, "kind": "NodeRollout", "name": rollout.name_any(), "uid": rollout.uid(), "controller": true })
}

#[tokio::test]
async fn a_rollout_that_navarchos_began_is_finished_and_not_repeated() -> Result<()> {
    let mut lab = Lab::idle(&["a", "b", "c", "newer"]).await?;
    lab.roll("r", json!({})).await?;
    let params = PatchParams::default();
    let status = json!({ "phase": "InProgress", "replacementsCreated": [lab.n("a"), lab.n("b"), lab.n("c")], "replacementsCreatedCount": 3 });
    let rollout = lab
        .rollouts
        .patch_status("r", &params, &Patch::Merge(json!({ "status": status })))
        .await?;
    for (node, phase) in [("a", "Completed"), ("b", "InProgress"), ("c", "New")] {
        let name = format!("{}-x7k2p", lab.n(node));
        let spec = json!({ "nodeName": lab.n(node), "nodeUID": lab.node(node).await?.uid() });
        lab.cluster
            .apply(&manifest("NodeReplacement", &name, &spec).to_string())
            .await?;
        merge(
            &lab.replacements,
            &name,
            json!({ "metadata": { "ownerReferences": [owner_reference(&rollout)] } }),
        )
        .await?;
        lab.replacements
            .patch_status(
                &name,
                &params,
                &Patch::Merge(json!({ "status": { "phase": phase } })),
            )
            .await?;
    }
    lab.restart_operator();
    assert_eq!(
        lab.completed(&lab.says("r", "Completed").await?),
        ["a", "b", "c"]
    );
    assert_eq!(lab.cordoned().await?, ["b", "c"]);
    assert_eq!(
        lab.replacements
            .list(&ListParams::default())
            .await?
            .items
            .len(),
        3
    );
    Ok(())
}
