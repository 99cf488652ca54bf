//! Whatever kubectl or Helm can change, a step can.

use anyhow::Result;
use k8s_openapi::{
    api::{core::v1::Service, rbac::v1::ClusterRole},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams},
};
use serde_json::{Value, from_value, json};
use windlass_testkit::{eventually, wait_for};

use crate::lab::{Lab, crd, custom, delete, job, map, merge, step, tasklet, with, workload};

fn custom_api(lab: &Lab, version: &str, kind: &str, plural: &str) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk("test.windlass.dev", version, kind),
        plural,
    );
    Api::namespaced_with(lab.cluster.client(), lab.name(), &resource)
}

fn schema(fields: &[&str]) -> Value {
    let fields: Value = fields
        .iter()
        .map(|name| (*name, json!({ "type": "string" })))
        .collect();
    json!({ "openAPIV3Schema": { "type": "object", "properties": { "spec": { "type": "object", "properties": fields } } } })
}

fn definition(kind: &str, versions: &[(&str, &[&str])]) -> Value {
    let version = |(index, (name, fields)): (usize, &(&str, &[&str]))| json!({ "name": name, "served": true, "storage": index == 0, "schema": schema(fields) });
    with(
        crd(kind, false),
        "spec.versions",
        versions.iter().enumerate().map(version).collect::<Value>(),
    )
}

#[tokio::test]
async fn a_field_that_the_server_defaulted_makes_way() -> Result<()> {
    let lab = Lab::new().await;
    let app = workload("Deployment", "app", &[]);
    lab.install(json!([app, map("other")]), "Ready").await?;
    let before = lab.deployments.get("app").await?;
    let recreate = with(app, "object.spec.strategy.type", "Recreate");
    lab.install(json!([recreate, map("new")]), "Ready").await?;
    let after = lab.deployments.get("app").await?;
    assert_eq!(json!(after.spec)["strategy"], json!({ "type": "Recreate" }));
    assert_eq!(after.metadata.uid, before.metadata.uid);
    Ok(())
}

#[tokio::test]
async fn a_new_field_follows_its_crd_and_a_new_version_follows_others_writes() -> Result<()> {
    let lab = Lab::new().await;
    let steps = |versions: &[(&str, &[&str])], version: &str, spec| {
        let object = with(
            custom("Dial", "d", spec),
            "object.apiVersion",
            format!("test.windlass.dev/{version}"),
        );
        json!([step(definition("Dial", versions)), object])
    };
    lab.install(steps(&[("v1", &["a"])], "v1", json!({ "a": "1" })), "Ready")
        .await?;
    lab.install(
        steps(&[("v1", &["a", "b"])], "v1", json!({ "b": "1" })),
        "Ready",
    )
    .await?;
    merge(
        &custom_api(&lab, "v1", "Dial", "dials"),
        "d",
        json!({ "spec": { "a": "theirs" } }),
    )
    .await?;

    let both: &[(&str, &[&str])] = &[("v2", &["a", "b", "c"]), ("v1", &["a", "b"])];
    lab.install(steps(both, "v2", json!({ "c": "1" })), "Ready")
        .await?;
    lab.install(steps(both, "v2", json!({ "c": "2" })), "Ready")
        .await?;
    let dial = custom_api(&lab, "v2", "Dial", "dials").get("d").await?;
    assert_eq!(dial.data["spec"], json!({ "a": "theirs", "c": "2" }));
    Ok(())
}

#[tokio::test]
async fn a_kind_that_is_defined_again_under_another_plural_is_followed() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&crd("Cactus", false)).await?;
    lab.install(json!([custom("Cactus", "c", json!({}))]), "Ready")
        .await?;
    let definitions = Api::<CustomResourceDefinition>::all(lab.cluster.client());
    delete(&definitions, "cactuss.test.windlass.dev").await?;
    eventually("the old CRD to go", || async {
        definitions
            .get("cactuss.test.windlass.dev")
            .await
            .err()
            .ok_or(())
    })
    .await?;
    let renamed = with(
        with(crd("Cactus", false), "spec.names.plural", "cacti"),
        "metadata.name",
        "cacti.test.windlass.dev",
    );
    definitions
        .create(&PostParams::default(), &from_value(renamed)?)
        .await?;

    let cacti = custom_api(&lab, "v1", "Cactus", "cacti");
    eventually("the new object", || cacti.get("c")).await?;
    lab.tasklet_says("Ready", "").await?;
    delete(&cacti, "c").await?;
    eventually("its repair", || cacti.get("c")).await?;
    Ok(())
}

#[tokio::test]
async fn what_a_controller_fills_in_is_no_drift() -> Result<()> {
    let lab = Lab::new().await;
    let aggregation = json!({ "clusterRoleSelectors": [{ "matchLabels": { "rbac.authorization.k8s.io/aggregate-to-view": "true" } }] });
    let name = format!("{}-whole", lab.name());
    let role = json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": { "name": name }, "rules": [], "aggregationRule": aggregation });
    let steps = |value: &str| {
        json!([
            step(role.clone()),
            with(map("m"), "object.data", json!({ "ca": "", "k": value }))
        ])
    };
    lab.install(steps("1"), "Ready").await?;
    let roles = Api::<ClusterRole>::all(lab.cluster.client());
    let filled = wait_for(&roles, &name, |role| {
        role.rules.as_ref().is_some_and(|own| !own.is_empty())
    })
    .await?;
    merge(&lab.maps, "m", json!({ "data": { "ca": "filled" } })).await?;

    lab.install(steps("2"), "Ready").await?;
    assert_eq!(
        json!(lab.maps.get("m").await?.data),
        json!({ "ca": "filled", "k": "2" })
    );
    assert_eq!(
        roles.get(&name).await?.metadata.resource_version,
        filled.metadata.resource_version
    );
    Ok(())
}

#[tokio::test]
async fn a_taken_node_port_is_tried_again() -> Result<()> {
    let lab = Lab::new().await;
    let spec = json!({ "type": "NodePort", "ports": [{ "port": 80, "nodePort": 30080 }] });
    let service = |name: &str| json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": name }, "spec": spec });
    lab.put(&service("old")).await?;
    lab.install(json!([step(service("new"))]), "StepFailed")
        .await?;
    delete(&lab.api::<Service>(), "old").await?;
    lab.tasklet_says("Ready", "").await.map(drop)
}

#[tokio::test]
async fn a_missing_account_is_named_for_the_steps_and_for_their_pods() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&tasklet(
        json!({ "serviceAccountName": "deploer", "install": [map("m")] }),
    ))
    .await?;
    lab.tasklet_says("StepFailed", "/deploer is missing")
        .await?;

    let set = with(
        workload("StatefulSet", "db", &[]),
        "object.spec.template.spec.serviceAccountName",
        "no-one",
    );
    lab.install(json!([set]), "Progressing").await?;
    lab.tasklet_says("Progressing", "no-one").await?;

    let run = with(
        job("run", &[]),
        "jobTemplate.spec.template.spec.serviceAccountName",
        "nobody",
    );
    lab.install(json!([run]), "Progressing").await?;
    lab.tasklet_says("Progressing", "nobody").await?;
    // That Job would never end, so the corrected one doesn't wait for it.
    lab.install(json!([job("run", &[])]), "Ready")
        .await
        .map(drop)
}
