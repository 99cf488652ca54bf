//! The controller on a real control plane, beside the real pool controller.
#![cfg(test)]

use std::future::pending;

use anyhow::Result;
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{Namespace, PersistentVolumeClaim, ResourceQuota},
    rbac::v1::RoleBinding,
};
use kube::{
    CustomResourceExt, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use preview_controller::Preview;
use serde_json::{Value, json};
use windlass_conditions::{Checker, READY, STALLED, get, is_true};
use windlass_runtime::{Connection, Manager, check_access, rule};
use windlass_testkit::{
    Cluster, SharedCluster, TestNamespace, eventually, wait_for, wait_for_list, wait_gone,
};

const NAME: &str = "pr-42";
const ROLE: &str = include_str!("../role.yaml");
const BINDING: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: controller},
  roleRef: {kind: ClusterRole, name: preview-controller}, subjects: [{kind: User, name: controller}]}";

async fn cluster() -> &'static Cluster {
    static CLUSTER: SharedCluster = SharedCluster::new();
    let pools = windlass_api::pvpool::bundle().to_yaml();
    let manifests = [&pools, &json!(Preview::crd()).to_string(), ROLE, BINDING].join("\n---\n");
    let start = |cluster: &'static Cluster| async move {
        let mut operator = Manager::new(
            Connection::new(cluster.config()).unwrap(),
            "example.com/pools",
        );
        windlass_pvpool::mount(&mut operator, &windlass_pvpool::Options::default());
        cluster.spawn(operator.run(pending()));

        let connection = Connection::new(cluster.config_for("controller", &[])).unwrap();
        let rights = [rule("example.com", &["previews"], &["list"])];
        eventually("the role", || check_access(&connection, &rights))
            .await
            .unwrap();
        let mut manager = Manager::new(connection, "example.com/previews");
        preview_controller::mount(&mut manager);
        cluster.spawn(manager.run(pending()));
    };
    CLUSTER
        .get(Cluster::builder().nodes(1).manifests(manifests), start)
        .await
}

async fn start_preview(test: &str) -> Result<TestNamespace> {
    let namespace = cluster().await.namespace(test).await;
    namespace
        .apply(include_str!("../manifests/account.yaml"))
        .await?;
    namespace
        .apply(include_str!("../manifests/preview.yaml"))
        .await?;
    Ok(namespace)
}

async fn add_pool(namespace: &TestNamespace) -> Result<()> {
    let pool = "{apiVersion: pvpool.puppet.com/v1alpha1, kind: Pool, metadata: {name: build-cache}, spec: {
      selector: {matchLabels: {a: b}},
      template: {metadata: {labels: {a: b}}, spec: {storageClassName: immediate, resources: {requests: {storage: 1Mi}}}}}}";
    namespace.apply(pool).await?;
    Ok(())
}

async fn edit(namespace: &TestNamespace, patch: Value) -> Result<()> {
    namespace
        .api::<Preview>()
        .patch(NAME, &PatchParams::default(), &Patch::Merge(patch))
        .await?;
    Ok(())
}

/// Waits until `Ready` says that of the present spec, and checks the rules that every status keeps.
async fn until_it_says(namespace: &TestNamespace, text: &str) -> Result<Preview> {
    let preview = wait_for(&namespace.api::<Preview>(), NAME, |preview| {
        let ready = preview
            .status
            .as_ref()
            .and_then(|status| get(&status.conditions, READY));
        ready.is_some_and(|ready| {
            ready.observed_generation == preview.metadata.generation && ready.message.contains(text)
        })
    })
    .await?;
    let status = preview.status.as_ref().unwrap();
    let checker = Checker::new(preview.metadata.generation, status.observed_generation);
    assert_eq!(checker.check(&status.conditions), []);
    Ok(preview)
}

async fn app_image(namespace: &TestNamespace) -> Result<Value> {
    let app = namespace.api::<Deployment>().get_opt(NAME).await?;
    Ok(json!(app)["spec"]["template"]["spec"]["containers"][0]["image"].clone())
}

