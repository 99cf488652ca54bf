//! What a comparison finds.

use std::fmt;

use serde::Serialize;

/// How sure it is that a change does harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// An object or a client that worked before no longer does.
    Breaking,
    /// It may, and a person must judge.
    Warning,
}

/// One change of a CRD.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Whether it breaks.
    pub severity: Severity,
    /// The CRD's name.
    pub crd: String,
    /// The API version, unless the change concerns all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The field, such as `.spec.ports[*].name`, unless the change is outside the schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// What changed.
    pub message: String,
}

impl Finding {
    /// The CRD, version and path, with spaces between them.
    pub fn place(&self) -> String {
        let parts = [Some(&self.crd), self.version.as_ref(), self.path.as_ref()];
        let parts: Vec<_> = parts.into_iter().flatten().map(String::as_str).collect();
        parts.join(" ")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Breaking => "breaking",
            Severity::Warning => "warning",
        };
        // Text from a file must not break the line, or steer the terminal.
        let line = format!("{severity}: {}: {}", self.place(), self.message);
        f.write_str(&line.replace(char::is_control, " "))
    }
}

/// All that a comparison has found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How many CRDs there were before.
    pub compared: usize,
    /// In the order of the old CRDs.
    pub findings: Vec<Finding>,
}

impl Report {
    /// Whether any finding is more than a warning.
    pub fn is_breaking(&self) -> bool {
        self.count(Severity::Breaking) > 0
    }

    fn count(&self, severity: Severity) -> usize {
        let all = self.findings.iter();
        all.filter(|finding| finding.severity == severity).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            writeln!(f, "{finding}")?;
        }
        let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        writeln!(
            f,
            "{} compared: {}, {}",
            counted(self.compared, "CRD"),
            counted(self.count(Severity::Breaking), "breaking change"),
            counted(self.count(Severity::Warning), "warning"),
        )
    }
}

/// The changes at one place.
#[derive(Default)]
pub(crate) struct Changes(Vec<(Severity, String)>);

impl Changes {
    pub(crate) fn breaking(&mut self, message: impl Into<String>) {
        self.0.push((Severity::Breaking, message.into()));
    }

    pub(crate) fn warning(&mut self, message: impl Into<String>) {
        self.0.push((Severity::Warning, message.into()));
    }

    pub(crate) fn at(self, crd: &str, version: Option<&str>, path: Option<&str>) -> Vec<Finding> {
        let finding = |(severity, message)| Finding {
            severity,
            crd: crd.into(),
            version: version.map(Into::into),
            path: path.map(Into::into),
            message,
        };
        self.0.into_iter().map(finding).collect()
    }
}
