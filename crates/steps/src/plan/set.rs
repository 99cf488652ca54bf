//! A step of many objects. Each is handled as a step's one object is, with a status that is kept in
//! memory. The stored status has only the inventory and a summary.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use kube::ResourceExt;
use serde_json::{Value, json};
use windlass_api::{
    fingerprint,
    steps::{ObjectGroup, ObjectState, StepStatus},
};
use windlass_manifests::Tier;

use super::{
    context::{Context, Planned, each},
    locate,
    object::{self, is_sent},
    readiness::record,
    restart, sources,
};
use crate::{
    cached::fields_hash,
    inventory::{self, PARTLY_APPLIED},
    observed::catch,
    outcome::Verdict,
    reference::{has_state, name_of},
    target::Object,
    wanted::{WantedObject, WantedSet, WantedStep},
};

/// How much is sent side by side, and how much in one call. Decoded, it takes ten times the memory.
const WINDOW_BYTES: usize = 2 << 20;
const CALL_BYTES: usize = 8 << 20;

/// How many of these weights are sent together.
pub(super) fn window(weights: impl Iterator<Item = usize>) -> usize {
    let mut total = 0;
    let fits = |weight: &usize| {
        total += weight;
        total - weight < WINDOW_BYTES
    };
    weights.take_while(fits).count()
}

/// The steps that a set has for its Jobs, and their statuses.
pub(super) type Jobs<'a> = (&'a [WantedStep<'a>], &'a mut [StepStatus]);

/// How far one call has come in a set. Its lists have the Jobs after the other workloads.
#[derive(Default)]
pub(super) struct SetRun {
    statuses: Vec<StepStatus>,
    /// Of the objects that are reached.
    verdicts: Vec<Verdict>,
    /// The positions of those that wait for an answer.
    open: Vec<usize>,
}