#[tokio::test]
async fn a_preview_waits_for_its_volume_migrates_once_for_each_image_and_leaves_nothing()
-> Result<()> {
    let namespace = start_preview("life").await?;
    until_it_says(&namespace, "build-cache").await?;
    assert_eq!(app_image(&namespace).await?, Value::Null);

    add_pool(&namespace).await?;
    let status = until_it_says(&namespace, "all steps complete")
        .await?
        .status
        .unwrap();
    assert!(is_true(&status.conditions, READY));
    assert_eq!(
        (
            app_image(&namespace).await?,
            status.progress.record.job_count
        ),
        (json!("busybox:stable-musl"), 1)
    );

    edit(&namespace, json!({ "spec": { "serve": ["sleep", "1d"] } })).await?;
    let status = until_it_says(&namespace, "all steps complete")
        .await?
        .status
        .unwrap();
    assert_eq!(status.progress.record.job_count, 1);
    edit(&namespace, json!({ "spec": { "image": "busybox:next" } })).await?;
    let status = until_it_says(&namespace, "all steps complete")
        .await?
        .status
        .unwrap();
    assert_eq!(
        (
            app_image(&namespace).await?,
            status.progress.record.job_count
        ),
        (json!("busybox:next"), 2)
    );

    namespace
        .api::<Preview>()
        .delete(NAME, &DeleteParams::default())
        .await?;
    wait_gone(&namespace.api::<Preview>(), NAME).await?;
    assert_eq!(app_image(&namespace).await?, Value::Null);
    wait_gone(&namespace.api::<PersistentVolumeClaim>(), NAME).await?;
    Ok(wait_for_list(&namespace.api::<Job>(), <[Job]>::is_empty)
        .await
        .map(drop)?)
}

#[tokio::test]
async fn without_its_account_a_preview_is_stalled_and_makes_nothing() -> Result<()> {
    let namespace = cluster().await.namespace("rights").await;
    add_pool(&namespace).await?;
    namespace
        .apply(include_str!("../manifests/preview.yaml"))
        .await?;
    let status = until_it_says(&namespace, "previews").await?.status.unwrap();
    assert!(is_true(&status.conditions, STALLED), "{status:?}");
    assert!(
        namespace
            .api::<PersistentVolumeClaim>()
            .get_opt(NAME)
            .await?
            .is_none()
    );
    Ok(())
}

#[tokio::test]
async fn a_job_is_released_when_its_preview_is_removed_by_force() -> Result<()> {
    let namespace = start_preview("forced").await?;
    // With no room for its pod, the migration never ends.
    let quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: no-pods}, spec: {hard: {pods: '0'}}}";
    namespace.apply(quota).await?;
    wait_for(&namespace.api::<ResourceQuota>(), "no-pods", |quota| {
        json!(quota.status)["hard"]["pods"] == "0"
    })
    .await?;
    add_pool(&namespace).await?;
    let is_held = |job: &Job| !job.finalizers().is_empty();
    wait_for_list(&namespace.api(), |jobs| jobs.iter().any(is_held)).await?;

    // Without the right to delete the Job, the teardown can't end by itself.
    namespace
        .api::<RoleBinding>()
        .delete("previews", &DeleteParams::default())
        .await?;
    namespace
        .api::<Preview>()
        .delete(NAME, &DeleteParams::default())
        .await?;
    edit(&namespace, json!({ "metadata": { "finalizers": null } })).await?;
    Ok(
        wait_for_list(&namespace.api(), |jobs| !jobs.iter().any(is_held))
            .await
            .map(drop)?,
    )
}

#[tokio::test]
async fn a_preview_goes_with_its_namespace_although_its_account_goes_first() -> Result<()> {
    let namespace = start_preview("enclosed").await?;
    add_pool(&namespace).await?;
    until_it_says(&namespace, "all steps complete").await?;
    let previews = namespace.api::<Preview>();
    namespace
        .api::<RoleBinding>()
        .delete("previews", &DeleteParams::default())
        .await?;
    let namespaces = kube::Api::<Namespace>::all(namespace.client());
    namespaces
        .delete(namespace.name(), &DeleteParams::default())
        .await?;
    // The namespace controller would do this too, five seconds later.
    previews.delete(NAME, &DeleteParams::default()).await?;
    Ok(wait_gone(&previews, NAME).await?)
}
