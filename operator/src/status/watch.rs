//! `--watch`: prints each tree again when it changes, as `kubectl get --watch` does with rows.

use std::{
    collections::{BTreeMap, HashSet},
    io::{self, ErrorKind, Write},
};

use anyhow::bail;
use futures::{StreamExt, stream};
use kube::{
    api::DynamicObject,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use windlass_runtime::{ErrorExt, describe};

use super::{
    snapshot::{Snapshot, Topic},
    source::{Query, Source, resource},
    tree::{Style, Tree},
};
use crate::output::Format;

/// Changes that have piled up are taken in together, and printed once.
const BATCH: usize = 4096;

pub(super) async fn follow(
    query: &Query,
    sources: Vec<Source>,
    snapshot: Snapshot,
    format: Format,
    style: &Style,
) -> anyhow::Result<()> {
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
    let mut batches = stream::select_all(streams).ready_chunks(BATCH);
    let mut mirror = Mirror {
        snapshot,
        relisted: BTreeMap::new(),
        is_lost: false,
    };
    let mut printed = Vec::new();
    loop {
        let trees = mirror.snapshot.trees(query);
        for tree in changes(&printed, &trees) {
            let text = match format {
                Format::Text => tree.render(style),
                Format::Json => serde_json::to_string(&tree)? + "\n",
            };
            match io::stdout().write_all(text.as_bytes()) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
                outcome => outcome?,
            }
        }
        printed = trees;
        let Some(batch) = batches.next().await else {
            bail!("the watches have ended");
        };
        for (topic, event) in batch {
            mirror.take(topic, event)?;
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
            Err(error) => return self.complain(topic, &error),
        }
        Ok(())
    }

    fn complain(&mut self, topic: Topic, error: &watcher::Error) -> anyhow::Result<()> {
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
                eprintln!("Warning: can't watch the {plural}, and trying again: {cause}");
                self.is_lost = true;
            }
        }
        Ok(())
    }
}
