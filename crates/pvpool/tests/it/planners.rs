//! Properties of the pure planners, on generated states.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    sync::{Arc, LazyLock},
    time::Duration,
};

use k8s_openapi::{
    api::core::v1::PersistentVolumeClaim, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp,
};
use kube::ResourceExt;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use rand::{SeedableRng, rngs::StdRng};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_api::pvpool::{Checkout, Pool};
use windlass_conditions::{STALLED, get};
use windlass_pvpool::{
    CheckoutAction, CheckoutPlan, CheckoutState, PoolAction, PoolReplica, PoolState, marks,
};

use crate::lab::{checkout, claim, message, pool, volume_of, with, with_job};

/// The revision of [`the_pool`]. Spares store it, so a change here would replace every user's spares.
const REVISION: &str = "9500ecac7217d1f4";

pub(crate) fn parse<T: DeserializeOwned>(value: Value) -> Arc<T> {
    Arc::new(serde_json::from_value(value).unwrap())
}

pub(crate) fn now() -> Timestamp {
    Timestamp::from_second(1_000_000).unwrap()
}

pub(crate) fn the_pool(replicas: u32) -> Arc<Pool> {
    let metadata = json!({ "name": "p", "namespace": "n", "uid": "pool", "generation": 1, "finalizers": [Pool::FINALIZER] });
    parse(with(
        with_job(pool(replicas, "fast"), &[]),
        "metadata",
        metadata,
    ))
}

fn owner(uid: &str) -> Value {
    json!([{ "apiVersion": "any/v1", "kind": "Any", "name": "any", "uid": uid, "controller": true }])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Available,
    Outdated,
    Running,
    Succeeded,
    Failed,
    Lost,
    Promised,
    Stranded,
    Foreign,
}

pub(crate) fn spare(index: usize, kind: Kind) -> PoolReplica {
    let name = format!("p-{index:02}");
    let has_job = matches!(kind, Kind::Running | Kind::Succeeded | Kind::Failed);
    let metadata = json!({
        "name": name, "namespace": "n", "uid": name,
        "ownerReferences": owner(if kind == Kind::Foreign { "namesake" } else { "pool" }),
        "annotations": {
            marks::PHASE: if has_job { marks::INITIALIZING } else { marks::AVAILABLE },
            "windlass.dev/revision": if kind == Kind::Outdated { "old" } else { REVISION },
        },
    });
    let phase = if kind == Kind::Lost { "Lost" } else { "Bound" };
    let mut spare = PoolReplica::new(parse(
        json!({ "metadata": metadata, "status": { "phase": phase } }),
    ));
    spare.volume = Some(parse(
        json!({ "metadata": { "name": "v" }, "spec": { "claimRef": { "uid": name } }, "status": { "phase": "Bound" } }),
    ));
    let end = match kind {
        Kind::Succeeded => "Complete",
        Kind::Failed => "Failed",
        _ => "Suspended",
    };
    let job = json!({ "metadata": { "ownerReferences": owner(&name) }, "status": { "conditions": [{ "type": end, "status": "True" }] } });
    spare.init_job = has_job.then(|| parse(job));
    spare.is_promised = kind == Kind::Promised;
    spare.is_stranded = kind == Kind::Stranded;
    spare
}

fn kinds() -> impl Strategy<Value = Vec<Kind>> {
    use Kind::{
        Available, Failed, Foreign, Lost, Outdated, Promised, Running, Stranded, Succeeded,
    };
    prop::collection::vec(
        select(vec![
            Available, Available, Outdated, Running, Succeeded, Failed, Lost, Promised, Stranded,
            Foreign,
        ]),
        0..14,
    )
}

/// The indexes of the spares that the plan deletes, and how many it creates.
pub(crate) fn effects(actions: &[PoolAction]) -> (HashSet<usize>, usize) {
    let deleted = actions.iter().filter_map(|action| match action {
        PoolAction::DeleteSpare(claim) => claim.name_any()[2..].parse().ok(),
        _ => None,
    });
    (
        deleted.collect(),
        actions
            .iter()
            .filter(|action| matches!(action, PoolAction::CreateSpare { .. }))
            .count(),
    )
}

