//! Work for every kind at once, which a test can take halfway and then to its end.
//!
//! Each Job runs until the test ends it, so none can come and go unseen.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};
use windlass_rollout::marks::{CORDONED_BY, DRAIN_COMPLETED};
use windlass_testkit::{Cluster, NodeOptions, PodBehavior, Wait};

use crate::site::{POOLS, ROLLOUTS, STEPS, create, list, object, read, says};

pub(crate) const NAMESPACE: &str = "shop";
const OLD_NODES: [&str; 3] = ["old-1", "old-2", "old-3"];

/// How many Jobs of each role the whole of the work takes.
pub(crate) const JOBS: [(&str, usize); 6] = [
    ("enrol", 1),
    ("fill-quick", 3),
    ("fill-slow", 2),
    ("migrate", 1),
    ("patch", 3),
    ("seed", 1),
];

pub(crate) struct Work<'a> {
    cluster: &'a Cluster,
    /// The UIDs of the Jobs whose pods were seen running, by role.
    jobs: RefCell<BTreeMap<String, BTreeSet<String>>>,
}

/// A Job template, whose container is named after its role.
fn job(role: &str) -> Value {
    let mut pod = json!({ "containers": [{ "name": role, "image": "busybox" }] });
    if role != "patch" {
        pod["nodeSelector"] = json!({ "kubernetes.io/hostname": "node-1" });
    }
    let metadata =
        json!({ "labels": { "role": role }, "annotations": { PodBehavior::RUN_TIME: "forever" } });
    json!({ "spec": { "template": { "metadata": metadata, "spec": pod } } })
}

fn in_shop(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let mut object = object(api_version, kind, name, spec);
    object["metadata"]["namespace"] = NAMESPACE.into();
    object
}

fn pool(name: &str, replicas: u32) -> Value {
    let labels = json!({ "pool": name });
    let claim = json!({ "storageClassName": "immediate", "resources": { "requests": { "storage": "1Mi" } } });
    let spec = json!({
        "replicas": replicas, "maxAgeSeconds": 86400, "selector": { "matchLabels": labels },
        "template": { "metadata": { "labels": labels }, "spec": claim },
        "initJob": { "template": job(&format!("fill-{name}")) },
    });
    in_shop(POOLS, "Pool", name, spec)
}

fn checkout(pool: &str) -> Value {
    let spec = json!({ "poolRef": { "name": pool }, "ttlSeconds": 86400 });
    in_shop(POOLS, "Checkout", &format!("from-{pool}"), spec)
}

pub(crate) fn map(name: &str) -> Value {
    let map = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name }, "data": { "k": "v" } });
    json!({ "name": name, "object": map })
}

fn task() -> Value {
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "schema" }, "stringData": { "version": "1" } });
    let install = json!([
        { "name": "migrate", "object": secret, "jobTemplate": job("migrate") },
        { "name": "seed", "jobTemplate": job("seed") },
        map("installed"),
    ]);
    let spec = json!({ "init": [map("settings")], "tasklet": { "spec": { "install": install } } });
    in_shop(STEPS, "Task", "app", spec)
}

fn team() -> Value {
    let steps =
        json!([map("rules"), { "name": "enrol", "jobTemplate": job("enrol") }, map("enrolled")]);
    in_shop(STEPS, "Namespace", "team", json!({ "postCreate": steps }))
}

fn rollout() -> Value {
    let mut template = job("patch");
    template["metadata"] = json!({ "namespace": NAMESPACE });
    let spec = json!({
        "nodeSelectors": [{ "matchLabels": { "age": "old" } }], "uncordon": true,
        "afterDrain": { "jobTemplate": template }, "recovery": { "minHealthySeconds": 0 },
    });
    object(ROLLOUTS, "NodeRollout", "patch", spec)
}

