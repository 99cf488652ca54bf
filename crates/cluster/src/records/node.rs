//! What a node offers.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use windlass_health::node::{is_cordoned, is_ready};

use super::{Labels, Shared, Taint, selector::HOSTNAME};
use crate::{QuantityError, Resources};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeRecord {
    pub(crate) labels: Arc<Labels>,
    pub(crate) allocatable: Resources,
    /// Only those that keep pods away.
    pub(crate) taints: Vec<Taint<Arc<str>>>,
    pub(crate) ready: bool,
    pub(crate) cordoned: bool,
    /// In a simulation: it gets pods only if no other node can take them.
    pub(crate) avoided: bool,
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
        Ok(Self {
            labels: shared.labels_of(&node.metadata),
            allocatable: Resources::parse(status.and_then(|status| status.allocatable.as_ref()))?
                .rounded(),
            taints,
            ready: is_ready(node),
            cordoned: is_cordoned(node),
            avoided: false,
        })
    }

    /// Anti-affinity by hostname doesn't apply on a node without the label.
    pub(crate) fn has_hostname(&self) -> bool {
        self.labels.get(HOSTNAME).is_some()
    }
}