fn state(wanted: u32, kinds: &[Kind]) -> PoolState {
    // Parsing the same few objects again would be most of a property's time.
    thread_local!(static SPARES: RefCell<HashMap<(usize, Kind), PoolReplica>> = RefCell::default());
    static POOLS: LazyLock<Vec<Arc<Pool>>> = LazyLock::new(|| (0..10).map(the_pool).collect());
    let known = |(index, &kind)| {
        SPARES.with_borrow_mut(|spares| {
            spares
                .entry((index, kind))
                .or_insert_with(|| spare(index, kind))
                .clone()
        })
    };
    PoolState::new(
        POOLS[wanted as usize].clone(),
        kinds.iter().enumerate().map(known),
    )
}

#[test]
fn the_oldest_spare_goes_first() {
    let made = [(0, 10), (1, 30), (2, 20)].map(|(index, age)| {
        let mut spare = spare(index, Kind::Available);
        Arc::make_mut(&mut spare.claim).metadata.creation_timestamp =
            Some(Time(now() - Duration::from_secs(age)));
        spare
    });
    let state = PoolState::new(the_pool(3), made);
    let order: Vec<_> = state
        .available()
        .map(|spare| spare.claim.name_any())
        .collect();
    assert_eq!(order, ["p-01", "p-02", "p-00"]);
}

#[test]
fn what_a_go_client_adds_to_a_template_replaces_nothing() {
    let containers = json!([{ "name": "fill", "image": "busybox", "resources": {} }]);
    let pod =
        json!({ "metadata": { "creationTimestamp": null }, "spec": { "containers": containers } });
    let noisy = with(
        json!(*the_pool(1)),
        "spec.initJob.template.spec.template",
        pod,
    );
    let state = PoolState::new(parse(noisy), [spare(0, Kind::Available)]);
    assert_eq!(state.plan(now(), &mut rand::rng()).actions(), []);
}

#[test]
fn only_a_csi_volume_that_is_to_be_read_only_is_copied() {
    let (both, csi) = (
        ["ReadOnlyMany", "ReadWriteOnce"],
        json!({ "driver": "disks", "volumeHandle": "1" }),
    );
    for (csi, modes, is_copied) in [
        (&csi, &both[..1], true),
        (&csi, &both[1..], false),
        (&csi, &both[..], false),
        (&Value::Null, &both[..1], false),
    ] {
        let (mut state, mut spare) = (mid_hand_over(), spare(0, Kind::Available));
        let volume = with(json!(spare.volume.as_deref()), "spec.accessModes", both);
        spare.volume = Some(parse(with(volume, "spec.csi", csi.clone())));
        state.pool = Some(parse(with(
            json!(*the_pool(1)),
            "spec.template.spec.accessModes",
            both,
        )));
        state.checkout = parse(with(json!(*state.checkout), "spec.accessModes", modes));
        (state.claim, state.spare) = (None, Some(spare));
        let Some(CheckoutAction::CreateClaim(claim)) = state.plan(now()).action().cloned() else {
            panic!("{modes:?} gets no claim");
        };
        assert_eq!(volume_of(&claim) != "v", is_copied, "{csi} {modes:?}");
    }
}

#[test]
fn the_revision_of_a_template_never_changes() {
    let mut inherited = spare(0, Kind::Available);
    let plan = PoolState::new(the_pool(1), [inherited.clone()]).plan(now(), &mut rand::rng());
    assert_eq!(plan.actions(), []);
    Arc::make_mut(&mut inherited.claim)
        .annotations_mut()
        .remove("windlass.dev/revision");
    let plan = PoolState::new(the_pool(1), [inherited.clone()]).plan(now(), &mut rand::rng());
    assert_eq!(plan.actions(), [PoolAction::Stamp(inherited.claim)]);
}

