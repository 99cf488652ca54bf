use std::time::{Duration, Instant};

use futures::{StreamExt as _, stream::BoxStream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Api, ResourceExt as _,
    api::{DeleteParams, ListParams, ObjectMeta, PostParams},
    client::ClientBuilder,
    runtime::watcher::{self, Event, watcher},
};
use serde_json::json;
use tokio::{task::JoinHandle, time::timeout};
use windlass_testkit::{
    Cluster, CrashPoint, Fault, Faults, Match, Outcome, PodBehavior, TestNamespace, Verb, wait_for,
};

use crate::fixture::{cluster, config_map, is_ready, start_pod};

/// Long enough to show that something doesn't happen.
const MOMENT: Duration = Duration::from_millis(300);

struct Bench {
    namespace: TestNamespace,
    faults: Faults,
    maps: Api<ConfigMap>,
}

impl Bench {
    async fn new() -> Self {
        let cluster = cluster().await;
        let (namespace, faults) = (cluster.namespace("faults").await, Faults::new());
        let client = ClientBuilder::try_from(cluster.config())
            .unwrap()
            .with_layer(&faults)
            .build();
        Self {
            maps: Api::namespaced(client, namespace.name()),
            namespace,
            faults,
        }
    }

    fn create(&self, name: &str) -> JoinHandle<kube::Result<ConfigMap>> {
        let metadata = ObjectMeta {
            name: Some(name.to_owned()),
            ..ObjectMeta::default()
        };
        let (maps, map) = (
            self.maps.clone(),
            ConfigMap {
                metadata,
                ..ConfigMap::default()
            },
        );
        tokio::spawn(async move { maps.create(&PostParams::default(), &map).await })
    }

    async fn exists(&self, name: &str) -> bool {
        self.namespace
            .api::<ConfigMap>()
            .get_opt(name)
            .await
            .unwrap()
            .is_some()
    }

    /// A watcher on the map named `watched`, past its first list.
    async fn watch(&self) -> BoxStream<'static, watcher::Result<Event<ConfigMap>>> {
        let mut events = watcher(
            self.maps.clone(),
            watcher::Config::default().fields("metadata.name=watched"),
        )
        .boxed();
        while !matches!(events.next().await, Some(Ok(Event::InitDone))) {}
        events
    }
}

#[tokio::test]
async fn requests_are_recorded_unless_ignored() {
    let bench = Bench::new().await;
    bench.faults.ignore(Match::any().name("unseen"));
    for name in ["a", "a", "unseen"] {
        let _ = bench.create(name).await.unwrap();
    }
    bench.maps.list(&ListParams::default()).await.unwrap();
    bench
        .maps
        .delete("a", &DeleteParams::default())
        .await
        .unwrap();

    let seen: Vec<_> = bench
        .faults
        .requests()
        .iter()
        .map(|request| (request.verb, request.status().unwrap()))
        .collect();
    assert_eq!(
        seen,
        [
            (Verb::Create, 201),
            (Verb::Create, 409),
            (Verb::List, 200),
            (Verb::Delete, 200)
        ]
    );
    assert_eq!(bench.faults.writes().len(), 3);
    let last = format!(
        "#3 Delete /api/v1/namespaces/{}/configmaps/a: 200",
        bench.namespace.name()
    );
    assert!(
        bench.faults.trace().ends_with(&last),
        "{}",
        bench.faults.trace()
    );
    bench.faults.clear();
    assert_eq!(bench.faults.requests(), []);
}

#[tokio::test]
async fn only_matching_requests_are_refused() {
    let bench = Bench::new().await;
    for code in [409, 429, 500] {
        let chosen = Match::writes()
            .resource("configmaps")
            .namespace(bench.namespace.name())
            .skip(1)
            .once();
        let _elsewhere = bench
            .faults
            .inject(Match::any().resource("configmaps/status"), Fault::Hang);
        let refusal = bench.faults.inject(chosen, Fault::Status(code));
        bench
            .create(&format!("before-{code}"))
            .await
            .unwrap()
            .unwrap();
        let error = bench.create("refused").await.unwrap().unwrap_err();
        assert!(
            matches!(error, kube::Error::Api(status) if status.code == code && status.is_conflict() == (code == 409))
        );
        bench
            .create(&format!("after-{code}"))
            .await
            .unwrap()
            .unwrap();
        assert_eq!(refusal.hits(), 1);
    }
    assert!(!bench.exists("refused").await);
}

#[tokio::test]
async fn the_ready_made_client_retries_above_the_faults() {
    let faults = Faults::new();
    let _busy = faults.inject(Match::any().times(2), Fault::Status(429));
    faults
        .client(cluster().await.config())
        .unwrap()
        .apiserver_version()
        .await
        .unwrap();
    let outcomes: Vec<_> = faults
        .requests()
        .iter()
        .map(|request| request.outcome)
        .collect();
    assert_eq!(
        outcomes,
        [
            Outcome::Injected(429),
            Outcome::Injected(429),
            Outcome::Answered(200)
        ]
    );
}

#[tokio::test]
async fn a_lost_reply_hides_a_write_that_happened() {
    let bench = Bench::new().await;
    let lost = bench.faults.inject(Match::writes(), Fault::LoseReply);
    assert!(matches!(
        bench.create("a").await.unwrap(),
        Err(kube::Error::Service(_))
    ));
    assert_eq!(lost.hit().await.unwrap().outcome, Outcome::ReplyLost(201));
    assert!(bench.exists("a").await);
}

