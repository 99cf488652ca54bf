//! What the planner can decide for a node, and how a decision to report is put together.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{api::batch::v1::Job, jiff::Timestamp};
use windlass_api::navarchos::{NodeReplacementStatus, Phase, Procedure, Stage, Work};
use windlass_conditions::Summary;
use windlass_jobs::OneOff;
use windlass_runtime::time::{seconds_after, until};

use super::observe::Observed;
use crate::{
    controller::{cordon::UnverifiedJob, jobs::Role, report::status_saying},
    status::{Merge, ReplacementResult, WrittenOnce, on_the_wire},
};

pub(super) enum Decision {
    /// Change the cluster. The status already records the intent.
    Act(Action),
    /// Write the status, and look again after that long at the latest.
    Report {
        status: Box<NodeReplacementStatus>,
        recheck: Option<Duration>,
    },
}

pub(super) enum Action {
    Cordon,
    Label(String),
    StartJob(Box<OneOff>),
    DeleteJob(Arc<Job>),
    MarkJob(UnverifiedJob),
    Uncordon,
}

pub(super) type Planned = Result<Decision, WrittenOnce>;

/// The reasons of a node whose Job runs, has failed, and has taken too long.
pub(super) fn reasons(role: Role) -> [&'static str; 3] {
    match role {
        Role::BeforeDrain => ["Asking", "BeforeDrainFailed", "BeforeDrainTimedOut"],
        Role::AfterDrain => ["RunningJob", "JobFailed", "JobTimedOut"],
        Role::Verify => ["Testing", "VerifyFailed", "VerifyTimedOut"],
    }
}

impl Observed<'_> {
    pub(super) fn procedure(&self) -> &Procedure {
        &self.replacement.spec.procedure
    }

    /// When the present stage has taken too long.
    pub(super) fn deadline(&self) -> Timestamp {
        let procedure = self.procedure();
        let role = match self.work.stage {
            Stage::Rebooting | Stage::Verifying | Stage::Reopening => Some(Role::AfterDrain),
            stage => Role::at(stage),
        };
        let seconds = match (self.work.stage, role.and_then(|role| role.spec(procedure))) {
            (_, Some((_, timeout_seconds))) => timeout_seconds,
            (Stage::Drained, _) => procedure.drain.detach_timeout_seconds,
            (Stage::Recovering, _) => procedure.recovery.deadline_seconds,
            _ => procedure.drain.timeout_seconds,
        };
        seconds_after(self.work.since.0, seconds)
    }

    /// The record, with that stage beginning now.
    pub(super) fn at(&self, stage: Stage) -> Work {
        let mut work = self.work.clone();
        (work.stage, work.since) = (stage, on_the_wire(self.now));
        work
    }

    /// Waits for `what` until the stage's deadline, and then fails the node.
    pub(super) fn wait(&self, reason: &str, overdue: &str, what: &str) -> Planned {
        if self.now >= self.deadline() {
            return self.fail(overdue, format!("timed out waiting for {what}"));
        }
        let recheck = until(self.deadline(), self.now);
        self.report(
            self.work.clone(),
            &Summary::waiting(reason, format!("waiting for {what}")),
            Some(recheck),
        )
    }

    pub(super) fn fail(&self, reason: &str, message: String) -> Planned {
        let result = ReplacementResult {
            phase: Some(Phase::Failed),
            ..ReplacementResult::default()
        };
        let status = self
            .status(
                self.work.clone(),
                &result,
                &Summary::stalled(reason, message),
            )?
            .into();
        Ok(Decision::Report {
            status,
            recheck: None,
        })
    }

    pub(super) fn report(
        &self,
        work: Work,
        summary: &Summary,
        recheck: Option<Duration>,
    ) -> Planned {
        let status = self
            .status(work, &ReplacementResult::default(), summary)?
            .into();
        Ok(Decision::Report { status, recheck })
    }

    pub(super) fn status(
        &self,
        work: Work,
        result: &ReplacementResult,
        summary: &Summary,
    ) -> Result<NodeReplacementStatus, WrittenOnce> {
        let mut status = result.merge(
            &status_saying(self.replacement, summary, self.now),
            self.now,
        )?;
        status.work = Some(work);
        Ok(status)
    }
}

impl Decision {
    /// Whether it ends that stage, in whichever way.
    pub(super) fn leaves(&self, stage: Stage) -> bool {
        matches!(self, Self::Report { status, .. }
            if status.phase != Phase::InProgress || status.work.as_ref().is_some_and(|work| work.stage != stage))
    }
}

impl Action {
    /// The reason in the status, and what could not be done.
    pub(super) fn failure(&self) -> (&'static str, &'static str) {
        match self {
            Self::Cordon => ("ErrorCordoningNode", "cordon the node"),
            Self::Label(_) => ("ErrorLabelingNode", "label the node"),
            Self::StartJob(_) => ("ErrorCreatingJob", "create the Job"),
            Self::DeleteJob(_) => ("ErrorDeletingJob", "delete the last beforeDrain Job"),
            Self::MarkJob(_) => ("ErrorAnnotatingNode", "annotate the node"),
            Self::Uncordon => ("ErrorUncordoningNode", "uncordon the node"),
        }
    }
}
