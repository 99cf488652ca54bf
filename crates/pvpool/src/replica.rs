use std::sync::Arc;

use k8s_openapi::{
    api::{
        batch::v1::Job,
        core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    },
    jiff::Timestamp,
};
use kube::ResourceExt;
use windlass_api::pvpool::Pool;
use windlass_conditions::shorten;
use windlass_health::meta;
use windlass_jobs::JobProgress;

use crate::{handover, lineage, marks};

const SUCCEEDED: &str = "Succeeded";
const FAILED: &str = "Failed: ";

/// One spare: a claim that a pool controls, and what belongs to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PoolReplica {
    /// The spare itself.
    pub claim: Arc<PersistentVolumeClaim>,
    /// The volume that the claim names.
    pub volume: Option<Arc<PersistentVolume>>,
    /// The Job that has the claim's name, whoever owns it.
    pub init_job: Option<Arc<Job>>,
    /// The pods of that Job, which may outlive it.
    pub init_pods: Vec<Arc<Pod>>,
    /// Whether a Checkout has made a claim for this spare's volume, and is about to take it.
    pub is_promised: bool,
    /// Whether its volume has a node affinity that no node matches.
    pub is_stranded: bool,
}

/// Where a spare is in its life.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplicaState {
    /// It is being provisioned or filled.
    Initializing,
    /// It can be checked out.
    Available,
    /// It is being handed over, and no longer counts.
    Promised,
    /// No node can mount it. It isn't served, and is replaced if that lasts five minutes.
    Stranded,
    /// It is of no more use, and is to be deleted.
    Stale(Staleness),
}

/// Why a spare is of no more use.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Staleness {
    /// The claim is being deleted.
    Terminating,
    /// Its volume is deleted, or is being deleted.
    Lost,
    /// Its volume went to another claim.
    Taken,
    /// Its init Job failed, for this reason.
    InitFailed(String),
    /// It was restored from a backup half filled, or onto another volume than the one that was filled.
    RestoredUnfilled,
}

/// How far the filling of a spare has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Init {
    NotStarted,
    /// With the trouble that its pod is in, if any.
    Running(Option<String>),
    /// The Job has ended, and only the Job says so.
    Unrecorded(Result<(), String>),
    Recorded(Result<(), String>),
}

impl PoolReplica {
    /// A spare of which only the claim is known. Set the other fields from what you observe.
    pub fn new(claim: impl Into<Arc<PersistentVolumeClaim>>) -> Self {
        Self {
            claim: claim.into(),
            volume: None,
            init_job: None,
            init_pods: Vec::new(),
            is_promised: false,
            is_stranded: false,
        }
    }

    /// Where the spare is in its life.
    pub fn state(&self) -> ReplicaState {
        if let Some(staleness) = self.staleness() {
            ReplicaState::Stale(staleness)
        } else if self.is_stranded {
            ReplicaState::Stranded
        } else if !(self.is_marked_available() && self.is_ready_to_serve()) {
            ReplicaState::Initializing
        } else if self.is_promised {
            ReplicaState::Promised
        } else {
            ReplicaState::Available
        }
    }

    /// Whether it can be checked out.
    pub fn is_available(&self) -> bool {
        self.state() == ReplicaState::Available
    }

    /// Whether it is of no more use.
    pub fn is_stale(&self) -> bool {
        self.staleness().is_some()
    }

    /// Orders spares from the oldest. Kubernetes records whole seconds, so the name breaks ties.
    pub fn age_order(&self) -> (Option<Timestamp>, &str) {
        (
            self.claim
                .metadata
                .creation_timestamp
                .as_ref()
                .map(|time| time.0),
            self.name(),
        )
    }

