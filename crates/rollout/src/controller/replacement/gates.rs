//! The stages of the Jobs `beforeDrain` and `verify`.

use k8s_openapi::api::batch::v1::Job;
use windlass_api::navarchos::{JobRecord, NodeReplacement, Phase, Stage};
use windlass_conditions::Summary;
use windlass_health::meta::is_terminating;
use windlass_runtime::time::seconds_after;

use super::{
    agents,
    decision::{Action, Decision, Planned, reasons},
    observe::Observed,
};
use crate::{
    controller::{
        cordon,
        jobs::{self, Role},
        report::{completed, status_saying},
    },
    hold::Hold,
    status::on_the_wire,
};

impl Observed<'_> {
    pub(super) fn ask(&self) -> Planned {
        let (role, work) = (Role::BeforeDrain, &self.work);
        match (&work.before_drain, &work.ask_again_at) {
            (Some(record), None) => self.run(role, record, |job, failure| match failure {
                None if self.is_paused => Ok(self.defer(record, 0)),
                None => self.go_past(role),
                Some(failure) => self.heed(job, record, failure),
            }),
            (earlier, _) => {
                // A node may be asked all night, so only its latest Job is kept.
                if let (Some(job), Some(record)) = (&self.job, earlier)
                    && jobs::is_ours(job, self.replacement, record)
                    && !is_terminating(&**job)
                {
                    return Ok(Decision::Act(Action::DeleteJob(job.clone())));
                }
                let run = earlier.as_ref().map(|record| &*record.name);
                match role.new_record(self.replacement, run) {
                    Some(record) => self.announce(role, record),
                    None => self.go_past(role),
                }
            }
        }
    }

    /// Reads the exit code of a `beforeDrain` Job that didn't succeed.
    fn heed(&self, job: &Job, record: &JobRecord, failure: String) -> Planned {
        let codes = self.exit_codes(job);
        let is = |wanted: u32| move |code: &i32| u32::try_from(*code) == Ok(wanted);
        if let Some(spec) = self
            .procedure()
            .before_drain
            .as_ref()
            .filter(|_| !codes.is_empty())
        {
            let (skips, waits) = (is(spec.skip_exit_code), is(spec.wait_exit_code));
            if codes.iter().all(skips) {
                return self.skip(record);
            } else if codes.iter().all(|code| skips(code) || waits(code)) {
                return Ok(self.defer(record, spec.retry_seconds));
            }
        }
        self.fail(reasons(Role::BeforeDrain)[1], failure)
    }

    fn skip(&self, record: &JobRecord) -> Planned {
        let message = format!(
            "beforeDrain Job {} said that the node needs no work",
            jobs::key(record)
        );
        let mut work = self.at(Stage::Verifying);
        work.skipped = true;
        // An earlier attempt has failed, perhaps after its reboot. Its checks and its cordon remain.
        if cordon::is_held_by(&self.node, self.replacement) {
            agents::note(&mut work, &self.node, &[]);
            return self.report(work, &Summary::waiting("Verifying", message), None);
        }
        let summary = Summary::ready(NodeReplacement::SKIPPED, message);
        let mut status = completed(self.replacement, &summary, self.now)?;
        work.stage = Stage::Asking;
        status.work = Some(work);
        Ok(Decision::Report {
            status: status.into(),
            recheck: None,
        })
    }

    /// Gives the slot back. The node's next turn is then subject to the window and to `paused`.
    fn defer(&self, record: &JobRecord, seconds: u32) -> Decision {
        let (mut work, again) = (
            self.work.clone(),
            on_the_wire(seconds_after(self.now, seconds)),
        );
        let hold = match seconds {
            0 => Hold::Paused,
            _ => Hold::Deferred(jobs::key(record).to_string(), again.0),
        };
        work.ask_again_at = Some(again);
        let mut status = status_saying(self.replacement, &hold.summary(), self.now);
        (status.phase, status.work) = (Phase::New, Some(work));
        Decision::Report {
            status: status.into(),
            recheck: None,
        }
    }

    pub(super) fn test(&self) -> Planned {
        let role = Role::Verify;
        let Some(record) = &self.work.verify else {
            return self.after_verification();
        };
        self.run(role, record, |_, failure| match failure {
            None => self.go_past(role),
            Some(failure) => self.fail(reasons(role)[1], failure),
        })
    }
}
