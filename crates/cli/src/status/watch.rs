//! `--watch`: prints each tree again when it changes, as `kubectl get --watch` does with rows.

use std::collections::{BTreeMap, HashSet};

use anyhow::bail;
use futures::{StreamExt, stream};
use kube::{
    Client,
    api::DynamicObject,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use windlass_runtime::{ErrorExt, describe};

use super::{
    printer::Printer,
    query::Query,
    snapshot::{Snapshot, Topic},
    source::{Source, resource},
    tree::Tree,
    trees,
};

/// Changes that have piled up are taken in together, and printed once.
const BATCH: usize = 4096;

/// Prints the trees, and then each again when it changes. It waits out an outage of the server.
///
/// # Errors
/// As [`show`](super::show), or if the account may not watch. It never ends otherwise.
pub async fn watch(
    client: &Client,
    query: &Query,
    printer: &mut Printer<'_>,
) -> anyhow::Result<()> {
    let (sources, snapshot) = query.load(client, printer).await?;
    let streams = sources.into_iter().map(|Source { topic, api, name }| {
        let config = watcher::Config {
            field_selector: name.map(|name| format!("metadata.name={name}")),
            ..watcher::Config::default()
        };
        watcher(api, config)
            .default_backoff()
            .map(move |event| (topic, event))
            .boxed()
    });
    let mut incoming = stream::select_all(streams).ready_chunks(BATCH);
    let mut mirror = Mirror {
        snapshot,
        relisted: BTreeMap::new(),
        is_lost: false,
    };
    let mut shown = Vec::new();
    loop {
        let trees = trees::of(&mirror.snapshot, query);
        for tree in changes(&shown, &trees) {
            printer.tree(&tree, query)?;
        }
        shown = trees;
        let Some(events) = incoming.next().await else {
            bail!("the watches have ended");
        };
        for (topic, event) in events {
            mirror.take(topic, event, printer)?;
        }
    }
}

fn changes(before: &[Tree], after: &[Tree]) -> Vec<Tree> {
    // One that has moved into another's tree isn't deleted.
    let mut present = HashSet::new();
    for tree in after {
        tree.note_uids(&mut present);
    }
    let gone = before
        .iter()
        .filter(|tree| !present.contains(&tree.uid))
        .map(Tree::deleted);
    let known: BTreeMap<_, _> = before.iter().map(|tree| (&tree.uid, tree)).collect();
    let changed = after
        .iter()
        .filter(|tree| known.get(&tree.uid) != Some(tree));
    gone.chain(changed.cloned()).collect()
}

struct Mirror {
    snapshot: Snapshot,
    /// Lists that are being read again. Half of one would look like deletions.
    relisted: BTreeMap<Topic, Vec<DynamicObject>>,
    is_lost: bool,
}

impl Mirror {
    fn take(
        &mut self,
        topic: Topic,
        event: watcher::Result<Event<DynamicObject>>,
        printer: &mut Printer<'_>,
    ) -> anyhow::Result<()> {
        match event {
            Ok(Event::Init) => drop(self.relisted.remove(&topic)),
            Ok(Event::InitApply(object)) => self.relisted.entry(topic).or_default().push(object),
            Ok(Event::InitDone) => {
                self.snapshot
                    .replace(topic, self.relisted.remove(&topic).unwrap_or_default());
                self.is_lost = false;
            }
            Ok(Event::Apply(object)) => {
                self.snapshot.set(topic, object);
                self.is_lost = false;
            }
            Ok(Event::Delete(object)) => self.snapshot.remove(topic, &object),
            Err(error) => return self.complain(topic, &error, printer),
        }
        Ok(())
    }

    fn complain(
        &mut self,
        topic: Topic,
        error: &watcher::Error,
        printer: &mut Printer<'_>,
    ) -> anyhow::Result<()> {
        let (code, cause) = match error {
            watcher::Error::WatchError(status) => (Some(status.code), status.message.clone()),
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => (error.code(), error.describe()),
            watcher::Error::NoResourceVersion => (None, describe(error)),
        };
        let plural = resource(topic).plural;
        match code {
            Some(401 | 403) => bail!("can't watch the {plural}: {cause}"),
            // The server has forgotten our place, as it does from time to time.
            Some(410) => {}
            _ if self.is_lost => {}
            _ => {
                printer.warn(&format!(
                    "Warning: can't watch the {plural}, and trying again: {cause}"
                ));
                self.is_lost = true;
            }
        }
        Ok(())
    }
}
