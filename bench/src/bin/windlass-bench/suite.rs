//! What the groups share: a cluster, turns, child processes and the rows so far.

mod groups;
mod installs;
mod pools;

use std::{env, fs, io, path::Path, time::Duration};

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use tokio::process::Command;
use windlass_bench::{Lab, Sample, Tools};
use windlass_testkit::ClusterBuilder;

use crate::{
    args::Args,
    report::{Figure, Row},
};

pub(crate) struct Suite<'a> {
    args: &'a Args,
    pub(crate) tools: Tools,
    pub(crate) rows: Vec<Row>,
    small_burst: Option<Bursts>,
}

/// Ours and the floor's.
#[derive(Clone)]
struct Bursts {
    fill: [Figure; 2],
    bound: [Figure; 2],
    refilled: [Figure; 2],
}

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

impl<'a> Suite<'a> {
    pub(crate) async fn new(args: &'a Args) -> Result<Self> {
        Ok(Self {
            args,
            tools: Tools::find(&root().join("target/helm")).await?,
            rows: Vec::new(),
            small_burst: None,
        })
    }

    fn add(&mut self, row: Row) {
        eprintln!("{row}");
        self.rows.push(row);
    }

    async fn lab(&self, builder: ClusterBuilder) -> Result<Lab> {
        let lab = Lab::start(builder, &self.args.operator).await?;
        // For the first 5 s of a CRD, the API server holds each creation of its kind for 2 s.
        tokio::time::sleep(Duration::from_secs(6)).await;
        Ok(lab)
    }

    /// Gives each side its turn in every round. Who goes first changes from round to round.
    async fn in_turn<S: Copy, T, const N: usize>(
        &self,
        lab: &Lab,
        sides: [S; N],
        rounds: u8,
        turn: impl AsyncFn(S) -> Result<T>,
    ) -> Result<[Vec<T>; N]> {
        let mut results = [(); N].map(|()| Vec::new());
        for round in 0..usize::from(self.args.rounds.unwrap_or(rounds)) {
            for index in (0..N).map(|index| (index + round) % N) {
                lab.clear().await?;
                results[index].push(turn(sides[index]).await?);
            }
        }
        Ok(results)
    }

    /// This program in another role, started by way of `wrapper`.
    fn child(&self, wrapper: Option<Command>, role: &str) -> Result<Command> {
        let program = env::current_exe()?;
        let mut command = match wrapper {
            Some(mut wrapper) => {
                wrapper.arg(program);
                wrapper
            }
            None => Command::new(program),
        };
        command.args(["--child", role, "--operator"]);
        command.arg(&self.args.operator);
        Ok(command)
    }

    async fn figures_of(child: Command) -> Result<[Figure; 2]> {
        Ok(Self::samples_of::<Sample>(child).await?.map(Figure::of))
    }

    async fn samples_of<T: DeserializeOwned>(mut child: Command) -> Result<[Vec<T>; 2]> {
        let out = tempfile::NamedTempFile::new()?;
        child.arg("--out").arg(out.path()).stdout(io::stderr());
        let status = child.status().await?;
        ensure!(status.success(), "{:?} failed", child.as_std());
        Ok(serde_json::from_slice(&fs::read(out)?)?)
    }
}
