//! `windlass validate`: what the API server and the operator would say to these files, without either.

use std::{
    fmt::{self, Write},
    path::Path,
};

use anyhow::ensure;
use serde::Serialize;
use windlass_manifests::{Admission, Place, Problem, Review};
use windlass_runtime::describe;

use crate::output::one_line;

/// The problems of some files, and how many of their objects are valid.
///
/// ```no_run
/// use windlass_cli::validate::Report;
///
/// let report = Report::of(["deploy"], true)?;
/// assert!(report.is_valid(), "{report}");
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Default, Serialize)]
pub struct Report {
    valid: usize,
    /// Objects, and files that can't be read.
    invalid: usize,
    skipped: usize,
    problems: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    file: String,
    #[serde(flatten)]
    place: Option<Place>,
    #[serde(skip_serializing_if = "String::is_empty")]
    object: String,
    #[serde(flatten)]
    problem: Problem,
}

impl Report {
    /// Validates files, folders and `-` for standard input. A file that can't be read is a problem.
    ///
    /// # Errors
    /// If a folder can't be listed, or there is no object at all.
    pub fn of(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        is_recursive: bool,
    ) -> anyhow::Result<Self> {
        let (mut admission, mut report) = (Admission::default(), Self::default());
        for path in paths {
            for file in windlass_manifests::files(path.as_ref(), is_recursive)? {
                report.add(&file, &mut admission)?;
            }
        }
        // Most often the command before the pipe has failed.
        ensure!(
            report.valid + report.invalid + report.skipped > 0,
            "there is no object to validate"
        );
        Ok(report)
    }

    /// Whether the server and the operator would accept every object of the operator's kinds.
    pub fn is_valid(&self) -> bool {
        self.invalid == 0
    }

    fn add(&mut self, path: &Path, admission: &mut Admission) -> anyhow::Result<()> {
        let file = path.display().to_string();
        let manifests = windlass_manifests::read(path).unwrap_or_else(|error| {
            self.invalid += 1;
            self.problems.push(Finding {
                file: file.clone(),
                place: None,
                object: String::new(),
                problem: Problem::new("", describe(&error)),
            });
            Vec::new()
        });
        for mut manifest in manifests {
            let object = title(&manifest.object);
            let review = match admission.review(&mut manifest.object)? {
                Review::Accepted => (check(&manifest.object).err())
                    .map_or(Review::Accepted, |why| {
                        Review::Refused(vec![Problem::new("", why)])
                    }),
                other => other,
            };
            match review {
                Review::Accepted => self.valid += 1,
                Review::Foreign => self.skipped += 1,
                Review::Refused(problems) => {
                    self.invalid += 1;
                    self.problems
                        .extend(problems.into_iter().map(|problem| Finding {
                            file: file.clone(),
                            place: Some(manifest.place.clone()),
                            object: object.clone(),
                            problem,
                        }));
                }
            }
        }
        Ok(())
    }
}

/// What would be refused although it fits the schema.
fn check(object: &serde_json::Value) -> Result<(), String> {
    /// What etcd takes by default.
    const MAX_BYTES: usize = 1536 * 1024;
    windlass_steps::check_resource(object)?;
    match object.to_string().len() {
        ..=MAX_BYTES => Ok(()),
        bytes => Err(format!(
            "it has {bytes} bytes, and etcd's size limit is {MAX_BYTES}"
        )),
    }
}

/// Such as `Pool/cache`, or as much of that as the object has.
fn title(object: &serde_json::Value) -> String {
    let metadata = &object["metadata"];
    let name = metadata["name"]
        .as_str()
        .or(metadata["generateName"].as_str());
    let parts: Vec<_> = object["kind"].as_str().into_iter().chain(name).collect();
    parts.join("/")
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.problems {
            let mut line = finding.file.clone();
            if let Some(place) = &finding.place {
                write!(line, ": {place}")?;
            }
            if !finding.object.is_empty() {
                write!(line, " ({})", finding.object)?;
            }
            writeln!(f, "{}", one_line(&format!("{line}: {}", finding.problem)))?;
        }
        writeln!(
            f,
            "{} valid, {} invalid, {} of other kinds skipped",
            self.valid, self.invalid, self.skipped
        )
    }
}
