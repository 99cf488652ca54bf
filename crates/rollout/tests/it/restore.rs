//! Restores from backup: new UIDs, and no status, owner references or finished Jobs.

mod crashes;

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use windlass_api::navarchos::{NodeReplacement, NodeRollout, Phase};
use windlass_rollout::marks;
use windlass_testkit::{Wait, lab::overlaid, wait_for, wait_for_list};

use crate::{
    lab::{Lab, delete, manifest, merge, wipe},
    workloads::{is_ready, sim},
};

struct Backup {
    rollouts: Vec<NodeRollout>,
    replacements: Vec<NodeReplacement>,
}

impl Backup {
    async fn take(lab: &Lab) -> Result<Self> {
        Ok(Self {
            rollouts: lab.rollouts.list(&ListParams::default()).await?.items,
            replacements: lab.replacements.list(&ListParams::default()).await?.items,
        })
    }
}

/// Takes a backup once the operator is idle, and then loses the operator and all that the backup has.
async fn disaster(lab: &mut Lab) -> Result<Backup> {
    lab.settle().await?;
    lab.stop_operator();
    let backup = Backup::take(lab).await?;
    wipe(&lab.replacements).await?;
    wipe(&lab.rollouts).await?;
    Ok(backup)
}

async fn restore<K: Clone + std::fmt::Debug + Serialize + DeserializeOwned>(
    api: &Api<K>,
    objects: &[K],
) -> Result<()> {
    for object in objects {
        let mut object = json!(object);
        let fields = object["metadata"].as_object_mut().unwrap();
        fields.retain(|key, _| matches!(&**key, "name" | "labels" | "annotations" | "finalizers"));
        object.as_object_mut().unwrap().remove("status");
        api.create(&PostParams::default(), &serde_json::from_value(object)?)
            .await?;
    }
    Ok(())
}

async fn await_adoption(lab: &Lab, count: usize) -> Result<()> {
    let uid = lab.rollouts.get("r").await?.uid().unwrap();
    let is_owned =
        |one: &NodeReplacement| one.owner_references().iter().any(|owner| owner.uid == uid);
    let are_owned = |all: &[NodeReplacement]| all.len() == count && all.iter().all(is_owned);
    patiently().for_list(&lab.replacements, are_owned).await?;
    Ok(())
}

/// For work on a hundred nodes, beside other tests.
fn patiently() -> Wait {
    Wait::new().within(Duration::from_mins(5))
}

async fn job_count(lab: &Lab) -> Result<usize> {
    Ok(lab.jobs.list(&ListParams::default()).await?.items.len())
}

#[tokio::test]
async fn a_rollout_resumes_in_either_order_and_again_after_it_is_completed() -> Result<()> {
    let mut lab = Lab::new(&["a", "b", "c"]).await?;
    lab.patch_nodes(&json!({})).await?;
    lab.end_job("0").await?;
    let running = lab.job_pod().await?;
    lab.pod("newcomer", "a", &json!({})).await?;

    // The rollout comes first, and long enough before the others to make a new replacement for c.
    let backup = disaster(&mut lab).await?;
    wait_for_list(&lab.jobs, |jobs| jobs.len() == 1).await?;
    lab.restart_operator();
    restore(&lab.rollouts, &backup.rollouts).await?;
    assert_eq!(lab.completed(&lab.says("r", "Restoring").await?), ["a"]);
    lab.node_says("c", "RolloutIncomplete", "").await?;
    assert_eq!(lab.cordoned().await?, ["b"]);
    restore(&lab.replacements, &backup.replacements).await?;
    await_adoption(&lab, 3).await?;

    // The replacements come first, and after b's cordon was given up.
    let backup = disaster(&mut lab).await?;
    lab.restart_operator();
    wait_for(&lab.nodes, &lab.n("b"), |node| {
        !node.annotations().contains_key(marks::CORDONED_BY)
    })
    .await?;
    restore(&lab.replacements, &backup.replacements).await?;
    assert_eq!(lab.job_pod().await?.uid(), running.uid());
    lab.end_job("0").await?;
    lab.node_says("b", "Completed", "reopened").await?;
    lab.node_says("c", "NotInRollout", "restored").await?;
    restore(&lab.rollouts, &backup.rollouts).await?;
    lab.end_job("0").await?;
    let done = lab.says("r", "Completed").await?;
    assert_eq!(
        (lab.completed(&done).join(" "), job_count(&lab).await?),
        ("a b c".into(), 2)
    );

    let backup = disaster(&mut lab).await?;
    restore(&lab.rollouts, &backup.rollouts).await?;
    restore(&lab.replacements, &backup.replacements).await?;
    lab.restart_operator();
    let [before, after] =
        [done, lab.says("r", "Completed").await?].map(|rollout| rollout.status.unwrap());
    assert_eq!(
        (after.completion_timestamp, after.replacements_completed),
        (before.completion_timestamp, before.replacements_completed)
    );
    await_adoption(&lab, 3).await?;
    assert!(
        lab.faults
            .writes()
            .iter()
            .all(|write| write.resource != "nodes")
    );
    assert!(is_ready(&lab.pods.get("newcomer").await?));
    Ok(())
}