fn deployment() -> Value {
    let labels = json!({ "app": "web" });
    let pod = json!({ "nodeSelector": { "age": "old" }, "containers": [{ "name": "web", "image": "busybox" }] });
    let spec = json!({ "replicas": 3, "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } });
    in_shop("apps/v1", "Deployment", "web", spec)
}

/// After an outage, Kubernetes' own controllers can take a minute to come back.
fn patiently() -> Wait {
    Wait::new().within(Duration::from_mins(4))
}

impl<'a> Work<'a> {
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            jobs: RefCell::default(),
        }
    }

    /// Creates the objects, and returns once each kind has work behind it and work ahead of it.
    pub(crate) async fn go_halfway(&self) -> Result<()> {
        let cluster = self.cluster;
        for name in OLD_NODES {
            cluster
                .add_node(NodeOptions::new(name).label("age", "old"))
                .await?;
        }
        let namespace =
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": NAMESPACE } });
        cluster.apply(&namespace.to_string()).await?;
        let pools = [
            pool("quick", 2),
            pool("slow", 1),
            checkout("quick"),
            checkout("slow"),
        ];
        for object in pools.into_iter().chain([deployment(), task(), team()]) {
            create(cluster, &object).await?;
        }
        let is_up = || async {
            ensure!(read(cluster, &deployment()).await?["status"]["readyReplicas"] == 3);
            Ok(())
        };
        patiently().eventually("the Deployment", is_up).await?;
        create(cluster, &rollout()).await?;

        let is_halfway = || async {
            self.end_jobs(|role, node| {
                matches!(
                    (role, node),
                    ("fill-quick" | "migrate", _) | ("patch", "old-1")
                )
            })
            .await?;
            let seen = self.jobs_seen();
            let expected = JOBS.map(|(role, all)| {
                (
                    role.to_owned(),
                    all - usize::from(["fill-slow", "patch"].contains(&role)),
                )
            });
            ensure!(seen == expected, "{seen:?}");
            says(cluster, &pool("quick", 2), "True", "").await?;
            says(cluster, &checkout("quick"), "True", "").await
        };
        Ok(patiently().eventually("the first half", is_halfway).await?)
    }

    /// Ends every Job that comes, until all is Ready and every node is patched and open.
    pub(crate) async fn finish(&self) -> Result<()> {
        let cluster = self.cluster;
        let is_done = || async {
            self.end_jobs(|_, _| true).await?;
            let pools = [
                checkout("quick"),
                checkout("slow"),
                pool("quick", 2),
                pool("slow", 1),
            ];
            for object in [rollout(), task(), team()].iter().chain(&pools) {
                says(cluster, object, "True", "").await?;
            }
            // A pool is still Ready in the moment after a Checkout has taken its spare.
            let claims = list(cluster, "v1", "PersistentVolumeClaim").await?;
            let is_spare = |claim: &&Value| {
                claim["metadata"]["namespace"] == NAMESPACE
                    && claim["status"]["phase"] == "Bound"
                    && claim["metadata"]["annotations"][windlass_pvpool::marks::PHASE]
                        == windlass_pvpool::marks::AVAILABLE
            };
            ensure!(claims.iter().filter(is_spare).count() == 3);
            Ok(())
        };
        patiently()
            .eventually("the end of the work", is_done)
            .await?;

        for node in list(cluster, "v1", "Node").await? {
            let metadata = &node["metadata"];
            ensure!(
                metadata["labels"]["age"] != "old"
                    || (node["spec"]["unschedulable"] != true
                        && metadata["annotations"][CORDONED_BY].is_null()
                        && metadata["labels"][DRAIN_COMPLETED].is_string()),
                "{node}"
            );
        }
        for (namespace, name) in [(NAMESPACE, "installed"), ("team", "enrolled")] {
            let mut map = map(name)["object"].take();
            map["metadata"]["namespace"] = namespace.into();
            read(cluster, &map).await?;
        }
        Ok(())
    }

    /// Notes the Jobs that are running, and lets those succeed whose role and node are `chosen`.
    pub(crate) async fn end_jobs(&self, chosen: impl Fn(&str, &str) -> bool) -> Result<()> {
        let running = ListParams::default()
            .labels("role")
            .fields("status.phase=Running");
        for pod in Api::<Pod>::all(self.cluster.client())
            .list(&running)
            .await?
        {
            let (role, job) = (&pod.labels()["role"], &pod.owner_references()[0].uid);
            self.jobs
                .borrow_mut()
                .entry(role.clone())
                .or_default()
                .insert(job.clone());
            if chosen(role, json!(pod.spec)["nodeName"].as_str().unwrap()) {
                let patch =
                    json!({ "metadata": { "annotations": { PodBehavior::RUN_TIME: "0s" } } });
                Api::<Pod>::namespaced(self.cluster.client(), &pod.namespace().unwrap())
                    .patch(
                        &pod.name_any(),
                        &PatchParams::default(),
                        &Patch::Merge(patch),
                    )
                    .await?;
            }
        }
        Ok(())
    }

    /// How many Jobs of each role have run.
    pub(crate) fn jobs_seen(&self) -> Vec<(String, usize)> {
        let jobs = self.jobs.borrow();
        jobs.iter()
            .map(|(role, uids)| (role.clone(), uids.len()))
            .collect()
    }

    pub(crate) fn check_jobs(&self, expected: &[(&str, usize)]) -> Result<()> {
        let seen = self.jobs_seen();
        let counts = seen.iter().map(|(role, count)| (role.as_str(), *count));
        ensure!(
            counts.eq(expected.iter().copied()),
            "{seen:?} ran, and not {expected:?}"
        );
        Ok(())
    }
}
