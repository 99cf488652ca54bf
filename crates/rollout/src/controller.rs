//! The reconcilers. Each has one job:
//!
//! - `timetable` makes the rollouts of a schedule.
//! - `rollout` resolves the nodes, keeps one replacement for each, and sums them up.
//! - `dispatch` alone starts replacements, in order and within the limits.
//! - `replacement` does the work on a node that has started.
//! - `cordon`, `surges` and `jobs` let go of what no replacement needs any more.
//!
//! Rollouts and replacements each keep a `checkpoint`, from which they resume after a restore.

mod capacity;
mod checkpoint;
mod cordon;
mod dispatch;
#[cfg(test)]
mod fixtures;
mod inventory;
mod jobs;
mod metrics;
mod replacement;
mod report;
mod rollout;
mod roster;
mod schedule;
mod slots;
mod surges;
mod taints;
mod time;
mod timeline;
mod timetable;
mod versions;

use std::time::Duration;

use k8s_openapi::api::rbac::v1::PolicyRule;
use windlass_runtime::{Manager, Rights, rule};

use self::inventory::Inventory;
use crate::{drain, marks::SLOTS_LEASE};

/// Settings of the reconcilers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The namespace of the Lease that records the nodes in progress. Every operator of a cluster
    /// must use the same. The default is `kube-system`.
    pub slots_namespace: String,
    /// How long a missing replacement is taken to be on its way from a backup. Only then is its cordon
    /// lifted, or does a restored rollout make a new one. The default is 20 seconds.
    pub restore_grace: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            slots_namespace: "kube-system".into(),
            restore_grace: Duration::from_secs(20),
        }
    }
}

/// Adds the reconcilers of `NodeRollout`, `NodeReplacement` and `NodeRolloutSchedule`.
///
/// The cluster needs [`windlass_api::navarchos::bundle`], and the connection the rights of [`rules`].
///
/// ```no_run
/// use windlass_runtime::{Connection, Manager};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let connection = Connection::new(kube::Config::infer().await?)?;
/// let mut manager = Manager::new(connection, "example.com/operator");
/// windlass_rollout::mount(&mut manager, &windlass_rollout::Options::default());
/// manager.run(std::future::pending()).await?;
/// # Ok(()) }
/// ```
pub fn mount(manager: &mut Manager, options: &Options) {
    let inventory = Inventory::new(manager, options.restore_grace);
    timetable::mount(manager, &inventory);
    rollout::mount(manager, &inventory);
    dispatch::mount(manager, &inventory, &options.slots_namespace);
    replacement::mount(manager, &inventory);
    cordon::mount(manager, &inventory);
    surges::mount(manager, &inventory);
    jobs::mount(manager, &inventory);
}

/// The rules of a `ClusterRole` with all of the [`rights`].
pub fn rules() -> Vec<PolicyRule> {
    rights(&Options::default()).rules()
}

/// The rights that the reconcilers use. A node has pods of any namespace, so on a confined connection
/// only the Jobs on nodes are limited to its namespaces.
pub fn rights(options: &Options) -> Rights {
    const GROUP: &str = "navarchos.pusher.com";
    const OWN_GROUP: &str = "windlass.dev";
    const MANAGE: &[&str] = &["get", "list", "watch", "create", "patch", "delete"];
    let mut rules = drain::rules();
    rules.extend([
        rule(GROUP, &["noderollouts", "nodereplacements"], MANAGE),
        rule(
            OWN_GROUP,
            &["noderolloutschedules"],
            &["get", "list", "watch"],
        ),
        rule(OWN_GROUP, &["noderolloutschedules/status"], &["patch"]),
        rule(OWN_GROUP, &["noderolloutschedules/finalizers"], &["update"]),
        rule(
            GROUP,
            &["noderollouts/status", "nodereplacements/status"],
            &["patch"],
        ),
        // For `blockOwnerDeletion`, on clusters that enforce permissions on owner references.
        rule(
            GROUP,
            &["noderollouts/finalizers", "nodereplacements/finalizers"],
            &["update"],
        ),
        rule("storage.k8s.io", &["volumeattachments"], &["list", "watch"]),
        rule("", &["replicationcontrollers"], &["get", "list", "watch"]),
        rule("apps", &["daemonsets"], &["get", "list", "watch"]),
    ]);
    let slots = PolicyRule {
        resource_names: Some(vec![SLOTS_LEASE.into()]),
        ..rule(
            "coordination.k8s.io",
            &["leases"],
            &["get", "create", "patch"],
        )
    };
    let events = rule("events.k8s.io", &["events"], &["create", "patch"]);
    Rights::default()
        .cluster_wide(rules)
        .namespaced([rule("batch", &["jobs"], MANAGE)])
        .in_namespace(&options.slots_namespace, [slots])
        // The Events of cluster-scoped objects are kept there.
        .in_namespace("default", [events])
}
