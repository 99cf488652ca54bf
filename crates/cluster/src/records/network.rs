//! How traffic reaches pods: endpoints, Ingresses and their classes.

use std::{fmt, sync::Arc};

use k8s_openapi::api::{
    discovery::v1::{Endpoint, EndpointSlice},
    networking::v1::{Ingress, IngressBackend, IngressClass},
};
use serde::Serialize;

use crate::ObjectKey;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SliceRecord {
    pub(crate) service: Option<Arc<str>>,
    /// The pod behind each ready endpoint, or `None` for an endpoint that is no pod.
    pub(crate) ready: Box<[Option<ObjectKey>]>,
}

impl SliceRecord {
    pub(crate) fn of(key: &ObjectKey, slice: &EndpointSlice) -> Self {
        // Newer Kubernetes versions make `endpoints` optional, and this conversion accepts both types.
        let endpoints = Option::<&Vec<Endpoint>>::from(&slice.endpoints);
        let pod_behind = |endpoint: &Endpoint| {
            let target = endpoint
                .target_ref
                .as_ref()
                .filter(|target| target.kind.as_deref() == Some("Pod"))?;
            let name = target.name.as_deref()?;
            Some(
                match target
                    .namespace
                    .as_deref()
                    .filter(|namespace| *namespace != key.namespace())
                {
                    Some(namespace) => ObjectKey::new(namespace, name),
                    None => key.sibling(name),
                },
            )
        };
        let labels = slice.metadata.labels.as_ref();
        Self {
            service: labels
                .and_then(|labels| labels.get("kubernetes.io/service-name"))
                .map(|name| name.as_str().into()),
            ready: (endpoints.into_iter().flatten())
                // An endpoint that doesn't say is ready.
                .filter(|endpoint| {
                    endpoint.conditions.as_ref().and_then(|c| c.ready) != Some(false)
                })
                .map(pod_behind)
                .collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClassRecord {
    pub(crate) controller: Option<String>,
    pub(crate) is_default: bool,
}

impl ClassRecord {
    pub(crate) fn of(class: &IngressClass) -> Self {
        let annotations = class.metadata.annotations.as_ref();
        let default =
            annotations.and_then(|all| all.get("ingressclass.kubernetes.io/is-default-class"));
        Self {
            controller: class.spec.as_ref().and_then(|spec| spec.controller.clone()),
            is_default: default.is_some_and(|value| value == "true"),
        }
    }
}

/// A host and path that an Ingress sends to a Service. It displays as `host/path`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Route {
    /// The Ingress.
    pub ingress: ObjectKey,
    /// The host, or `None` for any.
    pub host: Option<String>,
    /// The path, or `None` for any.
    pub path: Option<String>,
    /// The Service that answers.
    pub service: ObjectKey,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            self.host.as_deref().unwrap_or("*"),
            self.path.as_deref().unwrap_or_default()
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IngressRecord {
    pub(crate) class: Option<String>,
    pub(crate) addresses: Vec<String>,
    pub(crate) routes: Vec<Route>,
}

impl IngressRecord {
    pub(crate) fn of(key: &ObjectKey, ingress: &Ingress) -> Self {
        let spec = ingress.spec.as_ref();
        let route = |host: Option<&String>, path: Option<&String>, backend: &IngressBackend| {
            Some(Route {
                ingress: key.clone(),
                host: host.cloned(),
                path: path.cloned(),
                service: key.sibling(backend.service.as_ref()?.name.as_str()),
            })
        };
        let mut routes = Vec::new();
        for rule in spec.iter().flat_map(|spec| spec.rules.iter().flatten()) {
            let host = rule.host.as_ref();
            match &rule.http {
                Some(http) => routes.extend(
                    http.paths
                        .iter()
                        .filter_map(|p| route(host, p.path.as_ref(), &p.backend)),
                ),
                None => routes.extend(
                    spec.and_then(|spec| route(host, None, spec.default_backend.as_ref()?)),
                ),
            }
        }
        routes.extend(spec.and_then(|spec| route(None, None, spec.default_backend.as_ref()?)));

        let annotated = || {
            ingress
                .metadata
                .annotations
                .as_ref()?
                .get("kubernetes.io/ingress.class")
                .cloned()
        };
        let published = ingress
            .status
            .as_ref()
            .and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
        Self {
            class: spec
                .and_then(|spec| spec.ingress_class_name.clone())
                .or_else(annotated),
            addresses: (published.into_iter().flatten())
                .flat_map(|point| point.ip.iter().chain(&point.hostname).cloned())
                .collect(),
            routes,
        }
    }
}
