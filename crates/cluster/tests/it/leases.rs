use kube::core::Expression;
use serde_json::json;
use windlass_cluster::{LeaseError, LeaseRequest, Ledger, Resource};

use crate::objects::{HOSTNAME, ledger, node, parse, pod, q, with};

fn cpu(amount: &str) -> LeaseRequest {
    LeaseRequest::pod().cpu(q(amount))
}

fn two_nodes() -> Ledger {
    ledger(&[node("b", "2"), node("a", "2")], &[])
}

fn outcome(ledger: &mut Ledger, key: &str, request: &LeaseRequest) -> String {
    ledger
        .lease(key, request)
        .map_or_else(|error| error.to_string(), |lease| lease.node.to_string())
}

#[test]
fn leases_spread_and_never_overcommit() {
    let mut ledger = two_nodes();
    let nodes = ["1", "2", "3", "4", "5"].map(|key| outcome(&mut ledger, key, &cpu("1")));
    assert_eq!(
        nodes,
        [
            "a",
            "b",
            "a",
            "b",
            "lease 5 fits on no node: 2 short of cpu"
        ]
    );
    assert_eq!(&*ledger.release("2").unwrap().node, "b");
    assert_eq!(ledger.release("2"), None);
    assert_eq!(outcome(&mut ledger, "5", &cpu("1")), "b");
}

#[test]
fn a_key_stands_for_one_request() {
    let mut ledger = two_nodes();
    let first = ledger.lease("k", &cpu("2")).unwrap();
    assert_eq!(ledger.lease("k", &cpu("2000m")).unwrap(), first);
    assert!(matches!(
        ledger.lease("k", &cpu("1")),
        Err(LeaseError::KeyInUse { .. })
    ));
    assert!(matches!(
        ledger.lease_all([("j", &cpu("1")), ("j", &cpu("2"))]),
        Err(LeaseError::KeyInUse { .. })
    ));
    assert_eq!(ledger.totals().usage.leased.get(&Resource::Cpu), q("2"));
}

#[test]
fn a_request_can_narrow_the_nodes() {
    let mut ledger = two_nodes();
    let not_a = Expression::NotEqual(HOSTNAME.into(), "a".into());
    assert_eq!(outcome(&mut ledger, "1", &cpu("0").node("b")), "b");
    assert_eq!(
        outcome(&mut ledger, "2", &cpu("0").selector(not_a.into())),
        "b"
    );
    assert_eq!(
        outcome(&mut ledger, "3", &cpu("0").node("c")),
        "lease 3 fits on no node: 1 not in the cluster"
    );
    assert_eq!(
        outcome(&mut ledger, "4", &cpu("0").memory(q("9Gi")).node("a")),
        "lease 4 fits on no node: 1 short of memory"
    );
    assert_eq!(
        outcome(&mut Ledger::new(), "5", &cpu("0")),
        "lease 5 fits on no node: there are no nodes"
    );
    assert!(matches!(
        ledger.lease("6", &cpu("-1")),
        Err(LeaseError::Invalid { .. })
    ));
}

#[test]
fn a_refusal_gives_each_nodes_reason() {
    let cordoned = with(&node("b", "2"), json!({"spec": {"unschedulable": true}}));
    let mut ledger = ledger(&[node("a", "2"), cordoned], &[pod("p", "a", "1500m")]);
    let Err(LeaseError::Refused { refusal, .. }) = ledger.lease("k", &cpu("1")) else {
        panic!("granted")
    };
    assert_eq!(
        json!(refusal),
        json!({"a": {"insufficient": {"resource": "cpu", "requested": "1", "free": "500m"}}, "b": "cordoned"})
    );
}

#[test]
fn a_volume_takes_disk_and_no_pod_slot() {
    let mut ledger = two_nodes();
    let claim = parse(json!({"spec": {"resources": {"requests": {"storage": "60Gi"}}}}));
    assert_eq!(
        outcome(&mut ledger, "1", &LeaseRequest::for_claim(&claim).unwrap()),
        "a"
    );
    assert_eq!(
        outcome(&mut ledger, "2", &LeaseRequest::volume(q("10Gi"))),
        "b"
    );
    assert_eq!(
        json!(ledger.usage("a").unwrap().leased),
        json!({"ephemeral-storage": "60Gi"})
    );

    let tied = with(
        &claim,
        json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "a"}}}),
    );
    let tied = LeaseRequest::for_claim(&tied).unwrap();
    assert_eq!(
        outcome(&mut ledger, "3", &tied),
        "lease 3 fits on no node: 1 short of ephemeral-storage"
    );
    ledger.release("1");
    assert_eq!(outcome(&mut ledger, "3", &tied), "a");
}

#[test]
fn several_leases_are_all_or_nothing() {
    let mut ledger = two_nodes();
    let (any, only_a) = (cpu("2"), cpu("2").node("a"));
    assert!(
        ledger
            .lease_all([("1", &any), ("2", &any), ("3", &any)])
            .is_err()
    );
    assert_eq!(ledger, two_nodes());
    let leases = ledger.lease_all([("1", &any), ("2", &only_a)]).unwrap();
    assert_eq!([&*leases[0].node, &*leases[1].node], ["b", "a"]);
}

#[test]
fn a_lease_ends_with_its_node() {
    let mut ledger = two_nodes();
    assert_eq!(outcome(&mut ledger, "k", &cpu("1")), "a");
    ledger.delete(&node("a", "2"));
    assert_eq!(ledger.leases().count(), 0);
    assert_eq!(outcome(&mut ledger, "k", &cpu("1")), "b");
}
