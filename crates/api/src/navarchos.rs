//! `navarchos.pusher.com/v1alpha1`: draining nodes, one by one or as a rollout.
//!
//! [`NodeRolloutSchedule`] is here too, although its group is `windlass.dev`.

mod condition;
mod limit;
mod policies;
mod procedure;
mod replacement;
mod rollout;
mod schedule;
mod window;
mod work;

pub use condition::{Phase, RolloutCondition};
use kube::CustomResourceExt;
pub use limit::MaxUnavailable;
pub use procedure::{
    AfterDrain, BeforeDrain, CapacityCheck, DrainSpec, Procedure, Recovery, Surge, Verify,
};
pub use replacement::{
    NodeReplacement, NodeReplacementSpec, NodeReplacementStatus, PodReason, ReplacementSpec,
};
pub use rollout::{
    NodeLabelSelector, NodeName, NodeRollout, NodeRolloutSpec, NodeRolloutStatus, SelectedNode,
};
pub use schedule::{
    NodeRolloutMetadata, NodeRolloutSchedule, NodeRolloutScheduleSpec, NodeRolloutScheduleStatus,
    NodeRolloutTemplate, ScheduleResult,
};
pub use window::{Day, Window};
pub use work::{EvictionRecord, JobRecord, Stage, Work, WorkloadRecord};

use crate::Bundle;

/// The definitions and policies of [`NodeRollout`], [`NodeReplacement`] and [`NodeRolloutSchedule`].
pub fn bundle() -> Bundle {
    Bundle {
        crds: vec![
            NodeRollout::crd(),
            NodeReplacement::crd(),
            NodeRolloutSchedule::crd(),
        ],
        policies: policies::all(),
    }
}
