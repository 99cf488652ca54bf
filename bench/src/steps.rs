//! Installing an application, and changing one of its objects.

mod app;
mod tasks;

use std::{collections::HashMap, fs};

use anyhow::{Result, ensure};
pub use app::App;
use k8s_openapi::api::{apps::v1::Deployment, batch::v1::Job, core::v1::ConfigMap};
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use windlass_testkit::TestNamespace;

pub(crate) use self::{app::LABEL, tasks::Tasks};
use crate::{Lab, Sample, Tools, concurrently, create, documents, tools};

/// An install, and a change of one `ConfigMap` after it.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    /// Until everything is ready.
    pub install: Sample,
    /// Until the release is ready again. Only that `ConfigMap` was written, or this is an error.
    pub change: Sample,
}

/// The operator's turn, with one Task for each of `copies` of the application. The first is changed.
pub async fn by_windlass(lab: &Lab, app: App, copies: usize) -> Result<Release> {
    let namespace = lab.cluster.namespace("task").await;
    let _operator = lab.operator(&[]).await?;
    let tasks = Tasks::new(&lab.client, &namespace).await?;
    let install = lab.measure(tasks.install(app, copies)).await?;
    let before = check_installed(&namespace, app, copies).await?;
    let change = lab.measure(tasks.change()).await?;
    check_changed(&namespace, &before).await?;
    Ok(Release { install, change })
}

/// The turn of `windlass apply`, from the command's start to its exit.
pub async fn by_command(lab: &Lab, app: App) -> Result<Release> {
    let (namespace, file) = (lab.cluster.namespace("apply").await, NamedTempFile::new()?);
    let _operator = lab.operator(&[]).await?;
    let apply = async |value| {
        fs::write(&file, documents(app.chart(value)))?;
        let path = file.path().to_string_lossy();
        let args = ["apply", "app", "-f", &path, "-n", namespace.name()];
        lab.measure(tools::windlass(lab, &args)).await
    };
    let install = apply(app::FIRST).await?;
    let before = check_installed(&namespace, app, 1).await?;
    let change = apply(app::CHANGED).await?;
    check_changed(&namespace, &before).await?;
    Ok(Release { install, change })
}

/// Helm's turn. The Jobs are hooks of the install, and the change runs none.
pub async fn by_helm(lab: &Lab, tools: &Tools, app: App) -> Result<Release> {
    let (namespace, folder) = (lab.cluster.namespace("helm").await, tempfile::tempdir()?);
    let chart = folder.path();
    let about = json!({"apiVersion": "v2", "name": "app", "version": "1.0.0"});
    fs::write(chart.join("Chart.yaml"), about.to_string())?;
    fs::create_dir(chart.join("templates"))?;
    let helm = async |verb, value| {
        let text = documents(app.chart(value));
        fs::write(chart.join("templates/all.yaml"), text)?;
        let chart = chart.to_string_lossy();
        let args = [
            verb,
            "app",
            &chart,
            "--wait",
            "--namespace",
            namespace.name(),
        ];
        lab.measure(tools.helm(lab, &args)).await
    };
    let install = helm("install", app::FIRST).await?;
    let before = check_installed(&namespace, app, 1).await?;
    let change = helm("upgrade", app::CHANGED).await?;
    check_changed(&namespace, &before).await?;
    Ok(Release { install, change })
}

/// A bare client's turn, for an application of `ConfigMap`s alone: it creates them.
pub async fn by_floor(lab: &Lab, app: App, copies: usize) -> Result<Sample> {
    let namespace = lab.cluster.namespace("floor").await;
    let api = Api::<ConfigMap>::namespaced(lab.client.clone(), namespace.name());
    let maps: Vec<Value> = (0..copies)
        .flat_map(|copy| app.config_maps(copy, app::FIRST))
        .collect();
    let creations = maps.into_iter().map(|map| create(&api, map));
    let sample = lab.measure(concurrently(creations)).await?;
    check_installed(&namespace, app, copies).await?;
    Ok(sample)
}

type Versions = HashMap<String, Option<String>>;

async fn versions(namespace: &TestNamespace) -> Result<Versions> {
    let ours = ListParams::default().labels(app::LABEL);
    let maps = namespace.api::<ConfigMap>().list_metadata(&ours).await?;
    let versions = maps
        .iter()
        .map(|map| (map.name_any(), map.resource_version()));
    Ok(versions.collect())
}

async fn check_installed(namespace: &TestNamespace, app: App, copies: usize) -> Result<Versions> {
    let (all, maps) = (ListParams::default(), versions(namespace).await?);
    let deployments = namespace.api::<Deployment>().list(&all).await?.into_iter();
    let ready = deployments.filter_map(|deployment| deployment.status?.ready_replicas);
    let jobs = namespace.api::<Job>().list(&all).await?.into_iter();
    let succeeded = jobs.filter_map(|job| job.status?.succeeded);
    let found = [maps.len(), ready.count(), succeeded.count()];
    let wanted = [app.config_maps, app.deployments, app.jobs()].map(|count| count * copies);
    ensure!(
        found == wanted,
        "{found:?} ConfigMaps, Deployments and Jobs are ready, and not {wanted:?}"
    );
    Ok(maps)
}

async fn check_changed(namespace: &TestNamespace, before: &Versions) -> Result<()> {
    let mut written = versions(namespace).await?;
    written.retain(|name, version| before.get(name) != Some(version));
    ensure!(written.len() == 1, "the change wrote {written:?}");
    Ok(())
}
