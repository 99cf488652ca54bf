use std::{io, path::PathBuf};

/// The size limit of a file. The server takes no object of more than 3 MiB.
pub const MAX_BYTES: u64 = 64 << 20;

/// Why manifests can't be read. It never quotes their content, which may be a Secret's.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The file can't be opened or read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// This folder can't be listed.
    #[error("can't list {}", .0.display())]
    Folder(PathBuf, #[source] io::Error),
    /// The input is larger than [`MAX_BYTES`].
    #[error("the input is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    /// The text isn't YAML or JSON, or passes a limit on nesting or aliases.
    #[error("line {line}, column {column}: {why}")]
    #[non_exhaustive]
    Syntax {
        /// From 1.
        line: usize,
        /// From 1.
        column: usize,
        /// What is wrong there.
        why: String,
    },
}

impl ReadError {
    /// The same error, for a text that has this many lines before it.
    pub(crate) fn below(mut self, lines: usize) -> Self {
        if let Self::Syntax { line, .. } = &mut self {
            *line += lines;
        }
        self
    }
}

/// A CRD uses a keyword, pattern or rule that the validator can't handle. The object isn't at fault.
#[derive(Debug, thiserror::Error)]
#[error("can't use the schema: {0}")]
pub struct SchemaError(String);

impl SchemaError {
    pub(crate) fn new(why: impl std::fmt::Display) -> Self {
        Self(why.to_string())
    }
}
