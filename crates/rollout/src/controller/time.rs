//! The pauses between status writes, and between passes over all nodes.

use std::time::Duration;

use windlass_runtime::{Lulls, Rest};

/// For the statuses of rollouts and replacements.
pub(super) fn lulls() -> Lulls {
    Lulls::new(Duration::from_millis(1500), Duration::from_secs(10))
}

/// Pauses after a pass over all nodes that took `cost`, so that one pass takes in many changes.
pub(super) async fn rest_after(cost: Duration) {
    const REST: Rest = Rest {
        above: Duration::from_millis(10),
        times: 4,
        longest: Duration::from_secs(1),
    };
    if let Some(pause) = REST.after(cost) {
        tokio::time::sleep(pause).await;
    }
}
