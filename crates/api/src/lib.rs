//! The custom resources of the Windlass operator, and the rules that admit them. No I/O.
//!
//! ```
//! use windlass_api::pvpool::{Checkout, CheckoutSpec, PoolRef};
//!
//! let spec = CheckoutSpec::builder().pool_ref(PoolRef::new("build-cache")).build();
//! let checkout = Checkout::new("build-17", spec);
//! assert_eq!(checkout.claim_name(), "build-17");
//! ```
//!
//! Specs are made with their builders, and statuses with `Default`, so that both can gain fields.

#![allow(
    clippy::duplicated_attributes,
    reason = "clippy takes two printer columns of one type for duplicates"
)]

mod admission;
mod bundle;
mod current;
mod fingerprint;
mod name;
pub mod navarchos;
pub mod paralus;
pub mod pvpool;
mod schema;
mod status;
pub mod steps;
mod template;

pub use admission::Policy;
pub use bundle::{Bundle, Document};
pub use current::current_summary;
pub use fingerprint::{fingerprint, without_empty_values};
pub use name::child_name;
pub use template::{JobTemplate, TemplateMetadata};

/// Everything that a cluster needs to serve all of the resources.
pub fn bundle() -> Bundle {
    [pvpool::bundle(), paralus::bundle(), navarchos::bundle()]
        .into_iter()
        .collect()
}
