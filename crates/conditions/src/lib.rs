//! Read, set and summarise Kubernetes status conditions, whatever their shape.
//!
//! Conditions are edited in memory and written once, by the caller. Nothing here does I/O or reads
//! a clock.
//!
//! ```
//! use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
//! use windlass_conditions::{self as conditions, READY, Status, Update};
//!
//! let now = Timestamp::from_second(1_800_000_000)?;
//! let mut list: Vec<Condition> = Vec::new();
//! conditions::set(&mut list, Update::new("Provisioned", Status::True, "Bound"), now);
//! let seeding = Update::new("Seeded", Status::False, "JobFailed").message("exit code 3");
//! conditions::set(&mut list, seeding, now);
//!
//! let ready = conditions::summarize(&list, &["Provisioned", "Seeded"]);
//! conditions::set(&mut list, ready.observed_generation(Some(1)), now);
//!
//! let ready = conditions::get(&list, READY).expect("it was just set");
//! assert_eq!((ready.reason.as_str(), ready.message.as_str()), ("JobFailed", "exit code 3"));
//! # Ok::<(), k8s_openapi::jiff::Error>(())
//! ```
//!
//! [`Summary`] writes `Ready` and `Stalled` together. To use a condition type of your own, implement
//! [`Condition`]. For a kind that passes through stages, see [`stages!`].

mod check;
mod edit;
mod node;
mod query;
mod shape;
mod stage;
mod status;
mod summary;

pub use check::{Checker, Violation};
pub use edit::{MAX_MESSAGE_BYTES, Update, remove, set, set_stalled, shorten};
pub use node::NodeConditionType;
pub use query::{all_of, any_of, first_failing, get, is_true, status_of, summarize};
pub use shape::{Condition, Fields, READY, STALLED};
pub use stage::{IllegalMove, Role, Stage, Staged};
pub use status::{Phase, Status};
pub use summary::{EventType, StandardStatus, Summary};
