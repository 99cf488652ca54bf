//! The API server goes away under a working operator.

use std::time::Duration;

use anyhow::Result;

use crate::{
    site::{self, Operator},
    work::{JOBS, Work},
};

/// Longer than a request's time limit, and than the longest backoff of a watch or a failed reconcile.
const OUTAGE: Duration = Duration::from_secs(35);

#[tokio::test]
async fn after_a_long_outage_the_same_process_finishes_all_work() -> Result<()> {
    // Or the simulated nodes, which are cut off as well, would count as lost.
    let builder = site::builder().node_monitor_grace_period(Duration::from_mins(10));
    let cluster = builder.start().await?;
    let (mut operator, work) = (Operator::start(&cluster).await?, Work::new(&cluster));
    operator.vouch(work.go_halfway().await)?;

    work.end_jobs(|_, _| true).await?;
    cluster.stop_api_server();
    tokio::time::sleep(OUTAGE).await;
    cluster.resume().await?;
    // It would come back by itself, but only after a backoff of up to another minute.
    cluster.restart_controller_manager()?;

    operator.vouch(work.finish().await)?;
    work.check_jobs(&JOBS)
}