#[test]
fn a_shrink_may_pick_any_available_spare() {
    let picks = (0..50).flat_map(|seed| {
        effects(
            state(2, &[Kind::Available; 3])
                .plan(now(), &mut StdRng::seed_from_u64(seed))
                .actions(),
        )
        .0
    });
    assert_eq!(picks.collect::<HashSet<_>>().len(), 3);
}

/// A Checkout whose pending claim waits for the volume of a promised spare.
pub(crate) fn mid_hand_over() -> CheckoutState {
    let metadata = json!({ "name": "c", "namespace": "n", "uid": "checkout" });
    let mut state = CheckoutState::new(parse(with(checkout("c"), "metadata", metadata)));
    let metadata = json!({ "name": "c", "namespace": "n", "uid": "claim", "ownerReferences": owner("checkout"), "annotations": { "windlass.dev/source-volume": "v" } });
    state.claim = Some(parse(with(
        with(claim("c", "fast"), "metadata", metadata),
        "spec.volumeName",
        "v",
    )));
    state.pool = Some(the_pool(1));
    state.spare = Some(spare(0, Kind::Promised));
    state
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn a_pool_plan_keeps_the_rules(wanted in 0..10_u32, kinds in kinds(), seed: u64) {
        let plan = state(wanted, &kinds).plan(now(), &mut StdRng::seed_from_u64(seed));
        let (deleted, created) = effects(plan.actions());
        let count = |of: &[Kind], deleted_too: bool| {
            kinds.iter().enumerate().filter(|(index, kind)| of.contains(kind) && (deleted_too || !deleted.contains(index))).count()
        };
        let (served, starting) = ([Kind::Available, Kind::Outdated], [Kind::Running, Kind::Succeeded, Kind::Stranded]);
        let wanted = wanted as usize;

        let untouchable = [Kind::Foreign, Kind::Promised];
        prop_assert_eq!(count(&untouchable, false), count(&untouchable, true));
        prop_assert_eq!(count(&[Kind::Lost], false), 0);
        prop_assert_eq!(count(&served, false), count(&served, true).min(wanted), "it drops only a surplus");
        prop_assert_eq!(plan.status().available_replicas as usize, count(&served, false));
        let current = count(&[Kind::Available], false) + count(&starting, false) + created;
        prop_assert!(current <= wanted, "it overshoots");
        prop_assert!(current + count(&[Kind::Outdated], false) <= wanted + wanted.div_ceil(4));
        if count(&[Kind::Available], false) < count(&[Kind::Available], true) {
            prop_assert_eq!(count(&starting, false) + count(&[Kind::Outdated], false), 0, "these go first");
        }
        if count(&[Kind::Failed], true) == 0 {
            prop_assert!(current + count(&[Kind::Outdated], false) >= wanted, "it leaves a gap");
        } else if count(&[Kind::Succeeded], true) == 0 {
            prop_assert_eq!(created, 0, "it doesn't back off");
        }
        prop_assert!(!plan.actions().iter().any(|action| matches!(action, PoolAction::MarkAvailable(_))), "each has its Job still");

        let again = state(wanted.try_into().unwrap(), &kinds).plan(now(), &mut StdRng::seed_from_u64(seed));
        prop_assert_eq!(plan.actions(), again.actions());
    }

    #[test]
    fn a_pool_converges_from_any_state_and_then_plans_nothing(wanted in 0..10_u32, mut kinds in kinds(), seed: u64) {
        kinds.retain(|kind| *kind != Kind::Failed);
        let mut rng = StdRng::seed_from_u64(seed);
        for _ in 0..12 {
            if kinds == vec![Kind::Available; wanted as usize] {
                break;
            }
            let (deleted, created) = effects(state(wanted, &kinds).plan(now(), &mut rng).actions());
            let kept = kinds.iter().enumerate().filter(|(index, kind)| !deleted.contains(index) && !matches!(kind, Kind::Promised | Kind::Foreign));
            let progressed = kept.map(|(_, &kind)| if kind == Kind::Outdated { kind } else { Kind::Available });
            kinds = progressed.chain(std::iter::repeat_n(Kind::Running, created)).collect();
        }
        prop_assert_eq!(&kinds, &vec![Kind::Available; wanted as usize]);
        let plan = state(wanted, &kinds).plan(now(), &mut rng);
        prop_assert_eq!((plan.actions(), plan.recheck_after()), (&[][..], None));
    }

    #[test]
    fn a_volume_moves_only_past_every_guard(
        phase in select(vec!["Bound", "Bound", "Released", "Available"]),
        holder in select(vec!["p-00", "p-00", "other", ""]),
        is_terminating in prop::bool::weighted(0.25),
        kind in select(vec![Kind::Promised, Kind::Available, Kind::Outdated, Kind::Running, Kind::Foreign, Kind::Lost, Kind::Stranded]),
        has_pool in prop::bool::weighted(0.8),
    ) {
        let mut state = mid_hand_over();
        let metadata = json!({ "name": "v", "deletionTimestamp": is_terminating.then(|| now().to_string()) });
        let volume = parse(json!({ "metadata": metadata, "spec": { "claimRef": { "uid": holder } }, "status": { "phase": phase } }));
        let mut spare = spare(0, kind);
        spare.volume = Some(volume);
        (state.volume, state.source, state.spare) = (spare.volume.clone(), spare.volume.clone(), Some(spare));
        state.pool = state.pool.filter(|_| has_pool);

        let plan = state.plan(now());
        let is_served = matches!(kind, Kind::Promised | Kind::Available | Kind::Outdated);
        if phase == "Bound" && holder == "p-00" && !is_terminating && is_served && has_pool {
            let moves = matches!(plan.action(), Some(CheckoutAction::MoveVolume { .. }));
            prop_assert!(moves);
            prop_assert_eq!(plan.status().unwrap().volume_name.as_deref(), Some("v"), "the intent is recorded first");
        } else {
            prop_assert!(matches!(plan.action(), Some(CheckoutAction::AbandonClaim(_))));
        }
    }

    #[test]
    fn the_binder_is_prompted_at_once_and_then_ever_more_slowly(prompts in 0..40_u32, elapsed in 0..100_000_u64) {
        let mut state = mid_hand_over();
        state.volume = Some(parse(json!({ "metadata": { "name": "v" }, "spec": { "claimRef": { "uid": "claim" } } })));
        let elapsed = Duration::from_millis(elapsed);
        if prompts > 0 {
            let claim: &mut PersistentVolumeClaim = Arc::make_mut(state.claim.as_mut().unwrap());
            claim.annotations_mut().insert("windlass.dev/binder-prompted".into(), format!("{prompts}@{}", now() - elapsed));
        }
        let pause = Duration::from_millis([0, 100, 1000, 2000, 4000, 8000, 16_000, 32_000].get(prompts as usize).copied().unwrap_or(60_000));
        let plan = state.plan(now());
        prop_assert_eq!(plan.action().is_some(), elapsed >= pause);
        prop_assert_eq!(plan.recheck_after().unwrap_or_default(), pause.saturating_sub(elapsed));
    }
}

#[test]
fn a_changed_init_job_replaces_the_spares_one_at_a_time() {
    let other = with_job(pool(4, "fast"), &[("a", "b")])["spec"]["initJob"].take();
    for job in [other, Value::Null] {
        let changed = parse(with(json!(*the_pool(4)), "spec.initJob", job));
        let spares = (0..4).map(|index| spare(index, Kind::Available));
        let plan = PoolState::new(changed, spares).plan(now(), &mut rand::rng());
        assert_eq!(effects(plan.actions()), (HashSet::new(), 1));
        assert_eq!(plan.status().available_replicas, 4);
    }
}

/// Asserts that the Checkout is Invalid, and that `Stalled` gives this cause.
#[track_caller]
pub(crate) fn assert_invalid(plan: &CheckoutPlan, cause: &str) {
    let conditions = &plan.status().unwrap().conditions;
    assert_eq!(
        get(conditions, Checkout::ACQUIRED).unwrap().reason,
        "Invalid"
    );
    assert!(message(conditions, STALLED).contains(cause));
}
