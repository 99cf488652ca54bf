//! Objects of every kind that are broken or extreme. Each must affect only itself.

mod extremes;
mod limits;
mod samples;
mod undecodable;

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, ensure};
use windlass_testkit::Cluster;

use self::samples::operator_events;
use crate::{
    site::{self, Operator, requests_within},
    work::{JOBS, Work},
};

/// Two resyncs fall into it.
const OBSERVATION: Duration = Duration::from_secs(10);
/// Room for what is tried again with backoff. A loop makes hundreds.
const MOST_REQUESTS: u64 = 60;
const MOST_EVENTS_AN_OBJECT: u64 = 10;
const MOST_MEMORY_MIB: u64 = 400;

/// They share a cluster, since starting one and doing the ordinary work take most of the time.
#[tokio::test]
async fn undecodable_extreme_and_oversized_objects_each_get_an_answer_and_harm_no_other()
-> Result<()> {
    let cluster = &site::builder().start().await?;
    let undecodable = undecodable::create_before_the_start(cluster).await?;
    let mut operator = Operator::start(cluster).await?;
    let checks = tokio::try_join!(
        undecodable::each_gets_an_event(cluster, &undecodable),
        extremes::the_longest_names_work_and_what_fails_forever_says_why(cluster),
        limits::at_a_limit_each_gets_a_status_and_past_it_a_refusal_that_names_it(cluster),
    );
    operator.vouch(checks)?;
    check_harmless(cluster, &mut operator).await
}

/// Checks that ordinary work gets done beside the bad objects, and that they then cost little.
async fn check_harmless(cluster: &Cluster, operator: &mut Operator) -> Result<()> {
    let work = Work::new(cluster);
    operator.vouch(work.go_halfway().await)?;
    operator.vouch(work.finish().await)?;
    work.check_jobs(&JOBS)?;

    let requests = requests_within(cluster, OBSERVATION).await?;
    let mut events = HashMap::<_, u64>::new();
    for event in operator_events(cluster).await? {
        let count = event["series"]["count"].as_u64().unwrap_or(1);
        *events
            .entry(event["regarding"]["uid"].to_string())
            .or_default() += count;
    }
    let (events, memory) = (events.into_values().max(), operator.peak_memory_mib()?);
    let cost = format!("{requests} requests, up to {events:?} Events an object, {memory} MiB");
    println!("{cost}");
    operator.vouch(Ok(()))?;
    ensure!(
        requests <= MOST_REQUESTS
            && events <= Some(MOST_EVENTS_AN_OBJECT)
            && memory <= MOST_MEMORY_MIB,
        cost
    );
    Ok(())
}
