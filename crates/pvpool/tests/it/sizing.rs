//! Pools that grow and shrink with demand.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;
use windlass_api::pvpool::Pool;
use windlass_pvpool::{CheckoutState, Demand, PoolReplica, PoolState, Waiter};
use windlass_testkit::{Fault, Match, Verb, storage_class::IMMEDIATE, wait_for};

use crate::{
    lab::{FAULTS, Lab, checkout, draw, pool, with},
    planners::{Kind, effects, now, parse, spare, the_pool},
};

const FILL: u64 = 10;
const QUIET: u64 = 120;

/// A pool of 4 in a world that moves a second at a time.
struct World {
    pool: Arc<Pool>,
    second: u64,
    /// When each spare was made.
    spares: Vec<u64>,
    /// When each waiter came.
    waiters: VecDeque<u64>,
    demand: Demand,
    /// How long each that was served had waited.
    waits: Vec<u64>,
    deleted: usize,
    recheck_after: Option<Duration>,
    waiter: Waiter,
    samples: Vec<[PoolReplica; 2]>,
}

fn at(second: u64) -> Timestamp {
    now() + Duration::from_secs(second)
}

impl World {
    fn new(most: Option<u32>) -> Self {
        let mut pool = the_pool(4);
        let spec = &mut Arc::make_mut(&mut pool).spec;
        (spec.max_replicas, spec.scale_down_after_seconds) = (most, QUIET.try_into().ok());
        let mut state = CheckoutState::new(parse(with(checkout("c"), "metadata.namespace", "n")));
        state.pool = Some(pool.clone());
        let mut world = Self {
            pool,
            second: 0,
            spares: Vec::new(),
            waiters: VecDeque::new(),
            demand: Demand::default(),
            waits: Vec::new(),
            deleted: 0,
            recheck_after: None,
            waiter: state.waiter().unwrap(),
            samples: (0..40)
                .map(|index| [Kind::Running, Kind::Available].map(|kind| spare(index, kind)))
                .collect(),
        };
        world.pass(FILL + 1);
        world
    }

    /// Returns the number of spares.
    fn tick(&mut self, arrivals: usize) -> usize {
        self.second += 1;
        let second = self.second;
        if self.spares.iter().any(|made| made + FILL == second) {
            self.demand.record_fill(Duration::from_secs(FILL));
        }
        self.waiters.extend(vec![second; arrivals]);
        while self
            .spares
            .first()
            .is_some_and(|made| made + FILL <= second)
            && let Some(came) = self.waiters.pop_front()
        {
            self.spares.remove(0);
            self.demand.record_request(at(came));
            self.waits.push(second - came);
        }
        let spares = (self.spares.iter().zip(&self.samples))
            .map(|(made, sample)| sample[usize::from(made + FILL <= second)].clone());
        let plan = PoolState::new(self.pool.clone(), spares)
            .with_waiters(vec![self.waiter.clone(); self.waiters.len()])
            .with_demand(self.demand.clone())
            .plan(at(second), &mut StdRng::seed_from_u64(second));
        assert_eq!(plan.status().waiting as usize, self.waiters.len());
        Arc::make_mut(&mut self.pool).status = Some(plan.status());
        self.recheck_after = plan.recheck_after();

        let ((deleted, created), mut indexes) = (effects(plan.actions()), 0..);
        self.spares
            .retain(|_| !deleted.contains(&indexes.next().unwrap()));
        self.spares.extend(vec![second; created]);
        self.deleted += deleted.len();
        self.spares.len()
    }

    /// The sizes that it goes through while nobody comes.
    fn pass(&mut self, seconds: u64) -> Vec<usize> {
        let mut sizes: Vec<_> = (0..seconds).map(|_| self.tick(0)).collect();
        sizes.dedup();
        sizes
    }

    fn longest_wait(&mut self) -> Option<u64> {
        assert_eq!(self.waiters.len(), 0);
        self.waits.drain(..).max()
    }
}

#[test]
fn a_burst_waits_one_fill_time_and_the_next_not_at_all() {
    let mut world = World::new(Some(16));
    assert_eq!(world.tick(12), 4 + 8);
    assert_eq!(world.pass(2 * FILL), [12]);
    assert_eq!(world.longest_wait(), Some(FILL));
    world.tick(12);
    assert_eq!(world.longest_wait(), Some(0));

    assert_eq!(world.pass(QUIET), [12]);
    assert_eq!(world.recheck_after, Some(Duration::from_secs(1)));
    assert_eq!(world.pass(QUIET), [4]);
    assert_eq!((world.deleted, world.recheck_after), (8, None));
    assert_eq!(world.pool.status.as_ref().unwrap().recent_demand, None);
}

