use std::time::{Duration, Instant};

use k8s_openapi::api::{batch::v1::Job, core::v1::Pod, discovery::v1::EndpointSlice};
use kube::{
    ResourceExt as _,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::json;
use windlass_testkit::{PodBehavior, TestNamespace, Wait, wait_for, wait_for_list, wait_gone};

use crate::fixture::{cluster, container, is_ready, phase, pod, start_pod, waiting_reason};

type Symptom = fn(&Pod) -> bool;

async fn start_job(namespace: &TestNamespace, behavior: PodBehavior) {
    let template = pod("job", &behavior, json!({"restartPolicy": "Never"}));
    let template = json!({"metadata": template["metadata"], "spec": template["spec"]});
    let spec = json!({"backoffLimit": 0, "template": template});
    let job =
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": spec});
    namespace.apply(&job.to_string()).await.unwrap();
}

async fn job_ends(namespace: &TestNamespace, outcome: &str) {
    let ended = |job: &Job| {
        let mut conditions = job
            .status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.type_ == outcome)
    };
    wait_for(&namespace.api(), "job", ended).await.unwrap();
}

fn exit_code(pod: &Pod) -> Option<i32> {
    Some(
        container(pod)?
            .state
            .as_ref()?
            .terminated
            .as_ref()?
            .exit_code,
    )
}

#[tokio::test]
async fn a_pod_becomes_a_ready_endpoint_and_goes_when_deleted() {
    let namespace = cluster().await.namespace("serve").await;
    let spec = json!({"initContainers": [{"name": "init", "image": "busybox"}]});
    let pods = start_pod(&namespace, "web", PodBehavior::new(), spec).await;
    let service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}";
    namespace.apply(service).await.unwrap();

    let ready = wait_for(&pods, "web", is_ready).await.unwrap();
    let status = ready.status.clone().unwrap();
    assert_eq!(status.observed_generation, Some(1));
    assert!(
        status
            .conditions
            .unwrap()
            .iter()
            .all(|condition| condition.last_transition_time.is_some())
    );
    assert_eq!(
        status.init_container_statuses.unwrap()[0]
            .state
            .clone()
            .unwrap()
            .terminated
            .unwrap()
            .exit_code,
        0
    );
    let address = [status.pod_ip.unwrap()];
    let filled = |slices: &[EndpointSlice]| {
        serde_json::to_value(slices).unwrap()[0]["endpoints"][0]["addresses"] == json!(address)
    };
    wait_for_list(&namespace.api(), filled).await.unwrap();
    assert_eq!(
        pods.get("web").await.unwrap().resource_version(),
        ready.resource_version()
    );

    pods.delete("web", &DeleteParams::default()).await.unwrap();
    wait_gone(&pods, "web").await.unwrap();
}

#[tokio::test]
async fn a_job_succeeds_by_default() {
    let namespace = cluster().await.namespace("job").await;
    start_job(&namespace, PodBehavior::new()).await;
    job_ends(&namespace, "Complete").await;
}

#[tokio::test]
async fn a_held_job_ends_as_its_pod_is_told_to() {
    let namespace = cluster().await.namespace("held").await;
    start_job(&namespace, PodBehavior::new().run_forever()).await;
    let pods = namespace.api::<Pod>();
    let name = wait_for_list(&pods, |pods| pods.iter().any(is_ready))
        .await
        .unwrap()[0]
        .name_any();
    PodBehavior::new()
        .exit_code(3)
        .apply_to(&pods, &name)
        .await
        .unwrap();
    job_ends(&namespace, "Failed").await;
    assert_eq!(exit_code(&pods.get(&name).await.unwrap()), Some(3));
}

#[tokio::test]
async fn a_slow_pod_takes_its_time_to_start_run_and_stop() {
    let namespace = cluster().await.namespace("slow").await;
    let (second, began) = (Duration::from_secs(1), Instant::now());
    let behavior = PodBehavior::new().start_delay(second).run_time(second);
    let pods = start_pod(
        &namespace,
        "batch",
        behavior,
        json!({"restartPolicy": "Never"}),
    )
    .await;
    wait_for(&pods, "batch", |pod| phase(pod) == "Succeeded")
        .await
        .unwrap();
    assert!(began.elapsed() >= 2 * second);

    start_pod(
        &namespace,
        "server",
        PodBehavior::new().stop_delay(second),
        json!({}),
    )
    .await;
    wait_for(&pods, "server", is_ready).await.unwrap();
    let began = Instant::now();
    pods.delete("server", &DeleteParams::default())
        .await
        .unwrap();
    wait_gone(&pods, "server").await.unwrap();
    assert!(began.elapsed() >= second);
}

