//! `kubectl delete --cascade=orphan` leaves what a resource made.

use anyhow::Result;
use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::{ResourceExt, api::DeleteParams};
use serde_json::json;
use windlass_testkit::{Faults, wait_for, wait_for_list, wait_gone};

use crate::{
    lab::{Lab, delete, exclusive, job, map, merge, operate, operator_config, says, tasklet, with},
    tasks::task,
};

#[tokio::test]
async fn a_deletion_that_the_operator_missed_leaves_everything_only_if_it_said_so() -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let start = || tokio::spawn(operate(operator_config(cluster), Faults::new()));
    let operator = start();
    let mut labs = Vec::new();
    for params in [
        DeleteParams::orphan(),
        DeleteParams::foreground(),
        DeleteParams::background(),
    ] {
        let lab = Lab::of(cluster, &cluster.namespace("lab").await);
        lab.grant("RoleBinding", "default").await;
        let spec = with(
            task(json!([map("inner")])),
            "spec.init",
            json!([map("outer")]),
        );
        lab.put(&with(spec, "spec.preDelete", json!([map("farewell")])))
            .await?;
        says(&lab.tasks, "t", "Ready", "").await?;
        labs.push((lab, params));
    }
    operator.abort();
    assert!(operator.await.is_err());
    for (lab, params) in &labs {
        lab.tasks.delete("t", params).await?;
        wait_for(&lab.tasks, "t", |task| task.finalizers().len() == 1).await?;
    }

    let operator = start();
    for ((lab, _), left) in labs.iter().zip([&["inner", "outer"][..], &[], &[]]) {
        wait_gone(&lab.tasks, "t").await?;
        assert_eq!(lab.map_names().await?, left);
    }
    // The Tasklet goes on working, and is torn down as usual. No witness is left.
    let lab = &labs[0].0;
    assert_eq!(lab.tasklets.get("t").await?.spec.suspend, Some(false));
    delete(&lab.tasklets, "t").await?;
    wait_for_list(&lab.api::<ControllerRevision>(), <[_]>::is_empty).await?;
    assert_eq!(lab.map_names().await?, ["outer"]);
    operator.abort();
    Ok(())
}

#[tokio::test]
async fn a_witness_that_was_tampered_with_is_put_right() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&tasklet(
        json!({ "install": [map("m")], "preDelete": [job("j", &[])] }),
    ))
    .await?;
    lab.tasklet_says("Ready", "").await?;
    let witnesses = lab.api::<ControllerRevision>();
    let name = wait_for_list(&witnesses, |all| all.len() == 1).await?[0].name_any();
    let is_right = |witness: &ControllerRevision| {
        witness.owner_references().len() == 1 && witness.labels().len() == 1
    };
    for field in ["ownerReferences", "labels"] {
        merge(&witnesses, &name, json!({ "metadata": { field: null } })).await?;
        wait_for(&witnesses, &name, is_right).await?;
    }
    delete(&witnesses, &name).await?;
    wait_for(&witnesses, &name, is_right).await?;

    lab.tasklets.delete("t", &DeleteParams::orphan()).await?;
    wait_gone(&lab.tasklets, "t").await?;
    assert_eq!(
        (lab.map_names().await?, lab.jobs_started()),
        (vec!["m".into()], 0)
    );
    Ok(())
}
