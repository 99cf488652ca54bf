//! Makes sure of the pod that is to serve, right before others are evicted.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use tokio::sync::OwnedMutexGuard;
use windlass_health::{
    meta::{is_terminating, uid},
    pod,
};
use windlass_runtime::Turns;

use super::{guard::Survivor, workload::WorkloadId};

/// Two drains could each rely on the pod that the other evicts, so those of a process take turns.
static TURNS: Turns<WorkloadId> = Turns::new();

impl Survivor {
    /// If the server says that it is ready, the workload's turn, to be held during the evictions.
    pub(super) async fn confirm(
        &self,
        client: Client,
    ) -> kube::Result<Option<OwnedMutexGuard<()>>> {
        let turn = TURNS.take(self.workload.clone()).await;
        let pods = Api::<Pod>::namespaced(client, &self.pod.namespace);
        let serves = |live: Pod| {
            uid(&live) == self.pod.uid && pod::is_ready(&live) && !is_terminating(&live)
        };
        let live = pods.get_opt(&self.pod.name).await?;
        Ok(live.is_some_and(serves).then_some(turn))
    }
}
