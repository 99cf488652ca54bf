//! Shorthand for testing controllers that run on a [`Manager`](windlass_runtime::Manager).
//!
//! ```no_run
//! use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
//! use serde_json::json;
//! use windlass_testkit::{Cluster, lab::{Expect, Operator}};
//!
//! # use k8s_openapi::api::core::v1::Service as Widget;
//! # const CRDS: &str = "";
//! # mod widgets {
//! #     pub fn rules() -> Vec<k8s_openapi::api::rbac::v1::PolicyRule> { Vec::new() }
//! #     pub fn mount(_: &mut windlass_runtime::Manager) {}
//! # }
//! static OPERATOR: Operator =
//!     Operator::new(|| Cluster::builder().manifests(CRDS), widgets::rules, widgets::mount);
//!
//! # async fn test() -> windlass_testkit::Result<()> {
//! let namespace = OPERATOR.shared().await.namespace("widgets").await;
//! let widget = json!({ "apiVersion": "example.com/v1", "kind": "Widget", "metadata": { "name": "a" } });
//! namespace.put(&widget).await?;
//! Expect::<Condition>::ready("Installed").of(&namespace.api::<Widget>(), "a").await?;
//! # Ok(()) }
//! ```

mod expect;
mod objects;
mod operator;

pub use expect::Expect;
pub use objects::{delete, merge, overlaid, with};
pub use operator::{FAULTS, Operator, await_rights, grant, operator_config};