#[tokio::test]
async fn a_request_can_hang_be_delayed_or_be_held_on_either_side_of_the_server() {
    let bench = Bench::new().await;
    for (name, fault) in [
        ("hang", Fault::Hang),
        ("hold", Fault::Hold),
        ("reply", Fault::HoldReply),
    ] {
        let injection = bench.faults.inject(Match::writes().name(name), fault);
        let mut call = bench.create(name);
        injection.hit().await.unwrap();
        bench
            .create(&format!("past-{name}"))
            .await
            .unwrap()
            .unwrap();
        assert!(timeout(MOMENT, &mut call).await.is_err());
        assert_eq!(bench.exists(name).await, fault == Fault::HoldReply);
        injection.release();
        match fault {
            Fault::Hang => assert!(timeout(MOMENT, call).await.is_err()),
            _ => assert_eq!(call.await.unwrap().unwrap().name_any(), name),
        }
    }
    let (_slow, began) = (
        bench.faults.inject(Match::any(), Fault::Delay(MOMENT)),
        Instant::now(),
    );
    bench.create("slow").await.unwrap().unwrap();
    assert!(began.elapsed() >= MOMENT);
}

#[tokio::test]
async fn a_stopped_controller_sends_and_hears_nothing() {
    for (point, applied) in [
        (CrashPoint::BeforeWrite(2), false),
        (CrashPoint::AfterWrite(2), true),
    ] {
        let bench = Bench::new().await;
        let mut events = bench.watch().await;
        bench.faults.stop_at(point);
        assert!(timeout(MOMENT, events.next()).await.is_err());
        bench.create("first").await.unwrap().unwrap();
        let second = bench.create("second");
        bench.faults.stopped().await.unwrap();
        assert_eq!(bench.exists("second").await, applied);

        let third = bench.create("third");
        bench.namespace.apply(&config_map("watched")).await.unwrap();
        assert!(timeout(MOMENT, events.next()).await.is_err());
        assert!(!second.is_finished() && !third.is_finished() && !bench.exists("third").await);
    }
}

#[tokio::test]
async fn one_kinds_watch_can_be_held_or_delayed() {
    let bench = Bench::new().await;
    let mut events = bench.watch().await;
    let held = bench.faults.hold_watch("configmaps");
    bench.create("watched").await.unwrap().unwrap();
    let next = tokio::spawn(async { (events.next().await, events) });
    held.hit().await.unwrap();

    let secrets =
        Api::<Secret>::namespaced(bench.maps.clone().into_client(), bench.namespace.name());
    let mut others = watcher(secrets, watcher::Config::default()).skip(2).boxed();
    assert!(timeout(MOMENT, others.next()).await.is_err());
    bench
        .namespace
        .apply("{apiVersion: v1, kind: Secret, metadata: {name: other}}")
        .await
        .unwrap();
    others.next().await.unwrap().unwrap();
    assert!(!next.is_finished());
    held.release();
    let (event, mut events) = next.await.unwrap();
    assert!(matches!(event, Some(Ok(Event::Apply(_)))));

    let (_late, began) = (
        bench.faults.delay_watch("configmaps", MOMENT),
        Instant::now(),
    );
    bench
        .maps
        .delete("watched", &DeleteParams::default())
        .await
        .unwrap();
    assert!(matches!(events.next().await, Some(Ok(Event::Delete(_)))));
    assert!(began.elapsed() >= MOMENT);
}

#[tokio::test]
async fn an_expired_watch_makes_the_watcher_list_again() {
    let bench = Bench::new().await;
    let mut events = bench.watch().await;
    let (event, expired) = tokio::join!(events.next(), bench.faults.expire_watch("configmaps"));
    expired.unwrap();
    assert!(matches!(event, Some(Err(watcher::Error::WatchError(status))) if status.code == 410));
    assert!(matches!(events.next().await, Some(Ok(Event::Init))));
}

#[tokio::test]
async fn quiet_begins_only_after_the_last_answer() {
    let bench = Bench::new().await;
    let held = bench.faults.inject(Match::writes(), Fault::Hold);
    let call = bench.create("a");
    held.hit().await.unwrap();
    assert!(
        timeout(MOMENT, bench.faults.quiet_for(Duration::from_millis(10)))
            .await
            .is_err()
    );
    held.release();
    bench.faults.quiet_for(MOMENT).await.unwrap();
    assert!(call.is_finished());
}

#[tokio::test]
async fn the_cluster_keeps_its_data_and_works_on_after_restarts() {
    let cluster = Cluster::builder().start().await.unwrap();
    let namespace = cluster.namespace("restart").await;
    let maps = namespace.api::<ConfigMap>();
    let stored = namespace.apply(&config_map("kept")).await.unwrap()[0].uid();

    cluster.stop_api_server();
    assert!(maps.get("kept").await.is_err());
    cluster.resume().await.unwrap();
    cluster.stop_etcd();
    assert!(!matches!(
        timeout(MOMENT, maps.get("kept")).await,
        Ok(Ok(_))
    ));
    cluster.restart_etcd().await.unwrap();
    assert_eq!(maps.get("kept").await.unwrap().uid(), stored);
    cluster.restart_api_server().await.unwrap();

    let pods = start_pod(&namespace, "after", PodBehavior::new(), json!({})).await;
    wait_for(&pods, "after", is_ready).await.unwrap();
}