#[tokio::test]
async fn nodes_that_register_anew_are_found_by_name_and_a_lost_result_is_not_guessed() -> Result<()>
{
    let mut lab = Lab::new(&["a", "b", "c"]).await?;
    lab.patch_nodes(&json!({ "maxFailed": 1 })).await?;
    lab.end_job("1").await?;
    lab.job_pod().await?;
    let backup = disaster(&mut lab).await?;
    wipe(&lab.jobs).await?;
    wait_for_list(&lab.pods, <[_]>::is_empty).await?;
    for node in ["a", "b", "c"] {
        lab.machine(node).remove().await?;
    }

    lab.restart_operator();
    restore(&lab.replacements, &backup.replacements).await?;
    restore(&lab.rollouts, &backup.rollouts).await?;
    lab.says("r", "Restoring").await?;
    lab.node_says("b", "Restoring", "yet to be restored")
        .await?;
    lab.add_nodes(&["a", "b", "c"]).await?;
    assert_eq!(
        lab.node_says("a", "JobFailed", "exit code 1")
            .await?
            .phase(),
        Phase::Failed
    );
    let unknown = lab.node_says("b", "JobNotRestored", "").await?;
    lab.says("r", "JobNotRestored").await?;
    lab.node_says("c", "WaitingForSlot", "").await?;
    assert_eq!(
        (lab.cordoned().await?.join(" "), job_count(&lab).await?),
        ("a b".into(), 0)
    );

    delete(&lab.replacements, &unknown.name_any()).await?;
    lab.end_job("0").await?;
    lab.end_job("0").await?;
    assert_eq!(
        lab.completed(&lab.says("r", "NodesFailed").await?),
        ["b", "c"]
    );
    assert_eq!(lab.cordoned().await?, ["a"]);
    Ok(())
}

#[tokio::test]
async fn the_recovery_gate_waits_for_a_workload_that_is_restored_later() -> Result<()> {
    let mut lab = Lab::new(&["a"]).await?;
    lab.workload("Deployment", "web", 1, &json!({})).await?;
    let spec = json!({ "nodeName": lab.n("a"), "recovery": { "minHealthySeconds": 0 } });
    lab.cluster
        .apply(&manifest("NodeReplacement", "lone", &spec).to_string())
        .await?;
    lab.node_says("a", "Recovering", "/web (0 of 1").await?;
    let (backup, deployments) = (disaster(&mut lab).await?, lab.api::<Deployment>());
    let web = deployments.get("web").await?;
    delete(&deployments, "web").await?;
    wait_for_list(&lab.pods, <[_]>::is_empty).await?;

    restore(&lab.replacements, &backup.replacements).await?;
    lab.restart_operator();
    lab.node_says("a", "Recovering", "/web (it is yet to be restored)")
        .await?;
    restore(&deployments, &[web]).await?;
    lab.node_says("a", "Recovering", "/web (0 of 1").await?;
    lab.add_nodes(&["b"]).await?;
    lab.node_says("a", "Completed", "").await?;
    Ok(())
}

#[tokio::test]
async fn a_namesake_or_a_copy_starts_afresh_and_gets_no_restored_replacement() -> Result<()> {
    let mut lab = Lab::new(&["a"]).await?;
    lab.roll("r", json!({ "uncordon": true })).await?;
    lab.says("r", "Completed").await?;
    let backup = disaster(&mut lab).await?;
    restore(&lab.replacements, &backup.replacements).await?;
    lab.roll("r", json!({ "paused": true })).await?;
    let mut copies = vec![backup.rollouts[0].clone(); 2];
    for (copy, name) in copies.iter_mut().zip(["copy", "forged"]) {
        (copy.metadata.name, copy.spec.procedure.paused) = (Some(name.into()), true);
    }
    let checkpoint = copies[1]
        .annotations_mut()
        .get_mut(marks::CHECKPOINT)
        .unwrap();
    *checkpoint = overlaid(checkpoint.parse::<Value>()?, &json!({ "name": "forged" })).to_string();
    restore(&lab.rollouts, &copies).await?;

    lab.restart_operator();
    for name in ["r", "copy"] {
        assert!(lab.completed(&lab.says(name, "Paused").await?).is_empty());
    }
    lab.says("forged", "Completed").await?;
    let restored = lab.node_says("a", "Completed", "").await?.name_any();
    lab.settle().await?;
    assert!(
        lab.replacements
            .get(&restored)
            .await?
            .owner_references()
            .is_empty()
    );
    Ok(())
}

