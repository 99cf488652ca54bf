use crate::{Condition, Status, Update, shape::is_identifier};

/// The condition of that type.
pub fn get<'a, C: Condition>(conditions: &'a [C], type_: &str) -> Option<&'a C> {
    conditions
        .iter()
        .find(|condition| condition.fields().type_ == type_)
}

/// The status of the condition of that type, if there is one.
pub fn status_of<C: Condition>(conditions: &[C], type_: &str) -> Option<Status> {
    get(conditions, type_).map(|condition| condition.fields().status)
}

/// Whether the condition of that type is present and true.
pub fn is_true<C: Condition>(conditions: &[C], type_: &str) -> bool {
    status_of(conditions, type_) == Some(Status::True)
}

/// Whether each of `types` is present with that status.
pub fn all_of<C: Condition>(conditions: &[C], types: &[&str], status: Status) -> bool {
    types
        .iter()
        .all(|type_| status_of(conditions, type_) == Some(status))
}

/// Whether at least one of `types` is present with that status.
pub fn any_of<C: Condition>(conditions: &[C], types: &[&str], status: Status) -> bool {
    types
        .iter()
        .any(|type_| status_of(conditions, type_) == Some(status))
}

/// The first of `types` that is false, or a failed stage. Its reason says why.
pub fn first_failing<'a, C: Condition>(conditions: &'a [C], types: &[&str]) -> Option<&'a C> {
    let mut present = types.iter().filter_map(|type_| get(conditions, type_));
    present.find(|condition| condition.fields().status.has_failed())
}

/// Sums `types` up into an update of `Ready`.
///
/// It is false with the cause of the first that fails. Failing that, it is unknown with the cause
/// of the first that is undecided or absent. Otherwise it is true.
pub fn summarize<C: Condition>(conditions: &[C], types: &[&str]) -> Update {
    if let Some(failing) = first_failing(conditions, types) {
        return mirror(failing, Status::False, "Failed");
    }
    let open = types
        .iter()
        .find(|type_| !status_of(conditions, type_).is_some_and(Status::has_succeeded));
    match open.map(|type_| (type_, get(conditions, type_))) {
        Some((_, Some(undecided))) => mirror(undecided, Status::Unknown, "Progressing"),
        Some((absent, None)) => Update::ready(Status::Unknown, "Progressing")
            .message(format!("{absent} isn't reported yet")),
        None => Update::ready(Status::True, "Ready"),
    }
}

/// Some shapes keep prose in `reason`, which `Ready` may not: there it becomes the message.
fn mirror<C: Condition>(source: &C, status: Status, fallback_reason: &str) -> Update {
    let source = source.fields();
    if is_identifier(source.reason) {
        return Update::ready(status, source.reason).message(source.message);
    }
    let texts = [source.type_, source.reason, source.message];
    let message: Vec<_> = texts.into_iter().filter(|text| !text.is_empty()).collect();
    Update::ready(status, fallback_reason).message(message.join(": "))
}
