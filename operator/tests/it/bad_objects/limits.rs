//! Objects at each size limit of the schemas, and one step past it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kube::api::DynamicObject;
use serde_json::{Value, json};
use windlass_testkit::{Cluster, Wait};

use super::samples::{job, sample};
use crate::{
    site::{create, everywhere, name_of},
    work::map,
};

const INT32: usize = i32::MAX as usize;

/// A kind, a limit of it, and an object of any size in that respect.
type Limit = (&'static str, usize, fn(&str, &str, usize) -> Value);

fn many(count: usize, item: impl Fn(usize) -> Value) -> Value {
    (0..count).map(item).collect()
}

fn labels(count: usize) -> Value {
    let others = (1..count).map(|index| (format!("label-{index}"), "v".repeat(63)));
    others.chain([("pool".into(), "sample".into())]).collect()
}

/// A step that never gets ready, and so keeps those after it from being applied.
fn gate(name: &str) -> Value {
    let mut step = map(name);
    step["readyWhen"] = json!({ "condition": "Never" });
    step
}

fn steps(kind: &str, name: &str, count: usize) -> Value {
    let step = |index| gate(&format!("{name}-{index}"));
    sample(kind, name, [("init", many(count, step))])
}

fn step_with(kind: &str, name: &str, field: &str, value: Value) -> Value {
    let mut step = gate(name);
    step[field] = value;
    sample(kind, name, [("init", json!([step]))])
}

fn pool_job_with(name: &str, field: &str, value: Value) -> Value {
    let mut template = job(0);
    template["spec"]["template"]["spec"][field] = value;
    sample("Pool", name, [("initJob.template", template)])
}

#[rustfmt::skip]
const LIMITS: &[Limit] = &[
    // With a label that no claim may have, since making them all would take minutes.
    ("Pool", 10_000, |kind, name, n| sample(kind, name, [("replicas", json!(n)), ("template.metadata.labels.ü", json!("ü"))])),
    ("Pool", INT32, |kind, name, n| sample(kind, name, [("maxAgeSeconds", json!(n))])),
    ("Pool", 128, |kind, name, n| sample(kind, name, [("template.metadata.labels", labels(n)), ("selector.matchLabels", labels(n))])),
    ("Pool", 262_144, |kind, name, n| sample(kind, name, [("template.metadata.annotations.note", json!("x".repeat(n)))])),
    ("Pool", 32, |kind, name, n| sample(kind, name, [("selector.matchExpressions", many(n, |i| json!({ "key": format!("k{i}"), "operator": "DoesNotExist" })))])),
    ("Pool", 256, |kind, name, n| sample(kind, name, [("selector.matchExpressions", json!([{ "key": "k", "operator": "NotIn", "values": many(n, |i| json!(format!("{i:063}"))) }]))])),
    ("Pool", 64, |_, name, n| pool_job_with(name, "containers", many(n, |i| json!({ "name": format!("c{i}"), "image": "busybox" })))),
    ("Pool", 256, |_, name, n| pool_job_with(name, "volumes", many(n, |i| json!({ "name": format!("v{i}"), "emptyDir": {} })))),
    ("Checkout", 253, |kind, name, n| sample(kind, name, [("claimName", json!("c".repeat(n)))])),
    ("Checkout", 253, |kind, name, n| sample(kind, name, [("poolRef.name", json!("p".repeat(n)))])),
    ("Checkout", 128, |kind, name, n| sample(kind, name, [("nodeSelector", labels(n))])),
    ("Checkout", INT32, |kind, name, n| sample(kind, name, [("ttlSeconds", json!(n))])),
    ("Task", 1000, steps),
    ("Tasklet", 1000, steps),
    ("Namespace", 1000, steps),
    ("Task", 253, |kind, name, n| sample(kind, name, [("serviceAccountName", json!("a".repeat(n))), ("init", json!([gate(name)]))])),
    ("Tasklet", 253, |kind, name, n| step_with(kind, name, "name", json!("ü".repeat(n)))),
    ("Tasklet", INT32, |kind, name, n| step_with(kind, name, "timeoutSeconds", json!(n))),
    ("Tasklet", 32, |kind, name, n| step_with(kind, name, "ignoreFields", many(n, |i| json!(format!("data.{i:0507}"))))),
    ("Tasklet", 512, |kind, name, n| step_with(kind, name, "readyWhen", json!({ "jsonPath": "ü".repeat(n) }))),
    ("Tasklet", 1024, |kind, name, n| step_with(kind, name, "readyWhen", json!({ "jsonPath": "data.k", "value": "🌍".repeat(n) }))),
    ("NodeRollout", 5000, |kind, name, n| sample(kind, name, [("nodeNames", many(n, |i| json!({ "name": format!("knöten-{i}") })))])),
    ("NodeRollout", 253, |kind, name, n| sample(kind, name, [("nodeNames", json!([{ "name": "ü".repeat(n) }]))])),
    ("NodeRollout", 128, |kind, name, n| sample(kind, name, [("nodeSelectors", many(n, |i| json!({ "matchLabels": { "rack": i.to_string() } })))])),
    ("NodeRollout", INT32, |kind, name, n| sample(kind, name, [("maxFailed", json!(n)), ("ttlSecondsAfterFinished", json!(n))])),
    ("NodeReplacement", 253, |kind, name, n| sample(kind, name, [("nodeName", json!("n".repeat(n)))])),
    ("NodeReplacement", 2_592_000, |kind, name, n| sample(kind, name, [("drain.timeoutSeconds", json!(n)), ("recovery.deadlineSeconds", json!(n))])),
];

async fn check_refused(cluster: &Cluster, object: &Value, limit: usize) -> Result<()> {
    let began = Instant::now();
    let answer = format!("{:?}", create(cluster, object).await);
    ensure!(
        answer.starts_with("Err")
            && answer.contains("spec.")
            && answer.contains(&format!(" {limit}")),
        "the refusal should name the limit {limit}: {answer:.600}"
    );
    ensure!(
        began.elapsed() < Duration::from_secs(10),
        "it took {:?}",
        began.elapsed()
    );
    Ok(())
}

/// By a watch, since polling would have the server encode a large object again and again.
async fn await_status(cluster: &Cluster, object: &Value) -> Result<()> {
    let has_status = |stored: &DynamicObject| {
        let conditions = stored.data["status"]["conditions"].as_array();
        conditions.into_iter().flatten().any(|condition| {
            condition["type"] == "Ready"
                && condition["status"] != "Unknown"
                && condition["observedGeneration"] == json!(stored.metadata.generation)
        })
    };
    let wait = Wait::new().within(Duration::from_mins(3));
    wait.for_object(&everywhere(cluster, object), name_of(object), has_status)
        .await?;
    Ok(())
}

pub(super) async fn at_a_limit_each_gets_a_status_and_past_it_a_refusal_that_names_it(
    cluster: &Cluster,
) -> Result<()> {
    // One at a time: the server spends seconds on each write of the largest.
    for (index, &(kind, limit, of_size)) in LIMITS.iter().enumerate() {
        let name = format!("limit-{index}");
        check_refused(cluster, &of_size(kind, &name, limit + 1), limit).await?;
        let object = of_size(kind, &name, limit);
        create(cluster, &object).await?;
        await_status(cluster, &object).await?;
    }
    Ok(())
}
