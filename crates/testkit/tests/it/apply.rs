use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{
    Api, ResourceExt as _,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind},
};
use serde_json::json;
use windlass_testkit::{Cluster, Error, SharedCluster, Wait};

use crate::fixture::{cluster, config_map, crd};

#[tokio::test]
async fn namespaces_are_unique_and_can_be_deleted() {
    let cluster = cluster().await;
    let (one, two) = tokio::join!(cluster.namespace("twin"), cluster.namespace("twin"));
    assert_ne!(one.name(), two.name());
    let name = one.name().to_owned();
    assert!(name.starts_with("twin-"));
    one.delete().await.unwrap();
    assert!(
        Api::<Namespace>::all(cluster.client())
            .get_opt(&name)
            .await
            .unwrap()
            .is_none()
    );
}

#[tokio::test]
async fn a_crd_is_usable_by_the_next_document() {
    let namespace = cluster().await.namespace("crd").await;
    let object = "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: first}}";
    let stored = namespace
        .apply(&format!(
            "---\n# Empty.\n---\n{}---\n{object}",
            crd("Gadget")
        ))
        .await
        .unwrap();
    let places: Vec<_> = stored.iter().map(DynamicObject::namespace).collect();
    assert_eq!(places, [None, Some(namespace.name().to_owned())]);
}

#[tokio::test]
async fn a_refusal_is_the_servers_own() {
    let namespace = cluster().await.namespace("refusal").await;
    let error = namespace
        .apply(&config_map("Not_A_Name"))
        .await
        .unwrap_err();
    assert!(matches!(error, Error::Kube(kube::Error::Api(status)) if status.is_invalid()));

    let misspelt = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, dataa: {}}";
    let error = namespace.apply(misspelt).await.unwrap_err();
    assert!(
        error.api_status().unwrap().message.contains("dataa"),
        "{error:?}"
    );
}

#[tokio::test]
async fn a_bad_document_is_named() {
    let namespace = cluster().await.namespace("malformed").await;
    for (second, expected) in [
        ("a: [", "document 2"),
        ("{apiVersion: v1, kind: Pod}", "metadata.name"),
    ] {
        let error = namespace
            .apply(&format!("{}\n---\n{second}", config_map("first")))
            .await
            .unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
    assert!(
        namespace
            .api::<ConfigMap>()
            .get_opt("first")
            .await
            .unwrap()
            .is_none()
    );

    let error = namespace
        .apply("{apiVersion: no.example.com/v1, kind: Nil, metadata: {name: a}}")
        .await;
    assert_eq!(
        error.unwrap_err().to_string(),
        "the server has no kind Nil in no.example.com/v1"
    );
}

#[tokio::test]
async fn the_garbage_collector_knows_the_crds_of_a_shared_setup() {
    let namespace = cluster().await.namespace("collector").await;
    let owner = namespace
        .apply("{apiVersion: example.com/v1, kind: Widget, metadata: {name: owner}}")
        .await;
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": "owner", "uid": owner.unwrap()[0].uid()});
    let child = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "child", "ownerReferences": [owner]}});
    namespace.apply(&child.to_string()).await.unwrap();

    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Widget"));
    let widgets =
        Api::<DynamicObject>::namespaced_with(namespace.client(), namespace.name(), &kind);
    widgets
        .delete("owner", &DeleteParams::foreground())
        .await
        .unwrap();
    // Less than the 30 s after which it would have found the kind by itself.
    Wait::new()
        .within(Duration::from_secs(20))
        .gone(&widgets, "owner")
        .await
        .unwrap();
}

#[tokio::test]
async fn every_user_of_a_shared_cluster_learns_why_it_did_not_start() {
    static BROKEN: SharedCluster = SharedCluster::new();
    let builder = Cluster::builder().node_monitor_grace_period(Duration::ZERO);
    for builder in [builder, Cluster::builder()] {
        let panic = tokio::spawn(BROKEN.get(builder, |_| async {}))
            .await
            .unwrap_err()
            .into_panic();
        assert!(
            panic
                .downcast_ref::<String>()
                .unwrap()
                .contains("grace period")
        );
    }
}

#[tokio::test]
async fn values_arrive_as_written_in_yaml_and_in_json() {
    let namespace = cluster().await.namespace("values").await;
    let value = "a\u{85}b \u{2028} c\u{7f}\u{1f600}";
    let yaml = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: yaml}, data: {k: "a\Nb \L c\x7f\U0001f600"}}"#;
    let json = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "json" }, "data": { "k": value } });
    for text in [yaml, &json.to_string()] {
        let stored = namespace.apply(text).await.unwrap();
        assert_eq!(stored[0].data["data"]["k"], value);
    }
}
