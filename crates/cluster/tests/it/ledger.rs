use k8s_openapi::api::{
    core::v1::Pod,
    networking::v1::{Ingress, IngressClass},
    storage::v1::VolumeAttachment,
};
use serde_json::{Value, json};
use windlass_cluster::{InvalidObject, Kind, Ledger, Quantity, Resource};

use crate::objects::{key, ledger, local_volume, node, parse, pod, q, with};

fn cpu_on_a(ledger: &Ledger) -> Quantity {
    ledger.usage("a").unwrap().requested.get(&Resource::Cpu)
}

/// The CPU that a pod of one 1-core container takes once patched.
fn cpu_of(patch: Value) -> String {
    cpu_on_a(&ledger(
        &[node("a", "64")],
        &[with(&pod("p", "a", "1"), patch)],
    ))
    .to_string()
}

#[test]
fn init_containers_count_with_the_sidecars_before_them() {
    let init = |cpu| json!({"resources": {"requests": {"cpu": cpu}}});
    let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": "2"}}});
    let of = |containers: Value| cpu_of(json!({"spec": {"initContainers": containers}}));
    assert_eq!(of(json!([init("500m")])), "1");
    assert_eq!(of(json!([init("4"), init("3")])), "4");
    assert_eq!(of(json!([sidecar])), "3");
    assert_eq!(of(json!([init("4"), sidecar])), "4");
    assert_eq!(of(json!([sidecar, init("4")])), "6");
}

#[test]
fn pod_level_requests_replace_the_sum_and_overhead_adds_to_it() {
    assert_eq!(
        cpu_of(json!({"spec": {"overhead": {"cpu": "250m"}}})),
        "1250m"
    );
    assert_eq!(
        cpu_of(
            json!({"spec": {"resources": {"requests": {"cpu": "3"}}, "overhead": {"cpu": "1"}}})
        ),
        "4"
    );
    assert_eq!(
        cpu_of(json!({"spec": {"resources": {"requests": {"memory": "1Gi"}}}})),
        "1"
    );
    assert_eq!(
        cpu_of(json!({"spec": {"resources": {"limits": {"cpu": "3"}}}})),
        "1"
    );
    assert_eq!(
        cpu_of(json!({"spec": {"resources": {"limits": {"cpu": "3"}}, "containers": []}})),
        "3"
    );
}

#[test]
fn a_resize_holds_the_larger_amount_unless_it_is_infeasible() {
    let resizing = |actual, reason| {
        cpu_of(json!({"status": {
            "containerStatuses": [{"name": "app", "resources": {"requests": {"cpu": actual}}}],
            "conditions": [{"type": "PodResizePending", "reason": reason}],
        }}))
    };
    assert_eq!(resizing("2", ""), "2");
    assert_eq!(resizing("500m", "Deferred"), "1");
    assert_eq!(resizing("500m", "Infeasible"), "500m");
}

#[test]
fn a_pod_counts_from_its_binding_to_its_end() {
    assert_eq!(cpu_of(json!({"spec": {"nodeName": null}})), "0");
    assert_eq!(
        cpu_of(json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}})),
        "1"
    );
    assert_eq!(cpu_of(json!({"status": {"phase": "Succeeded"}})), "0");
    assert_eq!(cpu_of(json!({"status": {"phase": "Failed"}})), "0");
}

#[test]
fn totals_cover_nodes_pods_and_volumes() {
    let cordoned = with(&node("b", "500m"), json!({"spec": {"unschedulable": true}}));
    let gpu =
        json!({"spec": {"containers": [{"resources": {"limits": {"example.com/gpu": "2"}}}]}});
    let pods = [
        pod("p", "a", "100m"),
        with(&pod("g", "b", "0"), gpu),
        pod("orphan", "gone", "9"),
    ];
    let mut ledger = ledger(&[node("a", "2"), cordoned], &pods);
    ledger.set(&local_volume("data", "a").1).unwrap();
    assert_eq!(
        json!(ledger.totals()),
        json!({"nodes": 2, "openNodes": 1, "volumeCapacity": "5Gi", "usage": {
            "allocatable": {"cpu": "2500m", "memory": "16Gi", "ephemeral-storage": "200Gi", "pods": "220"},
            "requested": {"cpu": "100m", "pods": "2", "example.com/gpu": "2"},
            "leased": {},
        }})
    );
}

