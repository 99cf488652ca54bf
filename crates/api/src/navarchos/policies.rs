//! The rights that the authors of these kinds must have.

use kube::Resource;

use super::{NodeReplacement, NodeRollout, NodeRolloutSchedule};
use crate::{Policy, admission::Requirement};

/// Anyone who may edit a schedule may suspend it. Any other change can make its Jobs run.
const SCHEDULE_STARTS_NO_MORE: &str = "oldObject != null && (object.spec == oldObject.spec || \
     (object.spec.suspend && object.spec.template == oldObject.spec.template))";

/// The operator checks at its start that each exists, so a new requirement gets a new policy.
pub(super) fn all() -> Vec<Policy> {
    vec![
        create_jobs::<NodeRollout>("rollout-needs-create-jobs", "afterDrain"),
        create_jobs::<NodeReplacement>("replacement-needs-create-jobs", "afterDrain"),
        gates::<NodeRollout>("rollout-gates-need-create-jobs"),
        gates::<NodeReplacement>("replacement-gates-need-create-jobs"),
        schedule(),
    ]
}

fn gates<K: Resource<DynamicType = ()>>(name: &str) -> Policy {
    create_jobs::<K>(name, "beforeDrain").and(create_jobs::<K>(name, "verify"))
}

fn create_jobs<K: Resource<DynamicType = ()>>(name: &str, field: &str) -> Policy {
    let is_unchanged = format!(
        "oldObject != null && has(oldObject.spec.{field}) && oldObject.spec.{field} == object.spec.{field}"
    );
    jobs_at::<K>(name, &format!("spec.{field}"), &is_unchanged)
}

fn jobs_at<K: Resource<DynamicType = ()>>(name: &str, path: &str, exempt: &str) -> Policy {
    let namespace = format!("object.{path}.jobTemplate.metadata.namespace");
    Requirement {
        name,
        variables: &[],
        exempt: &format!("!has(object.{path}) || object.{path} == null || ({exempt})"),
        check: &format!(
            "authorizer.group('batch').resource('jobs').namespace({namespace}).check('create')"
        ),
        message: &format!(
            "'{path}: ' + request.userInfo.username + ' needs the right to create Jobs in ' + {namespace}"
        ),
    }
    .on::<K>()
}

fn schedule() -> Policy {
    let name = "schedule-needs-its-rollouts-rights";
    let create_rollouts = Requirement {
        name,
        variables: &[],
        exempt: SCHEDULE_STARTS_NO_MORE,
        check: "authorizer.group('navarchos.pusher.com').resource('noderollouts').check('create')",
        message: "'spec: ' + request.userInfo.username + ' needs the right to create NodeRollouts'",
    };
    ["beforeDrain", "afterDrain", "verify"]
        .map(|field| format!("spec.template.spec.{field}"))
        .iter()
        .map(|path| jobs_at::<NodeRolloutSchedule>(name, path, SCHEDULE_STARTS_NO_MORE))
        .fold(create_rollouts.on::<NodeRolloutSchedule>(), Policy::and)
}
