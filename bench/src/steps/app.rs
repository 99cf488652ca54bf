//! One application, as a Task and as a chart.

use serde_json::{Value, json};

pub(crate) const LABEL: &str = "benchmark";
pub(super) const FIRST: &str = "first";
pub(super) const CHANGED: &str = "changed";

/// What is installed.
#[derive(Clone, Copy, Debug)]
pub struct App {
    pub(super) config_maps: usize,
    pub(super) deployments: usize,
    replicas: usize,
    has_jobs: bool,
}

impl App {
    /// So many `ConfigMap`s.
    pub fn of(config_maps: usize) -> Self {
        Self {
            config_maps,
            deployments: 0,
            replicas: 0,
            has_jobs: false,
        }
    }

    /// Adds Deployments.
    #[must_use]
    pub fn with_deployments(mut self, count: usize, replicas: usize) -> Self {
        (self.deployments, self.replicas) = (count, replicas);
        self
    }

    /// Adds a Job before everything else, and one after it is ready.
    #[must_use]
    pub fn between_jobs(mut self) -> Self {
        self.has_jobs = true;
        self
    }

    pub(super) fn jobs(self) -> usize {
        2 * usize::from(self.has_jobs)
    }

    /// `value` goes into the first of them.
    pub(super) fn config_maps(self, copy: usize, value: &str) -> impl Iterator<Item = Value> {
        (0..self.config_maps).map(move |index| {
            json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": format!("settings-{copy}-{index}"), "labels": {LABEL: "yes"}},
                "data": {"value": if index == 0 { value } else { FIRST }},
            })
        })
    }

    fn objects(self, copy: usize, value: &str) -> impl Iterator<Item = Value> {
        let deployments = (0..self.deployments).map(move |index| {
            let name = format!("web-{copy}-{index}");
            let labels = json!({"app.kubernetes.io/name": name});
            json!({
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": name},
                "spec": {
                    "replicas": self.replicas,
                    "selector": {"matchLabels": labels},
                    "template": {"metadata": {"labels": labels}, "spec": {"containers": [container()]}},
                },
            })
        });
        self.config_maps(copy, value).chain(deployments)
    }

    pub(super) fn task(self, copy: usize) -> Value {
        let step = |object: Value| json!({"name": object["metadata"]["name"], "wait": false, "object": object});
        let mut stages = json!({"install": self.objects(copy, FIRST).map(step).collect::<Value>()});
        if self.has_jobs {
            for (stage, name) in [("init", "before"), ("postInstall", "after")] {
                stages[stage] = json!([{"name": name, "jobTemplate": {"spec": job_spec()}}]);
            }
        }
        json!({"metadata": {"name": task_name(copy)}, "spec": {"tasklet": {"spec": stages}}})
    }

    pub(super) fn chart(self, value: &str) -> impl Iterator<Item = Value> {
        let hooks = ["pre-install", "post-install"]
            .into_iter()
            .take(self.jobs());
        self.objects(0, value).chain(hooks.map(|hook| {
            json!({
                "apiVersion": "batch/v1",
                "kind": "Job",
                "metadata": {"name": hook, "annotations": {"helm.sh/hook": hook}},
                "spec": job_spec(),
            })
        }))
    }
}

pub(super) fn task_name(copy: usize) -> String {
    format!("app-{copy}")
}

fn job_spec() -> Value {
    let container = json!({"name": "main", "image": "busybox:stable-musl"});
    json!({"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}})
}

/// About what a small web service declares.
fn container() -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": "http"}});
    let variable = |index| json!({"name": format!("SETTING_{index}"), "value": "a short value"});
    json!({
        "name": "web",
        "image": "registry.example.com/shop/web:1.2.3",
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": (0..5).map(variable).collect::<Value>(),
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": probe,
        "livenessProbe": probe,
    })
}
