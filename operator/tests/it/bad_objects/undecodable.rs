//! What the server stores, and our types or `serde_json` can't read.

use anyhow::{Result, ensure};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use windlass_testkit::{Cluster, eventually};

use super::samples::{job, operator_events, sample};
use crate::{
    site::{KINDS, collection, create, name_of, object},
    work::map,
};

/// A time that Go accepts, and that is past the last one of our library.
const END_OF_TIME: &str = "9999-12-31T23:59:59Z";

async fn with_a_bad_status(cluster: &Cluster, kind: &str) -> Result<Value> {
    let object = sample(kind, "bad-status", []);
    create(cluster, &object).await?;
    let condition = json!({ "type": "Ready", "status": "False", "reason": "Forged", "message": "", "lastTransitionTime": END_OF_TIME });
    let patch = Patch::Merge(json!({ "status": { "conditions": [condition] } }));
    let request = collection(&object).patch_subresource(
        "status",
        name_of(&object),
        &PatchParams::default(),
        &patch,
    )?;
    cluster.client().request_text(request).await?;
    Ok(object)
}

/// These would fail the whole list or watch that they are in, and not only themselves.
async fn contagious(cluster: &Cluster, prefix: &str) -> Result<Vec<Value>> {
    let nested = (0..200).fold(json!({}), |inner, _| json!({ "a": inner }));
    let (mut step, mut template) = (map("deep"), job(0));
    step["object"]["nested"] = nested.clone();
    template["spec"]["nested"] = nested;
    let name = &format!("{prefix}-deep");
    let mut objects = vec![
        sample("Pool", name, [("initJob.template", template.clone())]),
        sample(
            "NodeRollout",
            name,
            [("afterDrain.jobTemplate", template.clone())],
        ),
        sample(
            "NodeReplacement",
            name,
            [("afterDrain.jobTemplate", template)],
        ),
    ];
    objects.extend(
        ["Task", "Tasklet", "Namespace"].map(|kind| sample(kind, name, [("init", json!([step]))])),
    );

    let name = &format!("{prefix}-metadata");
    let pod =
        json!({ "schedulerName": "none", "containers": [{ "name": "main", "image": "busybox" }] });
    let samples = KINDS.map(|kind| sample(kind, name, []));
    for mut object in samples.into_iter().chain([object("v1", "Pod", name, pod)]) {
        object["metadata"]["labels"] = json!({ "a": "b" });
        objects.push(object);
    }
    for object in &objects {
        create(cluster, object).await?;
        if name_of(object) == name {
            let entry = json!({
                "manager": "forger", "operation": "Update", "apiVersion": object["apiVersion"], "time": END_OF_TIME,
                "fieldsType": "FieldsV1", "fieldsV1": { "f:metadata": { "f:labels": { "f:a": {} } } },
            });
            let patch = Patch::Merge(json!({ "metadata": { "managedFields": [entry] } }));
            let request = collection(object).patch(name, &PatchParams::default(), &patch)?;
            cluster.client().request_text(request).await?;
        }
    }
    Ok(objects)
}

async fn reported(cluster: &Cluster, objects: &[Value]) -> Result<()> {
    let is_reported = || async {
        let events = operator_events(cluster).await?;
        for object in objects {
            let is_about = |event: &Value| {
                event["reason"] == "Undecodable"
                    && event["regarding"]["kind"] == object["kind"]
                    && event["regarding"]["name"] == name_of(object)
            };
            ensure!(
                events.iter().any(is_about),
                "none for {} {}",
                object["kind"],
                name_of(object)
            );
        }
        Ok(())
    };
    Ok(eventually("an Event for each", is_reported).await?)
}

/// The operator meets these in its first lists.
pub(super) async fn create_before_the_start(cluster: &Cluster) -> Result<Vec<Value>> {
    let mut listed = contagious(cluster, "listed").await?;
    for kind in KINDS {
        listed.push(with_a_bad_status(cluster, kind).await?);
    }
    Ok(listed)
}

/// Also for more of them, which come through its watches.
pub(super) async fn each_gets_an_event(cluster: &Cluster, listed: &[Value]) -> Result<()> {
    reported(cluster, listed).await?;
    reported(cluster, &contagious(cluster, "watched").await?).await
}
