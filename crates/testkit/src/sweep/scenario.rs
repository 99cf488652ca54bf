use kube::{Client, Config};
use tower::BoxError;

use super::{layers::Layers, outcome::Trial};
use crate::{Faults, Invariant, Result, TestNamespace};

/// A change to the cluster, the controller that should respond to it, and what must hold.
///
/// A [`Sweep`](crate::Sweep) runs it many times, each in a new namespace. The steps run in the order
/// in which they are listed here, and can be written as `async fn`.
pub trait Scenario {
    /// Whether each run is compared with the clean ones. A sweep then begins with two of those, even
    /// to replay a trial, and also [loses replies](crate::Sweep::losing_replies).
    const COMPARES: bool = false;

    /// Removes what the run before, which may have failed, left outside its namespace. No controller runs yet.
    fn reset(&self) -> impl Future<Output = Result<(), BoxError>> {
        async { Ok(()) }
    }

    /// Runs the controller, with all its requests through [`Launch::client`] or [`Launch::faults`].
    ///
    /// It gets a runtime of its own, which a crash ends along with every task spawned on it. It is
    /// called again after a crash, and must share no memory with its predecessor.
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static;

    /// Brings about the starting state. The controller runs, but its writes are no crash points yet.
    fn prepare(&self, _namespace: &TestNamespace) -> impl Future<Output = Result<(), BoxError>> {
        async { Ok(()) }
    }

    /// What must hold in every state from now on.
    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant>;

    /// Makes the change that is being tested. It may wait for the controller between its steps.
    fn act(&self, namespace: &TestNamespace) -> impl Future<Output = Result<(), BoxError>>;

    /// Waits for the final state. It is called again once the controller is silent.
    fn converge(&self, namespace: &TestNamespace) -> impl Future<Output = Result<(), BoxError>>;

    /// Removes whatever would disturb the next run, while the controller still runs. The namespace
    /// itself is left for the cluster's end.
    fn clean_up(&self, _namespace: &TestNamespace) -> impl Future<Output = Result<(), BoxError>> {
        async { Ok(()) }
    }

    /// What the controller has printed in this run, for the report of a failure.
    fn output(&self) -> String {
        String::new()
    }
}

/// What a [`Scenario`] needs to start its controller.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// The administrator's configuration.
    pub config: Config,
    /// The layer that every client of this controller must have.
    pub faults: Faults,
    /// The namespace of this run. Earlier runs' objects are still in theirs.
    pub namespace: String,
    /// What goes wrong in this run.
    pub trial: Trial,
    pub(super) layers: Layers,
}

impl Launch {
    /// A client for `config`, with `faults`.
    ///
    /// # Panics
    ///
    /// If `config` was changed to something that is not valid.
    pub fn client(&self) -> Client {
        self.faults
            .client(self.config.clone())
            .expect("the cluster's configuration should be valid")
    }
}
