//! Deletes what a retired step made: its Job, and then its objects.

use std::{collections::HashSet, time::Duration};

use k8s_openapi::{
    api::core::v1::{Namespace, ObjectReference},
    jiff::SignedDuration,
};
use kube::ResourceExt;
use serde_json::Value;
use windlass_api::steps::{ObjectGroup, StepState, StepStatus};
use windlass_manifests::Tier;

use super::{
    context::{Context, Planned, each},
    job, locate,
};
use crate::{
    action::{Actor, Propagation, Request, Verb, Versions},
    failure::{Cause, Class, Failure},
    inventory,
    marks::Owner,
    memory::Work,
    observed::{Decided, catch},
    outcome::Verdict,
    reference::{group, gvk_of, name_of},
};

/// How long a deletion may take before it counts as stuck.
pub(super) const PATIENCE: SignedDuration = SignedDuration::from_mins(5);

/// The most names in each list of the record.
const MAX_NOTED: usize = 100;

pub(super) fn note(list: &mut Vec<String>, name: String) {
    list.retain(|other| *other != name);
    list.push(name);
    list.drain(..list.len().saturating_sub(MAX_NOTED));
}

enum Removal {
    Gone,
    Kept,
    /// With the finalizers that hold it.
    Going(Vec<String>),
    /// It stays for this owner to adopt.
    Promised(Owner),
}

/// Which objects aren't deleted although they are ours, and aren't kept.
#[derive(Clone, Copy)]
pub(super) enum Spared<'a> {
    None,
    /// Those with these UIDs, which other steps have, and those that another owner is to adopt.
    Wanted(&'a HashSet<String>),
}

/// An object that stays is noted in `kept`.
pub(super) fn remove(
    cx: &mut Context<'_>,
    status: &mut StepStatus,
    spared: Spared<'_>,
    patience: SignedDuration,
    kept: &mut Vec<String>,
) -> Planned<Verdict> {
    cx.update(status, |cx, status| {
        let mut verdict = remove_job(cx, status)?;
        if verdict == Verdict::Done {
            verdict = remove_object(cx, status, spared, kept)?;
        }
        while verdict == Verdict::Done && !status.inventory.is_empty() {
            verdict = remove_tier(cx, &mut status.inventory, spared, kept)?;
        }
        let verdict = within(cx, status, patience, verdict);
        status.state = match verdict {
            Verdict::Failed(_) => StepState::Failed,
            _ => StepState::Executed,
        };
        status.reason = verdict.text().into();
        Ok(verdict)
    })
}

/// Turns a wait into a failure once it has lasted for `patience`.
pub(super) fn within(
    cx: &mut Context<'_>,
    status: &mut StepStatus,
    patience: SignedDuration,
    verdict: Verdict,
) -> Verdict {
    match verdict {
        Verdict::Waiting(why) if cx.has_waited(status, patience) => {
            Verdict::Failed(format!("after {patience:#}, {why}"))
        }
        verdict => verdict,
    }
}

pub(super) fn remove_job(cx: &mut Context<'_>, status: &mut StepStatus) -> Planned<Verdict> {
    let name = status.job_ref.as_ref().map(name_of).unwrap_or_default();
    Ok(match job::remove(cx, status)? {
        Ok(true) => {
            status.job_ref = None;
            Verdict::Done
        }
        Ok(false) => Verdict::Waiting(format!("{name} is being deleted")),
        Err(failure) => failure.about(&format!("can't delete {name}")).verdict(),
    })
}

/// The references of a group's objects, without a namespace if the kind is known to have none.
pub(super) fn references(cx: &Context<'_>, group: &ObjectGroup) -> Planned<Vec<ObjectReference>> {
    let mut sample = inventory::reference(group, "");
    let served = catch(cx.observed.kind(&gvk_of(&sample), Versions::Any))?
        .ok()
        .flatten();
    sample
        .namespace
        .take_if(|_| served.is_some_and(|served| !served.is_namespaced));
    let named = |name: &str| ObjectReference {
        name: Some(name.into()),
        ..sample.clone()
    };
    Ok(group.names().map(named).collect())
}

