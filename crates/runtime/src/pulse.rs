//! When a reconcile last had an answer from the server, which tells a slow one from one that hangs.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

tokio::task_local! {
    static CURRENT: Pulse;
}

#[derive(Clone)]
pub(crate) struct Pulse(Arc<Mutex<Instant>>);

impl Pulse {
    pub(crate) fn new(now: Instant) -> Self {
        Self(Arc::new(Mutex::new(now)))
    }

    pub(crate) fn last(&self) -> Instant {
        *self.0.lock()
    }

    /// Notes the answers to the requests of `work`.
    pub(crate) fn follow<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }
}

/// Outside a reconcile, this does nothing.
pub(crate) fn note_answer() {
    let _ = CURRENT.try_with(|pulse| *pulse.0.lock() = Instant::now());
}
