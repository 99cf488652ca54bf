//! The operator's seven kinds, and the words that name them.

use anyhow::anyhow;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, api::ApiResource};
use windlass_api::{navarchos, paralus, pvpool};

/// Owners come before what they own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Pool,
    Checkout,
    Namespace,
    Task,
    Tasklet,
    NodeRollout,
    NodeReplacement,
}

macro_rules! on_type {
    ($kind:expr, $function:ident) => {
        match $kind {
            Kind::Pool => pvpool::Pool::$function(),
            Kind::Checkout => pvpool::Checkout::$function(),
            Kind::Namespace => paralus::Namespace::$function(),
            Kind::Task => paralus::Task::$function(),
            Kind::Tasklet => paralus::Tasklet::$function(),
            Kind::NodeRollout => navarchos::NodeRollout::$function(),
            Kind::NodeReplacement => navarchos::NodeReplacement::$function(),
        }
    };
}

impl Kind {
    pub(crate) const ALL: [Self; 7] = [
        Self::Pool,
        Self::Checkout,
        Self::Namespace,
        Self::Task,
        Self::Tasklet,
        Self::NodeRollout,
        Self::NodeReplacement,
    ];

    pub(crate) fn resource(self) -> ApiResource {
        on_type!(self, api_resource)
    }

    pub(crate) fn crd(self) -> CustomResourceDefinition {
        on_type!(self, crd)
    }

    pub(crate) fn is_namespaced(self) -> bool {
        !matches!(self, Self::NodeRollout | Self::NodeReplacement)
    }

    /// By its plural, singular or short name, in any case, and with or without version and group.
    pub(crate) fn named(word: &str) -> anyhow::Result<Self> {
        let lower = word.to_lowercase();
        let (name, rest) = lower.split_once('.').unwrap_or((&lower, ""));
        let is_named = |kind: &Self| {
            let resource = kind.resource();
            let versioned = format!("{}.{}", resource.version, resource.group);
            (name == resource.plural
                || name.eq_ignore_ascii_case(&resource.kind)
                || on_type!(kind, shortnames).contains(&name))
                && ["", &resource.group, &versioned].contains(&rest)
        };
        Self::ALL.into_iter().find(is_named).ok_or_else(|| {
            let known = Self::ALL.map(|kind| kind.resource().plural).join(", ");
            anyhow!("{word:?} is none of the operator's kinds: {known}")
        })
    }
}
