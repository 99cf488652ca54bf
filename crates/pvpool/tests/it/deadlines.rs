//! The planners' rules about time and nodes, with both passed in.

use std::{collections::HashSet, sync::Arc, time::Duration};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::ResourceExt;
use serde_json::{Value, json};
use windlass_api::pvpool::Checkout;
use windlass_pvpool::{
    CheckoutAction, CheckoutState, PoolAction, PoolPlan, PoolReplica, PoolState,
};

use crate::{
    lab::{message, pod, with},
    planners::{Kind, assert_invalid, effects, mid_hand_over, now, parse, spare, the_pool},
};

fn ago(seconds: u64) -> Timestamp {
    now() - Duration::from_secs(seconds)
}

fn noted(mut spare: PoolReplica, note: &str, seconds_ago: u64) -> PoolReplica {
    let notes = Arc::make_mut(&mut spare.claim).annotations_mut();
    notes.insert(format!("windlass.dev/{note}"), ago(seconds_ago).to_string());
    spare
}

fn plan(
    replicas: u32,
    max_age: Option<u32>,
    spares: impl IntoIterator<Item = PoolReplica>,
) -> PoolPlan {
    let mut pool = the_pool(replicas);
    Arc::make_mut(&mut pool).spec.max_age_seconds = max_age;
    PoolState::new(pool, spares).plan(now(), &mut rand::rng())
}

fn aged(ages: &[u64]) -> impl Iterator<Item = PoolReplica> {
    let one = |(index, &age)| noted(spare(index, Kind::Available), "available-since", age);
    ages.iter().enumerate().map(one)
}

#[test]
fn old_spares_are_replaced_a_quarter_at_a_time_and_served_meanwhile() {
    let unlimited = plan(8, None, aged(&[1_000; 8]));
    assert_eq!(
        (unlimited.actions(), unlimited.recheck_after()),
        (&[][..], None)
    );

    let young = plan(2, Some(100), aged(&[99, 10]));
    assert_eq!(young.actions(), []);
    assert_eq!(young.recheck_after(), Some(Duration::from_secs(1)));

    let old = plan(8, Some(100), aged(&[100; 8]));
    assert_eq!(effects(old.actions()), (HashSet::new(), 2));
    assert_eq!(
        (old.status().available_replicas, old.recheck_after()),
        (8, None)
    );

    let replaced = plan(2, Some(100), aged(&[300, 200, 0]));
    assert_eq!(effects(replaced.actions()), (HashSet::from([0]), 1));
}

#[test]
fn age_counts_from_the_end_of_the_filling_if_that_is_known() {
    let mut old = spare(0, Kind::Available);
    Arc::make_mut(&mut old.claim).metadata.creation_timestamp = Some(Time(ago(500)));
    let filled_slowly = noted(old.clone(), "available-since", 1);
    assert_eq!(plan(1, Some(100), [filled_slowly]).actions(), []);
    assert_eq!(effects(plan(1, Some(100), [old]).actions()).1, 1);
}

#[test]
fn a_stranded_spare_keeps_its_place_for_five_minutes() {
    let stranded = spare(0, Kind::Stranded);
    let first = plan(1, None, [stranded.clone()]);
    assert_eq!(
        first.actions(),
        [PoolAction::MarkStranded(stranded.claim.clone())]
    );
    assert_eq!(
        (first.status().replicas, first.status().available_replicas),
        (1, 0)
    );

    let since = |seconds| noted(stranded.clone(), "stranded-since", seconds);
    let waiting = plan(1, None, [since(299)]);
    assert_eq!(waiting.actions(), []);
    assert_eq!(waiting.recheck_after(), Some(Duration::from_secs(1)));
    assert_eq!(
        effects(plan(1, None, [since(300)]).actions()),
        (HashSet::from([0]), 1)
    );

    let back = noted(spare(0, Kind::Available), "stranded-since", 1_000);
    assert_eq!(
        plan(1, None, [back.clone()]).actions(),
        [PoolAction::UnmarkStranded(back.claim)]
    );
    let shrunk = plan(1, None, [since(1), spare(1, Kind::Running)]);
    assert_eq!(effects(shrunk.actions()), (HashSet::from([0]), 0));
}

