use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::{
    core::v1::{ConfigMap, Namespace},
    events::v1::Event,
};
use kube::{
    ResourceExt,
    api::{DeleteParams, PropagationPolicy},
    core::PartialObjectMeta,
};
use serde_json::json;
use tokio::task::JoinSet;
use windlass_runtime::{Cache, Cacheable, ErrorExt, Key, Manager, Namespaces, View};
use windlass_testkit::{Fault, Match, Verb, eventually, wait_for_list};

use crate::{Bench, Widget};

impl Bench {
    fn key(&self, name: &str) -> Key {
        Key::namespaced(self.namespace.name(), name)
    }

    /// A filled cache, and the guard of the manager that feeds it.
    async fn cache<K: Cacheable<DynamicType = ()>>(&self) -> (Cache<K>, JoinSet<()>) {
        let mut manager = Manager::new(self.connection.clone(), "test.windlass.dev/cache");
        let (_first_user, cache) = (manager.cache::<K>(), manager.cache::<K>());
        let running = [async { manager.run(std::future::pending()).await.unwrap() }]
            .into_iter()
            .collect();
        cache.synced().await;
        (cache, running)
    }

    async fn until_cached<K: Cacheable>(
        &self,
        cache: &Cache<K>,
        name: &str,
        present: bool,
    ) -> Result<()> {
        Ok(eventually(name, || async {
            (cache.get(&self.key(name)).is_some() == present)
                .then_some(())
                .ok_or(())
        })
        .await?)
    }
}

#[tokio::test]
async fn users_of_a_kind_share_one_watch_and_a_relist_drops_what_was_deleted() -> Result<()> {
    let bench = Bench::new().await;
    let (cache, _running) = bench.cache::<Widget>().await;
    let by_namespace = cache.index(ResourceExt::namespace);
    bench.create("old").await;
    bench.until_cached(&cache, "old", true).await?;
    assert_eq!(
        cache
            .get(&bench.key("old"))
            .unwrap()
            .metadata
            .managed_fields,
        None
    );
    assert_eq!(
        bench
            .faults
            .requests()
            .iter()
            .filter(|r| r.verb == Verb::Watch)
            .count(),
        1
    );

    let held = bench.faults.hold_watch("widgets");
    bench
        .widgets
        .delete("old", &DeleteParams::default())
        .await?;
    bench.create("new").await;
    bench.faults.expire_watch("widgets").await?;
    bench.until_cached(&cache, "old", false).await?;
    held.release();
    assert_eq!(
        by_namespace
            .get(bench.namespace.name())
            .iter()
            .map(|w| w.name_any())
            .collect::<Vec<_>>(),
        ["new"]
    );
    Ok(())
}

#[tokio::test]
async fn own_writes_show_while_the_watch_lags_and_carry_preconditions() -> Result<()> {
    let bench = Bench::new().await;
    let (cache, _running) = bench.cache::<Widget>().await;
    let _held = bench.faults.hold_watch("widgets");
    let (key, manifest) = (
        bench.key("w"),
        Widget::new("w", crate::WidgetSpec { size: 1 }),
    );

    let lost = bench
        .faults
        .inject(Match::writes().resource("widgets").once(), Fault::LoseReply);
    assert!(
        cache
            .create(&key, &manifest)
            .await
            .unwrap_err()
            .is_ambiguous()
            && lost.hits() == 1
    );
    cache.settle(key.namespace.as_deref()).await?;
    let first = cache.get(&key).unwrap();

    let second = cache
        .patch(&first, |widget| widget.spec.size = 2)
        .await?
        .unwrap();
    assert_eq!(cache.get(&key).unwrap().spec.size, 2);
    assert!(
        cache
            .patch(&first, |widget| widget.spec.size = 3)
            .await
            .unwrap_err()
            .is_conflict()
    );
    assert!(
        cache
            .delete(&first, PropagationPolicy::Background)
            .await
            .unwrap_err()
            .is_conflict()
    );
    cache.delete(&second, PropagationPolicy::Background).await?;
    assert!(cache.get(&key).is_none());
    Ok(())
}

