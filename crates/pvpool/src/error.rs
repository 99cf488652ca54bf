use windlass_runtime::ErrorExt;

use crate::refusal::{Refusal, Request};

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

impl Request {
    /// Classifies the failure of this request. A conflict only means that our view was old.
    pub(crate) fn failed(self, source: kube::Error) -> Error {
        if source.is_conflict() {
            return Error::Request(source);
        }
        let what = match self {
            Self::CreateClaim => "create the claim",
            Self::CreateJob => "create the init Job",
            Self::MoveVolume => "hand the volume over",
        };
        let refusal = Refusal {
            request: self,
            is_invalid: source.is_invalid(),
            message: format!("can't {what}: {}", source.describe()),
            holds: true,
        };
        Error::Refused {
            refusal,
            source: Some(source),
        }
    }
}

/// Admission rewrote a Checkout's claim. It can't get the volume, and nor would the next one.
pub(crate) fn claim_altered(field: &str) -> Error {
    let refusal = Refusal {
        request: Request::CreateClaim,
        is_invalid: true,
        message: format!(
            "an admission webhook or policy changes the claim's {field}; \
             ask for what it allows, or exempt the claim and create the Checkout again"
        ),
        holds: true,
    };
    Error::Refused {
        refusal,
        source: None,
    }
}
