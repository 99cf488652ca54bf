//! What a rollout would do, and what would block it. It changes nothing, and needs no CRD.
//!
//! ```no_run
//! use k8s_openapi::jiff::Timestamp;
//! use windlass_api::navarchos::NodeRolloutSpec;
//! use windlass_rollout::preview::Snapshot;
//!
//! # async fn example(client: kube::Client) -> Result<(), Box<dyn std::error::Error>> {
//! let spec = NodeRolloutSpec::builder().all_nodes(true).build();
//! let preview = Snapshot::load(&client).await?.preview(&spec, Timestamp::now())?;
//! print!("{preview}");
//! # Ok(()) }
//! ```

mod error;
mod foresight;
mod jobs;
mod remarks;
mod render;
mod simulate;
mod snapshot;
mod waves;

pub use self::{
    error::Error,
    snapshot::Snapshot,
    waves::{Eviction, NodePreview, Preview, Remark, Wave},
};
pub use crate::selection::SelectionError;