#[tokio::test]
async fn an_object_that_does_not_decode_harms_only_itself_and_gets_an_event() -> Result<()> {
    let bench = Bench::new().await;
    let widget = |size| json!({ "apiVersion": "test.windlass.dev/v1", "kind": "Widget", "metadata": { "name": "bad" }, "spec": { "size": size } });
    bench.namespace.apply(&widget(1000).to_string()).await?;
    bench.create("good").await;
    let (cache, _running) = bench.cache::<Widget>().await;
    assert!(cache.get(&bench.key("good")).is_some() && cache.get(&bench.key("bad")).is_none());
    let explains = |event: &Event| {
        event
            .note
            .as_ref()
            .is_some_and(|note| note.contains("1000"))
    };
    wait_for_list(&bench.namespace.api::<Event>(), |events| {
        events.iter().any(explains)
    })
    .await?;

    for (size, decodes) in [(1, true), (-1, false)] {
        bench.namespace.apply(&widget(size).to_string()).await?;
        bench.until_cached(&cache, "bad", decodes).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_cache_is_shared_only_with_those_who_ask_for_the_same_view() -> Result<()> {
    let bench = Bench::new().await;
    let mut manager = Manager::new(bench.connection.clone(), "test.windlass.dev/cache");
    let bare = || View::<ConfigMap>::whole().trimmed(|map| map.data = None);
    let (trimmed, _shared) = (manager.cache_of(bare()), manager.cache_of(bare().packed()));
    let without = |key: &'static str| {
        View::<ConfigMap>::whole()
            .trimmed(move |map| drop(map.data.get_or_insert_default().remove(key)))
    };
    let (no_a, no_b) = (
        manager.cache_of(without("a")),
        manager.cache_of(without("b")),
    );
    let (whole, metadata) = (
        manager.cache(),
        manager.cache::<PartialObjectMeta<ConfigMap>>(),
    );
    bench
        .namespace
        .apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {a: b}}")
        .await?;
    let started = manager.started();
    let _running: JoinSet<_> = [manager.run(std::future::pending())].into_iter().collect();
    started.await;

    let entries = |cache: Cache<ConfigMap>| {
        cache
            .get(&bench.key("m"))
            .unwrap()
            .data
            .as_ref()
            .map(BTreeMap::len)
    };
    assert_eq!(
        [trimmed, whole, no_a, no_b].map(entries),
        [None, Some(1), Some(0), Some(1)]
    );
    let requests = bench.faults.requests();
    assert_eq!(
        requests
            .iter()
            .filter(|request| request.verb == Verb::List)
            .count(),
        5
    );
    assert_eq!(
        metadata
            .get(&bench.key("m"))
            .unwrap()
            .types
            .clone()
            .unwrap()
            .kind,
        "PartialObjectMetadata"
    );
    Ok(())
}

#[tokio::test]
async fn a_name_that_no_object_can_have_is_absent() -> Result<()> {
    let bench = Bench::new().await;
    let cache = Cache::<Widget>::new(bench.connection.client());
    for name in ["", "..", "a/b", "100%", "a b?c"] {
        assert!(cache.refresh(&bench.key(name)).await?.is_none(), "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn a_cache_lists_again_once_the_server_was_away() -> Result<()> {
    let bench = Bench::new().await;
    let watches = Match::any().verb(Verb::Watch).once();
    let _away = bench.faults.inject(watches, Fault::Status(502));
    let _running = bench.cache::<Widget>().await;
    let expected = [Verb::List, Verb::Watch, Verb::List, Verb::Watch];
    Ok(eventually("a second list", || async {
        let reads = bench
            .faults
            .requests()
            .into_iter()
            .filter(|r| !r.is_write());
        let verbs: Vec<_> = reads.map(|read| read.verb).collect();
        verbs.starts_with(&expected).then_some(()).ok_or(verbs)
    })
    .await?)
}

#[tokio::test]
async fn a_confined_manager_watches_and_writes_only_its_namespaces() -> Result<()> {
    let [first, second, outside] = [Bench::new().await, Bench::new().await, Bench::new().await];
    let own = Namespaces::only([first.namespace.name(), second.namespace.name()])?;
    let mut manager = Manager::new(first.connection.confined_to(own), "test.windlass.dev/cache");
    let (widgets, namespaces) = (manager.cache::<Widget>(), manager.cache::<Namespace>());
    let stranger = outside.create("w").await;
    first.create("w").await;
    let started = manager.started();
    let _running: JoinSet<_> = [manager.run(std::future::pending())].into_iter().collect();
    started.await;
    second.create("w").await;
    second.until_cached(&widgets, "w", true).await?;
    assert_eq!(widgets.all().len(), 2);
    assert!(namespaces.get(&Key::cluster("default")).is_some());

    let key = outside.key("w");
    for refusal in [
        widgets.refresh(&key).await.map(drop),
        widgets.create(&key, &stranger).await.map(drop),
        widgets
            .patch(&stranger, |widget| widget.spec.size = 2)
            .await
            .map(drop),
        widgets
            .delete(&stranger, PropagationPolicy::Background)
            .await,
    ] {
        assert!(refusal.unwrap_err().describe().contains("isn't watched"));
    }
    for request in first.faults.requests() {
        let is_own =
            (request.namespace.as_deref()).is_some_and(|name| widgets.namespaces().contains(name));
        assert!(is_own || request.resource == "namespaces", "{request}");
    }
    Ok(())
}
