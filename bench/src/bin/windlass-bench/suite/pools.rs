use anyhow::Result;
use tokio::process::Command;
use windlass_bench::{
    Lab, Sample,
    pools::{self, Binder, Burst, Form, Side},
};
use windlass_testkit::Cluster;

use super::{Bursts, Suite, root};
use crate::report::{Figure, Limit, Row, number};

const SIZE: usize = 200;
const SIDES: [Side; 2] = [Side::Windlass(Form::Checkout), Side::Floor(Form::Checkout)];

fn remark(binder: Binder) -> &'static str {
    match binder {
        Binder::Fast => "",
        Binder::Stock => ", at the default rate limit",
    }
}

fn row(work: String, [ours, floor]: &[Figure; 2]) -> Row {
    Row::new(work, ours).against("floor", floor)
}

fn ratio([ours, floor]: &[Figure; 2]) -> f64 {
    ours.median / floor.median
}

impl Suite<'_> {
    async fn pool_lab(&self, binder: Binder) -> Result<Lab> {
        self.lab(match binder {
            Binder::Fast => Cluster::builder(),
            Binder::Stock => Cluster::builder().controller_manager_rate_limit(20, 30),
        })
        .await
    }

    pub(super) async fn checkouts(&mut self, binder: Binder) -> Result<()> {
        let lab = self.pool_lab(binder).await?;
        for (form, work, most) in [
            (Form::Checkout, "One checkout", 1.3),
            (Form::Claim, "One claim that names a pool", 1.5),
        ] {
            let count = match (binder, form) {
                (Binder::Fast, Form::Checkout) => 1000,
                (Binder::Fast, Form::Claim) => 100,
                (Binder::Stock, _) => 20,
            };
            let turn = async |side| pools::one_by_one(&lab, side, count, binder).await;
            let sides = [Side::Windlass(form), Side::Floor(form)];
            let turns = self.in_turn(&lab, sides, 1, &turn).await?;
            let figures = turns.map(|samples| Figure::of(samples.concat()));
            let slowest = figures[0].slowest() / figures[1].median;
            let row = row(format!("{work}{}", remark(binder)), &figures).ratio_at_most(most);
            self.add(row.target("slowest", slowest, Limit::AtMost(10.0)));
        }
        Ok(())
    }

    pub(super) async fn containers(&mut self) -> Result<()> {
        let cluster = Command::new(root().join("xtask/realcluster"));
        let [ours, fresh] = Self::figures_of(self.child(Some(cluster), "containers")?).await?;
        let row = Row::new("One checkout, on real containers", &ours)
            .against("fresh claim and Job", &fresh);
        self.add(row.target("speed-up", fresh.median / ours.median, Limit::AtLeast(60.0)));
        Ok(())
    }

    pub(super) async fn small_burst(&mut self) -> Result<Bursts> {
        if let Some(measured) = &self.small_burst {
            return Ok(measured.clone());
        }
        let bursts = self.bursts(Binder::Fast, SIZE, 3).await?;
        let fill = row(format!("Fill a pool of {SIZE}"), &bursts.fill);
        self.add(fill.ratio_at_most(1.5));
        self.add_burst(Binder::Fast, &bursts);
        Ok(self.small_burst.insert(bursts).clone())
    }

    pub(super) async fn at_stock_limit(&mut self) -> Result<()> {
        self.checkouts(Binder::Stock).await?;
        let bursts = self.bursts(Binder::Stock, SIZE, 1).await?;
        self.add_burst(Binder::Stock, &bursts);
        Ok(())
    }

    pub(super) async fn large_burst(&mut self) -> Result<()> {
        let (small, size) = (self.small_burst().await?, 10 * SIZE);
        let large = self.bursts(Binder::Fast, size, 1).await?;
        for (work, small, large) in [
            (format!("Fill a pool of {size}"), small.fill, large.fill),
            (
                format!("{size} checkouts at once, until refilled"),
                small.refilled,
                large.refilled,
            ),
        ] {
            let growth = large[0].all_requests() / small[0].all_requests();
            let row = row(work, &large).ratio_at_most(ratio(&small));
            self.add(row.target("requests grow", growth, Limit::AtMost(10.5)));
        }
        Ok(())
    }

    async fn bursts(&self, binder: Binder, size: usize, rounds: u8) -> Result<Bursts> {
        let lab = self.pool_lab(binder).await?;
        let turn = async |side| pools::burst(&lab, side, size, binder).await;
        let turns = self.in_turn(&lab, SIDES, rounds, turn).await?;
        let figures = |part: fn(&Burst) -> Sample| {
            (turns.each_ref()).map(|bursts| Figure::of(bursts.iter().map(part)))
        };
        Ok(Bursts {
            fill: figures(|burst| burst.fill),
            bound: figures(|burst| burst.bound),
            refilled: figures(|burst| burst.refilled),
        })
    }

    fn add_burst(&mut self, binder: Binder, bursts: &Bursts) {
        let work = |end| format!("{SIZE} checkouts at once, until {end}{}", remark(binder));
        self.add(row(work("bound"), &bursts.bound).ratio_at_most(2.0));
        let writes = (bursts.refilled[0].writes() - bursts.fill[0].writes()) / number(SIZE as u64);
        let refilled = row(work("refilled"), &bursts.refilled).ratio_at_most(2.0);
        self.add(refilled.target("writes a checkout", writes, Limit::AtMost(10.0)));
    }
}
