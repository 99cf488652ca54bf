//! Finds kinds by discovery, and watches those that are in use.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::APIResourceList, jiff::Timestamp};
use kube::{
    api::{ApiResource, DynamicObject, ObjectMeta},
    core::{Expression, GroupVersionKind, PartialObjectMeta, PartialObjectMetaExt},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{sync::OnceCell, task::JoinSet};
use windlass_runtime::{
    Cache, Cacheable, Connection, Delays, ErrorExt, Key, Namespaces, Refusals, Turns, View,
    describe,
};

use crate::{
    cached::note_fields,
    failure::{Class, Failure},
    marks::Marks,
    target::{Object, Served, Target, WatchKey},
    waker::{Interest, Waker},
};

/// How long all steps share a failed discovery, before one of them asks again.
const UNAVAILABLE: Delays = Delays::new(Duration::from_millis(100), Duration::from_secs(10));

pub(crate) struct Kinds {
    connection: Connection,
    marks: Marks,
    waker: Waker,
    served: Mutex<HashMap<GroupVersionKind, Served>>,
    /// By group version.
    discovering: Turns<String>,
    /// The group versions whose discovery failed.
    unavailable: Mutex<Refusals<String, (), Failure>>,
    /// Owners hold the watches, so one ends with the last owner that uses its kind.
    watches: Mutex<HashMap<WatchKey, Weak<OnceCell<Watch>>>>,
}

/// The objects that a [`WatchKey`] names.
pub(crate) struct Watch {
    objects: Objects,
    _task: JoinSet<()>,
}

enum Objects {
    Whole(Cache<DynamicObject>),
    Metadata(Cache<PartialObjectMeta>),
}

impl Kinds {
    pub(crate) fn new(connection: Connection, marks: Marks, waker: Waker) -> Self {
        Self {
            connection,
            marks,
            waker,
            served: Mutex::default(),
            discovering: Turns::new(),
            unavailable: Mutex::default(),
            watches: Mutex::default(),
        }
    }

    /// Asks the server whenever the kind isn't known, so a new CRD is found at once.
    pub(crate) async fn discover(&self, gvk: &GroupVersionKind) -> Result<Option<Served>, Failure> {
        let known = || self.served.lock().get(gvk).cloned();
        if let Some(served) = known() {
            return Ok(Some(served));
        }
        // Concurrent steps share one request. Each group has its own lock, since one may hang.
        let _turn = self.discovering.take(gvk.api_version()).await;
        if let Some(served) = known() {
            return Ok(Some(served));
        }
        let is_plain = |text: &str| {
            text.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
                && !text.starts_with('.')
        };
        if !is_plain(&gvk.group) || !is_plain(&gvk.version) || gvk.version.is_empty() {
            return Ok(None);
        }
        let Some(list) = self.list_resources(gvk).await? else {
            return Ok(None);
        };
        let mut known = self.served.lock();
        for entry in list
            .resources
            .iter()
            .filter(|entry| !entry.name.contains('/'))
        {
            let gvk = GroupVersionKind::gvk(&gvk.group, &gvk.version, &entry.kind);
            let served = Served {
                resource: ApiResource::from_gvk_with_plural(&gvk, &entry.name),
                is_namespaced: entry.namespaced,
                is_watchable: entry.verbs.iter().any(|verb| verb == "watch"),
                has_status: list
                    .resources
                    .iter()
                    .any(|other| other.name.strip_suffix("/status") == Some(&entry.name)),
            };
            known.insert(gvk, served);
        }
        Ok(known.get(gvk).cloned())
    }

    /// Sends at most one request: an aggregated API that is down answers 503, however often it is asked.
    async fn list_resources(
        &self,
        gvk: &GroupVersionKind,
    ) -> Result<Option<APIResourceList>, Failure> {
        let (api, client) = (gvk.api_version(), self.connection.no_retry_client());
        if let Some(held) = self.unavailable.lock().holding(&api, &(), Timestamp::now()) {
            return Err(held.error.clone());
        }
        let list = if gvk.group.is_empty() {
            client.list_core_api_resources(&api).await
        } else {
            client.list_api_group_resources(&api).await
        };
        let mut unavailable = self.unavailable.lock();
        match found(list) {
            Ok(list) => {
                unavailable.forget(&api);
                Ok(list)
            }
            Err(error) => {
                let cause = error
                    .code()
                    .map_or_else(|| error.describe(), |code| format!("HTTP {code}"));
                let message = format!("the API group {api} is unavailable: {cause}");
                let failure = Failure::new(Class::Transient, message);
                unavailable.record(
                    api,
                    (),
                    failure.clone(),
                    Some(UNAVAILABLE),
                    Timestamp::now(),
                );
                Err(failure)
            }
        }
    }

    /// The kind in that version, or else in any other: an object outlives the version it was made in.
    pub(crate) async fn discover_any_version(
        &self,
        gvk: &GroupVersionKind,
    ) -> Result<Option<Served>, Failure> {
        if let Some(served) = self.discover(gvk).await? {
            return Ok(Some(served));
        }
        let groups = self.connection.client().list_api_groups().await?.groups;
        for version in groups
            .iter()
            .filter(|group| group.name == gvk.group)
            .flat_map(|group| &group.versions)
        {
            if let Some(served) = self
                .discover(&GroupVersionKind::gvk(
                    &gvk.group,
                    &version.version,
                    &gvk.kind,
                ))
                .await?
            {
                return Ok(Some(served));
            }
        }
        Ok(None)
    }

    /// Forgets what discovery said, after a change of a CRD or a sign that it is out of date.
    pub(crate) fn rediscover(&self) {
        self.served.lock().clear();
    }

    /// The place of the kind's watch. Keeping it keeps the watch running.
    pub(crate) fn slot(&self, key: &WatchKey) -> Arc<OnceCell<Watch>> {
        let mut watches = self.watches.lock();
        watches.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            watches.retain(|_, watch| watch.strong_count() > 0);
            let slot = Arc::default();
            watches.insert(key.clone(), Arc::downgrade(&slot));
            slot
        })
    }

    pub(crate) async fn start_watch(&self, target: &Target) -> Result<Watch, Failure> {
        let resource = &target.served.resource;
        if target.is_cached_whole() {
            let cache = self.labelled(resource.clone());
            cache.pack();
            Ok(Watch {
                _task: self.start(&cache).await?,
                objects: Objects::Whole(cache),
            })
        } else {
            let cache = self.labelled(resource.clone());
            Ok(Watch {
                _task: self.start(&cache).await?,
                objects: Objects::Metadata(cache),
            })
        }
    }

    /// Watches the versions of all objects beside the target, whoever they belong to.
    pub(crate) async fn start_peeking(&self, target: &Target) -> Result<Watch, Failure> {
        let namespaces = match &target.key.namespace {
            Some(name) => Namespaces::only([name]),
            None => Ok(Namespaces::all()),
        };
        let namespaces =
            namespaces.map_err(|error| Failure::new(Class::Invalid, error.to_string()))?;
        let view = View::whole()
            .within(namespaces)
            .trimmed(|own: &mut PartialObjectMeta| {
                (own.metadata.labels, own.metadata.annotations) = (None, None);
            });
        let resource = target.served.resource.clone();
        let kind = resource.kind.clone();
        let cache = Cache::of(self.connection.client(), resource, view);
        let task = self.start(&cache).await?;
        self.waker.follow(&cache, move |own| {
            vec![Interest::Object(kind.clone(), Key::of(own))]
        });
        Ok(Watch {
            _task: task,
            objects: Objects::Metadata(cache),
        })
    }

    /// A cache of the objects with our label, which wakes their owners.
    fn labelled<K: Cacheable>(&self, kind: K::DynamicType) -> Cache<K> {
        let selector = Expression::Exists(self.marks.owner_label.clone()).into();
        let marks = self.marks.clone();
        let view = View::whole()
            .within(self.connection.namespaces().clone())
            .selecting(selector)
            .trimmed(move |object: &mut K| note_fields(object.meta_mut(), &marks));
        let cache = Cache::of(self.connection.client(), kind, view);
        self.waker.follow_owners(&cache, &self.marks);
        cache
    }

    /// Fills the cache, and returns the task that keeps it current.
    pub(crate) async fn start<K: Cacheable>(
        &self,
        cache: &Cache<K>,
    ) -> Result<JoinSet<()>, Failure> {
        let (mut task, watched) = (JoinSet::new(), cache.clone());
        let (sender, failure) = tokio::sync::oneshot::channel();
        task.spawn(async move {
            let Err(error) = watched.watch().await;
            let _ = sender.send(describe(&error));
        });
        tokio::select! {
            () = cache.synced() => Ok(task),
            why = failure => {
                self.rediscover();
                Err(Failure::new(Class::Transient, format!("the controller can't watch the kind: {}", why.unwrap_or_default())))
            }
        }
    }
}

