//! Reads manifests as kubectl does, and validates Windlass's resources as the API server would.
//! Nothing here needs a cluster.
//!
//! ```
//! use windlass_manifests::{Admission, Review, parse};
//!
//! let yaml = "
//! apiVersion: pvpool.puppet.com/v1alpha1
//! kind: Checkout
//! metadata: {name: build}
//! spec: {poolRef: {name: cache}, ttlSeconds: 0}";
//! let mut manifests = parse(yaml.as_bytes())?;
//!
//! let Review::Refused(problems) = Admission::default().review(&mut manifests[0].object)? else {
//!     unreachable!()
//! };
//! assert_eq!(problems[0].to_string(), "spec.ttlSeconds: must be at least 1");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admission;
mod error;
mod kind;
mod metadata;
mod order;
mod problem;
mod read;
mod rules;
mod scalar;
mod schema;
mod structure;
mod syntax;
mod yaml;

pub use admission::{Admission, Review};
pub use error::{MAX_BYTES, ReadError, SchemaError};
pub use kind::{Kind, UnknownKind};
pub use order::Tier;
pub use problem::Problem;
pub use read::{Manifest, Place, files, parse, parse_each, read};
