//! The fault layers of one run: one for each controller so far.

use std::time::Duration;

use tokio::{sync::watch, time::timeout};

use super::outcome::{Finding, Violation};
use crate::{Faults, RecordedRequest};

/// The periods and time limits of a run. The methods of `Sweep` explain each.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    pub(super) quiet: Duration,
    pub(super) lag: Duration,
    pub(super) limit: Duration,
    pub(super) silence_limit: Duration,
}

/// Clones share the layers.
#[derive(Clone, Debug)]
pub(super) struct Layers {
    all: watch::Sender<Vec<Faults>>,
    timing: Timing,
    is_lagging: bool,
}

impl Layers {
    pub(super) fn new(timing: Timing, is_lagging: bool) -> Self {
        Self {
            all: watch::Sender::default(),
            timing,
            is_lagging,
        }
    }

    pub(super) fn add(&self) -> Faults {
        let faults = Faults::new();
        self.all.send_modify(|all| all.push(faults.clone()));
        faults
    }

    pub(super) fn each(&self) -> Vec<Faults> {
        self.all.borrow().clone()
    }

    pub(super) fn writes(&self) -> Vec<RecordedRequest> {
        self.all.borrow().iter().flat_map(Faults::writes).collect()
    }

    /// Waits until the controller has done all that it will.
    pub(super) async fn silence(&self) -> Result<(), Finding> {
        // Events that are still on their way would make an idle controller look finished.
        let lag = self.timing.lag * u32::from(self.is_lagging);
        self.silence_for(self.timing.quiet + lag).await
    }

    /// Waits until a live controller has made no request for `period`.
    pub(super) async fn silence_for(&self, period: Duration) -> Result<(), Finding> {
        let mut layers = self.all.subscribe();
        let silent = async {
            loop {
                let current = layers
                    .borrow_and_update()
                    .last()
                    .cloned()
                    .unwrap_or_default();
                // One that is still starting is silent too, but proves nothing.
                current.until_first_request().await;
                current.until_quiet(period).await;
                if !current.is_stopped() {
                    return;
                }
                let _ = layers.changed().await;
            }
        };
        let limit = self.timing.silence_limit + period;
        timeout(limit, silent).await.map_err(|_| {
            if self.all.borrow().iter().all(Faults::has_been_used) {
                let detail = format!("no {period:?} passed without a request, in {limit:?}");
                Finding::new(Violation::Silence, detail)
            } else {
                Finding::setup(
                    "the controller made no request through the layer in its `Launch`, or the program none with its KUBECONFIG",
                )
            }
        })
    }
}