#[test]
fn a_volume_moves_only_if_a_selected_node_meets_its_affinity() {
    let test = |key, operator, values: &[&str]| json!({ "key": key, "operator": operator, "values": values });
    let term = |tests: &[Value]| json!({ "matchExpressions": tests });
    let one = |key, operator, values| json!([term(&[test(key, operator, values)])]);
    let named = |name| json!([{ "matchFields": [test("metadata.name", "In", &[name])] }]);
    let (here, there) = (test("zone", "In", &["c", "a"]), test("zone", "In", &["b"]));
    for (terms, moves) in [
        (one("zone", "NotIn", &["a"]), false),
        (one("rack", "NotIn", &["a"]), true),
        (one("zone", "Exists", &[]), true),
        (one("zone", "DoesNotExist", &[]), false),
        (one("disks", "Gt", &["9"]), true),
        (one("disks", "Gt", &["10"]), false),
        (one("disks", "Lt", &["11"]), true),
        (one("zone", "Lt", &["11"]), false),
        (named("selected"), true),
        (named("other"), false),
        (json!([{}]), false),
        (json!([term(&[here.clone(), there.clone()])]), false),
        (json!([term(&[there]), term(&[here])]), true),
    ] {
        let mut state = mid_hand_over();
        Arc::make_mut(&mut state.checkout).spec.node_selector =
            [("zone".into(), "a".into())].into();
        state.nodes = [("selected", "a"), ("other", "b")]
            .map(|(name, zone)| parse(json!({ "metadata": { "name": name, "labels": { "zone": zone, "disks": "10" } } })))
            .into();
        let volume = &mut state.spare.as_mut().unwrap().volume;
        let path = "spec.nodeAffinity.required.nodeSelectorTerms";
        *volume = Some(parse(with(json!(volume.as_deref()), path, terms.clone())));
        let plan = state.plan(now());
        assert_eq!(
            matches!(plan.action(), Some(CheckoutAction::MoveVolume { .. })),
            moves,
            "{terms}"
        );
    }
}

/// A Checkout with a TTL of 100 s, whose `Acquired` took that status so long ago.
fn bound(status: &str, acquired_ago: u64, claim_age: u64) -> CheckoutState {
    let mut state = mid_hand_over();
    let condition = json!({ "type": "Acquired", "status": status, "lastTransitionTime": ago(acquired_ago).to_string() });
    let checkout = with(
        json!(*state.checkout),
        "status.conditions",
        json!([condition]),
    );
    state.checkout = parse(with(checkout, "spec.ttlSeconds", 100));
    let claim = with(json!(state.claim.as_deref()), "status.phase", "Bound");
    state.claim = Some(parse(with(
        claim,
        "metadata.creationTimestamp",
        ago(claim_age).to_string(),
    )));
    state
}

#[test]
fn a_ttl_counts_from_the_acquisition_of_the_present_claim() {
    for (state, left) in [
        (bound("True", 100, 500), Some(1)),
        (bound("True", 101, 500), None),
        (bound("Unknown", 500, 500), Some(101)),
        (bound("True", 500, 1), Some(100)),
    ] {
        let plan = state.plan(now());
        assert_eq!(plan.recheck_after(), left.map(Duration::from_secs));
        assert_eq!(
            plan.action(),
            left.is_none().then_some(&CheckoutAction::Expire)
        );
    }
    let mut unlimited = bound("True", 500, 500);
    Arc::make_mut(&mut unlimited.checkout).spec.ttl_seconds = None;
    let plan = unlimited.plan(now());
    assert_eq!((plan.action(), plan.recheck_after()), (None, None));
}

#[test]
fn only_an_unfinished_pod_of_the_claim_keeps_an_expired_checkout() {
    for (namespace, claim, phase, keeps) in [
        ("n", "c", "Pending", true),
        ("n", "c", "Running", true),
        ("n", "c", "Unknown", true),
        ("n", "c", "Succeeded", false),
        ("n", "c", "Failed", false),
        ("n", "other", "Running", false),
        ("other", "c", "Running", false),
    ] {
        let mut state = bound("True", 500, 500);
        let pod = with(pod("build", claim), "metadata.namespace", namespace);
        state.pods = vec![parse(with(pod, "status.phase", phase))];
        let plan = state.plan(now());
        let said = message(&plan.status().unwrap().conditions, Checkout::ACQUIRED);
        assert_eq!(
            (plan.action().is_none(), said.contains("pod build")),
            (keeps, keeps),
            "{namespace}/{claim}, {phase}"
        );
    }
}

#[test]
fn a_lost_claim_is_reported_and_left_to_a_person() {
    let mut state = bound("True", 1, 1);
    let lost = with(json!(state.claim.as_deref()), "status.phase", "Lost");
    state.claim = Some(parse(lost));
    let plan = state.plan(now());
    assert_invalid(&plan, "delete the claim");
    assert_eq!(plan.action(), None);
}
