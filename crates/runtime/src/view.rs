//! Which objects a cache holds, and how much of each.

use std::{any::TypeId, sync::Arc};

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Container, Node, Pod, PodTemplateSpec},
};
use kube::core::Selector;
use serde::Serialize;

use crate::Namespaces;

pub(crate) type Encoder<K> = fn(&K) -> serde_json::Result<String>;
type Trim<K> = Arc<dyn Fn(&mut K) + Send + Sync>;

/// The scope of a cache, which is its namespaces and selectors, and its trim.
///
/// A [`Manager`](crate::Manager) shares a cache only between those who ask for the same view, so
/// nobody's trim takes fields from another reader.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use kube::core::Expression;
/// use windlass_runtime::{Manager, View};
///
/// fn mount(manager: &mut Manager) {
///     let ours = View::<ConfigMap>::whole()
///         .selecting(Expression::Exists("example.com/app".into()).into())
///         .trimmed(|map| map.binary_data = None);
///     let maps = manager.cache_of(ours);
///     // The pod cache that the bundled controllers read too.
///     let pods = manager.cache_of(View::pods());
/// }
/// ```
#[must_use]
pub struct View<K> {
    /// Unless they are set, a manager fills in those of its connection.
    pub(crate) namespaces: Option<Namespaces>,
    pub(crate) selector: Selector,
    pub(crate) fields: Option<&'static str>,
    pub(crate) encoder: Option<Encoder<K>>,
    /// Each with the type of its function, unless that has state and so can't be compared.
    trims: Vec<(Option<TypeId>, Trim<K>)>,
}

impl<K> View<K> {
    /// Every object, with all but its managed fields and kubectl's last-applied annotation.
    pub fn whole() -> Self {
        Self {
            namespaces: None,
            selector: Selector::default(),
            fields: None,
            encoder: None,
            trims: Vec::new(),
        }
    }

    /// The objects in these namespaces, whatever the connection is confined to. It has no effect on
    /// a cluster-scoped kind.
    pub fn within(mut self, namespaces: Namespaces) -> Self {
        self.namespaces = Some(namespaces);
        self
    }

    /// Only the objects with matching labels.
    pub fn selecting(mut self, selector: Selector) -> Self {
        self.selector = selector;
        self
    }

    /// Only the objects that the server finds for this field selector, such as `reason=Evicted`.
    pub fn selecting_fields(mut self, selector: &'static str) -> Self {
        self.fields = Some(selector);
        self
    }

    /// Drops fields from each object as it arrives. `trim` still sees the managed fields.
    ///
    /// Two views have the same trim if they pass the same function. A closure that captures
    /// something gets a cache of its own.
    pub fn trimmed<F: Fn(&mut K) + Send + Sync + 'static>(mut self, trim: F) -> Self {
        let identity = (size_of::<F>() == 0).then(TypeId::of::<F>);
        self.trims.push((identity, Arc::new(trim)));
        self
    }

    /// Keeps the objects as JSON, as [`Cache::pack`](crate::Cache::pack) does.
    pub fn packed(mut self) -> Self
    where
        K: Serialize,
    {
        self.encoder = Some(serde_json::to_string);
        self
    }

    /// Drops from an object what the view drops, as for one that was read without a cache.
    pub fn trim(&self, object: &mut K) {
        for (_, trim) in &self.trims {
            trim(object);
        }
    }

    /// Whether readers would see the same in both. Packing makes no difference to them.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let trims =
            |view: &Self| -> Option<Vec<_>> { view.trims.iter().map(|trim| trim.0).collect() };
        (&self.namespaces, &self.selector) == (&other.namespaces, &other.selector)
            && self.fields == other.fields
            && trims(self).is_some_and(|own| Some(own) == trims(other))
    }
}

impl View<Pod> {
    /// Pods without commands, environments, probes, mounts, security settings and the volumes that
    /// only carry configuration. Their placement, resources, claims and status remain.
    pub fn pods() -> Self {
        Self::whole().trimmed(trim_pod).packed()
    }
}

impl View<Job> {
    /// Jobs without their pod template.
    pub fn jobs() -> Self {
        Self::whole().trimmed(|job| {
            if let Some(spec) = &mut job.spec {
                spec.template = PodTemplateSpec::default();
            }
        })
    }
}

impl View<Node> {
    /// Nodes without their list of images.
    pub fn nodes() -> Self {
        Self::whole().trimmed(|node| {
            if let Some(status) = &mut node.status {
                status.images = None;
            }
        })
    }
}

fn trim_pod(pod: &mut Pod) {
    if let Some(spec) = &mut pod.spec {
        for container in spec
            .containers
            .iter_mut()
            .chain(spec.init_containers.iter_mut().flatten())
        {
            let whole = std::mem::take(container);
            *container = Container {
                name: whole.name,
                image: whole.image,
                ports: whole.ports,
                resources: whole.resources,
                restart_policy: whole.restart_policy,
                ..Container::default()
            };
        }
        spec.security_context = None;
        if let Some(volumes) = &mut spec.volumes {
            volumes
                .retain(|v| v.projected.is_none() && v.config_map.is_none() && v.secret.is_none());
            volumes.shrink_to_fit();
        }
    }
    if let Some(status) = &mut pod.status {
        let lists = [
            &mut status.container_statuses,
            &mut status.init_container_statuses,
        ];
        for container in lists.into_iter().flatten().flatten() {
            container.volume_mounts = None;
        }
    }
}
