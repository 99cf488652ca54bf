use crate::Refusal;

/// Why a plan wasn't applied in full. What was applied stands, so observe and plan again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request that the owner's status should report failed. Give the refusal to the next plan.
    #[error("{}", .refusal.message)]
    #[non_exhaustive]
    Refused {
        /// What was refused, and why.
        refusal: Refusal,
        /// The answer, unless the server accepted the request but stored something else.
        source: Option<kube::Error>,
    },
    /// Another request failed.
    #[error("a request failed")]
    Request(#[from] kube::Error),
    /// A foreign volume has the name of a read-only copy. The original is kept.
    #[error("can't copy a volume read-only: the name {0} is taken by another volume")]
    CopyNameTaken(String),
    /// The read-only copy of a volume has to wait until the volume is detached from this node.
    #[error("can't copy a volume read-only while it is attached to node {0}")]
    StillAttached(String),
}