/// Deletes the objects of the inventory's last tier side by side, and drops those that are gone.
fn remove_tier(
    cx: &mut Context<'_>,
    inventory: &mut Vec<ObjectGroup>,
    spared: Spared<'_>,
    kept: &mut Vec<String>,
) -> Planned<Verdict> {
    let tier = |own: &ObjectGroup| Tier::of(group(&inventory::reference(own, "")), &own.kind);
    let last = inventory.chunk_by(|a, b| tier(a) == tier(b)).next_back();
    let start = inventory.len() - last.map_or(0, <[_]>::len);
    let mut open = Vec::new();
    for (index, group) in inventory.iter().enumerate().skip(start) {
        open.extend(
            references(cx, group)?
                .into_iter()
                .map(|reference| (index, reference)),
        );
    }
    let (mut verdict, mut left) = (Verdict::Done, HashSet::new());
    each(&mut open, |(index, reference)| {
        let mut status = StepStatus::default();
        (status.object_ref, status.keep) = (Some(reference.clone()), inventory[*index].keep);
        let own = remove_object(cx, &status, spared, kept)?;
        if own != Verdict::Done {
            left.insert((*index, reference.name.clone().unwrap_or_default()));
            // A failure is reported once nothing else goes by itself.
            if !matches!(verdict, Verdict::Waiting(_)) {
                verdict = own;
            }
        }
        Ok(())
    })?;
    let mut indexes = 0..;
    inventory.retain_mut(|group| {
        let index = indexes.next().unwrap_or_default();
        index < start || group.retain(|name| left.contains(&(index, name.into())))
    });
    Ok(verdict)
}

fn remove_object(
    cx: &mut Context<'_>,
    status: &StepStatus,
    spared: Spared<'_>,
    kept: &mut Vec<String>,
) -> Planned<Verdict> {
    let Some(reference) = &status.object_ref else {
        return Ok(Verdict::Done);
    };
    let name = name_of(reference);
    let removal = cx.paced(Work::Delete, &name, |cx| {
        job::release_object(cx, status)?;
        match (status.keep, &reference.uid) {
            (true, Some(_)) => Ok(Removal::Kept),
            (true, None) => Ok(Removal::Gone),
            (false, _) => delete(cx, reference, spared),
        }
    })?;
    Ok(match removal {
        Ok(Removal::Gone) => Verdict::Done,
        Ok(Removal::Kept) => {
            note(kept, name);
            Verdict::Done
        }
        Ok(Removal::Promised(heir)) => {
            // Its adoption wakes us, but a change of the heir's steps doesn't.
            cx.recheck(Some(Duration::from_secs(30)));
            Verdict::Failed(format!("{name} stays for {heir} to adopt"))
        }
        Ok(Removal::Going(held)) if held.is_empty() => {
            Verdict::Waiting(format!("{name} is being deleted"))
        }
        Ok(Removal::Going(held)) => Verdict::Waiting(format!(
            "{name} is being deleted, and is held by {}",
            held.join(", ")
        )),
        Err(failure) => failure.about(&format!("can't delete {name}")).verdict(),
    })
}

fn delete(cx: &Context<'_>, reference: &ObjectReference, spared: Spared<'_>) -> Decided<Removal> {
    let Some(target) = locate::stored(cx, reference)? else {
        return Ok(Removal::Gone);
    };
    let (actor, cached) = (locate::actor_for(cx, &target), cx.observed.cached(&target)?);
    let live = match cached.clone() {
        Some(cached) => Some(cached),
        None => match catch(cx.observed.live(&target, actor))? {
            // The watch shows nothing of ours there, and the account couldn't delete it anyway.
            Err(failure) if failure.cause == Cause::Forbidden => None,
            live => live?,
        },
    };
    // The status can be forged or out of date. Only the object itself says whose it is.
    let is_in_use = |uid: String| matches!(spared, Spared::Wanted(in_use) if in_use.contains(&uid));
    let live = live.filter(|live| cx.owns(live) && !live.uid().is_some_and(is_in_use));
    let Some(live) = live else {
        return Ok(Removal::Gone);
    };
    if target.is::<Namespace>()
        && live
            .annotations()
            .contains_key(&cx.marks.adopted_annotation)
    {
        return Ok(Removal::Kept);
    }
    if live.metadata.deletion_timestamp.is_none() {
        if let Spared::Wanted(_) = spared
            && let Some(heir) = cx.observed.heir(&target)?
        {
            return Ok(Removal::Promised(heir));
        }
        // A forged restore could name a namesake's Tasklet, whose teardown acts as another account.
        let actor = if cx.is_marked(&live) {
            actor
        } else {
            Actor::Account
        };
        // In the foreground, its absence proves that of its pods. Plain data has none to wait for.
        let propagation = if target.is_cached_whole() {
            Propagation::Foreground
        } else {
            Propagation::Background
        };
        let request = Request::new(&target, actor, Verb::Delete(propagation), Value::Null);
        cx.observed.send(request.on(&*live))?;
    }
    match cached {
        Some(going) => Ok(Removal::Going(going.finalizers().to_vec())),
        // Its label was taken off, so no watch will tell us when it has gone.
        None => Err(Failure::new(Class::Transient, "it is still there").into()),
    }
}
