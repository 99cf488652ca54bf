use k8s_openapi::api::core::v1::{Node, Pod};
use proptest::prelude::*;
use serde_json::{Value, json};
use windlass_health::allocation::{
    ClientStatus::{self, Complete, Failed, Lost, Pending, Running, Unknown},
    DeploymentStatus, State, TaskPhase, TaskState,
};

use crate::{
    at, parse,
    recorded::{history, last, ready_pod},
};

fn statuses(name: &str) -> Vec<ClientStatus> {
    history(name)
        .iter()
        .map(|pod| State::of(pod).client_status)
        .collect()
}

#[test]
fn recorded_lives() {
    assert_eq!(statuses("running"), [Pending, Running, Running, Failed]);
    assert_eq!(statuses("migrate"), [Pending, Failed, Failed]);
    assert_eq!(statuses("failed-init"), [Failed, Failed]);
    assert_eq!(statuses("unschedulable"), [Pending]);
}

#[test]
fn a_container_that_will_restart_is_not_dead() {
    assert_eq!(statuses("crash-loop"), [Pending; 5]);
    assert_eq!(statuses("init-loop"), [Pending; 3]);
}

#[test]
fn a_sidecars_exit_at_shutdown_is_no_failure() {
    assert_eq!(
        statuses("sidecar"),
        [Running, Running, Running, Complete, Complete]
    );
    let proxy = &State::of(&last("sidecar")).task_states["proxy"];
    assert_eq!(
        (proxy.failed, proxy.last_exit.as_ref().unwrap().code),
        (false, 137)
    );
}

#[test]
fn a_sidecar_that_exits_early_is_restarted() {
    let mut pod = history("sidecar").remove(1);
    pod.status.as_mut().unwrap().init_container_statuses =
        last("sidecar").status.unwrap().init_container_statuses;
    let state = State::of(&pod);
    assert_eq!(
        (state.client_status, state.task_states["proxy"].state),
        (Running, TaskPhase::Pending)
    );
}

#[test]
fn restart_policies_and_rules_decide_what_an_exit_means() {
    let after_exit = |policy: &str, container: &Value, code: i32| {
        let pod: Pod = parse(json!({
            "spec": {"restartPolicy": policy, "containers": [container]},
            "status": {"containerStatuses": [{"name": "app", "state": {"terminated": {"exitCode": code}}}]},
        }));
        State::of(&pod).client_status
    };
    let plain = json!({"name": "app"});
    assert_eq!(after_exit("Always", &plain, 0), Pending);
    assert_eq!(after_exit("OnFailure", &plain, 0), Complete);
    assert_eq!(after_exit("OnFailure", &plain, 1), Pending);
    assert_eq!(after_exit("Never", &plain, 1), Failed);
    let ruled = json!({"name": "app", "restartPolicy": "Never", "restartPolicyRules": [
        {"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}},
    ]});
    assert_eq!(after_exit("Always", &ruled, 42), Pending);
    assert_eq!(after_exit("Always", &ruled, 1), Failed);
}

#[test]
fn a_pod_refused_by_its_node_has_failed_without_running() {
    let state = State::of(&parse(json!({
        "spec": {"containers": [{"name": "app"}]},
        "status": {"phase": "Failed", "reason": "OutOfcpu", "message": "Node didn't have enough resource"},
    })));
    assert_eq!(state.client_status, Failed);
    assert_eq!(
        state.client_description,
        "the pod failed (OutOfcpu): Node didn't have enough resource"
    );
}

proptest! {
    #[test]
    fn the_status_is_the_first_match(tasks in prop::collection::vec((0..3usize, any::<bool>()), 0..5)) {
        let tasks: Vec<TaskState> = tasks
            .into_iter()
            .map(|(state, failed)| (["pending", "running", "dead"][state], failed))
            .map(|(state, failed)| parse(json!({"state": state, "failed": failed})))
            .collect();
        let any = |phase| tasks.iter().any(|task| task.state == phase);
        let rules = [
            (tasks.iter().any(|task| task.state == TaskPhase::Dead && task.failed), Failed),
            (any(TaskPhase::Running), Running),
            (any(TaskPhase::Pending), Pending),
        ];
        let expected = rules.into_iter().find(|rule| rule.0).map_or(Complete, |rule| rule.1);
        prop_assert_eq!(ClientStatus::of_tasks(&tasks), expected);
    }
}

#[test]
fn an_unreachable_node_makes_a_live_pod_unknown() {
    let node = |status| {
        parse::<Node>(json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}))
    };
    let tainted = parse(json!({"spec": {"taints": [{"key": "node.kubernetes.io/unreachable"}]}}));
    assert_eq!(
        State::on_node(&ready_pod(), &node("Unknown")).client_status,
        Unknown
    );
    assert_eq!(
        State::on_node(&ready_pod(), &tainted).client_status,
        Unknown
    );
    assert_eq!(
        State::on_node(&ready_pod(), &node("False")).client_status,
        Running
    );
    assert_eq!(
        State::on_node(&last("migrate"), &node("Unknown")).client_status,
        Failed
    );
}

