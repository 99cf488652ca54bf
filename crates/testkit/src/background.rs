//! The runtime that a cluster owns, because each `#[tokio::test]` ends its own.

use std::panic::resume_unwind;

use futures::TryFutureExt as _;
use kube::{Client, Config, client::ClientBuilder};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;
use tower::{BoxError, util::MapFutureLayer};

use crate::{Result, error::Context as _};

pub(crate) struct Background {
    runtime: Option<Runtime>,
    handle: Handle,
}

impl Background {
    pub(crate) fn start() -> Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("windlass-testkit")
            .enable_all()
            .build()
            .while_trying_to("start the cluster's runtime")?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        // A plain drop blocks, which tokio forbids inside a test's runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Runs `future` on `runtime` as if it were awaited here: a drop cancels it, and its panic is ours.
pub(crate) async fn run_on<F>(runtime: &Handle, future: F) -> Result<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    match AbortOnDropHandle::new(runtime.spawn(future)).await {
        Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
        outcome => outcome.while_trying_to("finish a task on the cluster's runtime"),
    }
}

/// A client whose connections all live on `runtime`.
///
/// An ordinary client opens each pooled connection on the runtime of whoever asked first, and so
/// fails in one test when another test ends.
pub(crate) fn pinned_client(runtime: &Handle, config: Config) -> Result<Client> {
    let _entered = runtime.enter();
    let runtime = runtime.clone();
    let pin = MapFutureLayer::new(move |response| {
        AbortOnDropHandle::new(runtime.spawn(response))
            .unwrap_or_else(|_| Err(BoxError::from("the test cluster has stopped")))
    });
    Ok(ClientBuilder::try_from(config)?.with_layer(&pin).build())
}
