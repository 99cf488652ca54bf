use k8s_openapi::jiff::Timestamp;
use proptest::prelude::*;
use windlass_conditions::{
    Condition, Fields, MAX_MESSAGE_BYTES, STALLED, Status, Update, get, remove, set, set_stalled,
    shorten,
};

use crate::{at, list};

/// A shape with no message, an update time, and a field of its own.
#[derive(Clone, Debug, PartialEq)]
struct Own {
    type_: String,
    status: Status,
    updated: Option<Timestamp>,
    severity: u8,
}

impl Condition for Own {
    fn fields(&self) -> Fields<'_> {
        let mut fields = Fields::new(&self.type_, self.status);
        fields.last_update_time = self.updated;
        fields
    }

    fn from_fields(fields: Fields<'_>) -> Self {
        Self {
            type_: fields.type_.into(),
            status: fields.status,
            updated: fields.last_update_time,
            severity: 0,
        }
    }

    fn overwrite(&mut self, fields: Fields<'_>) {
        *self = Self {
            severity: self.severity,
            ..Self::from_fields(fields)
        };
    }
}

#[test]
fn a_new_message_is_stored_without_a_transition() {
    let mut conditions = list([Update::ready(false, "Waiting").message("for a")]);
    assert!(set(
        &mut conditions,
        Update::ready(false, "Waiting").message("for b"),
        at(9)
    ));
    assert_eq!(conditions[0].message, "for b");
    assert_eq!(conditions[0].last_transition_time.0, at(1));
}

#[test]
fn times_are_whole_seconds_as_on_the_wire() {
    let mut conditions = list([]);
    set(
        &mut conditions,
        Update::ready(true, "Up"),
        Timestamp::new(5, 999).unwrap(),
    );
    assert_eq!(conditions[0].last_transition_time.0, at(5));
}

#[test]
fn an_own_shape_keeps_its_fields_and_ignores_what_it_cannot_store() {
    let mut conditions = vec![Own {
        type_: "A".into(),
        status: Status::True,
        updated: Some(at(1)),
        severity: 7,
    }];
    assert!(!set(
        &mut conditions,
        Update::new("A", true, "Any").message("dropped"),
        at(2)
    ));
    assert_eq!(conditions[0].updated, Some(at(1)));
    assert!(set(&mut conditions, Update::new("A", false, "Any"), at(3)));
    assert_eq!(
        conditions,
        [Own {
            type_: "A".into(),
            status: Status::False,
            updated: Some(at(3)),
            severity: 7
        }]
    );
}

#[test]
fn remove_takes_only_that_type() {
    let mut conditions = list(["A", "B", "C"].map(|type_| Update::new(type_, true, "Up")));
    assert_eq!(remove(&mut conditions, "B").unwrap().type_, "B");
    assert_eq!(remove(&mut conditions, "B"), None);
    assert_eq!(
        conditions.iter().map(|c| &c.type_).collect::<Vec<_>>(),
        ["A", "C"]
    );
}

#[test]
fn stalled_is_present_only_while_it_has_a_cause() {
    let mut conditions = list([]);
    let cause = Update::ready(false, "Invalid").message("fix it");
    assert!(set_stalled(&mut conditions, Some(&cause), at(1)));
    let stalled = get(&conditions, STALLED).unwrap();
    assert_eq!(
        [&stalled.status, &stalled.reason, &stalled.message],
        ["True", "Invalid", "fix it"]
    );
    assert!(set_stalled(&mut conditions, None, at(2)));
    assert!(!set_stalled(&mut conditions, None, at(3)));
    assert_eq!(conditions, []);
}

#[test]
fn a_long_message_is_capped_and_then_stable() {
    let update = Update::ready(false, "Failed").message("é".repeat(MAX_MESSAGE_BYTES));
    let mut conditions = list([update.clone()]);
    assert!(
        conditions[0].message.len() <= MAX_MESSAGE_BYTES && conditions[0].message.ends_with("é…")
    );
    assert!(!set(&mut conditions, update, at(2)));
}

proptest! {
    #[test]
    fn the_transition_time_is_that_of_the_last_change_of_status(
        steps in prop::collection::vec((any::<bool>(), "[ab]"), 1..20),
    ) {
        let mut conditions = list([]);
        let mut previous: Option<(bool, String)> = None;
        let mut transition = 0;
        for (second, step) in (0..).zip(steps) {
            if previous.as_ref().is_none_or(|previous| previous.0 != step.0) {
                transition = second;
            }
            let changed = set(&mut conditions, Update::ready(step.0, "Any").message(&step.1), at(second));
            prop_assert_eq!(changed, previous.as_ref() != Some(&step));
            prop_assert_eq!(conditions[0].last_transition_time.0, at(transition));
            prop_assert_eq!(&conditions[0].message, &step.1);
            previous = Some(step);
        }
    }

    #[test]
    fn shortened_text_fits_and_is_a_prefix(text in "\\PC{0,20}", limit in 0..60_usize) {
        let short = shorten(&text, limit);
        prop_assert!(short.len() <= limit);
        prop_assert!(text.starts_with(short.trim_end_matches('…')));
        prop_assert_eq!(short == text, text.len() <= limit);
    }
}
