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
    /// Pointing a volume at its new claim.
    MoveVolume,
}
