//! The flags of the commands that read objects from files.

use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct FileArgs {
    /// Manifests in YAML or JSON, folders of them, or - for standard input
    #[arg(value_name = "FILE", required_unless_present = "filename")]
    files: Vec<PathBuf>,

    /// The same, as kubectl spells it
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,

    /// Also read the folders within folders
    #[arg(short = 'R', long)]
    pub(crate) recursive: bool,
}

impl FileArgs {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().chain(&self.filename)
    }
}
