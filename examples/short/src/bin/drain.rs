//! Cordons and drains a node of the kubeconfig's cluster, within its disruption budgets.
//!
//! ```sh
//! cargo run -p short-examples --bin drain -- NODE
//! ```

use anyhow::Context;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Config};
use windlass_rollout::drain::{Drain, Options};
use windlass_runtime::Connection;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let name = std::env::args().nth(1).context("usage: drain NODE")?;
    let connection = Connection::new(Config::infer().await?)?;
    let node = Api::<Node>::all(connection.client()).get(&name).await?;

    // The defaults refuse to lose `emptyDir` data, or a pod that nothing would create again.
    let drain = Drain::new(&connection, &node, Options::default());
    let end = drain.run(|progress| println!("{progress}")).await?;
    println!(
        "{name} is drained, and stays cordoned. Pods evicted: {}",
        end.drained.len()
    );
    Ok(())
}
