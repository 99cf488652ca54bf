//! `preview-controller crd` prints the definition, and `preview-controller run` reconciles.

use kube::CustomResourceExt;
use preview_controller::Preview;
use tokio::signal::unix::{SignalKind, signal};
use windlass_runtime::{Connection, Manager};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("crd") => println!("{}", serde_json::to_string_pretty(&Preview::crd())?),
        Some("run") => {
            tracing_subscriber::fmt().init();
            let mut terminate = signal(SignalKind::terminate())?;
            let connection = Connection::new(kube::Config::infer().await?)?;
            let mut manager = Manager::new(connection, "example.com/preview-controller");
            preview_controller::mount(&mut manager);
            manager
                .run(async { terminate.recv().await.unwrap_or_default() })
                .await?;
        }
        _ => anyhow::bail!("usage: preview-controller crd|run"),
    }
    Ok(())
}
