use k8s_openapi::api::{discovery::v1::EndpointSlice, networking::v1::Ingress};
use serde_json::json;
use windlass_cluster::{Drain, DrainPlan, Ledger};

use crate::objects::{key, ledger, node, owned_by, parse, pod, slice, with};

fn serving(slices: &[EndpointSlice]) -> Ledger {
    let pods = [
        pod("a1", "a", "1"),
        pod("a2", "a", "1"),
        pod("b1", "b", "2"),
        with(&pod("agent", "a", "0"), owned_by("DaemonSet")),
    ];
    let mut ledger = ledger(&[node("a", "2"), node("b", "2")], &pods);
    ledger.relist(slices).unwrap();
    ledger
}

fn at_risk(plan: &DrainPlan) -> Vec<&str> {
    plan.services_at_risk
        .iter()
        .map(windlass_cluster::ObjectKey::name)
        .collect()
}

#[test]
fn a_service_is_at_risk_when_all_its_ready_endpoints_are_evicted() {
    let ledger = serving(&[
        slice("1", "together", &[("a1", true), ("a2", true)]),
        slice("2", "backup-unready", &[("a1", true), ("b1", false)]),
        slice("3", "spread", &[("a1", true), ("b1", true)]),
        slice("4", "two-slices", &[("a1", true)]),
        slice("5", "two-slices", &[("b1", true)]),
        slice("6", "already-down", &[("a1", false)]),
        slice("7", "daemon", &[("agent", true)]),
        slice("8", "together", &[("a1", true), ("a2", true)]),
        slice("9", "external", &[("a1", true)]),
        with(
            &slice("10", "external", &[]),
            json!({"endpoints": [{"addresses": ["192.0.2.1"]}]}),
        ),
    ]);
    assert_eq!(
        at_risk(&ledger.plan_drain(&Drain::of(["a"])).unwrap()),
        ["backup-unready", "together"]
    );
    assert_eq!(
        ["together", "external", "already-down"].map(|name| ledger.ready_endpoints(&key(name))),
        [2, 2, 0]
    );
}

#[test]
fn a_pod_that_another_drain_evicts_is_no_survivor() {
    let mut ledger = serving(&[
        slice("1", "spread", &[("a1", true), ("b1", true)]),
        slice("2", "theirs", &[("b1", true)]),
    ]);
    let mut simulation = ledger.simulate();
    assert_eq!(
        at_risk(&simulation.drain(&Drain::of(["b"])).unwrap()),
        ["theirs"]
    );
    assert_eq!(
        at_risk(&simulation.drain(&Drain::of(["a"])).unwrap()),
        ["spread"]
    );

    ledger.hold_drain("other", &Drain::of(["b"])).unwrap();
    assert_eq!(
        at_risk(&ledger.plan_drain(&Drain::of(["a"])).unwrap()),
        ["spread"]
    );
}

#[test]
fn the_routes_to_such_a_service_are_at_risk() {
    let slices = [
        slice("1", "cart", &[("a1", true)]),
        slice("2", "web", &[("b1", true)]),
    ];
    let mut ledger = serving(&slices);
    let to = |name| json!({"service": {"name": name}});
    let ingress: Ingress = parse(json!({
        "metadata": {"namespace": "shop", "name": "front"},
        "spec": {"defaultBackend": to("cart"), "rules": [
            {"host": "shop.example.com", "http": {"paths": [
                {"path": "/cart", "backend": to("cart")}, {"path": "/", "backend": to("web")},
            ]}},
            {"host": "bare.example.com"},
        ]},
    }));
    ledger.set(&ingress).unwrap();
    ledger
        .set(&with(&ingress, json!({"metadata": {"namespace": "other"}})))
        .unwrap();
    let routes = |ledger: &Ledger| -> Vec<String> {
        ledger
            .plan_drain(&Drain::of(["a"]))
            .unwrap()
            .routes_at_risk
            .iter()
            .map(ToString::to_string)
            .collect()
    };
    assert_eq!(
        routes(&ledger),
        ["shop.example.com/cart", "bare.example.com", "*"]
    );
    ledger.delete(&slices[0]);
    assert!(routes(&ledger).is_empty());
}
