use std::env;

use anyhow::Result;
use windlass_bench::{
    Lab, Sample, software,
    steps::{self, App},
};
use windlass_testkit::Cluster;

use super::Suite;
use crate::report::{Figure, Limit, Row, number};

const OBJECTS: usize = 200;

#[derive(Clone, Copy)]
enum Side {
    Windlass { copies: usize },
    Floor { copies: usize },
    Command,
    Helm,
}

impl Suite<'_> {
    pub(super) async fn installs(&mut self) -> Result<()> {
        let (lab, app) = (self.lab(Cluster::builder()).await?, App::of(OBJECTS));
        let (ours, floor) = (Side::Windlass { copies: 1 }, Side::Floor { copies: 1 });
        let [(install, change), (helm, upgrade), (bare, _)] =
            self.releases(&lab, app, [ours, Side::Helm, floor]).await?;
        let row = || Row::new(format!("Install a Task of {OBJECTS} ConfigMaps"), &install);
        let allowed = Limit::AtMost(number(OBJECTS as u64 + 20));
        let against_helm = row().against("Helm", &helm).ratio_at_most(0.5);
        self.add(against_helm.target("writes", install.writes(), allowed));
        self.add(row().against("floor", &bare));
        let row = Row::new("Change one of them", &change).against("Helm", &upgrade);
        self.add(row.ratio_at_most(0.1));

        let whole = app.with_deployments(20, 1).between_jobs();
        let [(tasks, change), (helm, upgrade)] =
            self.releases(&lab, whole, [ours, Side::Helm]).await?;
        let row = Row::new("Install them and 20 Deployments, between two Jobs", &tasks);
        self.add(row.against("Helm", &helm).ratio_at_most(1.0));
        let row = Row::new("Change one of those", &change).against("Helm", &upgrade);
        self.add(row.ratio_at_most(0.1));

        let sides = [Side::Windlass { copies: 10 }, Side::Floor { copies: 10 }];
        let [(ten, _), (ten_bare, _)] = self.releases(&lab, app, sides).await?;
        let row = Row::new(format!("Install ten Tasks of {OBJECTS} ConfigMaps"), &ten)
            .against("floor", &ten_bare)
            .ratio_at_most(install.median / bare.median);
        let growth = ten.all_requests() / install.all_requests();
        self.add(row.target("requests grow", growth, Limit::AtMost(11.0)));

        let [(small, _)] = self.releases(&lab, App::of(100), [ours]).await?;
        let [(large, _)] = self.releases(&lab, App::of(1000), [ours]).await?;
        let row = Row::new("Install a Task of 1,000 steps", &large);
        self.add(row.against("100 steps", &small).ratio_at_most(10.0));
        Ok(())
    }

    pub(super) async fn applies(&mut self) -> Result<()> {
        let (lab, floor) = (
            self.lab(Cluster::builder()).await?,
            Side::Floor { copies: 1 },
        );
        let sides = [Side::Command, Side::Helm, floor];
        let [(install, change), (helm, upgrade), (bare, _)] =
            self.releases(&lab, App::of(OBJECTS), sides).await?;
        let row = || {
            Row::new(
                format!("`windlass apply` of {OBJECTS} ConfigMaps"),
                &install,
            )
        };
        self.add(row().against("floor", &bare).ratio_at_most(2.0));
        self.add(row().against("Helm", &helm).ratio_at_most(0.3));
        let row = Row::new("The same, with one changed", &change).against("Helm", &upgrade);
        self.add(row.ratio_at_most(0.05));

        let (app, sides) = (App::of(10 * OBJECTS), [Side::Command, floor]);
        let [(install, _), (bare, _)] = self.releases(&lab, app, sides).await?;
        let row = Row::new("`windlass apply` of 2,000 ConfigMaps", &install);
        self.add(row.against("floor", &bare).ratio_at_most(1.5));
        Ok(())
    }

    pub(super) async fn software(&mut self) -> Result<()> {
        let Some(fixtures) = env::var_os("WINDLASS_OUTSIDE_FIXTURES") else {
            eprintln!("left out, since WINDLASS_OUTSIDE_FIXTURES isn't set");
            return Ok(());
        };
        let objects = software::kube_prometheus(fixtures.as_ref())?;
        let (mut ours, mut kubectl) = (Vec::new(), Vec::new());
        for _ in 0..self.args.rounds.unwrap_or(3) {
            let lab = || self.lab(Cluster::builder().nodes(2));
            ours.push(software::by_windlass(&lab().await?, &objects).await?);
            kubectl.push(software::by_kubectl(&lab().await?, &objects).await?);
        }
        let [[first, again], [kubectl_first, kubectl_again]] = [ours, kubectl]
            .map(|turns| [0, 1].map(|part| Figure::of(turns.iter().map(|turn| turn[part]))));
        let row = Row::new("`windlass apply` of kube-prometheus", &first);
        self.add(row.against("kubectl", &kubectl_first).ratio_at_most(1.0));
        let row = Row::new("The same, unchanged", &again).against("kubectl", &kubectl_again);
        self.add((row.ratio_at_most(0.2)).target("writes", again.writes(), Limit::AtMost(0.0)));
        Ok(())
    }

    /// Each side's figures for the install and for the change.
    async fn releases<const N: usize>(
        &self,
        lab: &Lab,
        app: App,
        sides: [Side; N],
    ) -> Result<[(Figure, Figure); N]> {
        let turn = async |side| -> Result<(Sample, Option<Sample>)> {
            let release = match side {
                Side::Windlass { copies } => steps::by_windlass(lab, app, copies).await?,
                Side::Command => steps::by_command(lab, app).await?,
                Side::Helm => steps::by_helm(lab, &self.tools, app).await?,
                Side::Floor { copies } => {
                    return Ok((steps::by_floor(lab, app, copies).await?, None));
                }
            };
            Ok((release.install, Some(release.change)))
        };
        Ok(self.in_turn(lab, sides, 5, turn).await?.map(|turns| {
            let (installs, changes): (Vec<_>, Vec<_>) = turns.into_iter().unzip();
            (
                Figure::of(installs),
                Figure::of(changes.into_iter().flatten()),
            )
        }))
    }
}
