use anyhow::Result;
use windlass_bench::{
    Lab, Sample,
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
    Helm,
}

impl Suite<'_> {
    pub(super) async fn installs(&mut self) -> Result<()> {
        let (lab, app) = (self.lab(Cluster::builder()).await?, App::of(OBJECTS));
        let (ours, floor) = (Side::Windlass { copies: 1 }, Side::Floor { copies: 1 });
        let [(install, change), (helm, upgrade), (bare, _)] =
            self.releases(&lab, app, [ours, Side::Helm, floor]).await?;
        let row = || Row::new(format!("Install {OBJECTS} ConfigMaps"), &install);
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