#[test]
fn a_pool_never_passes_its_limit_and_without_one_never_grows() {
    for (most, size, fills) in [(None, 4, 9), (Some(4), 4, 9), (Some(16), 16, 3)] {
        let mut world = World::new(most);
        assert_eq!(world.tick(40), size);
        assert_eq!(world.pass(10 * FILL), [size]);
        assert_eq!(world.longest_wait(), Some(fills * FILL));
    }
}

#[test]
fn under_steady_demand_a_pool_settles() {
    let mut world = World::new(Some(32));
    (0..4 * FILL).for_each(|_| _ = world.tick(1));
    world.waits.clear();
    for _ in 0..3 * QUIET {
        assert_eq!(world.tick(1), 11);
    }
    assert_eq!((world.longest_wait(), world.deleted), (Some(0), 0));
}

#[test]
fn under_random_demand_no_spare_is_deleted_and_few_wait() {
    let (mut world, mut rng) = (World::new(Some(32)), StdRng::seed_from_u64(7));
    let mut run = |world: &mut World, rate| {
        (0..4 * QUIET)
            .map(|_| world.tick(usize::from(rng.random_bool(rate))))
            .max()
    };
    assert!(run(&mut world, 0.7) > Some(8));
    let waited = world.waits.iter().filter(|&&wait| wait > 0).count();
    assert!(
        waited * 20 < world.waits.len(),
        "{waited} of {}",
        world.waits.len()
    );
    run(&mut world, 0.1);
    assert!(
        world.spares.len() <= 5,
        "it follows demand down: {:?}",
        world.spares
    );
    assert_eq!(world.deleted, 0);
}

#[test]
fn a_restart_neither_shrinks_a_pool_early_nor_keeps_it_large() {
    let mut world = World::new(Some(16));
    world.tick(12);
    world.pass(2 * FILL);
    world.demand = Demand::default();
    assert_eq!(world.pass(QUIET - 2 * FILL), [12]);
    assert_eq!(world.pass(1), [4]);
}

#[test]
fn a_peak_in_the_future_is_ignored() {
    let mut world = World::new(Some(16));
    let forged = json!({ "spares": 16, "peakAt": at(100_000).to_string() });
    world.pool = parse(with(json!(*world.pool), "status.recentDemand", forged));
    assert_eq!(world.pass(1), [4]);
}

#[tokio::test]
async fn every_waiter_has_a_spare_filling_at_once_and_the_pool_shrinks_back() -> Result<()> {
    let lab = Lab::new().await;
    let growing = with(pool(1, IMMEDIATE), "spec.maxReplicas", 5);
    assert!(
        lab.put(&with(growing.clone(), "spec.replicas", 6))
            .await
            .is_err()
    );
    lab.fill(&growing).await?;
    // No further spare becomes available.
    let marking = Match::writes()
        .namespace(lab.name())
        .resource("persistentvolumeclaims")
        .verb(Verb::Patch);
    let is_spare = |request: &windlass_testkit::RecordedRequest| {
        request
            .name
            .as_ref()
            .is_some_and(|name| name.starts_with("p-"))
    };
    let slow = FAULTS.inject(marking.when(is_spare), Fault::Status(409));
    let names = ["a", "b", "c", "d"];
    for name in names {
        lab.put(&if name < "c" {
            checkout(name)
        } else {
            draw(name, IMMEDIATE)
        })
        .await?;
    }
    let has = |waiting, spares| {
        move |pool: &Pool| {
            pool.status
                .as_ref()
                .is_some_and(|s| (s.waiting, s.replicas) == (waiting, spares))
        }
    };
    wait_for(&lab.pools, "p", has(3, 1 + 3)).await?;
    slow.release();
    for name in names {
        lab.bound(name).await?;
    }
    let is_grown = |pool: &Pool| json!(pool.status)["recentDemand"]["spares"].as_u64() > Some(1);
    wait_for(&lab.pools, "p", is_grown).await?;
    lab.put(&with(growing, "spec.scaleDownAfterSeconds", 1))
        .await?;
    wait_for(&lab.pools, "p", has(0, 1)).await?;
    lab.settled().await.map(drop)
}
