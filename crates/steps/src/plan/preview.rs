//! Says what the steps would do, from the same dry runs as the preflight.

use std::collections::HashSet;

use kube::ResourceExt;
use serde_json::Value;
use windlass_api::steps::Progress;

use super::{
    accept::accept,
    context::{Context, Planned, Standing, each},
    locate,
    prune::keeps_its_log,
    trial::{self, Trial},
    writes::{self, ObjectWrite, What, Write},
};
use crate::{
    change::{Change, Effect, essentials, hide_secrets, merged},
    inventory,
    observed::catch,
    outcome::{Reason, Verdict},
    reference::name_of,
    run::Run,
    target::Object,
    wanted::WantedStage,
};

pub(super) struct Preview<'a> {
    run: &'a Run<'a>,
    stages: Option<Vec<WantedStage<'a>>>,
}

impl<'a> Preview<'a> {
    pub(super) fn new(run: &'a Run<'a>) -> Self {
        Self { run, stages: None }
    }

    pub(super) fn next(
        &mut self,
        cx: &mut Context<'_>,
        progress: &mut Progress,
    ) -> Planned<Standing> {
        let stages = match &mut self.stages {
            Some(stages) => stages,
            none => match accept(cx, self.run, progress)? {
                Ok((stages, _)) => none.insert(stages),
                Err(why) => return Ok(Standing::new(Reason::Invalid, Verdict::Failed(why))),
            },
        };
        let mut writes = writes::list(cx, stages, progress)?;
        writes.retain(|own| own.what.is_due() || !own.what.is_job());
        let pruned = pruned(cx, &writes, progress)?;
        let mut changes = vec![None; writes.len()];
        each(&mut (0..writes.len()).collect(), |&index| {
            changes[index] = change(cx, &writes, index)?;
            Ok(())
        })?;
        cx.notes.changes = changes.into_iter().flatten().chain(pruned).collect();
        Ok(Standing::new(Reason::Ready, Verdict::Done))
    }
}

fn change(cx: &Context<'_>, writes: &[Write<'_>], index: usize) -> Planned<Option<Change>> {
    let write = &writes[index];
    let tried = catch(trial::attempt(cx, write))?;
    let object = write
        .what
        .object()
        .map_or_else(|| write.step.id.clone(), ObjectWrite::name);
    let effect = match (&write.what, tried) {
        (What::Unreadable(..), Err(failure)) => Some(Effect::Refuse(failure.message)),
        (_, Err(failure)) if !writes::is_curable(writes, index, &failure) => {
            let message = failure.message.strip_prefix(&format!("{object}: "));
            Some(Effect::Refuse(message.unwrap_or(&failure.message).into()))
        }
        (What::Object(own), tried) => {
            let untried = || own.cached.clone().map_or(Trial::Create, Trial::Unknown);
            effect(cx, own, tried.unwrap_or_else(|_| untried()))
        }
        (What::Job(job), _) => Some(Effect::Run(job.hash.clone())),
        _ => None,
    };
    Ok(effect.map(|effect| Change { object, effect }))
}

fn effect(cx: &Context<'_>, write: &ObjectWrite<'_>, trial: Trial) -> Option<Effect> {
    let wanted = write.wanted;
    let estimate = |live: &Object| {
        let before = essentials(live, cx.marks);
        let after = merged(&before, wanted.manifest());
        hide_secrets(before, after)
    };
    Some(match trial {
        Trial::Update(live) => {
            let tried = cx
                .observed
                .of(write.target.as_ref().ok()?)?
                .tried
                .as_ref()?;
            let [before, after] = [&live, tried].map(|own| essentials(own, cx.marks));
            if before == after || wanted.is_job() {
                return (!cx.owns(&live)).then_some(Effect::Adopt);
            }
            let (before, after) = hide_secrets(before, after);
            Effect::Update(before, after)
        }
        _ if wanted.is_job() => Effect::Run(wanted.public_hash.clone()),
        Trial::Create => {
            Effect::Create(hide_secrets(Value::Null, Value::Object(wanted.manifest().0)).1)
        }
        Trial::Unknown(live) => {
            let (before, after) = estimate(&live);
            Effect::Estimate(before, after)
        }
        Trial::Recreate(live) => {
            let (before, after) = estimate(&live);
            Effect::Recreate(before, after)
        }
    })
}

fn pruned(cx: &Context<'_>, writes: &[Write<'_>], progress: &Progress) -> Planned<Vec<Change>> {
    let objects = writes
        .iter()
        .filter_map(|own| own.what.object()?.cached.as_ref());
    let in_use: HashSet<_> = objects.map(|own| own.uid()).collect();
    let retired = progress
        .record
        .retired
        .iter()
        .rev()
        .filter(|own| !keeps_its_log(cx.run, own));
    let mut left: Vec<_> = retired.flat_map(inventory::with_keep).collect();
    let mut changes = Vec::new();
    each(&mut left, |(reference, keep)| {
        let found = locate::stored(cx, reference).and_then(|target| {
            let Some(target) = target else {
                return Ok(None);
            };
            let live = cx.observed.cached(&target)?;
            Ok(live
                .filter(|live| cx.owns(live) && !in_use.contains(&live.uid()))
                .map(|_| target))
        });
        let (object, effect) = match catch(found)? {
            Ok(None) => return Ok(()),
            Ok(Some(target)) => (
                target.to_string(),
                if *keep { Effect::Keep } else { Effect::Prune },
            ),
            Err(failure) => (name_of(reference), Effect::Refuse(failure.message)),
        };
        changes.push(Change { object, effect });
        Ok(())
    })?;
    Ok(changes)
}
