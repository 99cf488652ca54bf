//! The compact forms in which the ledger keeps objects: only what placement and reports need.

mod constraints;
mod network;
mod node;
mod pod;
mod requests;
mod selector;
mod shared;
mod taint;
mod volume;

pub(crate) use constraints::{AntiAffinity, Needs};
pub use constraints::{selects_replicas, tolerates, tolerates_cordon};
pub use network::Route;
pub(crate) use network::{ClassRecord, IngressRecord, SliceRecord};
pub(crate) use node::NodeRecord;
pub(crate) use pod::{Demand, Owner, PodRecord};
pub(crate) use selector::{Labels, Requirement};
pub use selector::{can_mount, selects_node};
pub(crate) use shared::Shared;
pub(crate) use taint::Taint;
pub(crate) use volume::{AttachmentRecord, ClaimRecord, VolumeRecord};
