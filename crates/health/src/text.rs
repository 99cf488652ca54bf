//! Quoting other controllers' messages in ours.

use std::fmt;

/// Leaves room for several quotes in one condition message or Event.
const MAX_QUOTE_CHARS: usize = 512;

/// A foreign message on one line and of bounded length, or `None` if it says nothing.
pub(crate) fn quote(message: Option<&str>) -> Option<String> {
    let mut line = message?.split_whitespace().collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(MAX_QUOTE_CHARS) {
        line.truncate(end);
        line.push('…');
    }
    (!line.is_empty()).then_some(line)
}

/// Displays as ` (reason): message`, leaving out what is absent.
pub(crate) struct Detail<'a>(pub(crate) Option<&'a str>, pub(crate) Option<&'a str>);

impl fmt::Display for Detail<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(reason) = self.0 {
            write!(f, " ({reason})")?;
        }
        if let Some(message) = self.1 {
            write!(f, ": {message}")?;
        }
        Ok(())
    }
}
