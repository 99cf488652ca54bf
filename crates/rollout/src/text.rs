//! Wording for messages.

use std::fmt::Display;

/// A message is one short line. The status has the whole lists.
const MOST_ITEMS: usize = 3;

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

/// Another object's message, cut at a word so that it fits in a line.
#[cfg(feature = "controller")]
pub(crate) fn shortened(message: &str) -> String {
    const MOST_BYTES: usize = 180;
    let spaces = message.match_indices(' ').map(|(at, _)| at);
    match spaces.take_while(|at| *at <= MOST_BYTES).last() {
        Some(end) if message.len() > MOST_BYTES => format!("{} …", &message[..end]),
        _ => message.into(),
    }
}
