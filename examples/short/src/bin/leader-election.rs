//! Leads while it holds the Lease `example`. Start it twice, and stop the leader: the other takes
//! over at once.
//!
//! ```sh
//! cargo run -p short-examples --bin leader-election -- NAME
//! ```

use anyhow::{Context, bail};
use tokio::signal::unix::{SignalKind, signal};
use windlass_runtime::{Connection, Election};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let name = std::env::args()
        .nth(1)
        .context("usage: leader-election NAME")?;
    let config = kube::Config::infer().await?;
    let namespace = config.default_namespace.clone();
    let election = Election::new(&Connection::new(config)?, &namespace, "example", &name);

    println!("{name} is waiting");
    let leadership = election.win().await?;
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    // Work through `leadership.connection()`: it starts no write once the lease may have run out.
    println!("{name} is the leader");
    tokio::select! {
        () = leadership.lost() => bail!("the lease couldn't be renewed in time"),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    leadership.resign().await;
    Ok(())
}
