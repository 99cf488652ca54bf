use std::{error::Error, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use tokio::time::Instant;

use crate::{
    ErrorExt, errors,
    metrics::{Counter, Histogram, Metrics},
};

/// When a key should be reconciled again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// When something pushes it.
    #[default]
    OnChange,
    /// Then, or after this time at the latest.
    After(Duration),
}

impl From<Option<Duration>> for Next {
    fn from(delay: Option<Duration>) -> Self {
        delay.map_or(Self::OnChange, Self::After)
    }
}

/// Runs the single reconciles of one controller, and logs and counts how they end.
#[derive(Clone)]
pub(crate) struct Attempts {
    controller: &'static str,
    count: Counter<2>,
    duration: Histogram<1>,
}

impl Attempts {
    pub(crate) fn new(controller: &'static str, metrics: &Metrics) -> Self {
        let count = metrics.counter(
            "windlass_reconciles",
            "Reconciles. A conflict is a write on an old view, which is harmless",
            ["controller", "result"],
        );
        for result in ["success", "conflict", "error", "panic"] {
            count.add([controller, result], 0);
        }
        let duration = metrics.histogram(
            "windlass_reconcile_duration_seconds",
            "Time that one reconcile took",
            ["controller"],
        );
        Self {
            controller,
            count,
            duration,
        }
    }

    pub(crate) fn controller(&self) -> &'static str {
        self.controller
    }

    /// A failure or a panic gives `None`.
    pub(crate) async fn run<E: Error + 'static>(
        self,
        reconcile: impl Future<Output = Result<Next, E>>,
    ) -> Option<Next> {
        let start = Instant::now();
        let (result, next) = match AssertUnwindSafe(reconcile).catch_unwind().await {
            Ok(Ok(next)) => ("success", Some(next)),
            Ok(Err(error)) => {
                let cause = errors::describe(&error);
                let mut requests =
                    errors::chain(&error).filter_map(<dyn Error>::downcast_ref::<kube::Error>);
                if requests.any(ErrorExt::is_conflict) {
                    tracing::debug!(cause, "acted on an old view; trying again");
                    ("conflict", None)
                } else {
                    tracing::warn!(cause, "reconcile failed; trying again");
                    ("error", None)
                }
            }
            Err(_) => {
                tracing::error!("reconcile panicked; trying again");
                ("panic", None)
            }
        };
        self.count.add([self.controller, result], 1);
        self.duration.observe([self.controller], start.elapsed());
        next
    }
}
