//! Why there is no preview.

use crate::selection::SelectionError;

/// Why there is no preview.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A kind can't be listed.
    #[error("can't list {0}")]
    List(String, #[source] Box<kube::Error>),
    /// An object of the cluster can't be read.
    #[error(transparent)]
    Object(#[from] windlass_cluster::InvalidObject),
    /// A setting of the rollout is unusable, for this reason.
    #[error("{0}")]
    InvalidSpec(String),
    /// The rollout would stall before it touches a node.
    #[error(transparent)]
    Selection(#[from] SelectionError),
}
