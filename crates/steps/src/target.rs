//! Where an object of any kind is found. No I/O.

use std::{fmt, sync::Arc};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Resource,
    api::{ApiResource, DynamicObject},
    core::GroupVersionKind,
};
use windlass_runtime::Key;

use crate::reference;

pub(crate) type Object = Arc<DynamicObject>;

/// A kind that the server knows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Served {
    pub(crate) resource: ApiResource,
    pub(crate) is_namespaced: bool,
    pub(crate) is_watchable: bool,
    pub(crate) has_status: bool,
}

/// An object's kind, and its key in that kind's scope.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub(crate) served: Arc<Served>,
    pub(crate) key: Key,
}

/// Names a watch. It has the plural, since a kind can be defined again under another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WatchKey {
    /// The objects with our label.
    Ours(ApiResource),
    /// The versions of all objects in a namespace, or of a cluster-scoped kind.
    Any(ApiResource, Option<String>),
}

impl Target {
    /// `None` if the kind needs a namespace and the key has none.
    pub(crate) fn new(served: Arc<Served>, mut key: Key) -> Option<Self> {
        key.namespace.take_if(|_| !served.is_namespaced);
        (key.namespace.is_some() == served.is_namespaced).then_some(Self { served, key })
    }

    /// For a namespaced kind that every cluster has, which needs no discovery.
    pub(crate) fn built_in<K: Resource<DynamicType = ()>>(key: Key) -> Self {
        let served = Arc::new(Served {
            resource: ApiResource::erase::<K>(&()),
            is_namespaced: true,
            is_watchable: true,
            has_status: ["Job", "Pod"].contains(&&*K::kind(&())),
        });
        Self { served, key }
    }

    pub(crate) fn is<K: Resource<DynamicType = ()>>(&self) -> bool {
        let resource = &self.served.resource;
        resource.group == K::group(&()) && resource.kind == K::kind(&())
    }

    pub(crate) fn reference(&self) -> ObjectReference {
        let resource = &self.served.resource;
        let gvk = GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind);
        reference::to(&gvk, self.key.namespace.as_deref(), &self.key.name)
    }

    /// The watch of the objects of its kind that have our label.
    pub(crate) fn own_watch(&self) -> WatchKey {
        WatchKey::Ours(self.served.resource.clone())
    }

    /// The watch that shows it whoever it belongs to.
    pub(crate) fn any_watch(&self) -> WatchKey {
        WatchKey::Any(self.served.resource.clone(), self.key.namespace.clone())
    }

    /// Whether our watch of the kind has more than the metadata.
    pub(crate) fn is_cached_whole(&self) -> bool {
        let resource = &self.served.resource;
        windlass_health::needs_more_than_metadata(&resource.group, &resource.kind)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.served.resource.kind, self.key)
    }
}