#[tokio::test]
async fn a_pod_fails_at_its_deadline() {
    let namespace = cluster().await.namespace("deadline").await;
    let pods = start_pod(
        &namespace,
        "late",
        PodBehavior::new(),
        json!({"activeDeadlineSeconds": 1}),
    )
    .await;
    let failed = wait_for(&pods, "late", |pod| phase(pod) == "Failed")
        .await
        .unwrap();
    assert_eq!(failed.status.unwrap().reason.unwrap(), "DeadlineExceeded");
}

#[tokio::test]
async fn a_broken_pod_shows_why_and_recovers_when_mended() {
    let namespace = cluster().await.namespace("broken").await;
    let cases: [(_, _, Symptom); 4] = [
        ("crashing", PodBehavior::new().crash_loop(), |pod| {
            waiting_reason(pod) == Some("CrashLoopBackOff")
                && container(pod).unwrap().restart_count > 0
        }),
        (
            "unpullable",
            PodBehavior::new().image_pull_failure(),
            |pod| {
                json!(pod)["status"]["initContainerStatuses"][0]["state"]["waiting"]["reason"]
                    == "ImagePullBackOff"
                    && phase(pod) == "Pending"
            },
        ),
        ("unready", PodBehavior::new().never_ready(), |pod| {
            phase(pod) == "Running"
        }),
        (
            "uninitialized",
            PodBehavior::new().init_exit_code(2),
            |pod| {
                waiting_reason(pod) == Some("PodInitializing")
                    && pod.status.clone().unwrap().init_container_statuses.unwrap()[0].restart_count
                        > 0
            },
        ),
    ];
    for (name, behavior, shows_it) in cases {
        let spec = json!({"initContainers": [{"name": "init", "image": "busybox"}]});
        let pods = start_pod(&namespace, name, behavior, spec).await;
        assert!(
            !is_ready(&wait_for(&pods, name, shows_it).await.unwrap()),
            "{name}"
        );
        PodBehavior::new().apply_to(&pods, name).await.unwrap();
        wait_for(&pods, name, is_ready).await.unwrap();
    }
}

#[tokio::test]
async fn a_stuck_pod_outstays_its_grace_period_until_released() {
    let namespace = cluster().await.namespace("stuck").await;
    let pods = start_pod(
        &namespace,
        "stuck",
        PodBehavior::new().stuck_terminating(),
        json!({}),
    )
    .await;
    wait_for(&pods, "stuck", is_ready).await.unwrap();
    pods.delete("stuck", &DeleteParams::default().grace_period(1))
        .await
        .unwrap();
    assert!(
        Wait::new()
            .within(Duration::from_secs(2))
            .gone(&pods, "stuck")
            .await
            .is_err()
    );
    PodBehavior::new().apply_to(&pods, "stuck").await.unwrap();
    wait_gone(&pods, "stuck").await.unwrap();
}

#[tokio::test]
async fn a_misspelt_annotation_keeps_the_pod_from_starting() {
    let namespace = cluster().await.namespace("misspelt").await;
    let mut pod = pod("typo", &PodBehavior::new(), json!({}));
    pod["metadata"]["annotations"] = json!({"windlass.dev/sim.exitcode": "1"});
    namespace.apply(&pod.to_string()).await.unwrap();
    let refused = |pod: &Pod| waiting_reason(pod) == Some("CreateContainerConfigError");
    let pod = wait_for(&namespace.api(), "typo", refused).await.unwrap();
    assert!(
        pod.status
            .unwrap()
            .message
            .unwrap()
            .contains("sim.exitcode")
    );
}

#[tokio::test]
async fn a_readiness_gate_is_honoured() {
    let namespace = cluster().await.namespace("gate").await;
    let spec = json!({"readinessGates": [{"conditionType": "example.com/open"}]});
    let pods = start_pod(&namespace, "gated", PodBehavior::new(), spec).await;
    assert!(!is_ready(
        &wait_for(&pods, "gated", |pod| phase(pod) == "Running")
            .await
            .unwrap()
    ));
    let open = json!({"status": {"conditions": [{"type": "example.com/open", "status": "True"}]}});
    pods.patch_status("gated", &PatchParams::default(), &Patch::Strategic(open))
        .await
        .unwrap();
    wait_for(&pods, "gated", is_ready).await.unwrap();
}
