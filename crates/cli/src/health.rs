//! `windlass health`: which of these objects are unready, and why.

use std::{fmt, path::Path};

use anyhow::{Context, ensure};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use windlass_health::{Basis, Options, Status, readiness};

use crate::output::one_line;

/// The strict judgement of each object in some files, in their order.
///
/// ```no_run
/// use k8s_openapi::jiff::Timestamp;
/// use windlass_cli::health::Report;
///
/// let report = Report::of(["exported.yaml"], false, Timestamp::now())?;
/// assert!(report.is_ready(), "{report}");
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Serialize)]
pub struct Report {
    items: Vec<Item>,
}

#[derive(Serialize)]
struct Item {
    kind: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    state: Status,
    reason: String,
    basis: Basis,
}

impl Report {
    /// Judges the objects in files, folders and `-` for standard input, as of `now`.
    ///
    /// # Errors
    /// If a file can't be read or holds something that is no object, or there is no object at all.
    pub fn of(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        is_recursive: bool,
        now: Timestamp,
    ) -> anyhow::Result<Self> {
        let (mut items, options) = (Vec::new(), Options::strict(now));
        for path in paths {
            for file in windlass_manifests::files(path.as_ref(), is_recursive)? {
                let name = || one_line(&file.display().to_string());
                for manifest in windlass_manifests::read(&file).with_context(name)? {
                    let item = Item::of(&manifest.object, &options);
                    items.push(item.with_context(|| format!("{}: {}", name(), manifest.place))?);
                }
            }
        }
        // Most often the command before the pipe has failed, which must not pass for "all ready".
        ensure!(!items.is_empty(), "there is no object to judge");
        Ok(Self { items })
    }

    /// Whether every object is current.
    pub fn is_ready(&self) -> bool {
        self.ready() == self.items.len()
    }

    fn ready(&self) -> usize {
        (self.items.iter())
            .filter(|item| item.state == Status::Current)
            .count()
    }
}

impl Item {
    fn of(object: &Value, options: &Options) -> anyhow::Result<Self> {
        let text = |value: &Value| {
            value
                .as_str()
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
        };
        let kind = (text(&object["apiVersion"]).and(text(&object["kind"])))
            .context("it is no Kubernetes object, since it lacks apiVersion or kind")?;
        let answer = readiness(object, options)?;
        let metadata = &object["metadata"];
        Ok(Self {
            kind,
            name: (text(&metadata["name"]).or(text(&metadata["generateName"]))).unwrap_or_default(),
            namespace: text(&metadata["namespace"]),
            state: answer.status,
            reason: answer.reason.to_string(),
            basis: answer.basis,
        })
    }

    fn title(&self) -> String {
        crate::output::title(&self.kind, self.namespace.as_deref(), &self.name)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// One long name shouldn't push every reason off the screen.
        const WIDEST: usize = 60;
        let titles: Vec<_> = self.items.iter().map(Item::title).collect();
        let widths = titles.iter().map(|title| title.chars().count());
        let width = widths.max().unwrap_or(0).min(WIDEST);
        for (title, item) in titles.iter().zip(&self.items) {
            let (state, reason) = (item.state.to_string(), one_line(&item.reason));
            let note = if item.basis == Basis::GeneralRule {
                " (by a general rule)"
            } else {
                ""
            };
            writeln!(f, "{title:width$}  {state:11}  {reason}{note}")?;
        }
        writeln!(f, "{} of {} ready", self.ready(), self.items.len())
    }
}
