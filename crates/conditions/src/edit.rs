use std::borrow::Cow;

use k8s_openapi::jiff::Timestamp;

use crate::{Condition, Fields, READY, STALLED, Status};

/// The longest message that [`set`] stores. Longer ones are cut, and end in `…`.
///
/// Kubernetes allows 32 KiB, but a status holds several messages and every watcher receives them.
pub const MAX_MESSAGE_BYTES: usize = 4096;

/// What a condition should say from now on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "an update does nothing until it is passed to `set`"]
pub struct Update {
    type_: String,
    status: Status,
    reason: String,
    message: String,
    observed_generation: Option<i64>,
}

impl Update {
    /// An update without a message.
    pub fn new(
        type_: impl Into<String>,
        status: impl Into<Status>,
        reason: impl Into<String>,
    ) -> Self {
        Self {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message: String::new(),
            observed_generation: None,
        }
    }

    /// An update of the `Ready` condition.
    pub fn ready(status: impl Into<Status>, reason: impl Into<String>) -> Self {
        Self::new(READY, status, reason)
    }

    /// Adds the explanation for people.
    pub fn message(mut self, message: impl AsRef<str>) -> Self {
        self.message = shorten(message.as_ref(), MAX_MESSAGE_BYTES).into_owned();
        self
    }

    /// Names the generation that was judged: pass the object's `metadata.generation`.
    pub fn observed_generation(mut self, generation: Option<i64>) -> Self {
        self.observed_generation = generation;
        self
    }

    /// The same cause under another type and status, such as `Ready` from the condition it mirrors.
    pub fn restated(&self, type_: impl Into<String>, status: impl Into<Status>) -> Self {
        Self {
            type_: type_.into(),
            status: status.into(),
            ..self.clone()
        }
    }

    /// What the update says. It has no times yet.
    pub fn fields(&self) -> Fields<'_> {
        Fields {
            reason: &self.reason,
            message: &self.message,
            observed_generation: self.observed_generation,
            ..Fields::new(&self.type_, self.status)
        }
    }
}

/// Adds or rewrites a condition, and returns whether the list changed.
///
/// The transition time moves only with the status, and the update time only with a change that the
/// shape can store. Other conditions, and the order of the list, stay as they are.
#[expect(
    clippy::needless_pass_by_value,
    reason = "callers build the update in the call"
)]
pub fn set<C: Condition>(conditions: &mut Vec<C>, update: Update, now: Timestamp) -> bool {
    // The wire format has whole seconds. Keeping more would make a condition differ from its copy
    // on the server.
    let now = Some(Timestamp::from_second(now.as_second()).unwrap_or(now));
    let fresh = Fields {
        last_transition_time: now,
        last_update_time: now,
        ..update.fields()
    };
    let Some(current) = conditions
        .iter_mut()
        .find(|c| c.fields().type_ == update.type_)
    else {
        conditions.push(C::from_fields(fresh));
        return true;
    };

    let before = current.fields();
    let mut next = Fields {
        last_update_time: before.last_update_time.or(now),
        ..fresh
    };
    if before.status == update.status {
        next.last_transition_time = before.last_transition_time.or(now);
    }
    // Compared as stored, or a field that the shape drops would count as a change every time.
    let mut stored = current.clone();
    stored.overwrite(next);
    if stored.fields() == before {
        return false;
    }
    current.overwrite(Fields {
        last_update_time: now,
        ..next
    });
    true
}

/// Removes a condition, and returns it.
pub fn remove<C: Condition>(conditions: &mut Vec<C>, type_: &str) -> Option<C> {
    let position = conditions.iter().position(|c| c.fields().type_ == type_)?;
    Some(conditions.remove(position))
}

/// Sets `Stalled` with the reason and message of `cause`, or removes it when there is no cause.
///
/// Returns whether the list changed.
pub fn set_stalled<C: Condition>(
    conditions: &mut Vec<C>,
    cause: Option<&Update>,
    now: Timestamp,
) -> bool {
    match cause {
        Some(cause) => set(conditions, cause.restated(STALLED, true), now),
        None => remove(conditions, STALLED).is_some(),
    }
}

/// Cuts text to at most `max_bytes`, between characters, marking the cut with `…`.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    const MARK: &str = "…";
    if text.len() <= max_bytes {
        return text.into();
    }
    match max_bytes.checked_sub(MARK.len()) {
        Some(room) => [&text[..text.floor_char_boundary(room)], MARK]
            .concat()
            .into(),
        None => "".into(),
    }
}
