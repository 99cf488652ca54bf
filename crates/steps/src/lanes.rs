//! Bounds the requests of all owners together, since each takes a connection with its buffers.
//!
//! An owner always has one lane, so others never stop it. The rest are shared.

use std::{pin::pin, time::Duration};

use tokio::{sync::Semaphore, time::timeout};

/// The most requests of one owner that are under way at once.
pub(crate) const CONCURRENCY: usize = 32;

/// A request that takes longer may hang, as on a dead webhook, and gives up its lane.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) fn shared() -> Semaphore {
    Semaphore::new(CONCURRENCY)
}

/// Those of one owner.
pub(crate) struct Lanes<'a> {
    own: Semaphore,
    shared: &'a Semaphore,
}

impl<'a> Lanes<'a> {
    pub(crate) fn new(shared: &'a Semaphore) -> Self {
        Self {
            own: Semaphore::new(1),
            shared,
        }
    }

    /// `request` is called once a lane is free.
    pub(crate) async fn run<F: Future>(&self, request: impl FnOnce() -> F) -> F::Output {
        let lane = tokio::select! {
            biased;
            lane = self.own.acquire() => lane,
            lane = self.shared.acquire() => lane,
        };
        let mut request = pin!(request());
        let answer = timeout(PATIENCE, &mut request).await;
        drop(lane);
        match answer {
            Ok(answer) => answer,
            Err(_) => request.await,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// When an owner's requests have all ended, if each takes that many milliseconds.
    async fn time_of(shared: &Semaphore, count: usize, each: u64) -> u128 {
        let (lanes, start) = (Lanes::new(shared), Instant::now());
        join_all((0..count).map(|_| lanes.run(|| sleep(Duration::from_millis(each))))).await;
        start.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn owners_share_the_lanes_and_one_that_hangs_stops_no_other() {
        let shared = &shared();
        assert_eq!(time_of(shared, 32, 10).await, 10);
        let both = tokio::join!(time_of(shared, 32, 10), time_of(shared, 32, 10));
        assert_eq!(both, (10, 20));
        let beside_hanging = tokio::join!(time_of(shared, 66, 30_000), time_of(shared, 5, 10));
        assert_eq!(beside_hanging, (31_000, 50));
    }
}