impl Watch {
    /// The object, or only its metadata if nothing else bears on its readiness.
    pub(crate) fn get(&self, key: &Key) -> Option<Object> {
        match &self.objects {
            Objects::Whole(cache) => cache.get(key),
            Objects::Metadata(cache) => cache
                .get(key)
                .map(|object| from_metadata(object.metadata.clone())),
        }
    }

    /// Takes in the server's answer, and returns it as the cache has it.
    pub(crate) fn record(&self, object: DynamicObject) -> Object {
        match &self.objects {
            Objects::Whole(cache) => cache.record(object),
            Objects::Metadata(cache) => from_metadata(
                cache
                    .record(object.metadata.into_response_partial())
                    .metadata
                    .clone(),
            ),
        }
    }

    pub(crate) fn record_gone(&self, metadata: ObjectMeta) {
        match &self.objects {
            Objects::Whole(cache) => cache.record_gone(&from_metadata(metadata)),
            Objects::Metadata(cache) => cache.record_gone(&metadata.into_response_partial()),
        }
    }
}

fn from_metadata(metadata: ObjectMeta) -> Object {
    Arc::new(DynamicObject {
        types: None,
        metadata,
        data: json!({}),
    })
}

/// Turns "not found" into `None`.
pub(crate) fn found<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
