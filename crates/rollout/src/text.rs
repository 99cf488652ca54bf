//! Wording for messages.

use std::fmt::Display;

/// More would not fit in a condition, nor be read.
const MOST_ITEMS: usize = 10;

/// The items with commas between them, cut short with a count of the rest.
pub(crate) fn listing(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items
        .by_ref()
        .take(MOST_ITEMS)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}