#[test]
fn a_vanished_or_replaced_pod_is_lost_for_good() {
    for newer in [None, Some(State::of(&last("crash-loop")))] {
        let mut state = State::of(&ready_pod());
        state.update(newer);
        assert_eq!(state.client_status, Lost);
        state.update(Some(State::of(&ready_pod())));
        assert_eq!(state.client_status, Lost);
    }
    let mut state = State::of(&last("sidecar"));
    state.update(None);
    assert_eq!(state.client_status, Complete);
}

#[test]
fn complete_failed_and_lost_are_terminal() {
    assert!(
        [Complete, Failed, Lost]
            .into_iter()
            .all(ClientStatus::is_terminal)
    );
    assert!(
        ![Pending, Running, Unknown]
            .into_iter()
            .any(ClientStatus::is_terminal)
    );
}

#[test]
fn only_health_and_timestamp_of_the_deployment_status_change() {
    let mut state = State::of(&history("running")[0]);
    state.clear_deployment_status();
    assert_eq!(state.deployment_status, None);

    let canary: DeploymentStatus = parse(json!({"canary": true, "modifyIndex": 7}));
    state.deployment_status = Some(canary.clone());
    state.set_deployment_status(at(5), false);
    state.update(Some(State::of(&ready_pod())));
    assert_eq!(state.client_status, Running);
    let judged = json!({"canary": true, "modifyIndex": 7, "healthy": false, "timestamp": at(5)});
    assert_eq!(json!(state.deployment_status), judged);
    state.clear_deployment_status();
    assert_eq!(state.deployment_status, Some(canary));
}

#[test]
fn the_network_appears_with_an_address() {
    assert_eq!(State::of(&last("unschedulable")).network_status, None);
    let state = State::of(&parse(json!({
        "spec": {"dnsConfig": {"nameservers": ["192.0.2.1"], "options": [{"name": "ndots", "value": "2"}, {"name": "edns0"}]}},
        "status": {"podIP": "10.0.0.2", "podIPs": [{"ip": "10.0.0.2"}, {"ip": "fd00::2"}]},
    })));
    let dns = json!({"servers": ["192.0.2.1"], "searches": [], "options": ["ndots:2", "edns0"]});
    assert_eq!(
        json!(state.network_status),
        json!({"addresses": ["10.0.0.2", "fd00::2"], "hostNetwork": false, "dns": dns})
    );
}

#[test]
fn states_survive_serialization() {
    for name in [
        "running",
        "sidecar",
        "crash-loop",
        "bad-image",
        "bad-command",
        "unschedulable",
    ] {
        for pod in history(name) {
            let mut state = State::of(&pod);
            state.set_deployment_status(at(1), true);
            assert_eq!(parse::<State>(json!(state)), state);
        }
    }
}
