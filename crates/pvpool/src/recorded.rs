use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use crate::{
    marks,
    replica::{PoolReplica, ReplicaState},
};

impl ReplicaState {
    /// The state that the reconciler last recorded on a spare, for a reader who may see only claims.
    ///
    /// It can lag, so show it and decide nothing by it: [`PoolReplica::state`] is for that.
    pub fn recorded_on(claim: &PersistentVolumeClaim) -> Self {
        let replica = PoolReplica::new(claim.clone());
        match replica.state() {
            stale @ Self::Stale(_) => stale,
            _ if marks::get(claim, marks::STRANDED_SINCE).is_some() => Self::Stranded,
            _ if replica.is_marked_available() => Self::Available,
            _ => Self::Initializing,
        }
    }
}
