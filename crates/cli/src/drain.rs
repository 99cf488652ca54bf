//! `windlass drain`: draining nodes without an outage, and with nothing installed in the cluster.

mod journal;
mod selector;

use std::io::Write;

use anyhow::{Context, anyhow, bail, ensure};
use futures::TryStreamExt;
use k8s_openapi::{api::core::v1::Node, jiff::Timestamp};
use kube::{Api, Client, ResourceExt, api::ListParams, core::Selector};
use windlass_rollout::{
    direct::{self, Options},
    drain::{Error, Objection},
    marks::CORDONED_BY,
    preview::{Preview, Snapshot},
};
use windlass_runtime::{Connection, describe, paged};

use self::journal::Journal;
pub use self::selector::parse_selector;
use crate::{
    names::{NODE_KINDS, bare_name},
    output::one_line,
};

/// How a drain ended, if nothing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// Every node is drained, and its workloads have recovered.
    Done,
    /// It was stopped, and its surges are undone.
    Stopped,
}

/// The nodes of these names, each once and in that order.
///
/// # Errors
/// If one doesn't exist, or can't be read.
pub async fn named(client: &Client, names: &[String]) -> anyhow::Result<Vec<Node>> {
    let (api, mut nodes) = (Api::<Node>::all(client.clone()), Vec::<Node>::new());
    for word in names {
        let name = bare_name(word, NODE_KINDS)?;
        if nodes.iter().all(|node| node.name_any() != name) {
            let node =
                (api.get_opt(name).await).with_context(|| format!("can't read node {name}"))?;
            nodes.push(node.ok_or_else(|| anyhow!("there is no node named {name}"))?);
        }
    }
    Ok(nodes)
}

/// The nodes with these labels, by name. They are listed `chunk_size` at a time, or with 0 at once.
///
/// # Errors
/// If there is none, or they can't be listed.
pub async fn selected(
    client: &Client,
    selector: &Selector,
    chunk_size: u32,
) -> anyhow::Result<Vec<Node>> {
    let params = ListParams::default()
        .labels_from(selector)
        .limit(chunk_size);
    let nodes = paged(&Api::all(client.clone()), params).try_collect().await;
    let nodes: Vec<Node> = nodes.context("can't list the nodes")?;
    ensure!(!nodes.is_empty(), "no node matches {selector}");
    Ok(nodes)
}

/// What [`run`] would do. It changes nothing.
///
/// # Errors
/// If the cluster can't be listed.
pub async fn preview(
    client: &Client,
    nodes: &[Node],
    options: &Options,
) -> anyhow::Result<Preview> {
    let names: Vec<_> = nodes.iter().map(ResourceExt::name_any).collect();
    Ok((Snapshot::load(client).await?).preview_drain(&names, options, Timestamp::now())?)
}

/// Drains the nodes in turn, and writes to `out` what happens. If it ends early, it says there in
/// what state the nodes are. A failure to write doesn't stop it.
///
/// # Errors
/// At the first node that isn't drained, or whose workloads don't recover.
pub async fn run(
    connection: &Connection,
    nodes: &[Node],
    options: &Options,
    stop: impl Future<Output = ()>,
    out: &mut impl Write,
) -> anyhow::Result<Ending> {
    let mut say = |line: &str| drop(writeln!(out, "{}", one_line(line)));
    for node in nodes {
        if let Some(holder) = node.annotations().get(CORDONED_BY) {
            say(&format!(
                "{}: its cordon is that of NodeReplacement {holder}, which may lift it",
                node.name_any()
            ));
        }
    }
    let mut journal = Journal::new(nodes.iter().map(ResourceExt::name_any));
    let outcome = direct::drain(connection, nodes, options, stop, |node, step| {
        journal.note(node, step).iter().for_each(|line| say(line));
    })
    .await;
    if let Err(error) = &outcome {
        let is_undone = matches!(
            error,
            direct::Error::Stopped | direct::Error::Drain(Error::Unfinished(_))
        );
        journal
            .standing(is_undone)
            .iter()
            .for_each(|line| say(line));
    }
    match outcome {
        Ok(()) => Ok(Ending::Done),
        Err(direct::Error::Stopped) => Ok(Ending::Stopped),
        Err(error) => bail!("{}{}", one_line(&describe(&error)), remedy(&error)),
    }
}

/// The flags that would let the refused pods go.
fn remedy(error: &direct::Error) -> String {
    let direct::Error::Drain(Error::Unfinished(progress)) = error else {
        return String::new();
    };
    let flags = [
        (Objection::DaemonSet, "--ignore-daemonsets"),
        (Objection::EmptyDir, "--delete-emptydir-data"),
        (Objection::NoController, "--force"),
    ];
    let needed: Vec<_> = (flags.into_iter())
        .filter(|(objection, _)| progress.refused.iter().any(|(_, why)| why == objection))
        .map(|(_, flag)| flag)
        .collect();
    if needed.is_empty() {
        String::new()
    } else {
        format!(". To go ahead, add {}", needed.join(" "))
    }
}
