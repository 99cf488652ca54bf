//! Counts requests where every contender passes: in the API server's flow control.

use std::ops::Sub;

use anyhow::Result;
use k8s_openapi::api::flowcontrol::v1::FlowSchema;
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_testkit::{Cluster, wait_for};

/// Every contender is in this group, and so are the accounts that steps act as.
pub(crate) const GROUP: &str = "system:serviceaccounts";

const WRITES: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];

/// A number of requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requests {
    /// Gets, lists, watches and discovery.
    pub reads: u64,
    /// Every write but those of the leader's Lease. Events and refused writes count.
    pub writes: u64,
}

impl Requests {
    /// Reads and writes.
    pub fn total(self) -> u64 {
        self.reads + self.writes
    }

    /// All that the contenders sent since the API server started.
    pub(crate) async fn so_far(client: &Client) -> Result<Self> {
        let metrics = scrape(client).await?;
        let count = |schema| {
            let label = format!("flow_schema=\"{schema}\"");
            let name = "apiserver_flowcontrol_dispatched_requests_total";
            sum(&metrics, name, &label)
        };
        Ok(Self {
            reads: count("bench-reads"),
            writes: count("bench-writes"),
        })
    }
}

impl Sub for Requests {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            reads: self.reads - earlier.reads,
            writes: self.writes - earlier.writes,
        }
    }
}

/// Sorts the contenders' requests into flows, at the priority that service accounts have anyway.
pub(crate) async fn start_counting(cluster: &Cluster) -> Result<()> {
    let on = |verbs: &[&str], resource: &str, namespace: &str| json!([{"verbs": verbs, "apiGroups": ["*"], "resources": [resource], "namespaces": [namespace], "clusterScope": true}]);
    let discovery = json!([{"verbs": ["*"], "nonResourceURLs": ["*"]}]);
    let flows = [
        ("bench-lease", on(&["*"], "leases", LEASES), Value::Null),
        ("bench-writes", on(&WRITES, "*", "*"), Value::Null),
        ("bench-reads", on(&["*"], "*", "*"), discovery),
    ];
    for (precedence, (name, resources, others)) in (10..).zip(flows) {
        let schema = json!({
            "apiVersion": "flowcontrol.apiserver.k8s.io/v1",
            "kind": "FlowSchema",
            "metadata": {"name": name},
            "spec": {
                "matchingPrecedence": precedence,
                "priorityLevelConfiguration": {"name": "workload-low"},
                "rules": [{
                    "subjects": [{"kind": "Group", "group": {"name": GROUP}}],
                    "resourceRules": resources,
                    "nonResourceRules": others,
                }],
            },
        });
        cluster.apply(&schema.to_string()).await?;
        let is_in_force = |schema: &FlowSchema| {
            (schema.status.as_ref()).is_some_and(|status| status.conditions.is_some())
        };
        wait_for(&Api::all(cluster.client()), name, is_in_force).await?;
    }
    Ok(())
}

/// The namespace of the leader's Lease, and of no other.
pub(crate) const LEASES: &str = "kube-public";

pub(crate) async fn scrape(client: &Client) -> Result<String> {
    let request = http::Request::get("/metrics").body(Vec::new())?;
    Ok(client.request_text(request).await?)
}

/// Adds up the series of a whole-numbered metric that have this label.
pub(crate) fn sum(metrics: &str, name: &str, label: &str) -> u64 {
    let series = metrics
        .lines()
        .filter(|line| line.starts_with(name) && line.contains(label));
    series
        .filter_map(|line| {
            line.rsplit(' ')
                .next()?
                .trim_end_matches(".0")
                .parse::<u64>()
                .ok()
        })
        .sum()
}
