//! The longest names, text that isn't ASCII, and specs that can never succeed.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use serde_json::{Value, json};
use windlass_testkit::{Cluster, NodeOptions, eventually, wait_for};

use super::samples::{job, operator_events, sample};
use crate::{
    site::{self, create, object, says},
    work::map,
};

/// The longest name there is. Cut to the length of a label or a Job's name, it may end in a dot.
fn longest(letter: &str) -> String {
    format!("{letter}.").repeat(126) + letter
}

fn succeeding() -> Vec<Value> {
    let steps = |name: &str| {
        let mut step = map(&longest(name));
        step["name"] = "🌍".repeat(253).into();
        step["object"]["data"]["k"] = "grüße".into();
        step["jobTemplate"] = job(0);
        json!([step])
    };
    let (node, annotations) = (longest("n"), json!({ "note": "grüße 🌍" }));
    vec![
        sample(
            "Pool",
            &longest("p"),
            [
                ("initJob.template", job(0)),
                ("template.metadata.annotations", annotations.clone()),
            ],
        ),
        sample(
            "Checkout",
            &longest("c"),
            [("poolRef.name", json!(longest("p")))],
        ),
        sample(
            "Task",
            &longest("t"),
            [("tasklet.spec.install", steps("t"))],
        ),
        sample("Tasklet", &longest("l"), [("install", steps("l"))]),
        sample(
            "Namespace",
            &longest("s"),
            [
                (
                    "namespaceMeta",
                    json!({ "name": "s".repeat(63), "annotations": annotations }),
                ),
                ("postCreate", steps("s")),
            ],
        ),
        sample(
            "NodeRollout",
            &longest("r"),
            [
                (
                    "nodeNames",
                    json!([{ "name": node, "replacement": { "priority": i64::MAX } }]),
                ),
                ("afterDrain.jobTemplate", job(0)),
            ],
        ),
        sample(
            "NodeReplacement",
            &longest("e"),
            [
                ("nodeName", json!(node)),
                ("replacement.priority", json!(i64::MIN)),
                ("afterDrain.jobTemplate", job(0)),
            ],
        ),
    ]
}

/// Each with what its status must say. The server's complaints outgrow a condition and an Event.
fn failing() -> Vec<(Value, &'static str)> {
    let bad_keys: Value = (0..127)
        .map(|index| (format!("{}{index}", "🌍".repeat(60)), "ü"))
        .collect();
    let mut bad_labels = bad_keys.clone();
    bad_labels["pool"] = "sample".into();
    let mut bad_map = map("bad");
    bad_map["object"]["data"] = bad_keys;
    let failing_job = json!([{ "name": "größe", "jobTemplate": job(3) }]);
    let window = json!({ "start": "00:00", "end": "00:00", "timeZone": "Európa/Köln" });
    vec![
        (
            sample(
                "Pool",
                &longest("a"),
                [("template.metadata.labels", bad_labels)],
            ),
            "🌍",
        ),
        (
            sample("Pool", "failing-job", [("initJob.template", job(3))]),
            "code 3",
        ),
        (sample("Checkout", &longest("a"), []), "PoolDoesNotExist"),
        (
            sample(
                "Task",
                &longest("a"),
                [("tasklet.spec.install", failing_job)],
            ),
            "größe",
        ),
        (
            sample("Tasklet", &longest("b"), [("install", json!([bad_map]))]),
            "🌍",
        ),
        (
            sample(
                "Namespace",
                &longest("a"),
                [("namespaceMeta.name", json!("größe"))],
            ),
            "größe",
        ),
        (
            sample(
                "NodeRollout",
                &longest("a"),
                [
                    ("nodeNames", json!([{ "name": "node-1" }])),
                    ("window", window),
                ],
            ),
            "Európa/Köln",
        ),
        (
            sample(
                "NodeReplacement",
                &longest("a"),
                [("nodeName", json!("occupied"))],
            ),
            "no controller",
        ),
    ]
}

async fn add_nodes(cluster: &Cluster) -> Result<()> {
    let hostname = "kubernetes.io/hostname";
    cluster
        .add_node(NodeOptions::new(longest("n")).label(hostname, "long"))
        .await?;
    cluster.add_node(NodeOptions::new("occupied")).await?;
    let pod =
        json!({ "nodeName": "occupied", "containers": [{ "name": "main", "image": "busybox" }] });
    create(cluster, &object("v1", "Pod", "bare", pod)).await?;
    let pods = Api::<Pod>::namespaced(cluster.client(), "default");
    wait_for(&pods, "bare", |pod| json!(pod.status)["phase"] == "Running").await?;
    Ok(())
}

pub(super) async fn the_longest_names_work_and_what_fails_forever_says_why(
    cluster: &Cluster,
) -> Result<()> {
    add_nodes(cluster).await?;
    let succeeding = succeeding().into_iter().map(|object| (object, "True", ""));
    let failing = failing()
        .into_iter()
        .map(|(object, why)| (object, "False", why));
    let cases: Vec<_> = succeeding.chain(failing).collect();
    for (object, ..) in &cases {
        create(cluster, object).await?;
    }
    for (object, status, text) in &cases {
        eventually("a status", || says(cluster, object, status, text)).await?;
    }
    let has_events = || async {
        let events = operator_events(cluster).await?;
        for (object, ..) in cases.iter().filter(|(_, status, _)| *status == "False") {
            let (kind, name) = (&object["kind"], site::name_of(object));
            let is_about = |event: &Value| {
                event["regarding"]["kind"] == *kind && event["regarding"]["name"] == name
            };
            ensure!(events.iter().any(is_about), "none for {kind} {name}");
        }
        Ok(())
    };
    Ok(eventually("an Event for each failure", has_events).await?)
}
