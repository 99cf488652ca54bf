//! Handing out IP addresses from ranges.
//!
//! ```
//! use windlass_cluster::ipam::{Family, Ipam};
//!
//! let mut ipam = Ipam::new(["192.0.2.0/29".parse()?, "2001:db8::/64".parse()?])?;
//! assert_eq!(ipam.lease("web", Family::V4)?.to_string(), "192.0.2.1");
//! assert_eq!(ipam.lease("web", Family::V6)?.to_string(), "2001:db8::1");
//! assert_eq!(ipam.lease("web", Family::V4)?.to_string(), "192.0.2.1");
//! assert_eq!((ipam.reserved(Family::V4), ipam.available(Family::V4)), (1, 5));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod leases;
mod range;
mod record;
#[cfg(feature = "client")]
mod store;

pub use leases::{AddressError, Ipam};
pub use range::{AddressRange, Family, RangeError};
pub use record::RecordError;
#[cfg(feature = "client")]
pub use store::{IpamStore, StoreError};
