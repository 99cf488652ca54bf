//! What the commands that print a report share.

use std::fmt::Display;

use serde::Serialize;

/// The form of a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Format {
    /// For people
    Text,
    /// For programs
    Json,
}

/// Such as `Deployment shop/web`.
pub(crate) fn title(kind: &str, namespace: Option<&str>, name: &str) -> String {
    one_line(&match namespace {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    })
}

impl Format {
    /// The report in this form.
    ///
    /// # Errors
    /// If it can't be written as JSON.
    pub fn render(self, report: &(impl Display + Serialize)) -> serde_json::Result<String> {
        Ok(match self {
            Self::Text => report.to_string(),
            Self::Json => serde_json::to_string_pretty(report)? + "\n",
        })
    }
}

/// Text from a file or a cluster, made unable to break a line or steer the terminal.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
