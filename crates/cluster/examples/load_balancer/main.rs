//! Gives `LoadBalancer` Services their addresses.
//!
//! ```sh
//! cargo run -p windlass-cluster --example load_balancer -- 192.0.2.0/28 2001:db8::/120
//! ```
//!
//! It serves the Services with `loadBalancerClass: windlass.dev/example`, and keeps its leases in the
//! `ConfigMap` `load-balancer-addresses` of the kubeconfig's namespace. It only assigns addresses:
//! routing traffic to them is another program's job.

mod controller;

use windlass_cluster::ipam::{AddressRange, IpamStore};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let ranges: Vec<AddressRange> = std::env::args()
        .skip(1)
        .map(|range| range.parse())
        .collect::<Result<_, _>>()?;
    anyhow::ensure!(!ranges.is_empty(), "usage: load_balancer RANGE...");

    let client = kube::Client::try_default().await?;
    let store = IpamStore::new(
        client.clone(),
        client.default_namespace(),
        "load-balancer-addresses",
        ranges,
    )?;
    controller::run(client, store).await;
    Ok(())
}
