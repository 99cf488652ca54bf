use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use windlass_api::pvpool::{Checkout, Pool};
use windlass_conditions::{get, is_true};
use windlass_manifests::Kind;
use windlass_pvpool::{ReplicaState, Staleness};

use super::{
    snapshot::{Snapshot, Topic, decode},
    tree::{State, Tree},
};

/// With its spares, and the Checkouts that wait for one, from the oldest.
pub(super) fn pool(pool: &Pool, snapshot: &Snapshot) -> Tree {
    let available = pool
        .status
        .as_ref()
        .map_or(0, |status| status.available_replicas);
    let mut tree = Tree::resource(pool).summary(format!(
        "{available} of {} spares available",
        pool.spec.replicas
    ));
    // Ready only says whether there is a spare. Settlement says why there aren't more.
    if let Some(settlement) =
        get(pool.conditions(), Pool::SETTLEMENT).filter(|_| tree.state != State::Pending)
    {
        let is_settled = is_true(pool.conditions(), Pool::SETTLEMENT);
        tree = tree.message(if is_settled { "" } else { &settlement.message });
    }

    let spares = snapshot
        .owned_by(Topic::Claims, pool)
        .filter_map(|claim| decode(claim).ok());
    let mut waiting: Vec<Checkout> = snapshot
        .all(Kind::Checkout)
        .filter(|checkout| checkout.data["spec"]["poolRef"]["name"] == pool.name_any())
        .filter_map(|checkout| decode(checkout).ok())
        .collect();
    waiting.retain(|checkout| {
        Some(checkout.pool_namespace()) == pool.metadata.namespace.as_deref()
            && !is_true(checkout.conditions(), Checkout::ACQUIRED)
    });
    waiting.sort_by_key(ResourceExt::creation_timestamp);
    tree.with(spares.map(|claim| spare(&claim)))
        .with(waiting.iter().map(checkout))
}

fn spare(claim: &PersistentVolumeClaim) -> Tree {
    let part = |state| Tree::part("Spare", &claim.name_any(), state);
    let has_volume = claim
        .spec
        .as_ref()
        .is_some_and(|spec| spec.volume_name.is_some());
    match ReplicaState::recorded_on(claim) {
        ReplicaState::Available => part(State::Ready),
        ReplicaState::Initializing if has_volume => {
            part(State::InProgress).message("is being filled")
        }
        ReplicaState::Initializing => part(State::InProgress).message("waits for its volume"),
        ReplicaState::Stranded => part(State::Failed).message("no node can mount it"),
        ReplicaState::Stale(Staleness::InitFailed(why)) => part(State::Failed).message(why),
        _ => part(State::Terminating),
    }
}

pub(super) fn checkout(checkout: &Checkout) -> Tree {
    Tree::resource(checkout).summary(format!(
        "claim {} from pool {}/{}",
        checkout.claim_name(),
        checkout.pool_namespace(),
        checkout.spec.pool_ref.name
    ))
}
