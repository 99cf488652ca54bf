//! Each constraint on its own. `live::scheduler` checks their combinations against the real thing.

use serde_json::{Value, json};
use windlass_cluster::{LeaseRequest, Placement};

use crate::objects::{HOSTNAME, REQUIRED, ledger, local_volume, node, pod, using_claim, with};

/// What node `a` says to a new pod, given patches to the node, to a pod already there, and to the new one.
fn answer(node_patch: &Value, resident: &Value, newcomer: &Value) -> String {
    let mut ledger = ledger(
        &[with(&node("a", "4"), node_patch.clone())],
        &[with(&pod("old", "a", "1"), resident.clone())],
    );
    for (name, node) in [("near", "a"), ("far", "b"), ("single", "a"), ("zoned", "a")] {
        let (mut claim, mut volume) = local_volume(name, node);
        if name == "single" {
            claim = with(
                &claim,
                json!({"spec": {"accessModes": ["ReadWriteOncePod"]}}),
            );
        } else if name == "zoned" {
            let zone = json!({"topology.kubernetes.io/zone": "z"});
            volume = with(
                &volume,
                json!({"metadata": {"labels": zone}, "spec": {"nodeAffinity": null}}),
            );
        }
        ledger.set(&claim).unwrap();
        ledger.set(&volume).unwrap();
    }
    match ledger.fit(&LeaseRequest::for_pod(&with(&pod("new", "", "1"), newcomer.clone())).unwrap())
    {
        Placement::Fits(_) => "fits".into(),
        Placement::NoFit(refusal) => refusal.to_string(),
        Placement::Unknown { constraint, .. } => format!("{constraint:?}"),
    }
}

fn shunning(topology: &str) -> Value {
    let term = json!({"topologyKey": topology, "labelSelector": {"matchLabels": {"app": "db"}}});
    json!({"spec": {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}})
}

#[test]
fn a_closed_node_takes_only_pods_that_tolerate_it() {
    let (plain, tolerant) = (
        json!({}),
        json!({"spec": {"tolerations": [{"operator": "Exists"}]}}),
    );
    for (node, expected) in [
        (json!({"spec": {"unschedulable": true}}), "1 cordoned"),
        (json!({"status": {"conditions": []}}), "1 not ready"),
        (
            json!({"spec": {"taints": [{"key": "gpu", "effect": "NoExecute"}]}}),
            "1 tainted with gpu",
        ),
        (
            json!({"spec": {"taints": [{"key": "gpu", "effect": "PreferNoSchedule"}]}}),
            "fits",
        ),
    ] {
        assert_eq!(answer(&node, &plain, &plain), expected);
        assert_eq!(answer(&node, &plain, &tolerant), "fits");
    }
}

#[test]
fn a_node_must_have_room() {
    let offering = |allocatable: Value| {
        answer(
            &json!({"status": {"allocatable": allocatable}}),
            &json!({}),
            &json!({}),
        )
    };
    assert_eq!(offering(json!({"cpu": "2"})), "fits");
    assert_eq!(offering(json!({"cpu": "1999m"})), "1 short of cpu");
    assert_eq!(offering(json!({"pods": "1"})), "1 short of pod slots");
}

#[test]
fn a_node_must_match_the_pod_and_its_volumes() {
    let affinity = |terms: Value| json!({"spec": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}});
    let named = |name| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
    for (pod, expected) in [
        (
            json!({"spec": {"nodeSelector": {"disk": "ssd"}}}),
            "1 outside the node selector",
        ),
        (
            affinity(json!([named("b"), {}])),
            "1 outside the node affinity",
        ),
        (affinity(json!([named("b"), named("a")])), "fits"),
        (using_claim("far"), "1 out of reach of volume far"),
        (using_claim("near"), "fits"),
    ] {
        assert_eq!(answer(&json!({}), &json!({}), &pod), expected);
    }
}

#[test]
fn neighbours_can_clash() {
    let port = |protocol| json!({"spec": {"hostNetwork": true, "containers": [{"ports": [{"containerPort": 53, "protocol": protocol}]}]}});
    let db = |namespace| json!({"metadata": {"namespace": namespace, "labels": {"app": "db"}}});
    for (one, other, expected) in [
        (port("TCP"), port("TCP"), "1 already using host port 53"),
        (port("TCP"), port("UDP"), "fits"),
        (
            shunning(HOSTNAME),
            db("shop"),
            "1 ruled out by pod anti-affinity",
        ),
        (shunning(HOSTNAME), db("elsewhere"), "fits"),
        (shunning("zone"), db("shop"), "AntiAffinity"),
    ] {
        assert_eq!(answer(&json!({}), &one, &other), expected);
        assert_eq!(answer(&json!({}), &other, &one), expected);
    }
}

#[test]
fn what_is_not_modelled_is_unknown_unless_the_rest_already_fails() {
    let spread =
        |when| json!({"spec": {"topologySpreadConstraints": [{"whenUnsatisfiable": when}]}});
    for (pod, expected) in [
        (
            json!({"spec": {"schedulerName": "batch"}}),
            "OtherScheduler",
        ),
        (
            json!({"spec": {"schedulingGates": [{"name": "quota"}]}}),
            "SchedulingGate",
        ),
        (
            json!({"spec": {"affinity": {"podAffinity": {REQUIRED: [{}]}}}}),
            "PodAffinity",
        ),
        (spread("DoNotSchedule"), "TopologySpread"),
        (spread("ScheduleAnyway"), "fits"),
        (
            json!({"spec": {"resourceClaims": [{"name": "gpu"}]}}),
            "ResourceClaim",
        ),
        (
            json!({"spec": {"tolerations": [{"key": "sla", "operator": "Gt"}]}}),
            "TolerationOperator",
        ),
        (
            json!({"spec": {"volumes": [{"ephemeral": {}}]}}),
            "UnboundClaim",
        ),
        (
            json!({"spec": {"volumes": [{"iscsi": {}}]}}),
            "ExclusiveVolume",
        ),
        (using_claim("missing"), "UnboundClaim"),
        (using_claim("single"), "ExclusiveVolume"),
        (using_claim("zoned"), "VolumeZoneLabels"),
    ] {
        assert_eq!(answer(&json!({}), &json!({}), &pod), expected);
        assert_eq!(
            answer(&json!({"spec": {"unschedulable": true}}), &json!({}), &pod),
            "1 cordoned"
        );
    }
}
