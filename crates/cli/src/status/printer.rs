use std::io::{self, Write};

use super::{
    query::Query,
    tree::{Style, Tree},
};
use crate::Format;

/// Where the trees and the warnings go, and in what form.
pub struct Printer<'a> {
    pub(super) format: Format,
    has_colour: bool,
    out: &'a mut (dyn Write + Send),
    warnings: &'a mut (dyn Write + Send),
}

impl<'a> Printer<'a> {
    /// A printer without colour.
    pub fn new(
        format: Format,
        out: &'a mut (dyn Write + Send),
        warnings: &'a mut (dyn Write + Send),
    ) -> Self {
        Self {
            format,
            has_colour: false,
            out,
            warnings,
        }
    }

    /// Sets whether states are coloured, as suits a terminal.
    #[must_use]
    pub fn coloured(self, has_colour: bool) -> Self {
        Self { has_colour, ..self }
    }

    pub(super) fn tree(&mut self, tree: &Tree, query: &Query) -> io::Result<()> {
        let style = Style {
            namespace: query.namespace.clone(),
            has_colour: self.has_colour,
        };
        self.print(&match self.format {
            Format::Text => tree.render(&style),
            Format::Json => serde_json::to_string(tree)? + "\n",
        })
    }

    pub(super) fn print(&mut self, text: &str) -> io::Result<()> {
        self.out.write_all(text.as_bytes())
    }

    /// A warning that can't be written is no reason to withhold the report.
    pub(super) fn warn(&mut self, line: &str) {
        let _ = writeln!(self.warnings, "{line}");
    }
}
