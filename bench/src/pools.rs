//! Filling a pool, and checking volumes out of it.

mod claims;
mod containers;
mod floor;
mod pace;
mod resources;

use std::time::{Duration, Instant};

use anyhow::Result;
pub use claims::Form;
pub use containers::on_containers;
pub use pace::Binder;
use windlass_testkit::Wait;

pub(crate) use self::resources::Resources;
use self::{claims::Claims, floor::Floor, pace::SMALL_POOL};
use crate::{Lab, Sample, observer::Observer, operator::Operator};

/// Who keeps the pool.
#[derive(Clone, Copy, Debug)]
pub enum Side {
    /// The operator, given a Pool.
    Windlass(Form),
    /// A bare client.
    Floor(Form),
}

/// A pool that is filled, and then emptied at once.
#[derive(Clone, Copy, Debug)]
pub struct Burst {
    /// Until every spare is bound.
    pub fill: Sample,
    /// Until every checkout's claim is bound.
    pub bound: Sample,
    /// Until, besides, the emptied spares are gone and as many new ones are bound.
    pub refilled: Sample,
}

enum Keeper {
    Windlass(
        Box<Resources>,
        #[expect(dead_code, reason = "it runs")] Box<Operator>,
    ),
    Floor(Box<Floor>),
}

struct Turn {
    keeper: Keeper,
    claims: Observer<Claims>,
    /// On another client: a watch that ends takes its connection along, which the next checkout would pay for.
    statuses: Resources,
    namespace: String,
    size: usize,
    form: Form,
}

/// Times `count` checkouts, one after the other, each from a full pool.
pub async fn one_by_one(
    lab: &Lab,
    side: Side,
    count: usize,
    binder: Binder,
) -> Result<Vec<Sample>> {
    let turn = Turn::prepare(lab, side, SMALL_POOL, binder).await?;
    turn.fill().await?;
    let mut samples = Vec::new();
    for index in 0..count {
        turn.settle(index).await?;
        tokio::time::sleep(binder.pause()).await;
        let bound = turn.check_out(index..index + 1).await?.0;
        samples.push(Sample::timed(bound));
    }
    turn.settle(count).await?;
    Ok(samples)
}

/// Fills a pool with so many spares, and checks all of it out at once.
pub async fn burst(lab: &Lab, side: Side, spares: usize, binder: Binder) -> Result<Burst> {
    let turn = Turn::prepare(lab, side, spares, binder).await?;
    let at_start = lab.requests().await?;
    let fill = turn.fill().await?;
    turn.settle(0).await?;
    tokio::time::sleep(3 * binder.pause()).await;
    let when_full = lab.requests().await?;
    let (bound, refilled) = turn.check_out(0..spares).await?;
    turn.settle(spares).await?;
    Ok(Burst {
        fill: Sample::counted(fill, when_full - at_start),
        bound: Sample::timed(bound),
        refilled: Sample::counted(refilled, lab.requests().await? - when_full),
    })
}

impl Turn {
    async fn prepare(lab: &Lab, side: Side, spares: usize, binder: Binder) -> Result<Self> {
        let namespace = lab.cluster.namespace("pool").await;
        let keeper = match side {
            Side::Windlass(_) => Keeper::Windlass(
                Resources::new(&lab.client, namespace.name()).into(),
                lab.operator(&[]).await?.into(),
            ),
            Side::Floor(_) => {
                Keeper::Floor(Floor::new(&lab.client, namespace.name(), binder).into())
            }
        };
        let (Side::Windlass(form) | Side::Floor(form)) = side;
        Ok(Self {
            keeper,
            form,
            claims: Observer::start(namespace.api(), Claims::take_in).await?,
            statuses: Resources::new(&lab.cluster.client(), namespace.name()),
            namespace: namespace.name().into(),
            size: spares,
        })
    }

    async fn fill(&self) -> Result<Duration> {
        let start = Instant::now();
        match &self.keeper {
            Keeper::Windlass(resources, _) => resources.create_pool(self.size, None).await?,
            Keeper::Floor(floor) => floor.fill(self.size).await?,
        }
        self.until_full(0).await?;
        Ok(start.elapsed())
    }

    /// The times until the claims are bound, and until the pool is full again.
    async fn check_out(&self, indexes: std::ops::Range<usize>) -> Result<(Duration, Duration)> {
        let (start, total) = (Instant::now(), indexes.end);
        let names = indexes.map(|index| format!("taken-{index}"));
        let ask = async {
            match (&self.keeper, self.form) {
                (Keeper::Windlass(resources, _), Form::Checkout) => {
                    resources.check_out(names).await
                }
                (Keeper::Windlass(resources, _), Form::Claim) => resources.draw(names).await,
                (Keeper::Floor(floor), form) => floor.check_out(form, names, &self.claims).await,
            }
        };
        let observe = async {
            let are_bound = |claims: &Claims| claims.taken() == total;
            self.claims.until("the checkouts", are_bound).await?;
            let bound = start.elapsed();
            self.until_full(total).await?;
            Ok((bound, start.elapsed()))
        };
        Ok(tokio::try_join!(ask, observe)?.1)
    }

    async fn until_full(&self, taken: usize) -> Result<()> {
        let what = format!("a full pool in {}", self.namespace);
        let is_full = |claims: &Claims| claims.taken() == taken && claims.has_spares(self.size);
        self.claims.until(&what, is_full).await
    }

    /// Waits for the operator's last statuses, which take no part in the times but do in the counts.
    async fn settle(&self, taken: usize) -> Result<()> {
        if let Keeper::Windlass(..) = &self.keeper {
            let patient = Wait::new().within(Duration::from_mins(5));
            let checkouts = if self.form == Form::Checkout {
                taken
            } else {
                0
            };
            self.statuses.settle(patient, self.size, checkouts).await?;
        }
        Ok(())
    }
}
