//! The cache as its readers see it.

use std::{any::TypeId, collections::HashSet, fmt::Debug, sync::Arc};

use k8s_openapi::ClusterResourceScope;
use kube::{
    Client, Resource, ResourceExt,
    core::{SelectorExt, error_boundary::InvalidObject},
};
use parking_lot::{Mutex, RwLock};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::watch;
use windlass_health::meta::is_finalized;

use super::{held::Held, store::Store};
use crate::{Key, Namespaces, View};

/// A kind that can be cached. Every kube resource is one.
pub trait Cacheable:
    Resource<DynamicType: Clone> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Cacheable for K where
    K: Resource<DynamicType: Clone> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

type Listener<K> = Box<dyn Fn(Option<&K>, Option<&K>) + Send + Sync>;
type Complaint = Box<dyn Fn(&InvalidObject) + Send + Sync>;

/// The objects of one kind, kept current by a watch, with indexes.
///
/// Writes made through the cache show in it at once, so a reconciler never acts on a view that is
/// older than its own last write. Other writers' changes arrive with the usual lag.
///
/// Objects lack their managed fields and kubectl's last-applied annotation, and whatever the
/// [`View`] trims: patch them, never replace them. An object that doesn't decode is
/// left out, and doesn't disturb the others. If a write of an object that is or holds a Secret is
/// refused, the error names the fields at fault, and quotes no value.
///
/// A request for an object outside the view's namespaces is refused with 403, and isn't sent.
///
/// ```no_run
/// use k8s_openapi::api::core::v1::Pod;
/// use windlass_runtime::{Cache, View};
///
/// # async fn run(client: kube::Client) {
/// let pods = Cache::<Pod>::of(client, (), View::pods());
/// let by_node = pods.index(|pod| pod.spec.as_ref()?.node_name.clone());
/// let watched = pods.clone();
/// tokio::spawn(async move { watched.watch().await });
/// pods.synced().await;
/// println!("{} pods on node-1", by_node.get("node-1").len());
/// # }
/// ```
pub struct Cache<K: Resource> {
    pub(super) shared: Arc<Shared<K>>,
    /// Makes the requests other than the list and the watch.
    pub(super) client: Client,
}

pub(super) struct Shared<K: Resource> {
    pub(super) watch_client: Client,
    pub(super) kind: K::DynamicType,
    pub(super) view: View<K>,
    pub(super) namespaces: Namespaces,
    store: RwLock<Store<K>>,
    listeners: RwLock<Vec<Listener<K>>>,
    pub(super) complaints: RwLock<Vec<Complaint>>,
    /// Objects whose creation failed in a way that leaves open whether they exist.
    pub(super) in_doubt: Mutex<HashSet<Key>>,
    /// The feeds that have yet to finish their first list.
    pub(super) unlisted: watch::Sender<HashSet<usize>>,
}

/// Finds a cache's objects by a term derived from them.
pub struct Index<K: Resource> {
    cache: Cache<K>,
    position: usize,
}

impl<K: Cacheable> Cache<K> {
    /// An empty cache for all objects of the kind. [`watch`](Self::watch) fills it.
    pub fn new(client: Client) -> Self
    where
        K::DynamicType: Default,
    {
        Self::of(client, K::DynamicType::default(), View::whole())
    }

    /// An empty cache for that view of the kind. `kind` is `()` for a typed resource.
    ///
    /// If the view names namespaces, a dynamic kind must be a namespaced one.
    pub fn of(client: Client, kind: K::DynamicType, view: View<K>) -> Self {
        let is_namespaced = TypeId::of::<K::Scope>() != TypeId::of::<ClusterResourceScope>();
        let namespaces = (view.namespaces.clone().filter(|_| is_namespaced)).unwrap_or_default();
        let mut store = Store::new(&namespaces);
        store.encoder = view.encoder;
        let shared = Arc::new(Shared {
            watch_client: client.clone(),
            kind,
            view,
            store: RwLock::new(store),
            listeners: RwLock::default(),
            complaints: RwLock::default(),
            in_doubt: Mutex::default(),
            unlisted: watch::Sender::new((0..namespaces.each().count()).collect()),
            namespaces,
        });
        Self { shared, client }
    }

    /// The same cache, whose reads and writes of single objects go through another client.
    #[must_use]
    pub fn acting_as(&self, client: Client) -> Self {
        Self {
            shared: self.shared.clone(),
            client,
        }
    }

