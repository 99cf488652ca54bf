//! Reads the sources of `manifestsFrom`, again only when they change.

use std::sync::Arc;

use super::context::{Context, Planned};
use crate::{
    action::Version,
    compile::{Sources, sources_of},
    failure::{Class, Failure},
    memory::Work,
    observed::{Decided, catch},
    run::Stage,
    source::{Size, Source},
    wanted::SourceRef,
};

/// The most sources of one owner.
const MAX_SOURCES: usize = 1000;

/// They are read one after the other, so that each gets only the room that is left.
pub(super) fn read(cx: &mut Context<'_>, stages: &[Stage<'_>], revision: &str) -> Planned<Sources> {
    let (mut sources, mut left, run) = (Sources::new(), Size::LIMIT, cx.run);
    let steps = stages
        .iter()
        .flat_map(|stage| stage.steps.iter().map(move |step| (step, stage)));
    for name in steps.flat_map(|(step, stage)| sources_of(step, stage, run, revision)) {
        let source = catch(read_one(cx, &name, left, sources.len()))?.and_then(|source| {
            left = (left.less(source.size)).map_err(|why| Failure::new(Class::Invalid, why))?;
            Ok(source)
        });
        let subject = format!("can't read {}", name.target());
        sources.insert(name, source.map_err(|failure| failure.about(&subject)));
    }
    cx.memory
        .sources
        .retain(|name, _| sources.get(name).is_some_and(Result::is_ok));
    Ok(sources)
}

fn read_one(
    cx: &mut Context<'_>,
    name: &SourceRef,
    left: Size,
    position: usize,
) -> Decided<Arc<Source>> {
    if position >= MAX_SOURCES {
        let why = format!("the steps pass the limit of {MAX_SOURCES} sources");
        return Err(Failure::new(Class::Invalid, why).into());
    }
    let target = name.target();
    let seen = cx.paced(Work::Find, &target.to_string(), |cx| {
        cx.observed.peek(&target)
    })??;
    if let Some((seen_before, source)) = cx.memory.sources.get_mut(name)
        && (*seen_before == seen
            || seen
                .as_ref()
                .is_some_and(|seen| is_version_of(seen, source)))
    {
        *seen_before = seen;
        return Ok(source.clone());
    }
    // What was too large may fit once another source has shrunk.
    let circumstances = Some(format!("{seen:?} {left:?}"));
    let load = |cx: &mut Context<'_>| cx.observed.source(name, left);
    let source = cx.paced_for(Work::Read, &target.to_string(), circumstances, load)??;
    let before = cx
        .memory
        .sources
        .insert(name.clone(), (seen, source.clone()));
    let is_changed = before.map(|(_, before)| before.hash != source.hash);
    if is_changed != Some(false) {
        cx.memory.restart();
    }
    cx.notes.has_new_manifests |= is_changed == Some(true);
    Ok(source)
}

fn is_version_of(seen: &Version, source: &Source) -> bool {
    seen.uid == source.uid
        && (source.is_immutable || seen.resource_version == source.resource_version)
}

/// Whether an earlier step of this call has written one of the sources since it was read.
pub(super) fn are_outdated(cx: &mut Context<'_>, names: &[SourceRef]) -> bool {
    let mut is_any = false;
    for name in names {
        if cx
            .observed
            .of(&name.target())
            .is_some_and(|known| known.applied.is_some())
        {
            cx.memory.sources.remove(name);
            cx.memory
                .refusals
                .forget(&(Work::Read, name.target().to_string()));
            is_any = true;
        }
    }
    is_any
}
