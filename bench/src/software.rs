//! Installing kube-prometheus, and applying it again unchanged. Each turn needs a new cluster.

use std::{
    collections::HashMap,
    fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use k8s_openapi::{
    api::core::v1::ServiceAccount,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    core::PartialObjectMeta,
};
use serde_json::{Value, json};
use windlass_testkit::{Cluster, Wait};

use crate::{Lab, Sample, documents, observer::Observer, tools};

/// The objects of a YAML file, changed as far as simulated nodes need.
pub fn objects(source: impl std::io::Read) -> Result<Vec<Value>> {
    let manifests = windlass_manifests::parse(source)?.into_iter();
    let mut objects: Vec<_> = manifests.map(|own| own.object).collect();
    // No simulated pod serves an API. Without a service, the API server calls it available.
    let apis = objects.iter_mut().filter(|own| own["kind"] == "APIService");
    for spec in apis.filter_map(|api| api["spec"].as_object_mut()) {
        spec.retain(|key, _| key != "service" && key != "insecureSkipTLSVerify");
    }
    Ok(objects)
}

/// Those of kube-prometheus, from the folder of other projects' files.
pub fn kube_prometheus(fixtures: &Path) -> Result<Vec<Value>> {
    let file = fs::File::open(fixtures.join("software/kube-prometheus.yaml.gz"))?;
    objects(GzDecoder::new(file))
}

/// Says what prometheus-operator would, once its objects exist.
pub async fn report_available(cluster: &Cluster) -> Result<()> {
    let conditions = [
        json!({ "type": "Available", "status": "True", "lastTransitionTime": "2030-01-01T00:00:00Z" }),
    ];
    let patch = Patch::Merge(json!({ "status": { "conditions": conditions } }));
    for (kind, name) in [("Prometheus", "k8s"), ("Alertmanager", "main")] {
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk("monitoring.coreos.com", "v1", kind));
        let api = Api::<DynamicObject>::namespaced_with(cluster.client(), "monitoring", &resource);
        let (patient, params) = (
            Wait::new().within(Duration::from_mins(5)),
            PatchParams::default(),
        );
        (patient.eventually(kind, || api.patch_status(name, &params, &patch))).await?;
    }
    Ok(())
}

/// The turn of `windlass apply`. As for kubectl, the wait for the CRDs to be established is left out: it lasts
/// from the creation of the last to the server's last change of one. The wait until all is ready stays in.
pub async fn by_windlass(lab: &Lab, objects: &[Value]) -> Result<[Sample; 2]> {
    let (_operator, file) = (lab.operator(&[]).await?, write(lab, "all", objects.iter())?);
    let definitions = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(lab.cluster.client());
    let definitions = Observer::start(definitions, note_version).await?;
    let accounts = Api::<ServiceAccount>::namespaced(lab.cluster.client(), "monitoring");
    let accounts = Observer::start(accounts, note_version).await?;

    let args = ["apply", "monitoring", "-f", &file];
    let apply = || lab.measure(tools::windlass(lab, &args));
    let (mut first, ()) = tokio::try_join!(apply(), report_available(&lab.cluster))?;
    let resumed = accounts.read(|all| {
        let applied = all.iter().filter(|(name, _)| *name != "default");
        applied.map(|(_, times)| times[0]).min()
    });
    let wait = definitions.read(|all| {
        let defined = all.values().map(|times| times[0]).max()?;
        let established = all
            .values()
            .flatten()
            .filter(|at| Some(**at) < resumed)
            .max()?;
        Some(*established - defined)
    });
    first.time = (first.time).saturating_sub(wait.context("it made no CRD, or no account")?);
    Ok([first, apply().await?])
}

#[expect(
    clippy::needless_pass_by_value,
    reason = "an observer hands its objects over"
)]
fn note_version(times: &mut HashMap<String, Vec<Instant>>, object: impl Resource, _exists: bool) {
    times
        .entry(object.name_any())
        .or_default()
        .push(Instant::now());
}

/// kubectl's turn: the CRDs and namespaces, and then the rest. It waits for nothing but the CRDs.
pub async fn by_kubectl(lab: &Lab, objects: &[Value]) -> Result<[Sample; 2]> {
    let is_early =
        |own: &&Value| own["kind"] == "CustomResourceDefinition" || own["kind"] == "Namespace";
    let early = write(lab, "early", objects.iter().filter(is_early))?;
    let rest = write(lab, "rest", objects.iter().filter(|own| !is_early(own)))?;
    let apply = async |file| tools::kubectl(lab, &["apply", "--server-side", "-f", file]).await;
    let established = ["wait", "--for=condition=Established", "crd", "--all"];
    let both = async || {
        let first = lab.measure(apply(&early)).await?;
        tools::kubectl(lab, &established).await?;
        anyhow::Ok(first + lab.measure(apply(&rest)).await?)
    };
    Ok([both().await?, both().await?])
}

fn write<'a>(lab: &Lab, name: &str, objects: impl Iterator<Item = &'a Value>) -> Result<String> {
    let path = lab.cluster.dir().join(name).with_extension("yaml");
    fs::write(&path, documents(objects.cloned()))?;
    Ok(path.display().to_string())
}