#[tokio::test]
async fn a_restored_rollout_starts_nothing_anew_without_a_retry() -> Result<()> {
    let mut lab = Lab::new(&["a"]).await?;
    lab.plug("a").await?;
    lab.roll("r", json!({})).await?;
    lab.roll(
        "unmatched",
        json!({ "nodeSelectors": [lab.selector(&["late"], 9)] }),
    )
    .await?;
    lab.plugged("a").await?;
    let backup = disaster(&mut lab).await?;
    lab.add_nodes(&["late"]).await?;
    lab.unplug("a").await?;
    restore(&lab.rollouts, &backup.rollouts).await?;
    lab.restart_operator();
    lab.says("unmatched", "ErrorFilteringNodes").await?;
    lab.says("r", "Restoring").await?;

    merge(
        &lab.rollouts,
        "r",
        json!({ "metadata": { "annotations": { marks::RETRY: "1" } } }),
    )
    .await?;
    assert_eq!(lab.completed(&lab.says("r", "Completed").await?), ["a"]);
    assert_eq!(lab.cordoned().await?, ["a"]);
    Ok(())
}

#[tokio::test]
async fn what_the_first_release_stored_gets_its_marks_on_first_sight() -> Result<()> {
    let mut lab = Lab::new(&["a"]).await?;
    lab.patch_nodes(&json!({})).await?;
    let job = lab.job_pod().await?.owner_references()[0].name.clone();
    lab.settle().await?;
    lab.stop_operator();
    let replacement = lab.node_says("a", "RunningJob", "").await?;
    let (name, params) = (replacement.name_any(), PatchParams::default());
    let unmarked = json!({ "metadata": { "annotations": { marks::CHECKPOINT: null, marks::UNVERIFIED_JOB: null } } });
    let no_uid = Patch::Merge(json!({ "status": { "observedUID": null } }));
    merge(&lab.rollouts, "r", unmarked.clone()).await?;
    merge(&lab.replacements, &name, unmarked.clone()).await?;
    merge(&lab.nodes, &lab.n("a"), unmarked).await?;
    lab.rollouts.patch_status("r", &params, &no_uid).await?;
    lab.replacements
        .patch_status(&name, &params, &no_uid)
        .await?;
    let owned =
        json!({ "annotations": null, "ownerReferences": [replacement.controller_owner_ref(&())] });
    merge(&lab.jobs, &job, json!({ "metadata": owned })).await?;

    lab.restart_operator();
    wait_for(&lab.jobs, &job, |job| job.owner_references().is_empty()).await?;
    wait_for(&lab.nodes, &lab.n("a"), |node| {
        node.annotations().contains_key(marks::UNVERIFIED_JOB)
    })
    .await?;
    let backup = disaster(&mut lab).await?;
    restore(&lab.replacements, &backup.replacements).await?;
    restore(&lab.rollouts, &backup.rollouts).await?;
    lab.restart_operator();
    lab.node_says("a", "RunningJob", &job).await?;
    lab.end_job("0").await?;
    lab.says("r", "Completed").await?;
    assert_eq!(job_count(&lab).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_large_rollout_is_seldom_written_and_still_drains_no_node_twice() -> Result<()> {
    let names: Vec<_> = (0..101).map(|index| format!("n{index:03}")).collect();
    let mut lab = Lab::new(&names.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    let slow = sim("stuck-terminating", "true");
    lab.pod("slow", "n003", &slow).await?;
    lab.roll("r", json!({})).await?;
    lab.node_says("n003", "Draining", "slow").await?;

    let backup = disaster(&mut lab).await?;
    assert_eq!(lab.completed(&backup.rollouts[0]), [""; 0]);
    lab.restart_operator();
    restore(&lab.rollouts, &backup.rollouts).await?;
    lab.says("r", "Restoring").await?;
    // Longer than it waits for the replacements of nodes that hadn't started.
    lab.faults.quiet_for(Duration::from_secs(3)).await?;
    assert!(Backup::take(&lab).await?.replacements.is_empty());
    restore(&lab.replacements, &backup.replacements).await?;
    await_adoption(&lab, 101).await?;

    lab.faults.clear();
    lab.edit("r", json!({ "maxUnavailable": 20 })).await?;
    merge(&lab.pods, "slow", sim("stuck-terminating", "false")).await?;
    let is_done = |rollout: &NodeRollout| rollout.phase() == Phase::Completed;
    let done = patiently().for_object(&lab.rollouts, "r", is_done).await?;
    assert_eq!(lab.completed(&done).len(), 101);
    let writes = lab.faults.writes();
    let to = |resource| {
        writes
            .iter()
            .filter(move |write| write.resource == resource)
    };
    let done = [Some(lab.n("n000")), Some(lab.n("n002"))];
    assert_eq!(to("nodes").find(|write| done.contains(&write.name)), None);
    let stored = to("noderollouts").filter(|write| write.status() == Some(200));
    assert!(stored.count() <= 2 * 20 + 6, "{}", lab.faults.trace());
    Ok(())
}
