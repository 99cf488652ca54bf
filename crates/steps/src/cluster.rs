//! The connection and the caches that all owners of an executor share.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::{
    core::v1::{Event, Pod},
    storage::v1::StorageClass,
};
use parking_lot::Mutex;
use tokio::{
    sync::{OnceCell, Semaphore},
    task::JoinSet,
};
use windlass_health::FAILED_CREATE;
use windlass_runtime::{Cache, Cacheable, Connection, Identity, Index, Key, View};

use crate::{
    failure::Failure,
    kinds::{Kinds, Watch},
    marks::{Marks, Owner},
    reference::ObjectSet,
    target::WatchKey,
    waker::{Interest, Waker},
    workload::{subject_of, workloads_of},
};

/// The watches that an owner uses. A watch ends when no owner has it any more.
pub(crate) type Watches = Mutex<HashMap<WatchKey, Arc<OnceCell<Watch>>>>;

pub(crate) struct Cluster {
    pub(crate) connection: Connection,
    pub(crate) marks: Marks,
    pub(crate) kinds: Kinds,
    pub(crate) waker: Waker,
    pub(crate) lanes: Semaphore,
    pods: ByWorkload<Pod>,
    events: ByWorkload<Event>,
    classes: OnDemand<StorageClass>,
    /// The watches of Jobs and witnesses, which the next owner is likely to need again.
    pub(crate) lasting: Watches,
    /// The owners with steps that adopt, their accounts and those steps' objects.
    pub(crate) adopters: Mutex<HashMap<Owner, (Option<Identity>, ObjectSet)>>,
}

/// A cache that is started when it is first needed, unless a manager has filled it.
struct OnDemand<K: Cacheable>(Cache<K>, OnceCell<JoinSet<()>>);

impl<K: Cacheable> OnDemand<K> {
    async fn filled(&self, kinds: &Kinds) -> Result<&Cache<K>, Failure> {
        if !self.0.is_synced() {
            self.1.get_or_try_init(|| kinds.start(&self.0)).await?;
        }
        Ok(&self.0)
    }
}

/// A cache whose objects are looked up by the workloads that they are about.
struct ByWorkload<K: Cacheable>(OnDemand<K>, Index<K>);

impl<K: Cacheable> ByWorkload<K> {
    fn new(cache: Cache<K>, workloads: fn(&K) -> Vec<Key>, waker: &Waker) -> Self {
        waker.follow(&cache, move |own| {
            workloads(own).into_iter().map(Interest::Pods).collect()
        });
        let index = cache.index(move |own| workloads(own).into_iter().map(|key| key.to_string()));
        Self(OnDemand(cache, OnceCell::new()), index)
    }

    async fn get(&self, kinds: &Kinds, workload: &Key) -> Result<Vec<Arc<K>>, Failure> {
        self.0.filled(kinds).await?;
        Ok(self.1.get(&workload.to_string()))
    }
}

impl Cluster {
    /// A cache that isn't given is made here.
    pub(crate) fn new(
        connection: Connection,
        marks: Marks,
        pods: Option<Cache<Pod>>,
        classes: Option<Cache<StorageClass>>,
    ) -> Self {
        let (waker, client) = (Waker::default(), connection.client());
        let namespaces = || connection.namespaces().clone();
        let pods = pods
            .unwrap_or_else(|| Cache::of(client.clone(), (), View::pods().within(namespaces())));
        let events = View::whole()
            .within(namespaces())
            .selecting_fields(FAILED_CREATE);
        let events = Cache::of(client.clone(), (), events);
        Self {
            kinds: Kinds::new(connection.clone(), marks.clone(), waker.clone()),
            pods: ByWorkload::new(pods, |pod| workloads_of(pod).collect(), &waker),
            events: ByWorkload::new(events, |event| vec![subject_of(event)], &waker),
            classes: OnDemand(
                classes.unwrap_or_else(|| Cache::new(client)),
                OnceCell::new(),
            ),
            lasting: Mutex::default(),
            lanes: crate::lanes::shared(),
            adopters: Mutex::default(),
            connection,
            marks,
            waker,
        }
    }

    pub(crate) async fn pods(&self, workload: &Key) -> Result<Vec<Arc<Pod>>, Failure> {
        self.pods.get(&self.kinds, workload).await
    }

    pub(crate) async fn events(&self, workload: &Key) -> Result<Vec<Arc<Event>>, Failure> {
        self.events.get(&self.kinds, workload).await
    }

    pub(crate) async fn class(&self, name: &str) -> Result<Option<Arc<StorageClass>>, Failure> {
        Ok(self
            .classes
            .filled(&self.kinds)
            .await?
            .get(&Key::cluster(name)))
    }

    pub(crate) fn forget(&self, owner: &Owner) {
        self.waker.forget(owner);
        self.adopters.lock().remove(owner);
    }
}
