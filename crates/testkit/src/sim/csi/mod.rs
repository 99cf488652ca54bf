//! A CSI driver with no storage behind it, and the two sidecars that would drive it.

mod attacher;
mod driver;
mod finalizer;
mod provisioner;

pub use self::driver::{DetachHold, DiskState, SimulatedCsi};
pub(super) use self::{
    attacher::attach,
    driver::register,
    provisioner::{provision, reclaim},
};
