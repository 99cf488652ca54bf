mod addresses;
mod crashes;
#[path = "../../../examples/load_balancer/controller.rs"]
mod example;
mod following;
mod quantities;
mod scheduler;

use windlass_testkit::{Cluster, SharedCluster};

async fn cluster() -> &'static Cluster {
    static CLUSTER: SharedCluster = SharedCluster::new();
    CLUSTER.get(Cluster::builder().nodes(2), |_| async {}).await
}
