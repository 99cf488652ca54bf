//! `windlass validate`: what the API server would say to these files, without a server.

mod admission;
mod metadata;
mod rules;
mod schema;
mod structure;

use std::{
    fmt::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::ensure;
use serde::Serialize;
use windlass_runtime::describe;

pub(crate) use self::admission::{Admission, Verdict};
use crate::{
    input::{self, Place},
    output::{Format, one_line},
};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if the server would accept the operator's kinds in these files, and with 1 if not."
)]
pub(crate) struct Args {
    /// Manifests in YAML or JSON, folders of them, or - for standard input
    #[arg(value_name = "FILE", required_unless_present = "filename")]
    files: Vec<PathBuf>,

    /// The same, as kubectl spells it
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,

    /// Also read the folders within folders
    #[arg(short = 'R', long)]
    recursive: bool,

    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Default, Serialize)]
struct Report {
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

/// What is wrong with one field.
#[derive(Debug, Serialize)]
pub(crate) struct Problem {
    /// As the server writes it, such as `spec.init[0].name`. Empty for the whole.
    #[serde(skip_serializing_if = "String::is_empty")]
    field: String,
    /// It never quotes the value, which may be a Secret's.
    message: String,
}

impl Problem {
    fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            message: message.into(),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.message)
    }
}

fn join(path: &str, field: &str) -> String {
    if path.is_empty() {
        field.into()
    } else {
        format!("{path}.{field}")
    }
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (mut admission, mut report) = (Admission::default(), Report::default());
    for path in args.files.iter().chain(&args.filename) {
        for file in input::files(path, args.recursive)? {
            report.add(&file, &mut admission)?;
        }
    }
    // Most often the command before the pipe has failed.
    ensure!(
        report.valid + report.invalid + report.skipped > 0,
        "there is no object to validate"
    );
    crate::print(&match args.output {
        Format::Text => report.to_string(),
        Format::Json => serde_json::to_string_pretty(&report)? + "\n",
    })?;
    Ok(u8::from(report.invalid > 0).into())
}

impl Report {
    fn add(&mut self, path: &Path, admission: &mut Admission) -> anyhow::Result<()> {
        let file = path.display().to_string();
        let manifests = input::read(path).unwrap_or_else(|error| {
            self.invalid += 1;
            self.problems.push(Finding {
                file: file.clone(),
                place: None,
                object: String::new(),
                problem: Problem::new("", describe(&*error)),
            });
            Vec::new()
        });
        for mut manifest in manifests {
            let object = title(&manifest.object);
            match admission.review(&mut manifest.object)? {
                Verdict::Accepted => self.valid += 1,
                Verdict::Foreign => self.skipped += 1,
                Verdict::Refused(problems) => {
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
