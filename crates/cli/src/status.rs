//! `windlass status`: the state of the operator's resources, and what each waits for.

mod pools;
mod printer;
mod query;
mod rollouts;
mod snapshot;
mod source;
mod steps;
mod tree;
mod trees;
mod watch;

use kube::Client;

pub use self::{printer::Printer, query::Query, watch::watch};
use crate::Format;

/// Prints a tree for each object that the query asks for. The [crate] has an example.
///
/// # Errors
/// If nothing that was asked for can be read, or the output can't be written.
pub async fn show(client: &Client, query: &Query, printer: &mut Printer<'_>) -> anyhow::Result<()> {
    let (_, snapshot) = query.load(client, printer).await?;
    let trees = trees::of(&snapshot, query);
    match printer.format {
        Format::Json if query.name.is_some() => {
            printer.print(&(serde_json::to_string_pretty(&trees.first())? + "\n"))?;
        }
        Format::Json => printer.print(&format!("{:#}\n", serde_json::json!({ "items": trees })))?,
        Format::Text if trees.is_empty() => {
            printer.warn(&format!("No resources found{}.", query.scope()));
        }
        Format::Text => trees
            .iter()
            .try_for_each(|tree| printer.tree(tree, query))?,
    }
    Ok(())
}