impl SetRun {
    pub(super) fn ensure(
        &mut self,
        cx: &mut Context<'_>,
        (step, set): (&WantedStep<'_>, &WantedSet),
        status: &mut StepStatus,
        (job_steps, job_statuses): Jobs<'_>,
    ) -> Planned<Verdict> {
        if self.statuses.is_empty() && sources::are_outdated(cx, &set.sources) {
            return Ok(cx.store_first("reading the manifests again"));
        }
        if let Some(failure) = &set.failure {
            return Ok(record(status, Err(failure.clone())));
        }
        let first_job = set
            .members
            .partition_point(|own| own.tier <= Tier::Workloads);
        let jobs = first_job..first_job + set.jobs;
        let mut objects: Vec<_> = set.members.iter().collect();
        objects.splice(
            first_job..first_job,
            job_steps.iter().filter_map(WantedStep::object),
        );
        if self.statuses.is_empty() {
            self.statuses = recall(cx, &set.members, status)?;
            self.statuses
                .splice(first_job..first_job, job_statuses.iter().cloned());
        }
        while !self.open.is_empty() || self.open_window(cx, step, &objects) {
            each(&mut self.open, |&index| {
                let wanted = restart::resolve(cx, step, objects[index]);
                let decide =
                    |cx: &mut Context<'_>, status: &mut _| object::ensure(cx, &wanted, status);
                self.verdicts[index] = cx.update(&mut self.statuses[index], decide)?;
                Ok(())
            })?;
        }
        self.keep_jobs(jobs.clone(), job_statuses);
        let members: Vec<_> = (self.statuses[..jobs.start].iter())
            .chain(&self.statuses[jobs.end..])
            .collect();
        remember(cx, &set.members, &members, status);
        let verdict = self.summarize(&objects, status);
        if step.is_trigger {
            cx.notes.digests.remove(&step.id);
            if is_sent(status, None) {
                let digest = restart::digest(objects.iter().copied().zip(&self.statuses));
                cx.notes.digests.insert(step.id.clone(), digest);
            }
        }
        Ok(verdict)
    }

    /// Opens the next objects of one tier, unless all are reached or something holds them back.
    fn open_window(
        &mut self,
        cx: &mut Context<'_>,
        step: &WantedStep<'_>,
        objects: &[&WantedObject],
    ) -> bool {
        let (reached, rest) = objects.split_at(self.verdicts.len());
        let Some(tier) = rest.first().map(|next| next.tier) else {
            return false;
        };
        let reached = || reached.iter().copied().zip(&self.statuses);
        let mut earlier = reached()
            .zip(&self.verdicts)
            .filter(|((own, _), _)| own.tier < tier);
        if earlier.any(|((object, status), verdict)| holds_back(object, status, verdict)) {
            return false;
        }
        if cx.notes.applied_bytes > CALL_BYTES {
            cx.recheck(Some(Duration::ZERO));
            return false;
        }
        if tier >= Tier::Workloads && step.restart_on.contains(&step.id) {
            let settings =
                reached().filter(|(own, _)| own.is("", "ConfigMap") || own.is("", "Secret"));
            cx.notes
                .digests
                .insert(step.id.clone(), restart::digest(settings));
        }
        let start = self.verdicts.len();
        let end = start
            + window(
                rest.iter()
                    .take_while(|own| own.tier == tier)
                    .map(|own| own.weight()),
            );
        self.verdicts.resize(end, Verdict::Done);
        self.open = (start..end).collect();
        true
    }

    /// A Job's status is stored whole, since it must run only once.
    fn keep_jobs(&self, jobs: Range<usize>, stored: &mut [StepStatus]) {
        for (index, stored) in jobs.zip(stored) {
            stored.clone_from(&self.statuses[index]);
            if let Some(verdict) = self.verdicts.get(index) {
                stored.state = verdict.step_state();
            }
        }
    }

    fn summarize(&self, objects: &[&WantedObject], status: &mut StepStatus) -> Verdict {
        let named = |index: usize, why: &str| {
            let name = self.statuses[index]
                .object_ref
                .as_ref()
                .map(name_of)
                .unwrap_or_default();
            if why.contains(&name) {
                why.to_owned()
            } else {
                format!("{name}: {why}")
            }
        };
        let verdicts = || self.verdicts.iter().enumerate();
        let ready = verdicts().filter(|(_, own)| **own == Verdict::Done).count();
        let count = format!("{ready} of {} objects are ready", objects.len());
        let failed = verdicts().find(|(_, own)| matches!(own, Verdict::Failed(_)));
        // What isn't applied yet may be the cause of what isn't ready.
        let is_applied =
            |index: usize| is_sent(&self.statuses[index], Some(&objects[index].public_hash));
        let unapplied =
            verdicts().find(|(index, own)| **own != Verdict::Done && !is_applied(*index));
        let unready = verdicts().find(|(_, own)| **own != Verdict::Done);
        let is_all_sent = self.verdicts.len() == objects.len() && unapplied.is_none();
        let verdict = match failed.or(unapplied).or(unready) {
            Some((index, Verdict::Failed(why))) => Verdict::Failed(named(index, why)),
            Some((index, why)) if objects.len() == 1 => Verdict::Waiting(named(index, why.text())),
            Some((index, why)) => {
                Verdict::Waiting(format!("{} ({count})", named(index, why.text())))
            }
            None if is_all_sent => Verdict::Done,
            None => Verdict::Waiting(count),
        };
        let mut reasons = self.statuses.iter().map(|own| own.object_reason.as_str());
        let (state, reason) = match &verdict {
            Verdict::Done => (
                ObjectState::Complete,
                reasons.find(|own| !own.is_empty()).unwrap_or(""),
            ),
            Verdict::Waiting(why) if !is_all_sent => (ObjectState::NotCreated, why.as_str()),
            other => (other.object_state(), other.text()),
        };
        (status.object_state, status.object_reason) = (state, reason.into());
        status.guessed = self.statuses.iter().any(|own| own.guessed);
        verdict
    }
}

/// Whether the objects of later tiers wait for this one.
fn holds_back(object: &WantedObject, status: &StepStatus, verdict: &Verdict) -> bool {
    match object.tier {
        Tier::Definitions => *verdict != Verdict::Done,
        Tier::Rules | Tier::Inputs => !is_sent(status, Some(&object.public_hash)),
        // A Job is created one reconcile later. A webhook applied meanwhile isn't serving yet, and could refuse its pod.
        _ => object.is_job() && status.object_state == ObjectState::NotCreated,
    }
}

/// The members' statuses: from the memory, or else from what the stored summary and the watches show.
fn recall(
    cx: &mut Context<'_>,
    members: &[WantedObject],
    stored: &StepStatus,
) -> Planned<Vec<StepStatus>> {
    let groups = || inventory::groups(members).zip(&stored.inventory);
    let is_forgotten = |(members, group): &(&[WantedObject], &ObjectGroup)| {
        !group.fields_hash.is_empty()
            && members
                .iter()
                .any(|own| !cx.memory.members.contains_key(&own.id))
    };
    let forgotten: Vec<_> = groups().filter(is_forgotten).collect();
    let mut unseen: Vec<_> = forgotten.iter().flat_map(|(members, _)| *members).collect();
    each(&mut unseen, |member| cached(cx, member).map(drop))?;
    for (members, group) in forgotten {
        let cached: Vec<_> = members
            .iter()
            .map(|own| cached(cx, own))
            .collect::<Result<_, _>>()?;
        let hashes = cached
            .iter()
            .map(|own| own.as_deref().and_then(fields_hash).unwrap_or_default());
        let is_undisturbed = hash_of_group(members, hashes) == group.fields_hash;
        for (member, cached) in members.iter().zip(&cached) {
            if let Some(cached) = cached
                .as_ref()
                .filter(|own| cx.owns(own) || is_sent(stored, None))
            {
                let status = rebuilt(member, cached, is_undisturbed, stored);
                cx.memory.members.entry(member.id.clone()).or_insert(status);
            }
        }
    }

    let mut statuses = Vec::with_capacity(members.len());
    for (members, group) in groups() {
        for member in members {
            let mut status = cx
                .memory
                .members
                .get(&member.id)
                .cloned()
                .unwrap_or_default();
            status.object_ref.get_or_insert_with(|| member.intent());
            // What must be stored before its effect comes only from the stored status.
            let carried = stored
                .recreating
                .as_ref()
                .and_then(|all| all.get(&member.id));
            status.recreating = carried.and_then(|json| serde_json::from_str(json).ok());
            status.job_spec_hash.clone_from(&stored.job_spec_hash);
            let is_shared = member.policy.keep || !member.ignored.is_empty();
            status.awaits_restore = stored.awaits_restore
                && !group.fields_hash.is_empty()
                && has_state(&member.gvk.group, &member.gvk.kind, is_shared);
            statuses.push(status);
        }
    }
    Ok(statuses)
}

fn cached(cx: &Context<'_>, member: &WantedObject) -> Planned<Option<Object>> {
    let cached = locate::wanted(cx, member).and_then(|target| cx.observed.cached(&target));
    Ok(catch(cached)?.ok().flatten())
}

/// Without `is_undisturbed`, it lacks the fingerprint of its fields, and so is applied again.
fn rebuilt(
    member: &WantedObject,
    cached: &Object,
    is_undisturbed: bool,
    stored: &StepStatus,
) -> StepStatus {
    let (mut status, mut reference) = (StepStatus::default(), member.intent());
    (reference.namespace, reference.uid) = (cached.namespace(), cached.uid());
    if is_undisturbed {
        status.object_fields_hash = fields_hash(cached).unwrap_or_default().into();
    }
    status.object_state = ObjectState::Created;
    if stored.object_state == ObjectState::Complete {
        status.object_state = ObjectState::Complete;
        if stored
            .object_reason
            .starts_with(&format!("{}: ", name_of(&reference)))
        {
            status.object_reason.clone_from(&stored.object_reason);
        }
    }
    status.object_ref = Some(reference);
    status
}

/// Keeps the members' statuses in the memory, and what must outlast it in the step's status.
fn remember(
    cx: &mut Context<'_>,
    members: &[WantedObject],
    statuses: &[&StepStatus],
    stored: &mut StepStatus,
) {
    let mut rest = statuses;
    for (members, group) in inventory::groups(members).zip(&mut stored.inventory) {
        let own;
        (own, rest) = rest.split_at(members.len());
        let hashes = || own.iter().map(|status| status.object_fields_hash.as_str());
        if hashes().all(|hash| !hash.is_empty()) {
            group.fields_hash = hash_of_group(members, hashes());
        } else if group.fields_hash.is_empty() && hashes().any(|hash| !hash.is_empty()) {
            group.fields_hash = PARTLY_APPLIED.into();
        }
    }
    let pairs = || members.iter().zip(statuses);
    let recreating = pairs().filter_map(|(own, status)| {
        Some((
            own.id.clone(),
            json!(status.recreating.as_ref()?).to_string(),
        ))
    });
    stored.recreating = Some(recreating.collect()).filter(|all: &BTreeMap<_, _>| !all.is_empty());
    stored.awaits_restore = statuses.iter().any(|status| status.awaits_restore);
    if statuses
        .iter()
        .any(|status| status.job_spec_hash.is_empty())
    {
        stored.job_spec_hash.clear();
    }
    cx.memory
        .members
        .extend(pairs().map(|(own, status)| (own.id.clone(), (*status).clone())));
}

fn hash_of_group<'a>(members: &'a [WantedObject], hashes: impl Iterator<Item = &'a str>) -> String {
    let parts = members
        .iter()
        .zip(hashes)
        .flat_map(|(own, hash)| [own.name.as_str(), hash]);
    fingerprint(parts.collect::<Value>())[..16].into()
}
