//! The stages of `afterDrain`: the Job, and the reboot.

use k8s_openapi::api::{batch::v1::Job, core::v1::Node};
use windlass_api::navarchos::Stage;
use windlass_conditions::Summary;
use windlass_health::{JobOutcome, node};
use windlass_runtime::{Key, time::until};

use super::{
    decision::{Planned, reasons},
    observe::Observed,
};
use crate::controller::jobs::{self, Role};

const ROLE: Role = Role::AfterDrain;

impl Observed<'_> {
    /// Records the boot ID along with the Job's name, before the Job can change it.
    pub(super) fn announce_job(&self) -> Planned {
        let Some(mut record) = ROLE.new_record(self.replacement, None) else {
            return self.go_past(ROLE);
        };
        if self.is_paused {
            let message =
                "the node is drained, and its afterDrain Job waits while spec.paused is set";
            return self.report(
                self.work.clone(),
                &Summary::waiting("Paused", message),
                None,
            );
        }
        let reboots = self
            .procedure()
            .after_drain
            .as_ref()
            .is_some_and(|job| job.reboot);
        record.boot_id = reboots.then(|| boot_id(&self.node).into());
        self.announce(ROLE, record)
    }

    pub(super) fn run_job(&self) -> Planned {
        let Some(record) = &self.work.job else {
            return self.go_past(ROLE);
        };
        let key = jobs::key(record);
        // It may have run before the backup, so it is never started again.
        if self.work.restored && record.uid.is_none() && self.job.is_none() {
            return self.await_restored_job(&key);
        }
        self.run(ROLE, record, |job, failure| match failure {
            Some(failure) if record.boot_id.is_none() || !self.was_killed(job) => {
                self.fail(reasons(ROLE)[1], failure)
            }
            _ if record.boot_id.is_some() => {
                // `since` stays: the Job and the reboot share one time limit.
                let mut work = self.work.clone();
                work.stage = Stage::Rebooting;
                self.report(
                    work,
                    &Summary::waiting("Rebooting", format!("Job {key} has ended")),
                    None,
                )
            }
            _ => self.go_past(ROLE),
        })
    }

    fn await_restored_job(&self, key: &Key) -> Planned {
        if self.now < self.grace_end {
            let summary = Summary::waiting("Restoring", format!("Job {key} is yet to be restored"));
            return self.report(
                self.work.clone(),
                &summary,
                Some(until(self.grace_end, self.now)),
            );
        }
        let lost =
            format!("Job {key} hadn't ended at the time of the backup, and its result is unknown");
        if self.now >= self.deadline() {
            return self.fail(reasons(ROLE)[1], lost);
        }
        let message =
            format!("{lost}. Check the node, and delete this NodeReplacement to run the Job again");
        let recheck = until(self.deadline(), self.now);
        self.report(
            self.work.clone(),
            &Summary::stalled("JobNotRestored", message),
            Some(recheck),
        )
    }

    /// Whether the Job's failure may be the reboot's doing: no container gave up by itself.
    fn was_killed(&self, job: &Job) -> bool {
        // Above 128 is a signal, or 255 for a container that the runtime lost. 128 never started.
        JobOutcome::of(job).is_terminal()
            && !self
                .exit_codes(job)
                .iter()
                .any(|code| (1..=128).contains(code))
    }

    pub(super) fn await_reboot(&self) -> Planned {
        let before = self
            .work
            .job
            .as_ref()
            .and_then(|record| record.boot_id.as_deref());
        // Ready alone proves nothing: a node that is going down shows it for most of a minute.
        if before == Some(boot_id(&self.node)) {
            self.wait(
                "Rebooting",
                "RebootTimedOut",
                "the node to report a new boot ID",
            )
        } else if !node::is_ready(&self.node) {
            self.wait(
                "Rebooting",
                "RebootTimedOut",
                "the node to be Ready after its reboot",
            )
        } else {
            self.after_job()
        }
    }
}

fn boot_id(node: &Node) -> &str {
    let info = node
        .status
        .as_ref()
        .and_then(|status| status.node_info.as_ref());
    info.map_or("", |info| &info.boot_id)
}
