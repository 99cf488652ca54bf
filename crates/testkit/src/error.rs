use std::{error::Error as _, fmt, io, time::Duration};

use kube::core::Status;
use tower::BoxError;

/// The result of a testkit call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a testkit call failed.
///
/// `Debug` prints the message and its causes as plain text, since that is what `unwrap` and a test
/// that returns an error show.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request failed. This holds the client's error, and so the server's answer, unchanged.
    #[error(transparent)]
    Kube(#[from] kube::Error),

    /// A wait reached its deadline.
    #[error("gave up after {after:?} waiting for {what}\n{report}")]
    #[non_exhaustive]
    Timeout {
        /// What was awaited.
        what: String,
        /// How long the wait was.
        after: Duration,
        /// What was last seen: objects with their events, or an error.
        report: String,
    },

    /// A control-plane component exited or did not become ready.
    #[error("{component} {problem}; its log ends:\n{log}")]
    #[non_exhaustive]
    Component {
        /// The name of its binary.
        component: String,
        /// What it did.
        problem: String,
        /// The last lines that it printed.
        log: String,
    },

    /// An argument, a manifest or the environment is not usable.
    #[error("{0}")]
    Invalid(String),

    /// Work outside Kubernetes failed: on a file, a process, a download or a certificate.
    #[error("could not {action}")]
    #[non_exhaustive]
    System {
        /// What was attempted.
        action: String,
        /// Why it failed.
        source: BoxError,
    },
}

impl Error {
    /// The API server's answer, if this error is its refusal of a request.
    pub fn api_status(&self) -> Option<&Status> {
        match self {
            Self::Kube(kube::Error::Api(status)) => Some(status),
            _ => None,
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(status) = self.api_status() {
            return write!(f, "{} {}: {}", status.code, status.reason, status.message);
        }
        write!(f, "{self}")?;
        std::iter::successors(self.source(), |&cause| cause.source())
            .try_for_each(|cause| write!(f, "\ncaused by: {cause}"))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::System {
            action: "complete an I/O operation".to_owned(),
            source: error.into(),
        }
    }
}

/// Names the action that a foreign error interrupted.
pub(crate) trait Context<T> {
    fn while_trying_to(self, action: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<BoxError>> Context<T> for Result<T, E> {
    fn while_trying_to(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|source| Error::System {
            action: action.to_string(),
            source: source.into(),
        })
    }
}
