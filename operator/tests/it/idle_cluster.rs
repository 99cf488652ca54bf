//! A cluster that serves our kinds, and in which no operator acts on them.

use windlass_testkit::{Cluster, SharedCluster};

pub(crate) async fn get() -> &'static Cluster {
    static CLUSTER: SharedCluster = SharedCluster::new();
    let builder = Cluster::builder()
        .nodes(0)
        .manifests(windlass_api::bundle().to_yaml());
    CLUSTER.get(builder, |_| async {}).await
}
