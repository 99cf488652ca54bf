//! Where an object of any kind is found. No I/O.

use std::{fmt, sync::Arc};

use kube::{
    Resource,
    api::{ApiResource, DynamicObject},
    core::GroupVersionKind,
};
use windlass_runtime::Key;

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
            has_status: K::kind(&()) != "ControllerRevision",
        });
        Self { served, key }
    }

    pub(crate) fn is<K: Resource<DynamicType = ()>>(&self) -> bool {
        let resource = &self.served.resource;
        resource.group == K::group(&()) && resource.kind == K::kind(&())
    }

    pub(crate) fn gvk(&self) -> GroupVersionKind {
        let resource = &self.served.resource;
        GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind)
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
