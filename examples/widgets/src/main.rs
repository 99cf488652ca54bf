//! Gives each Widget one ConfigMap, and removes that with it. It is sound unless `--bug` names a
//! fault, none of which shows in a clean run. `docs/sweep.md` finds them.

use std::{sync::Arc, time::Duration};

use clap::Parser;
use futures::StreamExt;
use k8s_openapi::api::{batch::v1::Job, core::v1::ConfigMap};
use kube::{
    Api, Client, CustomResource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
    runtime::{Controller, controller::Action, watcher},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};

const FINALIZER: &str = "example.com/config";

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "example.com", version = "v1", kind = "Widget", namespaced)]
#[kube(status = "Value", schema = "disabled")]
struct WidgetSpec {
    colour: String,
}

#[derive(Parser)]
struct Args {
    #[arg(long)]
    bug: Option<Bug>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Bug {
    /// Lets the server name the ConfigMap, and so can't tell that it has made one.
    GenerateName,
    /// Says that the Widget is ready before it makes the ConfigMap.
    FlagFirst,
    /// Drops its finalizer before it deletes the ConfigMap.
    EarlyFinalizer,
    /// Starts a Job under a generated name, and only then notes that it has.
    RepeatedJob,
}

struct Context {
    widgets: Api<Widget>,
    maps: Api<ConfigMap>,
    jobs: Api<Job>,
    bug: Option<Bug>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (Args { bug }, client) = (Args::parse(), Client::try_default().await?);
    let context = Context {
        widgets: Api::default_namespaced(client.clone()),
        maps: Api::default_namespaced(client.clone()),
        jobs: Api::default_namespaced(client),
        bug,
    };
    let retry = |_, _: &_, _| Action::requeue(Duration::from_millis(100));
    Controller::new(context.widgets.clone(), watcher::Config::default())
        .run(reconcile, retry, Arc::new(context))
        .count()
        .await;
    Ok(())
}

async fn reconcile(widget: Arc<Widget>, context: Arc<Context>) -> kube::Result<Action> {
    // Read again, so that no bug depends on how far the watch has come.
    let Some(widget) = context.widgets.get_opt(&widget.name_any()).await? else {
        return Ok(Action::await_change());
    };
    if widget.metadata.deletion_timestamp.is_some() {
        if context.bug == Some(Bug::EarlyFinalizer) {
            context.set_finalizers(&widget, &[]).await?;
            context.delete_config(&widget).await?;
        } else {
            context.delete_config(&widget).await?;
            context.set_finalizers(&widget, &[]).await?;
        }
    } else if widget.finalizers().is_empty() {
        context.set_finalizers(&widget, &[FINALIZER]).await?;
    } else if widget.status.is_none() {
        if context.bug == Some(Bug::FlagFirst) {
            context.set_ready(&widget).await?;
            context.create_config(&widget).await?;
        } else {
            context.create_config(&widget).await?;
            if context.bug == Some(Bug::RepeatedJob) {
                context.start_job().await?;
            }
            context.set_ready(&widget).await?;
        }
    }
    Ok(Action::await_change())
}

impl Context {
    async fn create_config(&self, widget: &Widget) -> kube::Result<()> {
        let naming = match self.bug {
            Some(Bug::GenerateName) => "generateName",
            _ => "name",
        };
        let map = from_value(json!({
            "metadata": { naming: widget.name_any(), "labels": { "widget": widget.name_any() } },
            "data": { "colour": widget.spec.colour },
        }));
        let map = map.map_err(kube::Error::SerdeError)?;
        match self.maps.create(&PostParams::default(), &map).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn delete_config(&self, widget: &Widget) -> kube::Result<()> {
        let its = ListParams::default().labels(&format!("widget={}", widget.name_any()));
        let params = DeleteParams::default();
        self.maps.delete_collection(&params, &its).await.map(drop)
    }

    async fn start_job(&self) -> kube::Result<()> {
        let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "main", "image": "busybox" }] });
        let job = from_value(json!({
            "metadata": { "generateName": "announce-" },
            "spec": { "ttlSecondsAfterFinished": 0, "template": { "spec": pod } },
        }));
        let job = job.map_err(kube::Error::SerdeError)?;
        self.jobs.create(&PostParams::default(), &job).await?;
        Ok(())
    }

    async fn set_ready(&self, widget: &Widget) -> kube::Result<()> {
        let ready = json!({ "status": { "conditions": [{ "type": "Ready", "status": "True" }] } });
        let (name, params) = (widget.name_any(), PatchParams::default());
        (self
            .widgets
            .patch_status(&name, &params, &Patch::Merge(ready)))
        .await?;
        Ok(())
    }

    async fn set_finalizers(&self, widget: &Widget, finalizers: &[&str]) -> kube::Result<()> {
        let patch = Patch::Merge(json!({ "metadata": { "finalizers": finalizers } }));
        let (name, params) = (widget.name_any(), PatchParams::default());
        self.widgets.patch(&name, &params, &patch).await.map(drop)
    }
}
