//! `navarchos.pusher.com/v1alpha1`: draining nodes, one by one or as a rollout.

mod condition;
mod limit;
mod procedure;
mod replacement;
mod rollout;
mod window;
mod work;

pub use condition::{Phase, RolloutCondition};
use kube::CustomResourceExt;
pub use limit::MaxUnavailable;
pub use procedure::{AfterDrain, CapacityCheck, DrainSpec, Procedure, Recovery};
pub use replacement::{
    NodeReplacement, NodeReplacementSpec, NodeReplacementStatus, PodReason, ReplacementSpec,
};
pub use rollout::{
    NodeLabelSelector, NodeName, NodeRollout, NodeRolloutSpec, NodeRolloutStatus, SelectedNode,
};
pub use window::{Day, Window};
pub use work::{EvictionRecord, JobRecord, Stage, Work, WorkloadRecord};

use crate::{Bundle, admission::Requirement};

/// The definitions and policies of [`NodeRollout`] and [`NodeReplacement`].
pub fn bundle() -> Bundle {
    let create_jobs = |name| Requirement {
        name,
        variables: &[(
            "jobNamespace",
            "has(object.spec.afterDrain) ? object.spec.afterDrain.jobTemplate.metadata.namespace : ''",
        )],
        exempt: "!has(object.spec.afterDrain) || object.spec.afterDrain == null || \
                 (oldObject != null && has(oldObject.spec.afterDrain) && oldObject.spec.afterDrain == object.spec.afterDrain)",
        check: "authorizer.group('batch').resource('jobs').namespace(variables.jobNamespace).check('create')",
        message: "'spec.afterDrain: ' + request.userInfo.username + ' needs the right to create Jobs in ' + variables.jobNamespace",
    };
    Bundle {
        crds: vec![NodeRollout::crd(), NodeReplacement::crd()],
        policies: vec![
            create_jobs("rollout-needs-create-jobs").on::<NodeRollout>(),
            create_jobs("replacement-needs-create-jobs").on::<NodeReplacement>(),
        ],
    }
}
