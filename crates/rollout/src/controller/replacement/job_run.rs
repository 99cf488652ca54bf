//! Runs a Job on the node once, whatever it is for.

use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::ResourceExt;
use windlass_api::navarchos::JobRecord;
use windlass_conditions::Summary;
use windlass_health::{meta::controls, pod};
use windlass_jobs::JobProgress;

use super::{
    decision::{Action, Decision, Planned, reasons},
    observe::Observed,
};
use crate::{
    controller::jobs::{self, Role},
    objects::borrowed,
};

impl Observed<'_> {
    /// Starts the Job and waits for it. `ended` gets it at its end, with why it failed if it did.
    pub(super) fn run(
        &self,
        role: Role,
        record: &JobRecord,
        ended: impl FnOnce(&Job, Option<String>) -> Planned,
    ) -> Planned {
        let (key, [running, failed, overdue]) = (jobs::key(record), reasons(role));
        let job = match (self.job.as_deref(), role.spec(self.procedure())) {
            (Some(job), _) if jobs::is_ours(job, self.replacement, record) => job,
            _ if record.uid.is_some() => {
                return self.fail(
                    failed,
                    format!("Job {key} vanished before its result was seen"),
                );
            }
            (Some(_), _) => {
                return self.fail(failed, format!("the name {key} is taken by another Job"));
            }
            (None, Some(spec)) => {
                let job = jobs::build(self.replacement, spec, record);
                return Ok(Decision::Act(Action::StartJob(job.into())));
            }
            (None, None) => return self.go_past(role),
        };
        if record.uid.is_none() {
            let mut work = self.work.clone();
            if let Some(record) = role.record_mut(&mut work) {
                record.uid = job.uid();
            }
            let summary = Summary::waiting(running, format!("waiting for Job {key}"));
            return self.report(work, &summary, None);
        }
        match windlass_jobs::progress(job, borrowed(&self.pods)) {
            JobProgress::Running(trouble) => {
                let trouble = trouble.map(|trouble| format!(" ({trouble})"));
                self.wait(
                    running,
                    overdue,
                    &format!("Job {key}{}", trouble.unwrap_or_default()),
                )
            }
            JobProgress::Failed(why) => ended(job, Some(format!("Job {key} failed: {why}"))),
            JobProgress::Succeeded => ended(job, None),
        }
    }

    /// The exit codes other than 0 of the Job's containers.
    pub(super) fn exit_codes(&self, job: &Job) -> Vec<i32> {
        let pods = self.pods.iter().filter(|pod| controls(job, &***pod));
        pods.flat_map(|pod| worker_exit_codes(pod))
            .filter(|code| *code != 0)
            .collect()
    }
}

/// The kubelet kills sidecars once the work is done, so theirs mean nothing.
fn worker_exit_codes(pod: &Pod) -> impl Iterator<Item = i32> {
    let is_sidecar = |name: &str| {
        let mut containers = pod
            .spec
            .iter()
            .flat_map(|spec| spec.init_containers.iter().flatten());
        containers.any(|own| own.name == name && pod::is_sidecar(own))
    };
    let lists = pod
        .status
        .iter()
        .flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
    (lists.flatten().flatten())
        .filter(move |container| !is_sidecar(&container.name))
        .filter_map(|container| Some(container.state.as_ref()?.terminated.as_ref()?.exit_code))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_sidecars_exit_code_is_left_out() {
        let ended = |name: &str, code: i32| json!({ "name": name, "state": { "terminated": { "exitCode": code } } });
        let pod = from_value(json!({
            "spec": { "initContainers": [{ "name": "setup" }, { "name": "proxy", "restartPolicy": "Always" }] },
            "status": { "initContainerStatuses": [ended("setup", 0), ended("proxy", 143)], "containerStatuses": [ended("main", 10)] },
        }));
        assert!(worker_exit_codes(&pod.unwrap()).eq([0, 10]));
    }
}
