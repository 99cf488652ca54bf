use std::{io, path::PathBuf};

use crate::finding::Report;

/// Why CRDs can't be read or written, or fail their check.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This file or folder can't be read.
    #[error("can't read {}", .0.display())]
    Read(PathBuf, #[source] windlass_manifests::ReadError),
    /// This file or folder doesn't hold usable CRDs, for this reason.
    #[error("{}: {}", .0.display(), .1)]
    Input(PathBuf, String),
    /// This file or folder can't be written or removed.
    #[error("can't write {}", .0.display())]
    Write(PathBuf, #[source] io::Error),
    /// The generated files are out of date, by this diff.
    #[error("generated files are out of date:\n\n{0}\nRun `cargo xtask crdgen`")]
    Outdated(String),
    /// The CRDs break users of the released ones.
    #[error("the CRDs break users of the released ones:\n\n{0}")]
    Breaking(Report),
    /// This place is [accepted](crate::Crdgen::accept), but has no finding.
    #[error("there is no change to accept at {0}")]
    NothingToAccept(String),
}
