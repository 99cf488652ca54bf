//! The whole task.

use std::{
    error::Error as _,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Parser;
use kube::Resource;
use serde::Serialize;
use windlass_api::Document;

use crate::{
    compare::compare,
    error::Error,
    files::{Drift, Files},
    finding::Report,
    read::read,
    reference::reference,
    schema::Crd,
};

/// Whether files are changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Write what is out of date, and remove generated files that are obsolete.
    Write,
    /// Write nothing, and fail if anything would be written or removed.
    Check,
}

/// What a project generates from its CRDs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Crdgen {
    folder: PathBuf,
    crds: Vec<Crd>,
    files: Files,
    released: Option<PathBuf>,
    accepted: Vec<String>,
}

/// Write the CRDs, and what is generated from them.
#[derive(Parser)]
struct Flags {
    /// So that `cargo xtask crdgen` needs no other parser.
    #[arg(hide = true, value_parser = ["crdgen"])]
    task: Option<String>,
    /// Write nothing, and fail if the files differ from what would be written
    #[arg(long)]
    check: bool,
}

impl Crdgen {
    /// Each CRD goes to `NAME.yaml` in the folder. Files there that weren't generated are left alone.
    pub fn new(folder: impl Into<PathBuf>, crds: impl IntoIterator<Item = Crd>) -> Self {
        let crds: Vec<_> = crds.into_iter().collect();
        let empty = Self {
            folder: folder.into(),
            crds: Vec::new(),
            files: Files::default(),
            released: None,
            accepted: Vec::new(),
        };
        let task = crds.iter().fold(empty, Self::object);
        Self { crds, ..task }
    }

    /// Also writes this object beside the CRDs, such as an admission policy. Objects of one name share a file.
    pub fn object(mut self, object: &(impl Resource + Serialize)) -> Self {
        let Document { name, yaml, .. } = Document::of(object);
        self.files
            .add_yaml(&self.folder, &format!("{name}.yaml"), &yaml);
        self
    }

    /// Also writes these YAML files, each a name and a text, to another folder.
    pub fn files(
        mut self,
        folder: impl AsRef<Path>,
        files: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        for (name, text) in files {
            self.files.add_yaml(folder.as_ref(), &name, &text);
        }
        self
    }

    /// Also writes the [API reference](reference()) to this file.
    pub fn reference(mut self, file: impl Into<PathBuf>) -> Self {
        self.files.add_markdown(file.into(), &reference(&self.crds));
        self
    }

    /// Fails if the CRDs break users of those in this file or folder.
    pub fn released(mut self, path: impl Into<PathBuf>) -> Self {
        self.released = Some(path.into());
        self
    }

    /// Lets the changes at one [place](crate::Finding::place) pass, such as
    /// `widgets.example.com v1 .spec.size`. It is an error if there are none.
    pub fn accept(mut self, place: impl Into<String>) -> Self {
        self.accepted.push(place.into());
        self
    }

    /// Does the task, and returns the text to show, with any warnings.
    ///
    /// # Errors
    /// If a file can't be read or written, if a check finds one out of date, or if a change breaks users of the
    /// released CRDs. With [`Mode::Write`], the files are written even then.
    pub fn run(&self, mode: Mode) -> Result<String, Error> {
        // First, since the released CRDs may be the very files that are about to be replaced.
        let report = self.released.as_deref().map(|path| self.since(path));
        let drift = self.files.drift()?;
        match mode {
            Mode::Write => drift.iter().try_for_each(Drift::mend)?,
            Mode::Check if drift.is_empty() => {}
            Mode::Check => return Err(Error::Outdated(drift.iter().map(Drift::diff).collect())),
        }
        let comparison = match report.transpose()? {
            Some(report) if report.is_breaking() => return Err(Error::Breaking(report)),
            Some(report) => report.to_string(),
            None => String::new(),
        };
        let count = self.files.count();
        Ok(format!(
            "{comparison}Generated files are up to date ({count})\n"
        ))
    }

    /// [Runs](Self::run) as the program's arguments say, `[crdgen] [--check]`, and prints the outcome.
    /// The code is 3 for a breaking change, and 1 for any other error.
    pub fn main(&self) -> ExitCode {
        let Flags { check, task: _task } = Flags::parse();
        match self.run(if check { Mode::Check } else { Mode::Write }) {
            Ok(text) => {
                print!("{text}");
                ExitCode::SUCCESS
            }
            Err(error) => {
                let cause = error.source().map(|cause| format!(": {cause}"));
                eprintln!("error: {error}{}", cause.unwrap_or_default());
                ExitCode::from(if matches!(error, Error::Breaking(_)) {
                    3
                } else {
                    1
                })
            }
        }
    }

    fn since(&self, released: &Path) -> Result<Report, Error> {
        let mut report = compare(&read(released)?, &self.crds);
        for place in &self.accepted {
            if !report
                .findings
                .iter()
                .any(|finding| finding.place() == *place)
            {
                return Err(Error::NothingToAccept(place.clone()));
            }
        }
        report
            .findings
            .retain(|finding| !self.accepted.contains(&finding.place()));
        Ok(report)
    }
}
