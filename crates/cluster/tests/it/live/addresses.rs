use std::collections::BTreeSet;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::{
    ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::json;
use windlass_cluster::ipam::{Family, IpamStore, RecordError, StoreError};
use windlass_testkit::{TestNamespace, wait_for, wait_gone};

use super::{cluster, example};

fn store(namespace: &TestNamespace, range: &str) -> IpamStore {
    IpamStore::new(
        namespace.client(),
        namespace.name(),
        "addresses",
        [range.parse().unwrap()],
    )
    .unwrap()
}

#[tokio::test]
async fn racing_stores_never_hand_out_one_address() {
    let namespace = cluster().await.namespace("race").await;
    let stores = [(); 4].map(|()| store(&namespace, "192.0.2.0/27"));
    let owners: Vec<_> = (0..30).map(|owner| owner.to_string()).collect();
    let leases = owners
        .iter()
        .zip(stores.iter().cycle())
        .map(|(owner, store)| store.lease(owner, Family::V4));
    let addresses = try_join_all(leases).await.unwrap();
    assert_eq!(addresses.iter().collect::<BTreeSet<_>>().len(), 30);

    let maps = namespace.api::<ConfigMap>();
    let settled = maps.get("addresses").await.unwrap();
    let restarted = store(&namespace, "192.0.2.0/27");
    assert_eq!(
        restarted.lease("7", Family::V4).await.unwrap(),
        addresses[7]
    );
    assert!(matches!(
        restarted.lease("late", Family::V4).await,
        Err(StoreError::Address(_))
    ));
    assert_eq!(maps.get("addresses").await.unwrap(), settled);
    assert!(
        settled.data.unwrap()["ipam.json"]
            .starts_with(r#"{"version":1,"leases":[{"address":"192.0.2.1","#)
    );

    assert_eq!(stores[0].release("7").await.unwrap(), [addresses[7]]);
    assert_eq!(restarted.load().await.unwrap().available(Family::V4), 1);
    assert_eq!(
        restarted.lease("late", Family::V4).await.unwrap(),
        addresses[7]
    );
}

#[tokio::test]
async fn a_config_map_that_is_not_understood_is_left_alone() {
    let namespace = cluster().await.namespace("foreign").await;
    let store = store(&namespace, "192.0.2.0/27");
    let error_with = async |data: &str| {
        let yaml = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: addresses}}, data: {data}}}"
        );
        let applied = namespace.apply(&yaml).await.unwrap();
        let error = store.lease("a", Family::V4).await.unwrap_err();
        let stored = namespace.api::<ConfigMap>().get("addresses").await.unwrap();
        assert_eq!(stored.resource_version(), applied[0].resource_version());
        error
    };
    assert!(matches!(
        error_with("{colour: blue}").await,
        StoreError::Foreign(_)
    ));
    assert!(matches!(
        error_with(r#"{ipam.json: '{"version":2}'}"#).await,
        StoreError::Record(_, RecordError::Version(2))
    ));
}

#[tokio::test]
async fn the_example_gives_load_balancers_their_addresses() {
    let namespace = cluster().await.namespace("balancer").await;
    let services = namespace.api::<Service>();
    let start = || {
        tokio::spawn(example::run(
            namespace.client(),
            store(&namespace, "192.0.2.0/30"),
        ))
    };
    let create = async |name: &str, class: &str| {
        let spec =
            json!({"type": "LoadBalancer", "loadBalancerClass": class, "ports": [{"port": 80}]});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
        namespace.apply(&service.to_string()).await.unwrap();
    };
    let ip = |service: &Service| {
        json!(service.status)["loadBalancer"]["ingress"][0]["ip"]
            .as_str()
            .map(str::to_owned)
    };
    let address = async |name| {
        ip(&wait_for(&services, name, |service| ip(service).is_some())
            .await
            .unwrap())
        .unwrap()
    };

    let controller = start();
    create("theirs", "example.com/other").await;
    create("a", "windlass.dev/example").await;
    assert_eq!(address("a").await, "192.0.2.1");
    create("b", "windlass.dev/example").await;
    assert_eq!(address("b").await, "192.0.2.2");

    // The range is full, and `a` is deleted while no controller runs.
    controller.abort();
    controller.await.unwrap_err();
    create("c", "windlass.dev/example").await;
    services
        .delete("a", &DeleteParams::default())
        .await
        .unwrap();
    start();
    wait_gone(&services, "a").await.unwrap();
    assert_eq!(
        (address("b").await.as_str(), address("c").await.as_str()),
        ("192.0.2.2", "192.0.2.1")
    );

    let plain = Patch::Merge(json!({"spec": {"type": "ClusterIP"}}));
    services
        .patch("b", &PatchParams::default(), &plain)
        .await
        .unwrap();
    wait_for(&services, "b", |service| service.finalizers().is_empty())
        .await
        .unwrap();
    assert_eq!(
        store(&namespace, "192.0.2.0/30")
            .load()
            .await
            .unwrap()
            .reserved(Family::V4),
        1
    );
    let theirs = services.get("theirs").await.unwrap();
    assert_eq!((ip(&theirs), theirs.finalizers().len()), (None, 0));
}
