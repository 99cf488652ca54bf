use std::time::Duration;

use k8s_openapi::api::{core::v1::Pod, networking::v1::Ingress};
use kube::api::DeleteParams;
use windlass_cluster::{Drain, Kind, Ledger, LoadError, ObjectKey, SharedLedger, Verdict};
use windlass_testkit::{Cluster, wait_gone};

const SHOP: &str = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: csi-wait, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: db, image: db}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {selector: {app: db}, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: edge}
spec: {controller: example.com/edge}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: front}
spec:
  rules:
  - host: db.example.com
    http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: db, port: {number: 80}}}}]}
";

async fn until(ledger: &SharedLedger, condition: impl FnMut(&Ledger) -> bool) {
    let waited = tokio::time::timeout(Duration::from_mins(2), ledger.wait_until(condition)).await;
    assert!(waited.is_ok(), "{ledger:?}");
}

#[tokio::test]
async fn the_ledger_follows_every_kind_and_a_relist_drops_what_was_deleted_meanwhile() {
    let cluster: &Cluster = super::cluster().await;
    let namespace = cluster.namespace("following").await;
    let key = |name| ObjectKey::new(namespace.name(), name);
    let shared = SharedLedger::new();
    let follower = tokio::spawn(shared.follow(cluster.client()));
    until(&shared, |_| true).await;

    namespace.apply(SHOP).await.unwrap();
    let home = |ledger: &Ledger| {
        let volume = ledger.volume_of(&key("data"))?;
        let node = ledger
            .nodes()
            .find(|node| ledger.volumes_attached_to(node).contains(volume))?;
        ledger
            .pods_on(node)
            .any(|pod| *pod == key("db-0"))
            .then(|| node.to_owned())
    };
    until(&shared, |ledger| {
        home(ledger).is_some()
            && ledger.totals().volume_capacity.units() > 0
            && (
                ledger.ready_endpoints(&key("db")),
                ledger.routes().count(),
                ledger.ingress_classes().count(),
            ) == (1, 1, 1)
    })
    .await;

    let drain = Drain::of(shared.read(home).unwrap());
    let plan = shared
        .read(|ledger| ledger.plan_drain(&drain))
        .unwrap()
        .unwrap();
    assert!(
        matches!(&plan.verdict, Verdict::NoFit { pod, .. } if *pod == key("db-0")),
        "{plan:?}"
    );
    assert!(plan.verdict.to_string().contains("out of reach of volume"));
    assert_eq!(plan.services_at_risk, [key("db")]);
    assert_eq!(plan.routes_at_risk[0].to_string(), "db.example.com/");
    assert_eq!(
        Ledger::load(&cluster.client())
            .await
            .unwrap()
            .plan_drain(&drain)
            .unwrap(),
        plan
    );

    follower.abort();
    follower.await.unwrap_err();
    namespace
        .api::<Ingress>()
        .delete("front", &DeleteParams::default())
        .await
        .unwrap();
    assert_eq!(shared.read(|ledger| ledger.routes().count()), Ok(1));
    tokio::spawn(shared.follow(cluster.client()));
    until(&shared, |ledger| ledger.routes().count() == 0).await;

    let sets = namespace.api::<k8s_openapi::api::apps::v1::StatefulSet>();
    sets.delete("db", &DeleteParams::default()).await.unwrap();
    wait_gone(&namespace.api::<Pod>(), "db-0").await.unwrap();
    until(&shared, |ledger| {
        ledger
            .nodes()
            .all(|node| ledger.pods_on(node).all(|pod| *pod != key("db-0")))
    })
    .await;
}

#[tokio::test]
async fn loading_without_rights_names_the_kind() {
    let error = Ledger::load(&super::cluster().await.client_for("nobody", &[]))
        .await
        .unwrap_err();
    assert!(matches!(error, LoadError::List(Kind::Node, _)), "{error:?}");
}
