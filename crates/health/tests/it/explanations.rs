use k8s_openapi::{
    api::{batch::v1::Job, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::Time,
};
use serde_json::json;
use windlass_health::{JobFailureCause, JobOutcome, explain_job, explain_pods};

use crate::{
    at, parse,
    recorded::{self, history, last},
};

fn failure_of(job: &Job) -> (JobFailureCause, String) {
    match JobOutcome::of(job) {
        JobOutcome::Failed(failure) => (failure.cause.clone(), failure.to_string()),
        other => panic!("{other:?}"),
    }
}

fn job_with(type_: &str, status: &str, reason: &str) -> Job {
    let condition = json!({"type": type_, "status": status, "reason": reason, "message": "rule 0"});
    let mut job = recorded::job("migrate");
    job.status = parse(json!({"succeeded": 1, "failed": 9, "conditions": [condition]}));
    job
}

/// A recorded pod, made a pod of the Job `migrate`.
fn attempt(recording: &str, name: &str, created: i64) -> Pod {
    let mut pod = last(recording);
    pod.metadata.name = Some(name.into());
    pod.metadata.creation_timestamp = Some(Time(at(created)));
    pod.metadata.owner_references = last("migrate").metadata.owner_references;
    pod
}

#[test]
fn only_the_final_conditions_end_a_job() {
    for (type_, status) in [
        ("FailureTarget", "True"),
        ("SuccessCriteriaMet", "True"),
        ("Failed", "False"),
        ("Complete", "False"),
    ] {
        assert_eq!(
            JobOutcome::of(&job_with(type_, status, "")),
            JobOutcome::Running
        );
    }
    assert_eq!(JobOutcome::of(&Job::default()), JobOutcome::Running);
    assert_eq!(
        JobOutcome::of(&job_with("Complete", "True", "")),
        JobOutcome::Succeeded
    );
}

#[test]
fn a_failure_names_its_cause() {
    assert_eq!(
        failure_of(&recorded::job("deadline")),
        (
            JobFailureCause::DeadlineExceeded { seconds: Some(10) },
            "the Job ran longer than its activeDeadlineSeconds of 10".into()
        )
    );
    assert_eq!(
        failure_of(&recorded::job("migrate")).1,
        "the Job failed and reached its backoffLimit of 0"
    );
    let failed = |reason| failure_of(&job_with("Failed", "True", reason)).1;
    assert_eq!(
        failed("PodFailurePolicy"),
        "the Job's podFailurePolicy failed it: rule 0"
    );
    assert_eq!(
        failed("MaxFailedIndexesExceeded"),
        "the Job has failed indexes"
    );
    assert_eq!(failed("Odd"), "the Job failed (Odd): rule 0");
}

#[test]
fn an_explanation_stays_the_same_through_every_recorded_state() {
    for (name, expected) in [
        (
            "crash-loop",
            "container app is in a crash loop, with exit code 3",
        ),
        (
            "init-loop",
            "container setup is in a crash loop, with exit code 7",
        ),
        ("failed-init", "container setup failed with exit code 7"),
        (
            "bad-image",
            "container app cannot pull image 127.0.0.1:1/missing:1",
        ),
        (
            "bad-command",
            "container app failed with exit code 128 (StartError)",
        ),
        (
            "config-error",
            "container app cannot be created: secret \"db\" not found",
        ),
        (
            "unschedulable",
            "the pod is unschedulable: 0/1 nodes are available: 1 Insufficient cpu",
        ),
    ] {
        for pod in history(name) {
            assert_eq!(
                explain_pods([&pod]).unwrap().to_string(),
                format!("pod {name}: {expected}")
            );
        }
    }
}

#[test]
fn a_failed_job_is_explained_by_its_newest_failure() {
    let mut pods = [
        attempt("failed-init", "a", 1),
        attempt("migrate", "b", 2),
        attempt("bad-image", "c", 3),
    ];
    for _ in 0..pods.len() {
        let explanation = explain_job(&recorded::job("migrate"), &pods).unwrap();
        assert_eq!(
            explanation.to_string(),
            "pod b: container app failed with exit code 42"
        );
        pods.rotate_left(1);
    }
}

#[test]
fn a_running_job_is_explained_by_the_pod_that_waits() {
    let running = job_with("Suspended", "False", "");
    let pods = [attempt("migrate", "a", 2), attempt("bad-image", "b", 1)];
    assert_eq!(explain_job(&running, &pods).unwrap().pod, "b");
    assert_eq!(explain_job(&running, &pods[..1]).unwrap().pod, "a");
    assert_eq!(explain_job(&running, &history("migrate")[..1]), None);
    assert_eq!(explain_job(&job_with("Complete", "True", ""), &pods), None);
}

#[test]
fn only_the_jobs_own_pods_count() {
    let mut pod = last("migrate");
    let mut namesake = recorded::job("migrate");
    namesake.metadata.uid = Some("another".into());
    assert_eq!(explain_job(&namesake, [&pod]), None);
    pod.metadata.owner_references.as_mut().unwrap()[0].controller = None;
    assert_eq!(explain_job(&recorded::job("migrate"), [&pod]), None);
}

#[test]
fn the_kill_at_a_deadline_is_not_blamed() {
    for pod in history("deadline") {
        assert_eq!(explain_job(&recorded::job("deadline"), [&pod]), None);
    }
}

#[test]
fn a_workload_is_explained_by_its_most_telling_pod() {
    let mut evicted = attempt("migrate", "a", 0);
    evicted.status.as_mut().unwrap().reason = Some("Evicted".into());
    let mut pods = vec![recorded::ready_pod(), last("sidecar"), last("running")];
    assert_eq!(explain_pods(&pods), None);
    for worse in [
        evicted,
        history("migrate").remove(0),
        last("failed-init"),
        last("unschedulable"),
    ] {
        let name = worse.metadata.name.clone().unwrap();
        pods.push(worse);
        assert_eq!(explain_pods(&pods).unwrap().pod, name);
    }
}

#[test]
fn a_containers_own_words_are_never_quoted() {
    for state in [
        json!({"terminated": {"exitCode": 1, "message": "password hunter2 refused"}}),
        json!({"waiting": {"reason": "CreateContainerError", "message": "bad env PASSWORD=hunter2"}}),
        json!({"waiting": {"reason": "RunContainerError", "message": "bad env PASSWORD=hunter2"}}),
    ] {
        let pod: Pod = parse(json!({
            "spec": {"containers": [{"name": "app"}]},
            "status": {"containerStatuses": [{"name": "app", "state": state}]},
        }));
        let explanation = explain_pods([&pod]).unwrap();
        assert!(explanation.problem.is_fault());
        assert!(!format!("{explanation} {explanation:?}").contains("hunter2"));
    }
}
