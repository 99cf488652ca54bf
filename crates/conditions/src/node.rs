use k8s_openapi::{
    api::core::v1::{Node, NodeCondition},
    apimachinery::pkg::apis::meta::v1::Time,
};

use crate::{Condition, Fields, Status, status_of};

/// The conditions that a node reports about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NodeConditionType {
    /// The kubelet is healthy, and takes pods.
    Ready,
    /// The disk is full. Only kubelets before 1.13 report it.
    OutOfDisk,
    /// Memory is running out.
    MemoryPressure,
    /// Disk space is running out.
    DiskPressure,
    /// Process ids are running out.
    PidPressure,
    /// The node's network isn't set up.
    NetworkUnavailable,
}

impl NodeConditionType {
    /// The spelling on the wire.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "Ready",
            Self::OutOfDisk => "OutOfDisk",
            Self::MemoryPressure => "MemoryPressure",
            Self::DiskPressure => "DiskPressure",
            Self::PidPressure => "PIDPressure",
            Self::NetworkUnavailable => "NetworkUnavailable",
        }
    }

    /// What the node says about this, or `None` if it says nothing.
    pub fn status_on(self, node: &Node) -> Option<Status> {
        status_of(node.status.as_ref()?.conditions.as_ref()?, self.as_str())
    }
}

impl Condition for NodeCondition {
    fn fields(&self) -> Fields<'_> {
        Fields {
            reason: self.reason.as_deref().unwrap_or_default(),
            message: self.message.as_deref().unwrap_or_default(),
            last_transition_time: self.last_transition_time.as_ref().map(|time| time.0),
            last_update_time: self.last_heartbeat_time.as_ref().map(|time| time.0),
            ..Fields::new(&self.type_, Status::from_wire(&self.status))
        }
    }

    fn from_fields(fields: Fields<'_>) -> Self {
        Self {
            type_: fields.type_.into(),
            status: fields.status.to_string(),
            reason: Some(fields.reason.into()),
            message: Some(fields.message.into()),
            last_transition_time: fields.last_transition_time.map(Time),
            last_heartbeat_time: fields.last_update_time.map(Time),
        }
    }
}
