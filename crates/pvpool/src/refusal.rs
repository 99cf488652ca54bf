use windlass_runtime::ErrorExt;

use crate::Error;

/// A request that failed, remembered so that it is reported and not repeated at once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// What was asked for.
    pub request: Request,
    /// Whether the spec is at fault, so that only a change of it can help.
    pub is_invalid: bool,
    /// The server's explanation.
    pub message: String,
    /// While true, plans leave the request out. Clear it to try again.
    pub holds: bool,
}

/// The requests whose refusal shows in a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// Creating a spare, or a Checkout's claim.
    CreateClaim,
    /// Creating an init Job.
    CreateJob,
    /// Pointing a volume at a Checkout's claim.
    MoveVolume,
}

impl Request {
    /// Classifies the failure of this request. A conflict only means that our view was old.
    pub(crate) fn failed(self, source: kube::Error) -> Error {
        if source.is_conflict() {
            return Error::Request(source);
        }
        let cause = source.describe();
        // Policies and webhooks answer 400 and 422 too, but they can change while the spec doesn't.
        let by_policy =
            cause.contains("ValidatingAdmissionPolicy") || cause.contains("admission webhook");
        let what = match self {
            Self::CreateClaim => "create the claim",
            Self::CreateJob => "create the init Job",
            Self::MoveVolume => "hand the volume over",
        };
        let refusal = Refusal {
            request: self,
            is_invalid: matches!(source.code(), Some(400 | 413 | 422)) && !by_policy,
            message: format!("can't {what}: {cause}"),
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
