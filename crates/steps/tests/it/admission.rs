use anyhow::Result;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, PostParams},
};
use serde_json::{Value, json};
use windlass_api::paralus::{Namespace, Task, Tasklet};

use crate::lab::{Lab, job, map, resource, says, tasklet, with};

fn many(count: usize) -> Vec<Value> {
    (0..count).map(|index| map(&format!("m{index}"))).collect()
}

#[tokio::test]
async fn a_bad_spec_is_refused_naming_the_field() -> Result<()> {
    let lab = Lab::without_rights().await;
    let install = |step| tasklet(json!({ "install": [step] }));
    let both = json!({ "condition": "A", "jsonPath": ".b" });
    for (object, expected) in [
        (
            tasklet(json!({ "install": [map("a"), map("a")] })),
            "spec.install[1]: Duplicate",
        ),
        (
            install(with(map("a"), "name", Value::Null)),
            "spec.install[0].name: Required",
        ),
        (install(with(map("a"), "name", "")), "spec.install[0].name"),
        (
            install(json!({ "name": "a" })),
            "needs an object, manifestsFrom",
        ),
        (
            install(with(map("a"), "object.apiVersion", "")),
            "object.apiVersion",
        ),
        (install(with(map("a"), "object.kind", "")), "object.kind"),
        (
            install(with(map("a"), "object.metadata", json!({}))),
            "metadata.name is required",
        ),
        (
            install(with(map("a"), "onFailed", "Shrug")),
            "spec.install[0].onFailed",
        ),
        (
            install(with(map("a"), "readyWhen", both)),
            "spec.install[0].readyWhen",
        ),
        (
            tasklet(json!({ "init": many(500), "preDelete": many(501) })),
            "at most 1000 steps",
        ),
        (
            resource(
                "Task",
                json!({ "init": many(500), "tasklet": { "spec": { "install": many(501) } } }),
            ),
            "at most 1000 steps",
        ),
        (
            resource(
                "Namespace",
                json!({ "init": many(500), "postCreate": many(501) }),
            ),
            "at most 1000 steps",
        ),
    ] {
        let kind = match object["kind"].as_str() {
            Some("Task") => ApiResource::erase::<Task>(&()),
            Some("Tasklet") => ApiResource::erase::<Tasklet>(&()),
            _ => ApiResource::erase::<Namespace>(&()),
        };
        let api = Api::<DynamicObject>::namespaced_with(lab.client(), lab.name(), &kind);
        let answer = api
            .create(&PostParams::default(), &serde_json::from_value(object)?)
            .await
            .map(drop);
        assert!(
            matches!(&answer, Err(kube::Error::Api(status)) if status.message.contains(expected)),
            "{expected}: {answer:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_resource_whose_status_would_not_fit_fails_before_any_side_effect() -> Result<()> {
    let lab = Lab::new().await;
    let mut steps = many(50);
    steps.push(with(map("large"), "object.data.k", "x".repeat(1_480_000)));
    lab.put(&resource(
        "Task",
        json!({ "init": [map("first")], "tasklet": { "spec": { "install": steps } } }),
    ))
    .await?;
    says(&lab.tasks, "t", "Invalid", "size limit").await?;
    assert!(!lab.install(json!(steps), "Invalid").await?.is_upserted());
    assert_eq!(lab.writes("configmaps").len(), 0);
    windlass_testkit::TestNamespace::clone(&lab)
        .delete()
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_misspelt_field_in_a_job_template_is_reported() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&tasklet(json!({ "install": [with(job("j", &[]), "jobTemplate.spec.template.spec.nodeSelektor", json!({}))] }))).await?;
    lab.tasklet_says("StepFailed", "nodeSelektor").await?;
    assert_eq!(lab.jobs_started(), 0);
    Ok(())
}
