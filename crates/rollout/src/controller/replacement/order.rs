//! Which stage follows which.

use windlass_api::navarchos::{JobRecord, Procedure, Stage, Work};
use windlass_conditions::Summary;

use super::{
    decision::{Decision, Planned, reasons},
    observe::Observed,
};
use crate::{
    controller::{
        jobs::{self, Role},
        report::completed,
    },
    status::{Finding, ReplacementResult},
};

impl Observed<'_> {
    /// Records the Job's name, before it is created.
    pub(super) fn announce(&self, role: Role, record: JobRecord) -> Planned {
        let message = format!("waiting for Job {}", jobs::key(&record));
        let mut work = self.at(role.stage());
        *role.record_mut(&mut work) = Some(record);
        work.ask_again_at = None;
        // From here on, the record is of work that this very object does.
        work.restored &= role != Role::AfterDrain;
        self.report(work, &Summary::waiting(reasons(role)[0], message), None)
    }

    /// The step after a Job that has succeeded, or that the spec doesn't have.
    pub(super) fn go_past(&self, role: Role) -> Planned {
        match role {
            Role::BeforeDrain => self.begin_drain(),
            Role::AfterDrain => self.after_job(),
            Role::Verify => self.after_tests(),
        }
    }

    pub(super) fn begin_drain(&self) -> Planned {
        let summary = Summary::waiting("Draining", "cordoning the node");
        self.report(self.at(Stage::Draining), &summary, None)
    }

    pub(super) fn after_job(&self) -> Planned {
        if self.work.daemon_sets.is_empty() || self.procedure().recovery.disabled {
            return self.after_verification();
        }
        let summary = Summary::waiting("Verifying", "checking the node's DaemonSet pods");
        self.report(self.at(Stage::Verifying), &summary, None)
    }

    pub(super) fn after_verification(&self) -> Planned {
        match Role::Verify.new_record(self.replacement, None) {
            Some(record) => self.announce(Role::Verify, record),
            None => self.after_tests(),
        }
    }

    pub(super) fn after_tests(&self) -> Planned {
        if self.procedure().uncordon {
            self.report(
                self.at(Stage::Reopening),
                &Summary::waiting("Reopening", "reopening the node"),
                None,
            )
        } else {
            self.begin_recovery(false)
        }
    }

    pub(super) fn await_ready_node(&self) -> Planned {
        self.wait(
            "Reopening",
            "NodeNotReady",
            "the node to be Ready, before it is uncordoned",
        )
    }

    pub(super) fn begin_recovery(&self, reopened: bool) -> Planned {
        let mut work = self.at(Stage::Recovering);
        work.reopened = reopened;
        let Procedure {
            recovery, uncordon, ..
        } = self.procedure();
        if recovery.disabled && !uncordon && self.work.stage == Stage::Drained {
            return self.complete(work);
        }
        let cordoned =
            reopened.then(|| Finding::reason("NodeUncordoned").with_error("the node was reopened"));
        let result = ReplacementResult {
            cordoned,
            ..ReplacementResult::default()
        };
        let status = self
            .status(
                work,
                &result,
                &Summary::waiting("Recovering", "the work on the node is done"),
            )?
            .into();
        Ok(Decision::Report {
            status,
            recheck: None,
        })
    }

    pub(super) fn complete(&self, work: Work) -> Planned {
        let message = match (self.work.reopened, self.procedure().uncordon) {
            (true, _) if self.work.skipped => "the node needed no more work, and was reopened",
            (false, _) if self.work.skipped => "the node needed no more work, and stays cordoned",
            (true, _) => "the node was drained and reopened",
            (false, true) => {
                "the node is drained, and stays closed because someone else cordoned it"
            }
            (false, false) => "the node is drained, and stays cordoned",
        };
        let summary = Summary::ready("Completed", message);
        let mut status = Box::new(completed(self.replacement, &summary, self.now)?);
        status.work = Some(work);
        Ok(Decision::Report {
            status,
            recheck: None,
        })
    }
}
