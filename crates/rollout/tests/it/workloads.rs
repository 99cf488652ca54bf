//! Pods, and what owns and guards them.

use anyhow::Result;
use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
use kube::ResourceExt;
use serde_json::{Value, json};
use windlass_testkit::{lab::overlaid, wait_for, wait_for_list};

use crate::lab::{Lab, merge};

/// Tells the simulated node what a pod does.
pub(crate) fn sim(what: &str, value: &str) -> Value {
    json!({ "metadata": { "annotations": { format!("windlass.dev/sim.{what}"): value } } })
}

pub(crate) fn needing(cpu: &str) -> Value {
    json!({ "spec": { "containers": [{ "name": "app", "image": "busybox", "resources": { "requests": { "cpu": cpu } } }] } })
}

pub(crate) fn bare() -> Value {
    json!({ "metadata": { "ownerReferences": null } })
}

pub(crate) fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|c| c.type_ == "Ready" && c.status == "True")
}

impl Lab {
    fn template(&self, app: &str, extra: &Value) -> Value {
        let spec = json!({ "nodeSelector": { "lab": self.name() }, "containers": [{ "name": "app", "image": "busybox" }] });
        overlaid(
            json!({ "metadata": { "labels": { "app": app } }, "spec": spec }),
            extra,
        )
    }

    /// A started pod on that node, labelled `app: <name>`. It has a controller, which never replaces it.
    pub(crate) async fn pod(&self, name: &str, node: &str, extra: &Value) -> Result<Pod> {
        let owner =
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name } });
        let uid = self.apply(&owner.to_string()).await?[0].uid();
        let owner = json!({ "apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid, "controller": true });
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": { "name": name, "ownerReferences": [owner] },
            "spec": { "nodeName": self.n(node), "nodeSelector": null },
        });
        self.put(&overlaid(self.template(name, &pod), extra))
            .await?;
        let has_started = |pod: &Pod| is_ready(pod) || json!(pod.status)["phase"] == "Succeeded";
        Ok(wait_for(&self.pods, name, has_started).await?)
    }

    /// Applies a workload that runs on our nodes, and returns its pods once that many are ready.
    pub(crate) async fn workload(
        &self,
        kind: &str,
        name: &str,
        replicas: usize,
        extra: &Value,
    ) -> Result<Vec<Pod>> {
        let mut spec = json!({ "selector": { "matchLabels": { "app": name } }, "template": self.template(name, extra) });
        if kind != "DaemonSet" {
            spec["replicas"] = replicas.into();
        }
        self.put(&json!({ "apiVersion": "apps/v1", "kind": kind, "metadata": { "name": name }, "spec": spec })).await?;
        let counts =
            |pod: &Pod| pod.labels().get("app").is_some_and(|app| app == name) && is_ready(pod);
        let pods = wait_for_list(&self.pods, |pods| {
            pods.iter().filter(|pod| counts(pod)).count() == replicas
        })
        .await?;
        Ok(pods.into_iter().filter(counts).collect())
    }

    /// A workload whose pods are ready, while later ones stay unready until they are [healed](Self::heal).
    pub(crate) async fn ailing_workload(
        &self,
        kind: &str,
        name: &str,
        replicas: usize,
    ) -> Result<Vec<Pod>> {
        let unready = sim("never-ready", "true");
        let healing = async {
            for _ in 0..replicas {
                self.heal(name).await?;
            }
            anyhow::Ok(())
        };
        Ok(tokio::try_join!(self.workload(kind, name, replicas, &unready), healing)?.0)
    }

    /// Lets the next unready pod of that workload become ready.
    pub(crate) async fn heal(&self, app: &str) -> Result<Pod> {
        let ails = |pod: &Pod| {
            pod.labels().get("app").is_some_and(|own| own == app)
                && pod.metadata.deletion_timestamp.is_none()
                && json!(pod.annotations())["windlass.dev/sim.never-ready"] == "true"
        };
        let pods = wait_for_list(&self.pods, |pods| pods.iter().any(ails)).await?;
        let name = pods.into_iter().find(ails).unwrap().name_any();
        Ok(merge(&self.pods, &name, sim("never-ready", "false")).await?)
    }

    /// A budget over the pods of `app`, once its controller has counted them.
    pub(crate) async fn budget(&self, name: &str, app: &str, min_available: u32) -> Result<()> {
        let spec =
            json!({ "minAvailable": min_available, "selector": { "matchLabels": { "app": app } } });
        self.put(&json!({ "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": { "name": name }, "spec": spec })).await?;
        let is_counted = |budget: &PodDisruptionBudget| {
            let status = json!(budget.status);
            status["observedGeneration"] == json!(budget.metadata.generation)
                && status["expectedPods"] != 0
        };
        wait_for(&self.api(), name, is_counted).await?;
        Ok(())
    }

    /// Keeps that node's drain from ending, until [`unplug`](Self::unplug).
    pub(crate) async fn plug(&self, node: &str) -> Result<()> {
        self.pod(
            &format!("plug-{node}"),
            node,
            &sim("stuck-terminating", "true"),
        )
        .await
        .map(drop)
    }

    pub(crate) async fn unplug(&self, node: &str) -> Result<()> {
        merge(
            &self.pods,
            &format!("plug-{node}"),
            json!({ "metadata": { "annotations": null } }),
        )
        .await?;
        Ok(())
    }

    /// Waits until that node's drain waits for nothing but its plug.
    pub(crate) async fn plugged(&self, node: &str) -> Result<()> {
        self.node_says(node, "Draining", "(it is terminating)")
            .await
            .map(drop)
    }

    /// The pod of an `afterDrain` Job, once one runs.
    pub(crate) async fn job_pod(&self) -> Result<Pod> {
        self.pod_of("after-drain").await
    }

    /// A pod whose name starts with that, once one runs.
    pub(crate) async fn pod_of(&self, job: &str) -> Result<Pod> {
        let runs = |pod: &Pod| pod.name_any().starts_with(job) && is_ready(pod);
        let pods = wait_for_list(&self.pods, |pods| pods.iter().any(runs)).await?;
        Ok(pods.into_iter().find(runs).unwrap())
    }

    /// Lets the running `afterDrain` Job exit with that code.
    pub(crate) async fn end_job(&self, code: &str) -> Result<()> {
        self.end("after-drain", code).await
    }

    /// Lets a running Job whose name starts with that exit with that code.
    pub(crate) async fn end(&self, job: &str, code: &str) -> Result<()> {
        let name = self.pod_of(job).await?.name_any();
        merge(
            &self.pods,
            &name,
            overlaid(sim("run-time", "1ms"), &sim("exit-code", code)),
        )
        .await?;
        wait_for_list(&self.pods, |pods| {
            !pods
                .iter()
                .any(|pod| pod.name_any() == name && is_ready(pod))
        })
        .await?;
        Ok(())
    }

    /// A rollout named `r` that reopens its nodes, and whose Jobs run until [`end_job`](Self::end_job).
    pub(crate) async fn patch_nodes(&self, extra: &Value) -> Result<()> {
        let spec = json!({ "uncordon": true, "afterDrain": self.after_drain(&sim("run-time", "forever")) });
        self.roll("r", overlaid(spec, extra)).await
    }

    /// An `afterDrain` whose pod template has `extra`.
    pub(crate) fn after_drain(&self, extra: &Value) -> Value {
        let pod = overlaid(
            json!({ "spec": { "containers": [{ "name": "patch", "image": "busybox" }] } }),
            extra,
        );
        json!({ "jobTemplate": { "metadata": { "namespace": self.name() }, "spec": { "template": pod } } })
    }
}
