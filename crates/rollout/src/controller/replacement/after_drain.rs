//! The stages of `afterDrain`: the Job, and the reboot.

use k8s_openapi::api::{batch::v1::Job, core::v1::Node};
use kube::ResourceExt;
use windlass_api::navarchos::{AfterDrain, JobRecord, Stage};
use windlass_conditions::Summary;
use windlass_health::{
    JobOutcome,
    meta::{controls, uid},
    node,
};
use windlass_jobs::JobProgress;
use windlass_runtime::Key;

use super::{
    observe::Observed,
    plan::{Action, Planned, Step},
};
use crate::{
    controller::{jobs, time::until},
    objects::borrowed,
};

const FAILED: &str = "JobFailed";

impl Observed<'_> {
    /// Records the Job's name and the boot ID, before the Job can change either.
    pub(super) fn announce_job(&self, after_drain: &AfterDrain) -> Planned {
        let record = JobRecord::builder()
            .namespace(
                after_drain
                    .job_template
                    .metadata
                    .namespace
                    .clone()
                    .unwrap_or_default(),
            )
            .name(windlass_jobs::name(
                &format!("after-drain-{}", self.node.name_any()),
                &[uid(self.replacement)],
            ))
            .maybe_boot_id(after_drain.reboot.then(|| boot_id(&self.node)))
            .build();
        let summary = Summary::waiting(
            "RunningJob",
            format!("waiting for Job {}", jobs::key(&record)),
        );
        let mut work = self.at(Stage::RunningJob);
        work.job = Some(record);
        // From here on, the record is of work that this very object does.
        work.restored = false;
        self.report(work, &summary, None)
    }

    pub(super) fn run_job(&self) -> Planned {
        let Some(record) = &self.work.job else {
            return self.after_job();
        };
        let key = jobs::key(record);
        let job = match (self.job.as_deref(), &self.procedure().after_drain) {
            (Some(job), _) if jobs::is_ours(job, self.replacement, record) => job,
            _ if record.uid.is_some() => {
                return self.fail(
                    FAILED,
                    format!("Job {key} vanished before its result was seen"),
                );
            }
            (Some(_), _) => {
                return self.fail(FAILED, format!("the name {key} is taken by another Job"));
            }
            // It may have run before the backup, so it is never started again.
            (None, _) if self.work.restored => return self.await_restored_job(&key),
            (None, Some(after_drain)) => {
                return Ok(Step::Act(Action::StartJob(
                    jobs::build(self.replacement, after_drain, record).into(),
                )));
            }
            (None, None) => return self.after_job(),
        };
        let mut work = self.work.clone();
        if let Some(unrecorded) = work.job.as_mut().filter(|record| record.uid.is_none()) {
            unrecorded.uid = job.uid();
            return self.report(
                work,
                &Summary::waiting("RunningJob", format!("waiting for Job {key}")),
                None,
            );
        }
        match windlass_jobs::progress(job, borrowed(&self.pods)) {
            JobProgress::Running(trouble) => {
                let trouble = trouble
                    .map(|trouble| format!(" ({trouble})"))
                    .unwrap_or_default();
                self.wait("RunningJob", "JobTimedOut", &format!("Job {key}{trouble}"))
            }
            JobProgress::Failed(why) if record.boot_id.is_none() || !self.was_killed(job) => {
                self.fail(FAILED, format!("Job {key} failed: {why}"))
            }
            _ if record.boot_id.is_some() => {
                // `since` stays: the Job and the reboot share one time limit.
                work.stage = Stage::Rebooting;
                self.report(
                    work,
                    &Summary::waiting("Rebooting", format!("Job {key} has ended")),
                    None,
                )
            }
            _ => self.after_job(),
        }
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
            return self.fail(FAILED, lost);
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
        let pods = self.pods.iter().filter(|pod| controls(job, &***pod));
        let mut exit_codes = pods
            .filter_map(|pod| pod.status.as_ref())
            .flat_map(|status| {
                status
                    .init_container_statuses
                    .iter()
                    .chain(&status.container_statuses)
                    .flatten()
            })
            .filter_map(|container| Some(container.state.as_ref()?.terminated.as_ref()?.exit_code));
        // Above 128 is a signal, or 255 for a container that the runtime lost. 128 never started.
        JobOutcome::of(job).is_terminal() && !exit_codes.any(|code| (1..=128).contains(&code))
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