    pub(crate) fn name(&self) -> &str {
        self.claim.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn own_job(&self) -> Option<&Arc<Job>> {
        let is_own = |job: &&Arc<Job>| {
            job.owner_references()
                .iter()
                .any(|o| o.uid == meta::uid(&*self.claim))
        };
        self.init_job.as_ref().filter(is_own)
    }

    pub(crate) fn is_marked_available(&self) -> bool {
        marks::get(&*self.claim, marks::PHASE) == Some(marks::AVAILABLE)
    }

    pub(crate) fn is_bound(&self) -> bool {
        handover::phase(&self.claim) == handover::ClaimPhase::Bound
    }

    /// Its volume can be moved, and nothing of the init Job still has it.
    pub(crate) fn is_ready_to_serve(&self) -> bool {
        self.is_bound()
            && self
                .volume
                .as_ref()
                .is_some_and(|volume| handover::may_move(volume, &self.claim))
            && self.own_job().is_none()
            && self.init_pods.is_empty()
    }

    /// Whether this pool controls it. An owner reference to another namespace's UID is a forgery.
    pub(crate) fn is_of(&self, pool: &Pool) -> bool {
        meta::controls(pool, &*self.claim)
            && pool.metadata.namespace == self.claim.metadata.namespace
    }

    pub(crate) fn made_for(&self) -> Option<&str> {
        marks::get(&*self.claim, marks::MADE_FOR)
    }

    pub(crate) fn attempt(&self) -> u32 {
        marks::get(&*self.claim, marks::ATTEMPT)
            .and_then(|text| text.parse().ok())
            .unwrap_or(0)
    }

    /// Whether it was made from these templates. pvpool's spares don't say, and are trusted to be.
    pub(crate) fn is_of_revision(&self, revision: &str) -> bool {
        marks::get(&*self.claim, marks::REVISION).is_none_or(|own| own == revision)
    }

    pub(crate) fn init(&self) -> Init {
        match marks::get(&*self.claim, marks::INIT_RESULT) {
            Some(SUCCEEDED) => return Init::Recorded(Ok(())),
            Some(other) => return Init::Recorded(Err(other.trim_start_matches(FAILED).into())),
            None if self.is_marked_available() => return Init::Recorded(Ok(())),
            None => {}
        }
        let failed = |why: String| {
            Init::Unrecorded(Err(shorten(
                &format!("init Job {}: {why}", self.name()),
                2048,
            )
            .into()))
        };
        let Some(job) = self.own_job() else {
            return self.init_job.as_ref().map_or(Init::NotStarted, |_| {
                failed("another Job has that name".into())
            });
        };
        match windlass_jobs::progress(job, self.init_pods.iter().map(|pod| &**pod)) {
            JobProgress::Succeeded => Init::Unrecorded(Ok(())),
            JobProgress::Failed(why) => failed(why),
            JobProgress::Running(trouble) => Init::Running(trouble),
        }
    }

    /// A backup tool that has no copy of a disk gives the claim a new, empty one.
    fn has_its_filled_volume(&self) -> bool {
        let filled = marks::get(&*self.claim, marks::FILLED_VOLUME);
        filled.is_some() && filled == handover::volume_name(&self.claim)
    }

    /// Whether its volume is kept for it by name, as after a restore, and the binder has yet to act.
    pub(crate) fn awaits_rebinding(&self) -> bool {
        let is_kept = |volume: &PersistentVolume| {
            handover::holder(volume).is_none() && handover::belongs_to(volume, &self.claim)
        };
        handover::phase(&self.claim) == handover::ClaimPhase::Pending
            && self.volume.as_deref().is_some_and(is_kept)
    }

    fn staleness(&self) -> Option<Staleness> {
        // A volume without a claim's UID may be a view from before the binding: that proves nothing.
        let is_taken = |volume: &Arc<PersistentVolume>| {
            handover::holder(volume).is_some_and(|holder| holder != meta::uid(&*self.claim))
                || marks::get(&**volume, marks::COPY_FOR).is_some()
        };
        if meta::is_terminating(&*self.claim) {
            Some(Staleness::Terminating)
        } else if self.volume.as_ref().is_some_and(is_taken) {
            Some(Staleness::Taken)
        } else if handover::phase(&self.claim) == handover::ClaimPhase::Lost
            || self.volume.as_deref().is_some_and(meta::is_terminating)
        {
            Some(Staleness::Lost)
        } else if lineage::was_adopted(&self.claim) && !self.has_its_filled_volume() {
            Some(Staleness::RestoredUnfilled)
        } else if let Init::Unrecorded(Err(why)) | Init::Recorded(Err(why)) = self.init() {
            Some(Staleness::InitFailed(why))
        } else {
            None
        }
    }
}

pub(crate) fn is_filled(claim: &PersistentVolumeClaim) -> bool {
    marks::get(claim, marks::PHASE) == Some(marks::AVAILABLE)
        || marks::get(claim, marks::INIT_RESULT) == Some(SUCCEEDED)
}

/// Writes the end of the init Job on its spare.
pub(crate) fn record_result(claim: &mut PersistentVolumeClaim, result: &Result<(), String>) {
    match result {
        Ok(()) => marks::set(claim, marks::INIT_RESULT, SUCCEEDED),
        Err(why) => marks::set(claim, marks::INIT_RESULT, format!("{FAILED}{why}")),
    }
}
