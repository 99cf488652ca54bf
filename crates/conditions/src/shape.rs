use k8s_openapi::{apimachinery::pkg::apis::meta::v1 as metav1, jiff::Timestamp};

use crate::Status;

/// The condition that says whether an object does its job. `kubectl wait`, Helm and Flux read it.
pub const READY: &str = "Ready";

/// The condition that is present, and true, only while a person must act.
pub const STALLED: &str = "Stalled";

/// A type that stores one condition.
///
/// A shape stores the fields that it has room for, and leaves the others at their defaults.
///
/// ```
/// use windlass_conditions::{Condition, Fields, Status};
///
/// #[derive(Clone)]
/// struct Check {
///     name: String,
///     passed: bool,
/// }
///
/// impl Condition for Check {
///     fn fields(&self) -> Fields<'_> {
///         Fields::new(&self.name, self.passed.into())
///     }
///
///     fn from_fields(fields: Fields<'_>) -> Self {
///         Self { name: fields.type_.to_owned(), passed: fields.status == Status::True }
///     }
/// }
/// ```
pub trait Condition: Clone {
    /// What the condition says.
    fn fields(&self) -> Fields<'_>;

    /// Builds a new condition.
    fn from_fields(fields: Fields<'_>) -> Self;

    /// Rewrites this condition. Override it to keep fields that [`Fields`] doesn't know.
    fn overwrite(&mut self, fields: Fields<'_>) {
        *self = Self::from_fields(fields);
    }
}

/// The content of a condition, apart from its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fields<'a> {
    /// What the condition is about, such as `Ready`.
    pub type_: &'a str,
    /// Whether it holds.
    pub status: Status,
    /// The cause, for programs.
    pub reason: &'a str,
    /// The cause, for people.
    pub message: &'a str,
    /// The generation of the object that was judged.
    pub observed_generation: Option<i64>,
    /// When the status last changed.
    pub last_transition_time: Option<Timestamp>,
    /// When anything in the condition last changed.
    pub last_update_time: Option<Timestamp>,
}

impl<'a> Fields<'a> {
    /// A type and a status, with every other field empty.
    pub const fn new(type_: &'a str, status: Status) -> Self {
        Self {
            type_,
            status,
            reason: "",
            message: "",
            observed_generation: None,
            last_transition_time: None,
            last_update_time: None,
        }
    }
}

impl Condition for metav1::Condition {
    fn fields(&self) -> Fields<'_> {
        Fields {
            reason: &self.reason,
            message: &self.message,
            observed_generation: self.observed_generation,
            last_transition_time: Some(self.last_transition_time.0),
            ..Fields::new(&self.type_, Status::from_wire(&self.status))
        }
    }

    fn from_fields(fields: Fields<'_>) -> Self {
        Self {
            type_: fields.type_.to_owned(),
            status: fields.status.to_string(),
            reason: fields.reason.to_owned(),
            message: fields.message.to_owned(),
            observed_generation: fields.observed_generation,
            last_transition_time: metav1::Time(fields.last_transition_time.unwrap_or_default()),
        }
    }
}

/// The pattern that `metav1.Condition` requires of a reason.
pub(crate) fn is_identifier(reason: &str) -> bool {
    reason.starts_with(|c: char| c.is_ascii_alphabetic())
        && !reason.ends_with([',', ':'])
        && reason
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_,:".contains(c))
}
