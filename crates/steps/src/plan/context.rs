//! What every decision reads, and the notes that it leaves for the outcome.

use std::{collections::HashMap, time::Duration};

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::{SignedDuration, Timestamp},
};
use kube::{ResourceExt, api::DynamicObject};
use windlass_api::steps::StepStatus;
use windlass_runtime::{
    Namespaces,
    time::{next_second, until},
};

use crate::{
    change::Change,
    content::pod_annotation,
    failure::Failure,
    marks::Marks,
    memory::{self, Memory, Work},
    observed::{Decided, Observed, Pending, catch},
    outcome::{Reason, StageOutcome, Verdict},
    resume::Lineage,
    run::Run,
    wanted::{Restart, WantedObject},
};

/// A value, or the actions to perform before asking again.
pub(crate) type Planned<T> = Result<T, Pending>;

/// What is the same for every run of one executor.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) marks: Marks,
    /// The namespaces that the executor can watch.
    pub(crate) namespaces: Namespaces,
    /// Where the witness of a cluster-scoped owner goes. `None` if owners have no witnesses.
    pub(crate) witness_namespace: Option<String>,
}

pub(super) struct Context<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) marks: &'a Marks,
    pub(super) namespaces: &'a Namespaces,
    pub(super) witness_namespace: Option<&'a str>,
    pub(super) lineage: &'a Lineage,
    pub(super) now: Timestamp,
    pub(super) observed: &'a Observed,
    pub(super) memory: &'a mut Memory,
    pub(super) notes: &'a mut Notes,
}

#[derive(Default)]
pub(super) struct Notes {
    pub(super) recheck_after: Option<Duration>,
    pub(super) warnings: Vec<String>,
    pub(super) stages: Vec<StageOutcome>,
    /// The first object that has stayed unready after it was ready, and why.
    pub(super) degraded: Option<String>,
    /// What a Task's Tasklet says of itself, once it is applied.
    pub(super) tasklet: Option<Standing>,
    pub(super) job_count: u32,
    /// Whether a source has changed since the last call.
    pub(super) has_new_manifests: bool,
    /// Where the steps stop, since a dry run was refused: the ID of a step, and the refusal.
    pub(super) barrier: Option<(String, Verdict)>,
    /// By the ID of each step that restarts others, the fingerprint of its objects as applied.
    pub(super) digests: HashMap<String, String>,
    /// What expressions have cost, and how many bytes sets have applied. Both are limited for each
    /// call, so that other owners get their turn.
    pub(super) cost: u64,
    pub(super) applied_bytes: usize,
    pub(super) changes: Vec<Change>,
}

/// The state of an owner.
#[derive(Clone)]
pub(super) struct Standing {
    pub(super) reason: Reason,
    pub(super) verdict: Verdict,
    /// What a ready owner has to say.
    pub(super) remark: Option<String>,
}

impl Standing {
    pub(super) fn new(reason: Reason, verdict: Verdict) -> Self {
        Self {
            reason,
            verdict,
            remark: None,
        }
    }
}

