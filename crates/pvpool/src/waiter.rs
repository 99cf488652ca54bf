//! Who waits for a spare, and which spares would do.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::{
    api::core::v1::{Node, PersistentVolumeClaim},
    jiff::Timestamp,
};
use kube::ResourceExt;
use windlass_api::pvpool::{AccessMode, Checkout};
use windlass_cluster::can_mount;
use windlass_health::meta;

use crate::{access, replica::PoolReplica, shape::Shape, topology};

/// A Checkout, or a claim that names a pool, that lacks only a spare.
///
/// [`CheckoutState::waiter`](crate::CheckoutState::waiter) and
/// [`DrawState::waiter`](crate::DrawState::waiter) give one.
#[derive(Clone, Debug)]
pub struct Waiter {
    pub(crate) asker: Asker,
    modes: Vec<AccessMode>,
    /// A Checkout has none: its claim is made to fit the volume.
    shape: Option<Shape>,
    /// One of these has to be able to mount the volume.
    pub(crate) nodes: Option<Vec<Arc<Node>>>,
    /// All that it needs, as text. Waiters with the same wish can use the same spares.
    pub(crate) wish: String,
}

#[derive(Clone, Debug)]
pub(crate) enum Asker {
    Checkout(Arc<Checkout>),
    Claim(Arc<PersistentVolumeClaim>),
}

impl Waiter {
    pub(crate) fn checkout(checkout: &Arc<Checkout>, nodes: &[Arc<Node>]) -> Self {
        let selector = &checkout.spec.node_selector;
        let place = (!selector.is_empty()).then(|| {
            let labels: Vec<_> = topology::as_text(selector).collect();
            let selected = nodes
                .iter()
                .filter(|node| topology::selects(selector, node));
            (
                format!("nodes with {}", labels.join(",")),
                selected.cloned().collect(),
            )
        });
        let modes = checkout.access_modes().to_vec();
        Self::new(Asker::Checkout(checkout.clone()), modes, None, place)
    }

    pub(crate) fn claim(claim: &Arc<PersistentVolumeClaim>, node: Option<&Arc<Node>>) -> Self {
        let place = node.map(|node| (format!("node {}", node.name_any()), vec![node.clone()]));
        let (modes, shape) = (access::modes_of(claim), Shape::of_claim(claim));
        Self::new(Asker::Claim(claim.clone()), modes, Some(shape), place)
    }

    fn new(
        asker: Asker,
        modes: Vec<AccessMode>,
        shape: Option<Shape>,
        place: Option<(String, Vec<Arc<Node>>)>,
    ) -> Self {
        let (place, nodes) = place.unzip();
        let parts = modes.iter().map(|mode| mode.as_str().to_owned());
        let parts: Vec<_> = parts
            .chain(shape.as_ref().map(Shape::to_string))
            .chain(place)
            .collect();
        Self {
            asker,
            modes,
            shape,
            nodes,
            wish: parts.join("; "),
        }
    }

    /// Whether the spare's volume was provisioned for as many writers as the waiter allows, has the
    /// class, mode and size that a claim asks for, and can be mounted where it is needed.
    pub fn can_use(&self, spare: &PoolReplica) -> bool {
        let Some(volume) = spare.volume.as_deref() else {
            return false;
        };
        let provisioned = (volume.spec.as_ref()).and_then(|spec| spec.access_modes.as_deref());
        let fits = |shape: &Shape| shape.mismatch(&Shape::of_volume(volume)).is_none();
        let mounts = |nodes: &Vec<Arc<Node>>| nodes.iter().any(|node| can_mount(node, volume));
        access::excess(&self.modes, provisioned).is_none()
            && self.nodes.as_ref().is_none_or(mounts)
            && self.shape.as_ref().is_none_or(fits)
    }

    /// The UID of the Checkout or the claim.
    pub fn uid(&self) -> &str {
        match &self.asker {
            Asker::Checkout(checkout) => meta::uid(&**checkout),
            Asker::Claim(claim) => meta::uid(&**claim),
        }
    }

    /// When its wait began, to the second. That is its place in the queue.
    pub fn since(&self) -> Option<Timestamp> {
        match &self.asker {
            Asker::Checkout(checkout) => waiting_since(checkout),
            Asker::Claim(claim) => claim.creation_timestamp().map(|time| time.0),
        }
    }
}

pub(crate) fn waiting_since(checkout: &Checkout) -> Option<Timestamp> {
    let acquired = windlass_conditions::get(checkout.conditions(), Checkout::ACQUIRED);
    // The later of the two, so that a forged status can't make it older than it is.
    acquired
        .and_then(|acquired| acquired.last_transition_time.clone())
        .max(checkout.creation_timestamp())
        .map(|time| time.0)
}

/// Gives each waiter in turn the first spare that `suits` it. What is left stays in the two lists.
pub(crate) fn pair<'w, 's>(
    waiters: &mut Vec<&'w Waiter>,
    spares: &mut Vec<&'s PoolReplica>,
    suits: impl Fn(&Waiter, &PoolReplica) -> bool,
) -> Vec<(&'w Waiter, &'s PoolReplica)> {
    let mut free: Vec<_> = spares.drain(..).map(Some).collect();
    // Waiters with the same wish share one pass over the spares.
    let (mut passes, mut pairs) = (HashMap::new(), Vec::new());
    waiters.retain(|&waiter| {
        let pass = passes.entry(&waiter.wish).or_insert(0..free.len());
        let spare = pass.find_map(|index| free[index].take_if(|spare| suits(waiter, spare)));
        pairs.extend(spare.map(|spare| (waiter, spare)));
        spare.is_none()
    });
    spares.extend(free.into_iter().flatten());
    pairs
}
