//! `pvpool.puppet.com/v1alpha1`: pools of prepared volumes, and checkouts from them.

mod checkout;
mod condition;
mod pool;

pub use checkout::{AccessMode, Checkout, CheckoutSpec, CheckoutStatus, ClaimRef, PoolRef};
pub use condition::PoolCondition;
use kube::CustomResourceExt;
pub use pool::{ClaimTemplate, InitBackoff, InitJob, Pool, PoolSpec, PoolStatus};

use crate::{Bundle, admission::Requirement};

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
        policies: vec![create_jobs.on::<Pool>(), use_pool.on::<Checkout>()],
    }
}