impl Context<'_> {
    pub(super) fn recheck(&mut self, after: Option<Duration>) {
        self.notes.recheck_after = self.notes.recheck_after.into_iter().chain(after).min();
    }

    /// Asks to be called again by then, and returns whether that time has come.
    pub(super) fn is_past(&mut self, deadline: Timestamp) -> bool {
        let left = Some(until(deadline, self.now)).filter(|left| !left.is_zero());
        self.recheck(left);
        left.is_none()
    }

    /// Starts the status's clock if it isn't running, and returns whether `limit` has passed on it.
    pub(super) fn has_waited(&mut self, status: &mut StepStatus, limit: SignedDuration) -> bool {
        let since = status
            .waiting_since
            .get_or_insert(Time(next_second(self.now)))
            .0;
        (since.checked_add(limit)).is_ok_and(|deadline| self.is_past(deadline))
    }

    /// Waits until the caller has stored the progress, since the next effect depends on it.
    pub(super) fn store_first(&mut self, what: &str) -> Verdict {
        self.recheck(Some(Duration::ZERO));
        Verdict::Waiting(what.into())
    }

    /// Decides on a copy of the status, which replaces it only once no action is pending. So a
    /// decision that is made again with more answers always starts from the same status.
    pub(super) fn update<T>(
        &mut self,
        status: &mut StepStatus,
        decide: impl FnOnce(&mut Self, &mut StepStatus) -> Planned<T>,
    ) -> Planned<T> {
        let (mut copy, warnings) = (status.clone(), self.notes.warnings.len());
        let decided = decide(self, &mut copy);
        match decided {
            Ok(_) => *status = copy,
            Err(_) => self.notes.warnings.truncate(warnings),
        }
        decided
    }

    /// Decides with backoff. Work that failed lately fails the same way again without a request,
    /// however often the owner is reconciled.
    pub(super) fn paced<T>(
        &mut self,
        work: Work,
        subject: &str,
        decide: impl FnOnce(&mut Self) -> Decided<T>,
    ) -> Planned<Result<T, Failure>> {
        self.paced_for(work, subject, None, decide)
    }

    /// The same, but a failure no longer counts once the object's UID is another.
    pub(super) fn paced_for<T>(
        &mut self,
        work: Work,
        subject: &str,
        uid: Option<String>,
        decide: impl FnOnce(&mut Self) -> Decided<T>,
    ) -> Planned<Result<T, Failure>> {
        let (key, now) = ((work, subject.to_owned()), self.now);
        if let Some(held) = self.memory.refusals.holding(&key, &uid, now).cloned() {
            self.recheck(held.retry_after(now));
            return Ok(Err(held.error));
        }
        let result = catch(decide(self))?;
        match &result {
            Ok(_) => self.memory.refusals.forget(&key),
            Err(failure) => {
                let (refusals, delays) = (&mut self.memory.refusals, memory::delays(failure.class));
                let delay = refusals.record(key, uid, failure.clone(), delays, now);
                self.recheck(delay);
            }
        }
        Ok(result)
    }

    /// Whether the object names the owner, as it is now or as it was before a restore.
    pub(super) fn owns(&self, object: &DynamicObject) -> bool {
        let owner = self.marks.owner_of(object);
        owner.is_some_and(|owner| self.lineage.includes(&owner))
    }

    /// Whether the object names the owner's present UID.
    pub(super) fn is_marked(&self, object: &DynamicObject) -> bool {
        let owner = self.marks.owner_of(object);
        owner.is_some_and(|owner| owner.uid == self.run.owner.uid)
    }

    /// Whether the object was last applied from this manifest.
    pub(super) fn has_content(&self, object: &DynamicObject, wanted: &WantedObject) -> bool {
        let is_restarted = || match &wanted.restart {
            Restart::On(digest) => self.restart_mark(object) == Some(digest.as_str()),
            Restart::Never | Restart::Unknown => true,
        };
        object.annotations().get(&self.marks.content_annotation) == Some(&wanted.hash)
            && is_restarted()
    }

    /// The annotation of a workload's pods whose change restarts them.
    pub(super) fn restart_mark<'o>(&self, workload: &'o DynamicObject) -> Option<&'o str> {
        let path = pod_annotation(&self.marks.restart_annotation);
        path.get(workload.data.as_object()?)?.as_str()
    }
}

/// Makes several decisions side by side, and drops from `open` those that are made.
pub(super) fn each<T>(open: &mut Vec<T>, mut decide: impl FnMut(&T) -> Planned<()>) -> Planned<()> {
    let (mut actions, mut shared) = (Vec::new(), Vec::new());
    open.retain(|item| {
        let Err(Pending(needed)) = decide(item) else {
            return false;
        };
        for action in needed {
            // Many decisions can need the same kind, or the owner confirmed.
            if !action.is_shared() {
                actions.push(action);
            } else if !shared.contains(&action) {
                shared.push(action);
            }
        }
        true
    });
    actions.append(&mut shared);
    if open.is_empty() {
        Ok(())
    } else {
        Err(Pending(actions))
    }
}
