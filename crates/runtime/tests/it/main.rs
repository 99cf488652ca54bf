//! The runtime on a real API server, with a resource of the tests' own.
#![cfg(test)]

mod cache;
mod connection;
mod events;
mod leader;
mod secrets;
mod status;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Api, CustomResource, api::PostParams};
use serde::{Deserialize, Serialize};
use windlass_conditions::StandardStatus;
use windlass_runtime::Connection;
use windlass_testkit::{Cluster, Faults, SharedCluster, TestNamespace};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "test.windlass.dev",
    version = "v1",
    kind = "Widget",
    namespaced,
    status = "WidgetStatus",
    schema = "disabled"
)]
struct WidgetSpec {
    size: u8,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct WidgetStatus {
    #[serde(default)]
    conditions: Vec<Condition>,
    #[serde(rename = "observedGeneration", skip_serializing_if = "Option::is_none")]
    observed_generation: Option<i64>,
}

impl StandardStatus for WidgetStatus {
    type Condition = Condition;

    fn conditions_mut(&mut self) -> &mut Vec<Condition> {
        &mut self.conditions
    }

    fn set_observed_generation(&mut self, generation: i64) {
        self.observed_generation = Some(generation);
    }
}

/// Without a schema, so that the server accepts what doesn't decode.
const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.test.windlass.dev}
spec:
  group: test.windlass.dev
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

struct Bench {
    cluster: &'static Cluster,
    namespace: TestNamespace,
    widgets: Api<Widget>,
    faults: Faults,
    connection: Connection,
}

impl Bench {
    async fn new() -> Self {
        static CLUSTER: SharedCluster = SharedCluster::new();
        let cluster = CLUSTER
            .get(
                Cluster::builder()
                    .nodes(0)
                    .manifests(CRD)
                    .manifests(secrets::CRD),
                |_| async {},
            )
            .await;
        let (namespace, faults) = (cluster.namespace("runtime").await, Faults::new());
        let connection = Connection::with_layer(cluster.config(), &faults).unwrap();
        Self {
            cluster,
            widgets: namespace.api(),
            namespace,
            faults,
            connection,
        }
    }

    async fn create(&self, name: &str) -> Widget {
        self.widgets
            .create(
                &PostParams::default(),
                &Widget::new(name, WidgetSpec { size: 1 }),
            )
            .await
            .unwrap()
    }
}
