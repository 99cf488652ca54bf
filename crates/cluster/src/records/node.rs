//! What a node offers.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;

use super::{Labels, Shared, constraints::HOSTNAME};
use crate::{QuantityError, Resources};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeRecord {
    pub(crate) labels: Arc<Labels>,
    pub(crate) allocatable: Resources,
    /// Only those that keep pods away.
    pub(crate) taints: Vec<Taint<Arc<str>>>,
    pub(crate) ready: bool,
    pub(crate) cordoned: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Taint<S> {
    pub(crate) key: S,
    pub(crate) value: S,
    pub(crate) effect: S,
}

impl Taint<&'static str> {
    pub(crate) const CORDONED: Self = Self::no_schedule("node.kubernetes.io/unschedulable");
    pub(crate) const NOT_READY: Self = Self::no_schedule("node.kubernetes.io/not-ready");

    const fn no_schedule(key: &'static str) -> Self {
        Self {
            key,
            value: "",
            effect: "NoSchedule",
        }
    }
}

impl NodeRecord {
    pub(crate) fn of(node: &Node, shared: &mut Shared) -> Result<Self, QuantityError> {
        let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
        let taints = (spec.iter().flat_map(|spec| spec.taints.iter().flatten()))
            .filter(|taint| taint.effect != "PreferNoSchedule")
            .map(|taint| Taint {
                key: shared.strings.share(taint.key.as_str()),
                value: shared
                    .strings
                    .share(taint.value.as_deref().unwrap_or_default()),
                effect: shared.strings.share(taint.effect.as_str()),
            })
            .collect();
        let mut conditions = status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten());
        Ok(Self {
            labels: Labels::of(&node.metadata, shared),
            allocatable: Resources::parse(status.and_then(|status| status.allocatable.as_ref()))?
                .rounded(),
            taints,
            ready: conditions.any(|c| c.type_ == "Ready" && c.status == "True"),
            cordoned: spec.is_some_and(|spec| spec.unschedulable == Some(true)),
        })
    }

    /// Anti-affinity by hostname doesn't apply on a node without the label.
    pub(crate) fn has_hostname(&self) -> bool {
        self.labels.get(HOSTNAME).is_some()
    }
}
