//! Runs a group, and holds those that have one kind of work each.

use std::time::Duration;

use anyhow::Result;
use tokio::process::Command;
use windlass_bench::{drain, fleet, memory, outage::Harm, pools::Binder, settled};
use windlass_testkit::Cluster;

use super::{Suite, root};
use crate::{
    args::Group,
    report::{Figure, Limit, Row, Unit, number},
};

impl Suite<'_> {
    pub(crate) async fn run(&mut self, group: Group) -> Result<()> {
        match group {
            Group::Checkout => self.checkouts(Binder::Fast).await,
            Group::Containers => self.containers().await,
            Group::Burst => self.small_burst().await.map(drop),
            Group::LargeBurst => self.large_burst().await,
            Group::StockLimit => self.at_stock_limit().await,
            Group::Install => Box::pin(self.installs()).await,
            Group::Apply => Box::pin(self.applies()).await,
            Group::Software => Box::pin(self.software()).await,
            Group::Fleet => self.fleet().await,
            Group::Drain => self.drains().await,
            Group::Outage => self.outages().await,
            Group::Settled => self.settled().await,
            Group::Memory => self.memory().await,
            Group::Ledger => self.ledger().await,
        }
    }

    async fn drains(&mut self) -> Result<()> {
        use drain::Side;

        let lab = self.lab(Cluster::builder()).await?;
        let sides = [Side::Windlass, Side::Kubectl, Side::Floor];
        let turn = async |side| drain::drain(&lab, side, 5).await;
        let [ours, kubectl, floor] = self.in_turn(&lab, sides, 1, turn).await?.map(Figure::of);
        let row = || Row::new("Drain 5 nodes of 6 pods, under a budget of 1", &ours);
        self.add(row().against("kubectl", &kubectl).ratio_at_most(0.33));
        let row = row().against("floor", &floor).ratio_at_most(1.05);
        self.add(row.target("writes", ours.writes(), Limit::AtMost(150.0)));
        Ok(())
    }

    async fn fleet(&mut self) -> Result<()> {
        let roll_out = async |nodes| {
            let builder = Cluster::builder().node_monitor_grace_period(Duration::from_hours(1));
            let (bytes, sample) = fleet::roll_out(&self.lab(builder).await?, nodes).await?;
            let stored = Figure::new(Unit::Mebibytes, vec![number(bytes) / 1024.0 / 1024.0]);
            anyhow::Ok((stored, Figure::of([sample])))
        };
        let ((small, short), (large, long)) = (roll_out(500).await?, roll_out(5000).await?);
        self.add(Row::new("Roll out 5,000 empty nodes", &long).against("500 nodes", &short));
        let row = Row::new("All stored versions of a rollout of 5,000 nodes", &large);
        self.add(row.against("500 nodes", &small).ratio_at_most(10.0));
        Ok(())
    }

    async fn outages(&mut self) -> Result<()> {
        let mut cluster = Command::new(root().join("xtask/realcluster"));
        cluster.args(["--nodes", "3"]);
        let mut child = self.child(Some(cluster), "outage")?;
        child.args(self.args.rounds.map(|rounds| format!("--rounds={rounds}")));
        let sides = Self::samples_of::<Harm>(child).await?;
        let figures = |unit, read: &dyn Fn(&Harm) -> f64| {
            sides
                .each_ref()
                .map(|harms| Figure::new(unit, harms.iter().map(read).collect()))
        };
        let outage =
            |index: usize| figures(Unit::Seconds, &|harm| harm.outages[index].as_secs_f64());
        for (what, [ours, kubectl], is_drained_by_kubectl) in [
            ("a lone replica", outage(0), true),
            (
                "one under `minAvailable: 1`, which kubectl never drains",
                outage(1),
                false,
            ),
            ("a pair without a budget", outage(2), true),
        ] {
            let mut row = Row::new(
                format!("Drain 3 nodes: no ready endpoint for {what}"),
                &ours,
            );
            if is_drained_by_kubectl {
                row = row.against("kubectl", &kubectl);
            }
            self.add(row.target("longest", ours.slowest(), Limit::AtMost(0.0)));
        }
        let [ours, kubectl] = figures(Unit::Times, &|harm| harm.evictions_per_pod);
        let row =
            Row::new("Drain 3 nodes: evictions of each pod", &ours).against("kubectl", &kubectl);
        self.add(row.target("most", ours.slowest(), Limit::AtMost(1.5)));
        Ok(())
    }

    async fn settled(&mut self) -> Result<()> {
        let sent = settled::requests(&self.lab(Cluster::builder()).await?).await?;
        let figure = Figure::new(Unit::Requests, vec![number(sent.total())]);
        let row = Row::new("Settled for two resyncs, the leader's Lease aside", &figure);
        self.add(row.target("writes", number(sent.writes), Limit::AtMost(0.0)));
        Ok(())
    }

    async fn memory(&mut self) -> Result<()> {
        let lab = self.lab(Cluster::builder().nodes(memory::NODES)).await?;
        let peaks = memory::peaks(&lab, &mut self.child(None, "reflectors")?).await?;
        let [ours, plain] = [peaks.operator, peaks.reflectors]
            .map(|bytes| Figure::new(Unit::Mebibytes, vec![number(bytes) / 1024.0 / 1024.0]));
        let work = "Peak memory with 500 nodes, 10,000 pods, 1,000 checkouts and 200 Tasks";
        let row = Row::new(work, &ours).against("reflectors", &plain);
        self.add((row.ratio_at_most(0.25)).target("MiB", ours.median, Limit::AtMost(75.0)));
        Ok(())
    }

    async fn ledger(&mut self) -> Result<()> {
        let [plan, build] = Self::figures_of(self.child(None, "ledger")?).await?;
        let row = Row::new("Plan one drain among 5,000 nodes and 150,000 pods", &plan);
        self.add(
            row.against("building the ledger", &build)
                .ratio_at_most(0.05),
        );
        Ok(())
    }
}
