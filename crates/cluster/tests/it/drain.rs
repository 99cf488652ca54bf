use serde_json::json;
use windlass_cluster::{Drain, DrainPlan, Fate, Ledger, Resource, Verdict};

use crate::objects::{
    HOSTNAME, REQUIRED, key, ledger, local_volume, node, owned_by, pod, q, using_claim, with,
};

fn plan(ledger: &Ledger, nodes: &[&str]) -> DrainPlan {
    ledger.plan_drain(&Drain::of(nodes)).unwrap()
}

fn destinations(plan: &DrainPlan) -> Vec<&str> {
    (plan.moves.iter())
        .map(|planned| match &planned.fate {
            Fate::Replaced(placement) => placement.node().map_or("nowhere", AsRef::as_ref),
            _ => "-",
        })
        .collect()
}

/// Nodes `a` and `b` are full, and `spare` has room for the pod of one of them.
fn tight() -> Ledger {
    ledger(
        &[node("a", "2"), node("b", "2"), node("spare", "3")],
        &[pod("pa", "a", "2"), pod("pb", "b", "2")],
    )
}

#[test]
fn only_pods_that_come_back_need_room() {
    let terminating = |name| {
        with(
            &pod(name, "a", "1"),
            json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}),
        )
    };
    let pods = [
        with(&pod("agent", "a", "1"), owned_by("DaemonSet")),
        with(
            &pod("bare", "a", "1"),
            json!({"metadata": {"ownerReferences": null}}),
        ),
        with(&terminating("db-0"), owned_by("StatefulSet")),
        with(
            &pod("mirror", "a", "1"),
            json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}}),
        ),
        terminating("old"),
        pod("spared", "a", "1"),
    ];
    let plan = ledger(&[node("a", "8"), node("b", "1")], &pods)
        .plan_drain(&Drain::of(["a"]).sparing([key("spared")]))
        .unwrap();
    let fates: Vec<_> = plan.moves.iter().map(|planned| &planned.fate).collect();
    assert_eq!(
        json!(fates),
        json!(["stays", "notReplaced", {"replaced": {"fits": "b"}}, "stays", "alreadyReplaced", "stays"])
    );
    assert_eq!(json!(plan.verdict), json!({"type": "Fits"}));
}

#[test]
fn nodes_drained_together_share_the_room() {
    assert_eq!(destinations(&plan(&tight(), &["a"])), ["spare"]);
    let both = plan(&tight(), &["a", "b"]);
    assert_eq!(destinations(&both), ["spare", "nowhere"]);
    assert_eq!(
        both.verdict.to_string(),
        "pod shop/pb fits on no node: 2 being drained, 1 short of cpu"
    );
    assert_eq!(
        tight()
            .plan_drain(&Drain::of(["typo"]))
            .unwrap_err()
            .to_string(),
        "there is no node typo"
    );
}

#[test]
fn the_pod_with_the_fewest_choices_goes_first() {
    let picky = with(
        &pod("picky", "a", "1"),
        json!({"spec": {"nodeSelector": {HOSTNAME: "b"}}}),
    );
    let ledger = ledger(
        &[node("a", "4"), node("b", "2"), node("c", "2")],
        &[pod("big", "a", "2"), picky],
    );
    assert_eq!(destinations(&plan(&ledger, &["a"])), ["c", "b"]);
}

#[test]
fn moved_pods_repel_one_another() {
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {}});
    let loner = |name, node| {
        with(
            &pod(name, node, "0"),
            json!({"spec": {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}}),
        )
    };
    let ledger = ledger(
        &[node("a", "1"), node("b", "1"), node("c", "1")],
        &[loner("x", "a"), loner("y", "b")],
    );
    assert_eq!(destinations(&plan(&ledger, &["a", "b"])), ["c", "nowhere"]);
}

#[test]
fn no_fit_outranks_unknown() {
    let mut ledger = ledger(
        &[node("a", "8"), node("b", "2")],
        &[with(&pod("first", "a", "1"), using_claim("missing"))],
    );
    assert_eq!(
        plan(&ledger, &["a"]).verdict.to_string(),
        "whether pod shop/first fits depends on a claim whose volume isn't known yet, which is not modelled"
    );
    ledger.set(&pod("second", "a", "3")).unwrap();
    assert!(
        matches!(plan(&ledger, &["a"]).verdict, Verdict::NoFit { pod, .. } if pod == key("second"))
    );
}

