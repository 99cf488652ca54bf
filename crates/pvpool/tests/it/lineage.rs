//! Which claims the planners take back after a restore from backup, and what they wait for.

use std::{collections::HashSet, sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Resource, ResourceExt};
use serde_json::json;
use windlass_api::pvpool::{Checkout, LINEAGE, Pool};
use windlass_conditions::get;
use windlass_pvpool::{
    CheckoutAction, CheckoutState, PoolAction, PoolPlan, PoolReplica, PoolState,
};

use crate::{
    lab::with,
    planners::{Kind, effects, mid_hand_over, now, parse, spare, the_pool},
};

fn annotate<K: Resource + Clone>(object: &mut Arc<K>, key: &str, value: &str) {
    let annotations = Arc::make_mut(object).annotations_mut();
    annotations.insert(key.into(), value.into());
}

fn mark<K: Resource + Clone>(object: &mut Arc<K>, lineage: &str, owner_uid: &str) {
    annotate(object, LINEAGE, lineage);
    annotate(object, "windlass.dev/volume-owner-uid", owner_uid);
}

/// The Checkout `c` and its claim, both restored.
fn restored() -> CheckoutState {
    let mut state = mid_hand_over();
    let claim = state.claim.as_mut().unwrap();
    mark(&mut state.checkout, "Checkout/c/first", "first");
    mark(claim, "Checkout/c/first", "first");
    Arc::make_mut(claim).metadata.owner_references = None;
    state
}

fn reason(state: &CheckoutState) -> String {
    let plan = state.plan(now());
    assert_eq!(plan.action(), None);
    let conditions = &plan.status().unwrap().conditions;
    get(conditions, Checkout::ACQUIRED).unwrap().reason.clone()
}

#[test]
fn only_its_own_restored_claim_is_adopted_by_a_checkout() {
    let state = restored();
    let adoption = CheckoutAction::AdoptClaim(state.claim.clone().unwrap());
    assert_eq!(state.plan(now()).action(), Some(&adoption));

    let strangers: [(_, fn(&mut _)); 5] = [
        ("a fresh manifest", |state: &mut CheckoutState| {
            Arc::make_mut(&mut state.checkout).metadata.annotations = None;
        }),
        ("a namesake's backup", |state| {
            mark(&mut state.checkout, "Checkout/c/other", "other");
        }),
        ("a copy under another name", |state| {
            let copy = Arc::make_mut(&mut state.checkout);
            (copy.metadata.name, copy.spec.claim_name) = (Some("d".into()), Some("c".into()));
        }),
        ("a claim that was set free", |state| {
            mark(
                state.claim.as_mut().unwrap(),
                "Checkout/c/first",
                "checkout",
            );
        }),
        ("a claim that has a controller", |state| {
            let references = spare(0, Kind::Foreign).claim.owner_references().to_vec();
            Arc::make_mut(state.claim.as_mut().unwrap())
                .metadata
                .owner_references = Some(references);
        }),
    ];
    for (case, estrange) in strangers {
        let mut state = restored();
        estrange(&mut state);
        assert_eq!(reason(&state), "Conflict", "{case}");
        assert!(
            !json!(state.plan(now()).status())
                .to_string()
                .contains("delete"),
            "{case}"
        );
    }
}

#[test]
fn a_restored_checkout_takes_no_fresh_volume_and_gives_up_no_restored_claim() {
    let mut state = restored();
    (state.claim, state.spare) = (None, Some(spare(0, Kind::Available)));
    assert_eq!(
        (state.needs_spare(), &*reason(&state)),
        (false, "Restoring")
    );
    Arc::make_mut(&mut state.checkout)
        .annotations_mut()
        .remove(LINEAGE);
    assert!(matches!(
        state.plan(now()).action(),
        Some(CheckoutAction::CreateClaim(_))
    ));

    let mut state = mid_hand_over();
    annotate(
        state.claim.as_mut().unwrap(),
        "windlass.dev/volume-restored",
        "true",
    );
    assert!(matches!(
        state.plan(now()).action(),
        Some(CheckoutAction::MoveVolume { .. })
    ));
    state.spare = None;
    assert_eq!(reason(&state), "Restoring");
}

fn restored_pool(replicas: u32, seconds_ago: u64) -> Arc<Pool> {
    let mut pool = the_pool(replicas);
    mark(&mut pool, "Pool/p/first", "first");
    let created = Time(now() - Duration::from_secs(seconds_ago));
    Arc::make_mut(&mut pool).metadata.creation_timestamp = Some(created);
    pool
}

fn plan(pool: Arc<Pool>, spare: Option<PoolReplica>) -> PoolPlan {
    PoolState::new(pool, spare).plan(now(), &mut rand::rng())
}

fn on_volume(kind: Kind, volume: &str) -> PoolReplica {
    let mut spare = spare(0, kind);
    spare.claim = parse(with(json!(*spare.claim), "spec.volumeName", volume));
    spare
}

#[test]
fn a_restored_pool_adopts_its_spares_and_waits_half_a_minute_for_missing_ones() {
    let mut own = on_volume(Kind::Available, "v");
    mark(&mut own.claim, "Pool/p/first", "first");
    Arc::make_mut(&mut own.claim).metadata.owner_references = None;
    let adoption = [PoolAction::AdoptSpare(own.claim.clone())];
    assert_eq!(
        plan(restored_pool(1, 999), Some(own.clone())).actions(),
        adoption
    );
    let namesake = plan(the_pool(1), Some(own.clone()));
    assert!(matches!(
        namesake.actions(),
        [PoolAction::CreateSpare { .. }]
    ));

    own.volume = None;
    let waiting = plan(restored_pool(1, 29), Some(own.clone()));
    assert_eq!(
        (waiting.actions(), waiting.recheck_after()),
        (&[][..], Some(Duration::from_secs(1)))
    );
    let refilling = plan(restored_pool(1, 30), Some(own));
    assert!(matches!(
        refilling.actions(),
        [PoolAction::CreateSpare { .. }]
    ));
}

#[test]
fn an_adopted_spare_is_served_only_from_the_volume_that_was_filled() {
    for (volume, is_kept) in [("v", true), ("provisioned-anew", false)] {
        let mut spare = on_volume(Kind::Available, volume);
        annotate(&mut spare.claim, "windlass.dev/volume-restored", "true");
        annotate(&mut spare.claim, "windlass.dev/filled-volume", "v");
        let plan = plan(restored_pool(1, 999), Some(spare));
        let expected = if is_kept {
            (HashSet::new(), 0)
        } else {
            (HashSet::from([0]), 1)
        };
        assert_eq!(effects(plan.actions()), expected, "{volume}");
    }
}

#[test]
fn a_surplus_spare_is_deleted_only_once_that_reclaims_its_volume() {
    let mut spare = on_volume(Kind::Available, "v");
    spare.claim = parse(with(json!(*spare.claim), "status.phase", "Pending"));
    let by_name = json!({ "namespace": "n", "name": spare.claim.name_any() });
    spare.volume = Some(parse(
        json!({ "metadata": {}, "spec": { "claimRef": by_name } }),
    ));
    assert_eq!(plan(restored_pool(0, 0), Some(spare)).actions(), []);
}
