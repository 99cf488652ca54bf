//! The generated files of the Helm chart: what `windlass manifests` prints, in parts that its templates put together.

use std::{collections::BTreeMap, fmt::Write as _, path::Path};

use anyhow::Context;
use serde_json::Value;
use windlass_crdgen::Crdgen;

use crate::install::Operator;

/// Stands for each of the value `namespaces`. The templates know it too.
const EACH_NAMESPACE: &str = "each-namespace";

pub(crate) fn add(task: Crdgen, chart: &Path, operator: &Operator) -> anyhow::Result<Crdgen> {
    let objects = |flags: &[&str]| {
        let manifests = windlass_manifests::parse(operator.manifests(flags)?.as_bytes())?;
        anyhow::Ok(manifests.into_iter().map(|m| m.object).collect::<Vec<_>>())
    };
    let everything = objects(&[])?;
    let deployment = everything.iter().find(|o| o["kind"] == "Deployment");
    let deployment = &deployment.context("there is no Deployment")?["spec"];
    let flags = deployment["template"]["spec"]["containers"][0]["args"].as_array();
    let controllers = (flags.into_iter().flatten())
        .find_map(|flag| flag.as_str()?.strip_prefix("--controllers="))
        .context("the Deployment names no controllers")?;

    let mut files = BTreeMap::new();
    files.insert("workload.yaml".into(), list(&everything, Part::Workload)?);
    for name in controllers.split(',') {
        let wide = objects(&["--controllers", name])?;
        let confined = objects(&["--controllers", name, "--namespaces", EACH_NAMESPACE])?;
        for (file, objects, part) in [
            ("definitions", &wide, Part::Definitions),
            ("rights", &wide, Part::Rights),
            ("confined-rights", &confined, Part::Rights),
        ] {
            files.insert(format!("{name}-{file}.yaml"), list(objects, part)?);
        }
    }
    let top = [
        ("Chart.yaml".into(), description()),
        ("values.yaml".into(), values(controllers, deployment)),
    ];
    Ok(task.files(chart, top).files(chart.join("files"), files))
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// Left out: the chart goes into the release's namespace, and must never delete it.
    Namespace,
    Definitions,
    Rights,
    Workload,
}

impl Part {
    fn of(object: &Value) -> Self {
        let version = object["apiVersion"].as_str().unwrap_or_default();
        match version.split('/').next() {
            Some("apiextensions.k8s.io" | "admissionregistration.k8s.io") => Self::Definitions,
            Some("rbac.authorization.k8s.io") => Self::Rights,
            _ if object["kind"] == "Namespace" => Self::Namespace,
            _ => Self::Workload,
        }
    }
}

/// An object a line, since operator/manifests has the same for people to read.
fn list(objects: &[Value], part: Part) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    for object in objects.iter().filter(|object| Part::of(object) == part) {
        writeln!(text, "- {object}")?;
    }
    Ok(text)
}

fn description() -> String {
    let version = env!("CARGO_PKG_VERSION");
    format!(
        "apiVersion: v2
name: windlass
description: Pools of pre-filled volumes, ordered steps and node rollouts
version: {version}
appVersion: {version}
kubeVersion: '>=1.30.0-0'
"
    )
}

fn values(controllers: &str, deployment: &Value) -> String {
    let pod = &deployment["template"]["spec"];
    format!(
        "
# Required: the operator's image, such as registry.example/windlass:0.1.0.
image: ''
imagePullSecrets: []

# The controllers to run. Only their CRDs and rights are installed.
controllers: [{controllers}]
# Work only in these namespaces, which must exist. Empty means all.
namespaces: []

# One copy leads, and the others stand by.
replicas: {replicas}
resources: {resources}

# As in a pod.
nodeSelector: {nodes}
tolerations: []
affinity: {{}}
topologySpreadConstraints: {spread}
priorityClassName: ''
",
        replicas = deployment["replicas"],
        resources = pod["containers"][0]["resources"],
        nodes = pod["nodeSelector"],
        spread = pod["topologySpreadConstraints"],
    )
}