#[test]
fn held_drains_do_not_count_room_twice() {
    let mut ledger = tight();
    let first = ledger.hold_drain("first", &Drain::of(["a"])).unwrap();
    assert_eq!(destinations(&plan(&ledger, &["b"])), ["nowhere"]);
    assert_eq!(plan(&ledger, &["a"]), first);

    let held = ledger.clone();
    assert_eq!(
        ledger.hold_drain("first", &Drain::of(["a"])).unwrap(),
        first
    );
    assert!(ledger.hold_drain("first", &Drain::of(["typo"])).is_err());
    assert_eq!(ledger, held);

    assert_eq!(ledger.release_drain("first"), Some(Drain::of(["a"])));
    assert_eq!(ledger, tight());
}

#[test]
fn holding_again_frees_the_room_of_pods_that_have_moved() {
    let mut ledger = tight();
    ledger.hold_drain("k", &Drain::of(["a"])).unwrap();
    ledger.delete(&pod("pa", "a", "2"));
    assert_eq!(ledger.usage("spare").unwrap().free(&Resource::Cpu), q("1"));
    ledger.set(&pod("pa2", "spare", "2")).unwrap();
    ledger.hold_drain("k", &Drain::of(["a"])).unwrap();
    assert_eq!(ledger.usage("spare").unwrap().free(&Resource::Cpu), q("1"));
    // The emptied node is still being drained, so it is no place for another's pod.
    assert_eq!(destinations(&plan(&ledger, &["b"])), ["nowhere"]);
}

#[test]
fn draining_the_node_that_another_drain_counts_on_must_rehouse_its_pods() {
    let mut ledger = tight();
    ledger.hold_drain("first", &Drain::of(["a"])).unwrap();
    assert!(
        matches!(plan(&ledger, &["spare"]).verdict, Verdict::NoFit { pod, .. } if pod == key("pa"))
    );

    ledger.set(&node("new", "2")).unwrap();
    let second = ledger.hold_drain("second", &Drain::of(["spare"])).unwrap();
    assert_eq!((second.verdict, second.displaced.len()), (Verdict::Fits, 1));
    assert_eq!(
        ledger.usage("new").unwrap().leased.get(&Resource::Cpu),
        q("2")
    );
    assert_eq!(ledger.totals().usage.leased.get(&Resource::Cpu), q("2"));
}

#[test]
fn in_a_simulation_cordoned_nodes_offer_no_room_later() {
    let ledger = tight();
    let mut simulation = ledger.simulate();
    assert_eq!(
        destinations(&simulation.drain(&Drain::of(["a"])).unwrap()),
        ["spare"]
    );
    assert_eq!(
        destinations(&simulation.clone().drain(&Drain::of(["b"])).unwrap()),
        ["nowhere"]
    );
    simulation.uncordon("a").unwrap();
    assert_eq!(
        destinations(&simulation.drain(&Drain::of(["b"])).unwrap()),
        ["a"]
    );
    simulation.delete_node("b");
    assert_eq!(
        simulation.ledger().nodes().collect::<Vec<_>>(),
        ["a", "spare"]
    );
    assert_eq!(
        destinations(&simulation.drain(&Drain::of(["spare"])).unwrap()),
        ["nowhere"]
    );
}

#[test]
fn in_a_simulation_a_pod_tied_to_its_node_comes_back_with_it() {
    let mut ledger = ledger(
        &[node("a", "2"), node("b", "2")],
        &[with(&pod("db", "a", "1"), using_claim("data"))],
    );
    let (claim, volume) = local_volume("data", "a");
    ledger.set(&claim).unwrap();
    ledger.set(&volume).unwrap();
    let mut simulation = ledger.simulate();
    simulation.drain(&Drain::of(["a"])).unwrap();
    assert_eq!(simulation.pending().collect::<Vec<_>>(), [&key("db")]);
    simulation.uncordon("a").unwrap();
    assert_eq!(
        (
            simulation.pending().count(),
            simulation.ledger().pods_on("a").count()
        ),
        (0, 1)
    );
}
