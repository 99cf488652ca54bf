//! What the operator sends when nothing changes.

use std::time::Duration;

use anyhow::{Result, ensure};
use kube::Api;
use serde_json::json;
use windlass_api::navarchos::NodeRollout;
use windlass_conditions::{READY, is_true};
use windlass_testkit::{NodeOptions, Wait, eventually, wait_for};

use crate::{
    Lab, Requests, create,
    operator::Operator,
    pools::Resources,
    requests::LEASES,
    steps::{App, Tasks},
};

const RESYNC: Duration = Duration::from_secs(2);

/// Its requests through two resyncs as the leader, with a pool, checkouts, Tasks and a finished rollout.
pub async fn requests(lab: &Lab) -> Result<Requests> {
    let flags = [
        "--leader-election",
        &format!("--leader-election-namespace={LEASES}"),
        &format!("--sync-period={}s", RESYNC.as_secs()),
    ];
    let operator = lab.operator(&flags).await?;
    let (client, namespace) = (lab.cluster.client(), lab.cluster.namespace("settled").await);

    lab.cluster.add_node(NodeOptions::new("drained")).await?;
    let rollouts = Api::<NodeRollout>::all(client.clone());
    let spec = json!({"nodeNames": [{"name": "drained"}]});
    create(
        &rollouts,
        json!({"metadata": {"name": "done"}, "spec": spec}),
    )
    .await?;
    wait_for(&rollouts, "done", |r| is_true(r.conditions(), READY)).await?;
    let pool = Resources::new(&client, namespace.name());
    pool.create_pool(5, None).await?;
    (pool.check_out((0..5).map(|index| format!("taken-{index}")))).await?;
    let app = App::of(10).with_deployments(2, 1).between_jobs();
    Tasks::new(&client, &namespace)
        .await?
        .install(app, 2)
        .await?;
    pool.settle(Wait::new(), 5, 5).await?;

    // The first lets finalizers and Events, which trail the statuses, go out.
    await_resync(&operator).await?;
    let before = lab.requests().await?;
    await_resync(&operator).await?;
    await_resync(&operator).await?;
    Ok(lab.requests().await? - before)
}

/// Waits out a period, and makes sure that it brought reconciles.
async fn await_resync(operator: &Operator) -> Result<()> {
    let reconciles = || operator.metric("windlass_reconciles_total", "controller=\"task\"");
    let before = reconciles().await?;
    tokio::time::sleep(RESYNC).await;
    let has_run = || async {
        ensure!(reconciles().await? > before, "no Task was reconciled");
        Ok(())
    };
    Ok(eventually("a resync", has_run).await?)
}
