//! The operator's kinds, and the words that name them.

use std::str::FromStr;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, api::ApiResource};
use windlass_api::{navarchos, paralus, pvpool};

/// A kind of the operator. Owners sort before what they own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is named as in Kubernetes")]
pub enum Kind {
    Pool,
    Checkout,
    Namespace,
    Task,
    Tasklet,
    NodeRolloutSchedule,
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
            Kind::NodeRolloutSchedule => navarchos::NodeRolloutSchedule::$function(),
            Kind::NodeRollout => navarchos::NodeRollout::$function(),
            Kind::NodeReplacement => navarchos::NodeReplacement::$function(),
        }
    };
}

impl Kind {
    /// Every kind, in order.
    pub const ALL: [Self; 8] = [
        Self::Pool,
        Self::Checkout,
        Self::Namespace,
        Self::Task,
        Self::Tasklet,
        Self::NodeRolloutSchedule,
        Self::NodeRollout,
        Self::NodeReplacement,
    ];

    /// Its group, version and plural.
    pub fn resource(self) -> ApiResource {
        on_type!(self, api_resource)
    }

    pub(crate) fn crd(self) -> CustomResourceDefinition {
        on_type!(self, crd)
    }

    /// Whether its objects are in a namespace.
    pub fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::NodeRolloutSchedule | Self::NodeRollout | Self::NodeReplacement
        )
    }
}

/// A word that names none of the kinds.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is none of the operator's kinds: {known}", known = Kind::ALL.map(|kind| kind.resource().plural).join(", "))]
pub struct UnknownKind(String);

/// Reads a plural, singular or short name, in any case, with or without version and group.
impl FromStr for Kind {
    type Err = UnknownKind;

    fn from_str(word: &str) -> Result<Self, UnknownKind> {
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
        Self::ALL
            .into_iter()
            .find(is_named)
            .ok_or_else(|| UnknownKind(word.into()))
    }
}
