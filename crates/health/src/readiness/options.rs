//! What the caller knows and the object doesn't say.

use k8s_openapi::jiff::Timestamp;

/// The mode of [`readiness`](crate::readiness), and the facts that it can't read from the object.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Options {
    pub(super) now: Timestamp,
    pub(super) strict: bool,
    pub(super) status_subresource: bool,
    pub(super) waits_for_first_consumer: bool,
    kind: Option<(String, String)>,
}

impl Options {
    /// Asks what kstatus asks: has the object's controller acted on its spec?
    pub fn kstatus(now: Timestamp) -> Self {
        Self {
            now,
            strict: false,
            status_subresource: false,
            waits_for_first_consumer: false,
            kind: None,
        }
    }

    /// Asks whether something that depends on the object may start. Unlike [`kstatus`](Self::kstatus):
    ///
    /// - well-known kinds, such as those of Gateway API and cert-manager, follow exact rules;
    /// - other kinds are judged by their conditions, phase, flags and replica counts;
    /// - a Job must have completed;
    /// - a failed Pod has failed;
    /// - a `Ready` or `Stalled` condition from an older generation doesn't count;
    /// - a custom resource with a [status subresource](Self::status_subresource) and no status waits;
    /// - a claim that [waits for its first consumer](Self::waits_for_first_consumer) passes;
    /// - a `StatefulSet` with the `OnDelete` strategy needs its pods ready, though not updated.
    pub fn strict(now: Timestamp) -> Self {
        Self {
            strict: true,
            ..Self::kstatus(now)
        }
    }

    /// Says whether the object is a custom resource whose CRD has the status subresource.
    pub fn status_subresource(mut self, present: bool) -> Self {
        self.status_subresource = present;
        self
    }

    /// Says whether the object is a claim whose class has the binding mode WaitForFirstConsumer.
    pub fn waits_for_first_consumer(mut self, waits: bool) -> Self {
        self.waits_for_first_consumer = waits;
        self
    }

    /// Says what the object is, whatever it says itself. The core group is `""`.
    ///
    /// The API server leaves `apiVersion` and `kind` off the items in a list of a built-in kind, and
    /// replaces them in a metadata-only object.
    pub fn kind(mut self, group: impl Into<String>, kind: impl Into<String>) -> Self {
        self.kind = Some((group.into(), kind.into()));
        self
    }

    pub(super) fn group_and_kind(&self) -> Option<(&str, &str)> {
        self.kind
            .as_ref()
            .map(|(group, kind)| (group.as_str(), kind.as_str()))
    }
}
