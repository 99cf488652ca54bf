//! `pvpool.puppet.com/v1alpha1`: pools of prepared volumes, and checkouts from them.

mod checkout;
mod condition;
mod pool;

pub use checkout::{AccessMode, Checkout, CheckoutSpec, CheckoutStatus, ClaimRef, PoolRef};
pub use condition::PoolCondition;
use kube::{CustomResourceExt, Resource};
pub use pool::{ClaimTemplate, InitBackoff, InitJob, Pool, PoolSpec, PoolStatus, RecentDemand};

use crate::{Bundle, Policy, admission::Requirement};

/// The annotation that a Pool or a Checkout shares with its claims, so that it finds them again after a
/// restore from backup. The operator sets it.
pub const LINEAGE: &str = "windlass.dev/volume-lineage";

/// The definitions and policies of [`Pool`] and [`Checkout`].
pub fn bundle() -> Bundle {
    let use_pool = Requirement {
        name: "checkout-needs-use-of-pool",
        variables: &[
            ("named", "dyn(object.spec.poolRef).?namespace.orValue(null)"),
            (
                "poolNamespace",
                "variables.named == null || variables.named == '' ? request.namespace : string(variables.named)",
            ),
        ],
        exempt: "oldObject != null && oldObject.spec.poolRef == object.spec.poolRef",
        check: "authorizer.group('pvpool.puppet.com').resource('pools')\
                .namespace(variables.poolNamespace).name(object.spec.poolRef.name).check('use')",
        message: "'spec.poolRef: ' + request.userInfo.username + ' needs the verb use on the pool ' + \
                  variables.poolNamespace + '/' + object.spec.poolRef.name",
    };
    let create_jobs = Requirement {
        name: "init-job-needs-create-jobs",
        variables: &[],
        exempt: "!has(object.spec.initJob) || object.spec.initJob == null || \
                 (oldObject != null && has(oldObject.spec.initJob) && oldObject.spec.initJob == object.spec.initJob)",
        check: "authorizer.group('batch').resource('jobs').namespace(request.namespace).check('create')",
        message: "'spec.initJob: ' + request.userInfo.username + ' needs the right to create Jobs in ' + request.namespace",
    };
    Bundle {
        crds: vec![Pool::crd(), Checkout::crd()],
        policies: vec![
            create_jobs.on::<Pool>(),
            use_pool.on::<Checkout>(),
            guard_lineage::<Pool>("pool-lineage-needs-delete-claims"),
            guard_lineage::<Checkout>("checkout-lineage-needs-delete-claims"),
        ],
    }
}

/// A lineage makes its bearer the owner of claims, which are then deleted with it.
fn guard_lineage<K: Resource<DynamicType = ()>>(name: &str) -> Policy {
    let of = |object| format!("{object}.metadata.?annotations[?'{LINEAGE}'].orValue('')");
    let requirement = Requirement {
        name,
        variables: &[("lineage", &of("object"))],
        exempt: &format!(
            "variables.lineage == '' || (oldObject != null && variables.lineage == {})",
            of("oldObject")
        ),
        check: "authorizer.group('').resource('persistentvolumeclaims')\
                .namespace(request.namespace).check('delete')",
        message: &format!(
            "'metadata.annotations: to set {LINEAGE}, ' + request.userInfo.username + \
             ' needs the right to delete claims in ' + request.namespace + '; leave it out of a copy'"
        ),
    };
    requirement.on::<K>()
}
