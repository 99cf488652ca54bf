//! Random objects that the API server accepts and that use every modelled constraint.
//!
//! They come in worlds: a few nodes, and pods that select only those.

use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::objects::{HOSTNAME, REQUIRED, parse};

pub(crate) struct World {
    rng: StdRng,
    pub(crate) name: String,
}

impl World {
    pub(crate) fn new(name: &str, seed: u64) -> Self {
        Self {
            rng: StdRng::seed_from_u64(seed),
            name: name.to_owned(),
        }
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        self.rng.random_range(0..limit)
    }

    pub(crate) fn node_name(&self, index: usize) -> String {
        format!("{}-n{index}", self.name)
    }

    pub(crate) fn node(&mut self, index: usize) -> Node {
        let name = self.node_name(index);
        let mut node = json!({
            "metadata": {"name": name, "labels": {
                "world": self.name, "zone": self.pick(&["a", "b"]), "size": self.pick(&["1", "5", "10"]),
            }},
            "spec": {"unschedulable": self.percent(8)},
            "status": {"allocatable": {
                "cpu": self.pick(&["1", "2", "2500m", "4"]),
                "memory": self.pick(&["2Gi", "2147483647", "4G", "8Gi"]),
                "ephemeral-storage": self.pick(&["10Gi", "2e10"]),
                "example.com/gpu": self.pick(&["0", "1", "2"]),
                "pods": self.pick(&["2", "4", "110", "110"]),
            }},
        });
        if self.percent(90) {
            node["metadata"]["labels"][HOSTNAME] = json!(name);
        }
        let mut taints = Vec::new();
        let ready = self.percent(93);
        if !ready {
            taints.push(json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}));
        }
        if self.percent(25) {
            let effect = self.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"]);
            taints.push(json!({"key": "team", "value": self.pick(&["x", "y"]), "effect": effect}));
        }
        node["spec"]["taints"] = json!(taints);
        node["status"]["conditions"] =
            json!([{"type": "Ready", "status": if ready { "True" } else { "False" }}]);
        parse(node)
    }

    /// The one claim that this world's pods may use, and its volume.
    pub(crate) fn volume(&mut self) -> (PersistentVolumeClaim, PersistentVolume) {
        let term = json!({"matchExpressions": [self.node_requirement()]});
        let (size, modes) = (json!({"storage": "1Gi"}), json!(["ReadWriteMany"]));
        parse(json!([
            {
                "metadata": {
                    "namespace": "default", "name": self.name,
                    "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
                },
                "spec": {"accessModes": modes, "resources": {"requests": size}, "volumeName": self.name},
                "status": {"phase": "Bound"},
            },
            {
                "metadata": {"name": self.name},
                "spec": {
                    "accessModes": modes, "capacity": size, "local": {"path": "/data"},
                    "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
                },
            },
        ]))
    }

    pub(crate) fn pod(&mut self, name: &str, node: Option<usize>) -> Pod {
        let init: Vec<_> = (0..self.below(4).saturating_sub(1) + self.below(2))
            .map(|index| {
                let mut container = self.container(&format!("init-{index}"));
                if self.percent(50) {
                    container["restartPolicy"] = json!("Always");
                }
                container
            })
            .collect();
        let mut spec = json!({
            "nodeName": node.map(|index| self.node_name(index)),
            "nodeSelector": {"world": self.name},
            "initContainers": init,
            "containers": (0..=self.below(2)).map(|index| self.container(&format!("app-{index}"))).collect::<Vec<_>>(),
            "tolerations": (0..self.below(3)).map(|_| self.toleration()).collect::<Vec<_>>(),
        });
        self.constrain(&mut spec);
        let namespace = if spec["volumes"].is_null() && self.percent(20) {
            "kube-public"
        } else {
            "default"
        };
        parse(json!({
            "metadata": {"namespace": namespace, "name": format!("{}-{name}", self.name), "labels": {"app": self.pick(&["x", "y", "z"])}},
            "spec": spec,
        }))
    }

    fn constrain(&mut self, spec: &mut Value) {
        if self.percent(10) {
            spec["nodeSelector"]["zone"] = json!(self.pick(&["a", "b"]));
        }
        if self.percent(25) {
            let terms: Vec<_> = (0..=self.below(2)).map(|_| self.node_term()).collect();
            spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = json!(terms);
        }
        if self.percent(20) {
            let apps = json!({"key": "app", "operator": self.pick(&["In", "NotIn"]), "values": [self.pick(&["x", "y"])]});
            let mut term =
                json!({"topologyKey": HOSTNAME, "labelSelector": {"matchExpressions": [apps]}});
            match self.below(4) {
                0 => term["namespaces"] = json!(["kube-public"]),
                1 => term["namespaceSelector"] = json!({}),
                _ => {}
            }
            spec["affinity"]["podAntiAffinity"][REQUIRED] = json!([term]);
        }
        if self.percent(35) {
            let init = spec["initContainers"][0].is_object() && self.percent(50);
            spec[if init { "initContainers" } else { "containers" }][0]["ports"] = json!([{
                "containerPort": 80, "hostPort": 8080,
                "protocol": self.pick(&["TCP", "TCP", "UDP"]),
                "hostIP": self.pick(&["", "0.0.0.0", "127.0.0.1", "127.0.0.2"]),
            }]);
        }
        if self.percent(15) {
            spec["volumes"] =
                json!([{"name": "data", "persistentVolumeClaim": {"claimName": self.name}}]);
        }
        if self.percent(15) {
            spec["runtimeClassName"] = json!("heavy");
            spec["overhead"] = json!({"cpu": "250m", "memory": "120Mi"});
        }
        if self.percent(8) {
            // No less than the containers can add up to, or the API server would refuse the pod.
            spec["resources"] = json!({"requests": {"cpu": self.pick(&["2500m", "3"])}});
        }
    }

    fn container(&mut self, name: &str) -> Value {
        let mut resources = json!({});
        for (resource, percent, amounts) in [
            ("cpu", 60, &["0", "100m", "0.25", "5e-1", "0.0001"][..]),
            ("memory", 40, &["128Mi", "0.5Gi", "1Gi", "1G", "1500m"]),
            ("ephemeral-storage", 12, &["5Gi", "1e10"]),
        ] {
            if self.percent(percent) {
                resources[self.pick(&["requests", "requests", "limits"])][resource] =
                    json!(self.pick(amounts));
            }
        }
        if self.percent(6) {
            resources["limits"]["example.com/gpu"] = json!("1");
        }
        json!({"name": name, "image": "app", "resources": resources})
    }

    fn toleration(&mut self) -> Value {
        match self.below(8) {
            0 => json!({"operator": "Exists"}),
            1 => json!({"operator": "Exists", "effect": "NoExecute"}),
            2 => json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}),
            3 => json!({"key": "team", "operator": "Exists", "effect": "NoSchedule"}),
            _ => json!({"key": "team", "value": self.pick(&["x", "y", ""])}),
        }
    }

    fn node_term(&mut self) -> Value {
        match self.below(8) {
            0 => json!({}),
            1 => json!({"matchFields": [
                {"key": "metadata.name", "operator": self.pick(&["In", "NotIn"]), "values": [self.node_name(0)]},
            ]}),
            2 => json!({"matchExpressions": [self.node_requirement(), self.node_requirement()]}),
            _ => json!({"matchExpressions": [self.node_requirement()]}),
        }
    }

    fn node_requirement(&mut self) -> Value {
        match self.below(3) {
            0 => {
                json!({"key": "zone", "operator": self.pick(&["In", "NotIn"]), "values": [self.pick(&["a", "b"])]})
            }
            1 => {
                json!({"key": "size", "operator": self.pick(&["Gt", "Lt"]), "values": [self.pick(&["2", "5"])]})
            }
            _ => {
                json!({"key": HOSTNAME, "operator": self.pick(&["Exists", "Exists", "DoesNotExist"])})
            }
        }
    }

    fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.below(choices.len())]
    }
}
