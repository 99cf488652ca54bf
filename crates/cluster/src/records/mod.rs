//! The compact forms in which the ledger keeps objects: only what placement and reports need.

mod constraints;
mod network;
mod node;
mod pod;
mod requests;
mod selector;
mod volume;

pub(crate) use constraints::{AntiAffinity, Needs};
pub use network::Route;
pub(crate) use network::{ClassRecord, IngressRecord, SliceRecord};
pub(crate) use node::{NodeRecord, Taint};
pub(crate) use pod::{Owner, PodRecord};
pub use selector::selects_node;
pub(crate) use selector::{Labels, Requirement};
pub(crate) use volume::{AttachmentRecord, ClaimRecord, VolumeRecord};

use crate::intern::Interner;

/// The values that records share.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Shared {
    pub(crate) strings: Interner<str>,
    labels: Interner<Labels>,
    needs: Interner<Needs>,
}