    /// The object under that key.
    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.shared.store.read().get(key)
    }

    /// Every object, in no particular order.
    pub fn all(&self) -> Vec<Arc<K>> {
        let store = self.shared.store.read();
        store.all().map(|held| held.open()).collect()
    }

    /// Whether any object passes `test`, which must not read the cache.
    pub fn any(&self, test: impl Fn(&K) -> bool) -> bool {
        self.shared
            .store
            .read()
            .all()
            .any(|held| test(&held.open()))
    }

    /// Adds an index. `terms` gives the terms that an object is found under, and must not read the cache.
    pub fn index<I>(&self, terms: impl Fn(&K) -> I + Send + Sync + 'static) -> Index<K>
    where
        I: IntoIterator<Item = String>,
    {
        let terms = Box::new(move |object: &K| terms(object).into_iter().collect());
        Index {
            cache: self.clone(),
            position: self.shared.store.write().add_index(terms),
        }
    }

    /// The namespaces that it watches. It knows nothing of the objects in others.
    pub fn namespaces(&self) -> &Namespaces {
        &self.shared.namespaces
    }

    /// Keeps the objects that arrive from now on as JSON, and decodes one each time it is read.
    ///
    /// That takes about a quarter of the memory. It suits a numerous kind, such as pods, that is
    /// read a few objects at a time. The type must serialize all that it decodes.
    pub fn pack(&self)
    where
        K: Serialize,
    {
        self.shared.store.write().encoder = Some(serde_json::to_string);
    }

    /// Calls `listener` with the old and new object after each change. It must not block or write.
    pub fn on_change(&self, listener: impl Fn(Option<&K>, Option<&K>) + Send + Sync + 'static) {
        self.shared.listeners.write().push(Box::new(listener));
    }

    /// Calls `listener` for an object that doesn't decode, once for each generation of it.
    pub fn on_undecodable(&self, listener: impl Fn(&InvalidObject) + Send + Sync + 'static) {
        self.shared.complaints.write().push(Box::new(listener));
    }

    /// Tells the listeners of every object as if it were new. Sends no request.
    pub fn resync(&self) {
        let all: Vec<_> = self.shared.store.read().all().collect();
        for held in all {
            self.notify(None, Some(&held.open()));
        }
    }

    /// Takes in an object that the server just returned, unless something newer is known.
    pub fn record(&self, object: K) -> Arc<K> {
        let object = self.admit(object);
        if is_finalized(&*object) {
            self.record_gone(&object);
        } else if self.shared.view.selector.matches(object.labels()) {
            self.change(|store| store.record(object.clone()));
        } else {
            self.change(|store| store.record_unselected(&object));
        }
        object
    }

    /// Takes in that the server no longer has this object. Another of the same name stays.
    pub fn record_gone(&self, object: &K) {
        self.change(|store| store.record_gone(object));
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    pub(crate) fn forget_listeners(&self) {
        self.shared.listeners.write().clear();
    }

    /// Whether it can serve a reader that asks for `view`. If that is packed, it packs from now on.
    pub(crate) fn share(&self, view: &View<K>) -> bool {
        let is_same = self.shared.view.is_same(view);
        if is_same && view.encoder.is_some() {
            self.shared.store.write().encoder = view.encoder;
        }
        is_same
    }

    pub(super) fn admit(&self, mut object: K) -> Arc<K> {
        self.shared.view.trim(&mut object);
        let meta = object.meta_mut();
        meta.managed_fields = None;
        if let Some(annotations) = &mut meta.annotations {
            annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        }

        Arc::new(object)
    }

    pub(super) fn change(&self, edit: impl FnOnce(&mut Store<K>)) {
        let changes = {
            let mut store = self.shared.store.write();
            edit(&mut store);
            store.take_changes()
        };
        for change in changes {
            let [before, after] = <[_; 2]>::from(change).map(|held| held.as_ref().map(Held::open));
            self.notify(before.as_deref(), after.as_deref());
        }
    }

    fn notify(&self, before: Option<&K>, after: Option<&K>) {
        for listener in self.shared.listeners.read().iter() {
            listener(before, after);
        }
    }
}

impl<K: Cacheable> Index<K> {
    /// The objects under that term, ordered by namespace and name.
    pub fn get(&self, term: &str) -> Vec<Arc<K>> {
        self.cache.shared.store.read().look_up(self.position, term)
    }

    /// Whether any object under that term passes `test`, which must not read the cache.
    pub fn any(&self, term: &str, test: impl Fn(&K) -> bool) -> bool {
        let store = self.cache.shared.store.read();
        store.under(self.position, term).any(|object| test(&object))
    }
}

impl<K: Resource> Clone for Cache<K> {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            client: self.client.clone(),
        }
    }
}

impl<K: Resource> Clone for Index<K> {
    fn clone(&self) -> Self {
        Self {
            cache: self.cache.clone(),
            position: self.position,
        }
    }
}
