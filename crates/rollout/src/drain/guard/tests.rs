use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};
use windlass_testkit::lab::overlaid;

use super::*;

fn object<K: DeserializeOwned>(name: &str, rest: &Value) -> Arc<K> {
    let metadata = json!({ "namespace": "shop", "name": name, "uid": name });
    Arc::new(from_value(overlaid(json!({ "metadata": metadata }), rest)).unwrap())
}

fn owned_by(kind: &str, name: &str) -> Value {
    json!([{ "apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true }])
}

/// Two nodes, of which `here` is drained, and one workload.
struct Scene {
    around: Surroundings,
    options: Options,
    owner: Value,
}

impl Scene {
    fn new(kind: &str, spec: &Value) -> Self {
        let node = |name| {
            let labels = json!({ "id": name, "zone": "z" });
            object(
                name,
                &json!({ "metadata": { "namespace": null, "labels": labels } }),
            )
        };
        let (mut around, workload) = (Surroundings::default(), json!({ "spec": spec }));
        around.nodes = vec![node("here"), node("there")];
        let owner = if kind == "Deployment" {
            let set = json!({ "metadata": { "ownerReferences": owned_by(kind, "web") } });
            around.deployments.push(object("web", &workload));
            around.replica_sets.push(object("web-1", &set));
            owned_by("ReplicaSet", "web-1")
        } else {
            around.stateful_sets.push(object("web", &workload));
            owned_by(kind, "web")
        };
        let options = Options::default();
        Self {
            around,
            options,
            owner,
        }
    }

    fn deployment(replicas: u32) -> Self {
        Self::new("Deployment", &json!({ "replicas": replicas }))
    }

    fn pod(mut self, name: &str, node: &str, extra: &Value) -> Self {
        let ready = json!({ "type": "Ready", "status": "True", "lastTransitionTime": Timestamp::UNIX_EPOCH });
        let pod = json!({
            "metadata": { "labels": { "app": "web", HASH: "1" }, "ownerReferences": self.owner },
            "spec": { "nodeName": node },
            "status": { "phase": "Running", "conditions": [ready] },
        });
        self.around.pods.push(object(name, &overlaid(pod, extra)));
        self
    }

    fn pods(self, names: &[&str], node: &str) -> Self {
        (names.iter()).fold(self, |scene, name| scene.pod(name, node, &json!({})))
    }

    /// The counts are those of healthy, desired and expected pods.
    fn budget(mut self, spec: &Value, [healthy, desired, expected]: [i32; 3]) -> Self {
        let spec = overlaid(
            json!({ "selector": { "matchLabels": { "app": "web" } } }),
            spec,
        );
        let status = json!({
            "currentHealthy": healthy, "desiredHealthy": desired, "expectedPods": expected,
            "disruptionsAllowed": (healthy - desired).max(0),
        });
        (self.around.budgets).push(object("web", &json!({ "spec": spec, "status": status })));
        self
    }

    fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    /// The moves of the pods on `here`, by name.
    fn moves(&self) -> String {
        let mut due = borrowed(&self.around.pods);
        due.retain(|pod| node_name(pod) == Some("here"));
        let guard = Guard {
            around: &self.around,
            options: &self.options,
            targets: &[],
            evicted: HashSet::new(),
            now: Timestamp::UNIX_EPOCH,
        };
        let moves = guard
            .plan(&due, &due)
            .into_values()
            .map(|planned| match planned {
                Move::Evict => "evict".into(),
                Move::EvictBeside(survivor) => format!("beside {}", survivor.pod.name),
                Move::Outage(_, veto) => format!("outage: {veto}"),
                Move::Surge(_) => "surge".into(),
                Move::PutBack(_) => "put back".into(),
                Move::Stay(wait, _) => format!("{wait:?}"),
            });
        moves.collect::<Vec<_>>().join(", ")
    }
}

fn unready() -> Value {
    json!({ "status": { "conditions": [] } })
}

fn pinned() -> Value {
    json!({ "spec": { "nodeSelector": { "id": "here" } } })
}

fn released() -> Value {
    let parent = |name| json!({ "name": name, "uid": name });
    let mark = json!({ "hash": "1", "replicaSet": parent("web-1"), "deployment": parent("web") });
    let annotations = json!({ crate::drain::SURGED: mark.to_string() });
    json!({ "metadata": { "labels": { HASH: null }, "annotations": annotations, "ownerReferences": null } })
}

#[test]
fn only_the_last_ready_pod_of_a_deployment_is_surged() {
    let pair = || Scene::deployment(2).pods(&["a"], "here");
    assert_eq!(Scene::deployment(1).pods(&["a"], "here").moves(), "surge");
    assert_eq!(pair().pods(&["b"], "here").moves(), "surge, beside a");
    assert_eq!(pair().pods(&["b"], "there").moves(), "beside b");
    assert_eq!(pair().pod("b", "there", &unready()).moves(), "surge");
    assert_eq!(
        Scene::deployment(1).pod("a", "here", &unready()).moves(),
        "evict"
    );
}

#[test]
fn a_budget_that_needs_every_pod_gets_one_surge_at_a_time() {
    let three = || Scene::deployment(3).pods(&["a", "b", "c"], "here");
    let lone = || Scene::deployment(1).pods(&["a"], "here");
    for (scene, spec, counts, expected) in [
        (lone(), json!({ "minAvailable": 1 }), [1, 1, 1], "surge"),
        (lone(), json!({ "minAvailable": 1 }), [1, 1, 2], "surge"),
        (lone(), json!({ "maxUnavailable": 1 }), [1, 0, 1], "surge"),
        (lone(), json!({ "minAvailable": 2 }), [1, 2, 1], "evict"),
        (
            three(),
            json!({ "minAvailable": "90%" }),
            [3, 3, 3],
            "surge, Queued, Queued",
        ),
        (
            three(),
            json!({ "minAvailable": 2 }),
            [2, 2, 3],
            "evict, evict, evict",
        ),
        // These mean "ask me first", so the budget is left to refuse.
        (lone(), json!({ "maxUnavailable": 0 }), [1, 1, 1], "evict"),
        (
            lone(),
            json!({ "maxUnavailable": "0%" }),
            [1, 1, 1],
            "evict",
        ),
        (
            lone(),
            json!({ "minAvailable": "100%" }),
            [1, 1, 1],
            "evict",
        ),
    ] {
        assert_eq!(scene.budget(&spec, counts).moves(), expected, "{spec}");
    }
}

#[test]
fn nothing_is_surged_against_its_owners_word() {
    let lone = |spec: Value, pod: &Value| Scene::new("Deployment", &spec).pod("a", "here", pod);
    let plain = || lone(json!({}), &json!({}));
    let mounting = |mode: &str| {
        let volumes = json!([{ "name": "data", "persistentVolumeClaim": { "claimName": "data" } }]);
        let claim = object("data", &json!({ "spec": { "accessModes": [mode] } }));
        lone(json!({}), &json!({ "spec": { "volumes": volumes } }))
            .with(|scene| scene.around.claims.push(claim))
    };
    let inline = |kind: &str| {
        lone(
            json!({}),
            &json!({ "spec": { "volumes": [{ "name": "data", kind: {} }] } }),
        )
    };
    let by_hash = object("canary", &json!({ "spec": { "selector": { HASH: "1" } } }));
    for (scene, expected) in [
        (
            lone(json!({ "strategy": { "type": "Recreate" } }), &json!({})),
            "is Recreate",
        ),
        (
            lone(
                json!({ "strategy": { "rollingUpdate": { "maxSurge": "0%" } } }),
                &json!({}),
            ),
            "maxSurge is 0",
        ),
        (mounting("ReadWriteOnce"), "claim data is ReadWriteOnce"),
        (inline("awsElasticBlockStore"), "disk data is ReadWriteOnce"),
        (inline("iscsi"), "disk data is ReadWriteOnce"),
        (inline("rbd"), "disk data is ReadWriteOnce"),
        (inline("fc"), "disk data is ReadWriteOnce"),
        (mounting("ReadWriteOncePod"), "claim data is ReadWriteOnce"),
        (
            plain().with(|scene| scene.around.services.push(by_hash)),
            "Service canary selects on",
        ),
        (
            plain().with(|scene| scene.options.surge = false),
            "turned off",
        ),
    ] {
        let moves = scene.moves();
        assert!(
            moves.starts_with("outage") && moves.contains(expected),
            "{moves}"
        );
    }
    assert_eq!(mounting("ReadWriteMany").moves(), "surge");
    let shared =
        json!({ "spec": { "volumes": [{ "name": "data", "rbd": { "readOnly": true } }] } });
    assert_eq!(lone(json!({}), &shared).moves(), "surge");

    // Its sibling can't start elsewhere before it has gone.
    let pair = mounting("ReadWriteOnce").with(|scene| {
        scene.around.deployments = vec![object("web", &json!({ "spec": { "replicas": 2 } }))];
    });
    assert!(pair.moves().starts_with("outage"));
}

#[test]
fn a_pod_that_can_run_nowhere_else_is_evicted_but_a_cordon_elsewhere_passes() {
    let lone = |pod: &Value| Scene::deployment(1).pod("a", "here", pod);
    let tainted = |key: &str| {
        let spec =
            from_value(json!({ "taints": [{ "key": key, "effect": "NoSchedule" }] })).unwrap();
        lone(&json!({})).with(|scene| Arc::make_mut(&mut scene.around.nodes[1]).spec = spec)
    };
    let named = json!({ "template": { "spec": { "nodeName": "here" } } });
    for scene in [
        lone(&pinned()),
        tainted("node-role.kubernetes.io/control-plane"),
        Scene::new("Deployment", &named).pods(&["a"], "here"),
    ] {
        assert_eq!(scene.moves(), "outage: it can run on no other node");
    }
    assert_eq!(tainted("node.kubernetes.io/unschedulable").moves(), "surge");
}

#[test]
fn affinity_to_its_own_kind_rules_out_an_overlap_and_ties_no_pod_to_its_node() {
    let rule = |kind: &str, key: &str| {
        let term =
            json!({ "topologyKey": key, "labelSelector": { "matchLabels": { "app": "web" } } });
        json!({ "spec": { "affinity": { kind: { "requiredDuringSchedulingIgnoredDuringExecution": [term] } } } })
    };
    let (apart, together) = (rule("podAntiAffinity", "zone"), rule("podAffinity", "id"));
    for pod in [&apart, &together] {
        let scene = Scene::deployment(1).pod("a", "here", pod);
        assert!(scene.moves().starts_with("outage: its pod affinity"));
        assert!(!is_tied_to("here", &scene.around.pods[0], &scene.around));
    }
    assert_eq!(
        Scene::deployment(1)
            .pod("a", "here", &rule("podAffinity", "zone"))
            .moves(),
        "surge"
    );
    let mut about_others = apart.clone();
    about_others["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        [0]["namespaces"] = json!(["other"]);
    assert_eq!(
        Scene::deployment(1).pod("a", "here", &about_others).moves(),
        "surge"
    );
    let pair = Scene::deployment(2)
        .pod("a", "here", &together)
        .pod("b", "here", &together);
    assert_eq!(pair.moves().matches("outage").count(), 2);

    // Its sibling is coming back in a zone of its own.
    let set = Scene::new("StatefulSet", &json!({ "replicas": 2 })).pod("a", "here", &apart);
    assert_eq!(set.moves(), "LastReady(None)");
}

#[test]
fn a_selector_still_finds_a_released_pod_by_its_hash() {
    let mut scene = Scene::deployment(1).pod("a", "here", &released());
    scene.options.only = Some([(HASH, "1")].into_iter().collect());
    let treatment = scene.options.treatment(&scene.around.pods[0]);
    assert_eq!(treatment, crate::drain::Treatment::Evict);
}

#[test]
fn a_stateful_set_keeps_one_ready_pod_unless_no_other_can_come_back() {
    let set = |replicas: u32| Scene::new("StatefulSet", &json!({ "replicas": replicas }));
    assert_eq!(
        set(2).pods(&["a", "b"], "here").moves(),
        "LastReady(None), beside a"
    );
    assert_eq!(set(2).pods(&["a"], "here").moves(), "LastReady(None)");
    assert!(set(1).pods(&["a"], "here").moves().starts_with("outage"));
    let stuck = set(2)
        .pods(&["a"], "here")
        .pod("b", "", &overlaid(pinned(), &unready()));
    assert!(stuck.moves().starts_with("outage"));
    let consenting = set(2)
        .pods(&["a"], "here")
        .budget(&json!({ "minAvailable": 0 }), [1, 0, 1]);
    assert!(consenting.moves().starts_with("outage"));
}

#[test]
fn a_released_pod_serves_until_another_is_available_or_it_is_no_longer_wanted() {
    let out = |spec: Value| Scene::new("Deployment", &spec).pod("a", "here", &released());
    for (scene, expected) in [
        (
            out(json!({})).pod("b", "there", &unready()),
            "Replacing(None)",
        ),
        (
            out(json!({})).pod("b", "there", &released()),
            "Replacing(None)",
        ),
        (out(json!({})).pods(&["b"], "there"), "beside b"),
        (
            out(json!({ "minReadySeconds": 5 })).pods(&["b"], "there"),
            "Replacing(None)",
        ),
        (out(json!({ "replicas": 0 })), "put back"),
        (
            out(json!({ "strategy": { "type": "Recreate" } })),
            "put back",
        ),
        (
            out(json!({})).with(|scene| scene.around.deployments.clear()),
            "put back",
        ),
        (
            out(json!({})).budget(&json!({ "maxUnavailable": 0 }), [1, 1, 1]),
            "put back",
        ),
    ] {
        assert_eq!(scene.moves(), expected);
    }
}
