use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::{ResourceExt as _, api::DeleteParams};
use serde_json::json;
use windlass_testkit::{PodBehavior, Wait, eventually, wait_for, wait_gone};

use crate::fixture::{cluster, config_map, is_ready, start_pod};

fn briefly() -> Wait {
    Wait::new().within(Duration::from_secs(1))
}

#[tokio::test]
async fn waits_see_what_happens_after_they_begin() {
    let namespace = cluster().await.namespace("waits").await;
    let maps = namespace.api::<ConfigMap>();
    let late = config_map("late");
    let (seen, created) = tokio::join!(wait_for(&maps, "late", |_| true), namespace.apply(&late));
    assert_eq!(seen.unwrap().uid(), created.unwrap()[0].uid());

    assert!(briefly().gone(&maps, "late").await.is_err());
    let now = DeleteParams::default();
    let (gone, deleted) = tokio::join!(wait_gone(&maps, "late"), maps.delete("late", &now));
    deleted.unwrap();
    gone.unwrap();
}

#[tokio::test]
async fn a_list_wait_sees_only_whole_lists_of_matching_objects() {
    let namespace = cluster().await.namespace("lists").await;
    for (name, label) in [("b", "in"), ("c", "out"), ("a", "in")] {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"set": label}}});
        namespace.apply(&map.to_string()).await.unwrap();
    }
    let maps = Wait::new()
        .labels("set=in")
        .for_list(&namespace.api::<ConfigMap>(), |_| true)
        .await
        .unwrap();
    assert_eq!(
        maps.iter().map(ConfigMap::name_any).collect::<Vec<_>>(),
        ["a", "b"]
    );
}

/// Fails `wait` until its report holds `expected`, which a loaded machine may not manage in a second.
async fn report_with<T: std::fmt::Debug>(
    expected: &str,
    wait: impl AsyncFn() -> windlass_testkit::Result<T>,
) -> String {
    let attempt = || async {
        let report = format!("{:?}", wait().await.unwrap_err());
        if report.contains(expected) {
            Ok(report)
        } else {
            Err(report)
        }
    };
    eventually(expected, attempt).await.unwrap()
}

#[tokio::test]
async fn a_failed_wait_prints_the_object_and_its_events() {
    let namespace = cluster().await.namespace("report").await;
    let pods = start_pod(
        &namespace,
        "homeless",
        PodBehavior::new(),
        json!({"nodeSelector": {"zone": "none"}}),
    )
    .await;
    let report = report_with("\n  Warning FailedScheduling", async || {
        briefly().for_object(&pods, "homeless", is_ready).await
    })
    .await;
    assert!(
        report.contains("/pods/homeless") && report.contains("\n    zone: none\n"),
        "{report}"
    );
    assert!(!report.contains("managedFields"), "{report}");

    report_with("no such object exists", async || {
        briefly().for_object(&pods, "absent", |_: &Pod| true).await
    })
    .await;
}

#[tokio::test]
async fn a_failed_wait_hides_secret_values() {
    let namespace = cluster().await.namespace("secret").await;
    namespace
        .apply("{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {key: c2VjcmV0}}")
        .await
        .unwrap();
    let secrets = namespace.api::<Secret>();
    let report = report_with("key: (hidden)", async || {
        briefly().for_list(&secrets, |_| false).await
    })
    .await;
    assert!(!report.contains("c2VjcmV0"), "{report}");
}

#[tokio::test]
async fn a_wait_that_may_not_look_says_so() {
    let maps =
        kube::Api::<ConfigMap>::default_namespaced(cluster().await.client_for("nobody", &[]));
    report_with("forbidden", async || briefly().gone(&maps, "any").await).await;
}

#[tokio::test]
async fn eventually_gives_up_with_the_last_error() {
    let error = briefly()
        .eventually("a miracle", || async { Err::<(), _>("not today") })
        .await
        .unwrap_err();
    assert!(error.to_string().contains("a miracle") && error.to_string().contains("not today"));
}
