//! What a direct drain tells its caller.

use crate::{
    drain::{self, Progress},
    text::listing,
};

/// What has happened to a node.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Step<'a> {
    /// Its turn has come, and it is cordoned.
    Cordoned,
    /// Its drain has come this far.
    Draining(&'a Progress),
    /// It is drained, and these workloads have yet to recover. Each is named with its state.
    Recovering(&'a [String]),
    /// It is drained, and its workloads have recovered.
    Done,
    /// Its turn never came, and the taint [`AWAITING_DRAIN`](crate::marks::AWAITING_DRAIN) couldn't be taken off.
    StillTainted(&'a Error),
}

/// Why not every node is done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A node isn't drained.
    #[error(transparent)]
    Drain(#[from] drain::Error),
    /// A node is drained, and these workloads haven't recovered in time.
    #[error("not recovered in time: {}", listing(.0))]
    NotRecovered(Vec<String>),
    /// The caller stopped it.
    #[error("the drain was stopped")]
    Stopped,
}
