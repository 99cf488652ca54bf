//! The request counts of the benchmarks, at a size that suits a test. Times are never asserted.

use std::{path::Path, time::Duration};

use anyhow::Result;
use windlass_bench::{
    Lab, drain, fleet,
    pools::{self, Binder, Form, Side},
    settled,
    steps::{self, App},
};
use windlass_testkit::Cluster;

async fn lab() -> Result<Lab> {
    let operator = Path::new(env!("CARGO_BIN_EXE_windlass"));
    Lab::start(Cluster::builder(), operator).await
}

fn writes(sample: windlass_bench::Sample) -> u64 {
    sample.requests.unwrap().writes
}

#[tokio::test]
async fn a_checkout_takes_at_most_ten_writes_and_a_drain_does_not_poll() -> Result<()> {
    let lab = lab().await?;
    let floor = pools::burst(&lab, Side::Floor(Form::Checkout), 5, Binder::Fast).await?;
    assert_eq!(writes(floor.fill), 5, "the count is exact");

    let burst = pools::burst(&lab, Side::Windlass(Form::Checkout), 40, Binder::Fast).await?;
    let refill = 2 * 40;
    let most = 10 * 40 + refill + allowance(burst.refilled);
    assert!(
        (8 * 40..=most).contains(&writes(burst.refilled)),
        "{burst:?}"
    );
    let most = refill + allowance(burst.fill);
    assert!((refill..=most).contains(&writes(burst.fill)), "{burst:?}");
    assert!(burst.refilled.requests.unwrap().reads < 40, "{burst:?}");

    // The claim, the swap, its Event and the deletion of the emptied spare, with room for a conflict.
    let drawn = pools::burst(&lab, Side::Windlass(Form::Claim), 20, Binder::Fast)
        .await?
        .refilled;
    let most = (5 + 2) * 20 + allowance(drawn);
    assert!((5 * 20..=most).contains(&writes(drawn)), "{drawn:?}");

    let floor = pools::burst(&lab, Side::Floor(Form::Claim), 5, Binder::Fast).await?;
    assert_eq!(writes(floor.refilled), 4 * 5);

    let drained = drain::drain(&lab, drain::Side::Windlass, 1).await?;
    assert!((6..=45).contains(&writes(drained)), "{drained:?}");
    Ok(())
}

/// A pool writes its status at most ten times a second, and a few times as it starts and ends.
fn allowance(sample: windlass_bench::Sample) -> u64 {
    10 * (sample.time.as_secs() + 2)
}

#[tokio::test]
async fn an_install_writes_each_object_once_and_a_settled_operator_nothing() -> Result<()> {
    let lab = lab().await?;
    for tasks in [1, 10] {
        let release = steps::by_windlass(&lab, App::of(20), tasks).await?;
        let (sent, tasks) = (release.install.requests.unwrap(), tasks as u64);
        assert!((20 * tasks..=40 * tasks).contains(&sent.writes), "{sent:?}");
        assert!(sent.reads <= 10, "{sent:?}");
        assert!(writes(release.change) <= 12, "{release:?}");
        lab.clear().await?;
    }

    // The release's own writes don't grow with its objects.
    let release = steps::by_command(&lab, App::of(100)).await?;
    assert!(
        (100..=115).contains(&writes(release.install)),
        "{release:?}"
    );
    assert!(writes(release.change) <= 12, "{release:?}");
    lab.clear().await?;
    assert_eq!(settled::requests(&lab).await?.total(), 0);
    Ok(())
}

#[tokio::test]
async fn a_rollout_takes_a_fixed_number_of_requests_for_each_node() -> Result<()> {
    let builder = Cluster::builder().node_monitor_grace_period(Duration::from_hours(1));
    let lab = Lab::start(builder, Path::new(env!("CARGO_BIN_EXE_windlass"))).await?;
    let (_, sample) = fleet::roll_out(&lab, 40).await?;
    let sent = sample.requests.unwrap();
    assert!((10 * 40..=24 * 40).contains(&sent.writes), "{sent:?}");
    assert!(sent.reads <= 12 * 40, "{sent:?}");
    Ok(())
}
