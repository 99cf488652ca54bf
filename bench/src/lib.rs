//! The workloads of `cargo xtask bench`. The operator's tests run small ones, for their request counts.
//!
//! Each function is one side's turn: it prepares a namespace, times the work, checks the end state
//! and counts the requests. docs/performance.md describes the method.
#![expect(clippy::missing_errors_doc, reason = "every error ends the benchmark")]

mod clearing;
pub mod drain;
pub mod fleet;
mod lab;
pub mod ledger;
pub mod memory;
mod observer;
mod operator;
pub mod outage;
pub mod pools;
mod requests;
pub mod settled;
pub mod software;
pub mod steps;
mod tools;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
pub use lab::Lab;
pub use requests::Requests;
use serde::{Deserialize, Serialize};
pub use tools::Tools;

/// How long one piece of work took, and what it asked of the API server.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sample {
    /// From the first request to the end state.
    pub time: Duration,
    /// Absent where they can't be told from those of other work.
    pub requests: Option<Requests>,
}

impl Sample {
    fn timed(time: Duration) -> Self {
        Self {
            time,
            requests: None,
        }
    }

    fn counted(time: Duration, requests: Requests) -> Self {
        Self {
            time,
            requests: Some(requests),
        }
    }
}

impl std::ops::Add for Sample {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let sum = |(own, other): (Requests, Requests)| Requests {
            reads: own.reads + other.reads,
            writes: own.writes + other.writes,
        };
        Self {
            time: self.time + other.time,
            requests: self.requests.zip(other.requests).map(sum),
        }
    }
}

/// Requests that a bare client has under way. More only queue in the API server.
const CONCURRENCY: usize = 32;

async fn concurrently<T, E>(
    requests: impl IntoIterator<Item = impl Future<Output = Result<T, E>>>,
) -> Result<(), E> {
    let answers = stream::iter(requests).buffer_unordered(CONCURRENCY);
    answers.try_for_each(async |_| Ok(())).await
}

async fn create<K>(api: &kube::Api<K>, manifest: serde_json::Value) -> anyhow::Result<K>
where
    K: Clone + std::fmt::Debug + Serialize + serde::de::DeserializeOwned,
{
    let object = serde_json::from_value(manifest)?;
    Ok(api
        .create(&kube::api::PostParams::default(), &object)
        .await?)
}

/// The objects as one YAML file.
fn documents(objects: impl Iterator<Item = serde_json::Value>) -> String {
    let lines: Vec<_> = objects.map(|object| object.to_string()).collect();
    format!("---\n{}\n", lines.join("\n---\n"))
}