#[test]
fn a_late_delete_spares_the_namesake() {
    let with_uid = |uid| with(&pod("p", "a", "1"), json!({"metadata": {"uid": uid}}));
    let mut ledger = ledger(&[node("a", "2")], &[with_uid("old"), with_uid("new")]);
    ledger.delete(&with_uid("old"));
    assert_eq!(cpu_on_a(&ledger), q("1"));
    ledger.delete(&with_uid("new"));
    assert_eq!(cpu_on_a(&ledger), q("0"));
}

#[test]
fn a_relist_drops_what_is_missing_only_at_its_end() {
    let mut ledger = ledger(
        &[node("a", "8")],
        &[pod("kept", "a", "1"), pod("gone", "a", "2")],
    );
    ledger.begin_relist::<Pod>();
    ledger.set(&pod("gone", "a", "2")).unwrap();
    ledger.begin_relist::<Pod>();
    ledger.set(&pod("kept", "a", "1")).unwrap();
    assert_eq!(cpu_on_a(&ledger), q("3"));
    ledger.finish_relist::<Pod>();
    assert_eq!(ledger.pods_on("a").collect::<Vec<_>>(), [&key("kept")]);
    assert_eq!(ledger.unsynced().count(), 6);
}

#[test]
fn a_bad_object_is_an_error_that_loses_nothing() {
    let mut ledger = ledger(&[node("a", "8")], &[pod("p", "a", "1")]);
    for bad in ["lots", "-1"] {
        let error = ledger
            .relist(&[pod("p", "a", bad), pod("other", "a", "2")])
            .unwrap_err();
        assert_eq!(error.to_string(), "Pod shop/p holds a bad quantity");
        assert_eq!(cpu_on_a(&ledger), q("3"));
    }
    assert_eq!(
        ledger.set(&Pod::default()),
        Err(InvalidObject::Unnamed(Kind::Pod))
    );
}

#[test]
fn volumes_come_and_go() {
    let (claim, _) = local_volume("data", "a");
    let attachment: VolumeAttachment = parse(
        json!({"metadata": {"name": "x"}, "spec": {"nodeName": "a", "source": {"persistentVolumeName": "data"}}}),
    );
    let mut ledger = Ledger::new();
    ledger.set(&claim).unwrap();
    ledger.set(&attachment).unwrap();
    assert_eq!(ledger.volume_of(&key("data")), Some("data"));
    assert_eq!(ledger.volumes_attached_to("a"), ["data"].into());
    assert!(ledger.volumes_attached_to("b").is_empty());
    ledger.delete(&claim);
    ledger.delete(&attachment);
    assert_eq!(ledger, Ledger::new());
}

#[test]
fn a_class_has_the_addresses_of_its_ingresses() {
    let classes: Vec<IngressClass> = parse(json!([
        {"metadata": {"name": "inner"}, "spec": {"controller": "example.com/inner"}},
        {"metadata": {"name": "outer", "annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}}},
    ]));
    let ingresses: Vec<Ingress> = parse(json!([
        {"metadata": {"name": "a"}, "spec": {"ingressClassName": "inner"}, "status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}},
        {"metadata": {"name": "b"}, "status": {"loadBalancer": {"ingress": [{"hostname": "lb.example.com"}]}}},
    ]));
    let mut ledger = Ledger::new();
    ledger.relist(&classes).unwrap();
    ledger.relist(&ingresses).unwrap();
    assert_eq!(
        json!(ledger.ingress_classes().collect::<Vec<_>>()),
        json!([
            {"name": "inner", "controller": "example.com/inner", "isDefault": false, "addresses": ["192.0.2.1"]},
            {"name": "outer", "controller": null, "isDefault": true, "addresses": ["lb.example.com"]},
        ])
    );
    ledger.delete(&classes[0]);
    ledger.delete(&ingresses[1]);
    assert_eq!(
        ledger
            .ingress_classes()
            .map(|class| class.addresses.len())
            .collect::<Vec<_>>(),
        [0]
    );
}
