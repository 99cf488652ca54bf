//! A pod seen as an allocation: a group of tasks with one status, and a judge of its health.
//!
//! ```
//! use std::time::Duration;
//! use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
//! use windlass_health::allocation::{ClientStatus, Judge, State, Verdict};
//!
//! let pod: Pod = serde_json::from_value(serde_json::json!({
//!     "spec": {"nodeName": "a", "containers": [{"name": "app"}]},
//!     "status": {
//!         "phase": "Running",
//!         "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2025-01-01T00:00:00Z"}],
//!         "containerStatuses": [{"name": "app", "ready": true, "state": {"running": {}}}],
//!     },
//! }))?;
//! let state = State::of(&pod);
//! assert_eq!(state.client_status, ClientStatus::Running);
//!
//! let judge = Judge::new(Duration::from_secs(10), "2025-01-01T00:05:00Z".parse()?);
//! let now: Timestamp = "2025-01-01T00:00:10Z".parse()?;
//! assert_eq!(judge.verdict(&state, now), Verdict::Healthy);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod diagnosis;
mod judge;
mod network;
mod state;
mod status;
mod task;
mod volumes;

pub use judge::{Judge, Verdict, Wait};
pub use network::{Dns, NetworkStatus};
pub use state::{DeploymentStatus, State};
pub use status::ClientStatus;
pub use task::{TaskPhase, TaskRole, TaskState};
pub use volumes::{AllocVolumes, CsiVolumeStub, MountInfo};
