//! Drains nodes one after the other, and waits after each until its workloads have recovered.
//!
//! Nothing needs to be installed in the cluster. What a run must remember is on the nodes and pods,
//! so a second run goes on where the first was killed. The connection needs the rights of [`rules`].
//!
//! ```no_run
//! use windlass_rollout::direct::{self, Options};
//!
//! # async fn example(connection: windlass_runtime::Connection, nodes: Vec<k8s_openapi::api::core::v1::Node>) -> Result<(), direct::Error> {
//! let never = std::future::pending();
//! direct::drain(&connection, &nodes, &Options::default(), never, |node, step| {
//!     println!("{node}: {step:?}");
//! })
//! .await?;
//! # Ok(()) }
//! ```

mod gate;
mod node;
mod outcome;

use futures::FutureExt;
use k8s_openapi::api::{core::v1::Node, rbac::v1::PolicyRule};
use kube::ResourceExt;
use windlass_api::navarchos::Recovery;
use windlass_runtime::{Connection, rule};

use self::gate::Gate;
pub use self::outcome::{Error, Step};
use crate::{
    drain::{self, Drain},
    marks::AWAITING_DRAIN,
    taint,
};

/// How the nodes are drained.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Which pods are evicted, and how. The timeout is for each node.
    pub drain: drain::Options,
    /// How their workloads must recover. A pod that can only run on its node isn't waited for.
    pub recovery: Recovery,
}

/// The rights that it uses, in every namespace.
pub fn rules() -> Vec<PolicyRule> {
    let mut rules = drain::rules();
    rules.push(rule(
        "",
        &["replicationcontrollers"],
        &["get", "list", "watch"],
    ));
    rules
}

/// Drains the nodes in that order, and tells `report` what happens to each. They stay cordoned.
///
/// Nodes that await their turn have a `PreferNoSchedule` taint meanwhile. Once `stop` is ready, it
/// undoes the surges, takes the taints off and returns.
///
/// # Errors
/// At the first node that isn't drained or doesn't recover, and after `stop`.
pub async fn drain(
    connection: &Connection,
    nodes: &[Node],
    options: &Options,
    stop: impl Future<Output = ()>,
    mut report: impl FnMut(&str, Step<'_>),
) -> Result<(), Error> {
    let stop = stop.shared();
    let set_taint = async |node, is_wanted| {
        node::edit(connection, node, |node| {
            taint::set(node, AWAITING_DRAIN, is_wanted);
        })
        .await
    };
    let mut done = 0;
    let outcome = async {
        for node in nodes.iter().skip(1) {
            set_taint(node, true).await?;
        }
        for node in nodes {
            let name = node.name_any();
            drain_one(connection, node, options, stop.clone(), |step| {
                report(&name, step);
            })
            .await?;
            done += 1;
        }
        Ok(())
    }
    .await;
    for node in &nodes[done..] {
        if let Err(error) = set_taint(node, false).await
            && !matches!(error, Error::Drain(drain::Error::NodeGone(_)))
        {
            report(&node.name_any(), Step::StillTainted(&error));
        }
    }
    outcome
}

async fn drain_one(
    connection: &Connection,
    node: &Node,
    options: &Options,
    stop: impl Future<Output = ()> + Clone,
    mut report: impl FnMut(Step<'_>),
) -> Result<(), Error> {
    if stop.clone().now_or_never().is_some() {
        return Err(Error::Stopped);
    }
    let closed = node::close(connection, node).await?;
    report(Step::Cordoned);
    let mut gate = tokio::select! {
        biased;
        () = stop.clone() => {
            // A run that was killed may have left some.
            Drain::new(connection, node, options.drain.clone()).undo_surges().await?;
            return Err(Error::Stopped);
        }
        gate = Gate::before_drain(connection, &closed, &options.drain, &options.recovery) => gate?,
    };
    let drain = Drain::new(connection, node, options.drain.clone());
    match drain
        .run_until(stop.clone(), |progress| report(Step::Draining(progress)))
        .await
    {
        Err(drain::Error::Stopped(_)) => return Err(Error::Stopped),
        outcome => drop(outcome?),
    }
    if let Some(gate) = &mut gate {
        tokio::select! {
            biased;
            () = stop => return Err(Error::Stopped),
            outcome = gate.wait(&options.recovery, |ailing| report(Step::Recovering(ailing))) => outcome?,
        }
    }
    node::remember(connection, node, &[]).await?;
    report(Step::Done);
    Ok(())
}
