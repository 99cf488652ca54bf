//! Reconciles the Websites of one namespace. `website-controller crd` prints their definition.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use kube::runtime::{Controller, controller::Action, watcher};
use kube::{Api, Config, CustomResourceExt};
use website_controller::{Website, plan};
use windlass_runtime::{Connection, Election};
use windlass_steps::{Marks, Steps};

async fn reconcile(site: Arc<Website>, steps: Arc<Steps<Website>>) -> kube::Result<Action> {
    steps.reconcile(&site).await
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if std::env::args().any(|argument| argument == "crd") {
        return Ok(serde_json::to_writer(std::io::stdout(), &Website::crd())?);
    }
    let config = Config::infer().await?;
    let namespace = config.default_namespace.clone();
    let connection = Connection::new(config)?.confined_to(namespace.parse()?);
    let election = Election::new(&connection, &namespace, "websites", "controller");
    let leadership = election.win().await?;
    let connection = leadership.connection().clone();

    let sites = Api::namespaced(connection.client(), &namespace);
    let controller = Controller::new(sites, watcher::Config::default()).shutdown_on_signal();
    let marks = Marks::new("example.com", "website-controller");
    let (controller, steps) = Steps::attach(controller, connection, marks, plan).await?;
    let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(5));
    let results = controller.run(reconcile, retry, Arc::new(steps));
    let errors = results.filter_map(async |result| result.err());
    tokio::select! {
        () = errors.for_each(async |error| eprintln!("{error:?}")) => leadership.resign().await,
        () = leadership.lost() => anyhow::bail!("the lease couldn't be renewed in time"),
    }
    Ok(())
}
