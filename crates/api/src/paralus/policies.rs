//! Whoever writes steps must be allowed to impersonate the account that they act as.

use super::{namespace::Namespace, task::Task, tasklet::Tasklet};
use crate::{Policy, admission::Requirement};

/// Pausing and resuming runs nothing that an authorised author didn't write.
const IS_UNCHANGED: &str = "oldObject != null && [[object.spec, oldObject.spec], [oldObject.spec, object.spec]].all(pair, \
    dyn(pair[0]).all(field, field == 'suspend' || (field in dyn(pair[1]) && dyn(pair[1])[field] == dyn(pair[0])[field])))";

/// The default account is a flag of the operator, which no policy can see. An empty name therefore
/// asks for the right to every account of the namespace.
const CHECK: &str = "authorizer.group('').resource('serviceaccounts')\
    .namespace(request.namespace).name(variables.account).check('impersonate')";

const ACCOUNT: (&str, &str) = (
    "account",
    "variables.named == null ? '' : string(variables.named)",
);

fn message(field: &str) -> String {
    format!(
        "'{field}: ' + request.userInfo.username + ' needs the right to impersonate ' + (variables.account == '' \
         ? 'every service account in ' + request.namespace + ', or must name one' \
         : 'the service account ' + request.namespace + '/' + variables.account)"
    )
}

pub(super) fn all() -> Vec<Policy> {
    let own_message = message("spec.serviceAccountName");
    let own = |name| Requirement {
        name,
        variables: &[
            (
                "named",
                "dyn(object.spec).?serviceAccountName.orValue(null)",
            ),
            ACCOUNT,
        ],
        exempt: IS_UNCHANGED,
        check: CHECK,
        message: &own_message,
    };
    // The operator makes a Tasklet in the Task's namespace, so the Tasklet's own policy judges only
    // the operator. One elsewhere is made by the Task's account, and one without an account inherits it.
    let of_tasklet = Requirement {
        name: "tasklet-of-task-needs-its-account",
        variables: &[
            ("tasklet", "dyn(object.spec).?tasklet.orValue(null)"),
            (
                "named",
                "variables.tasklet == null || !has(variables.tasklet.spec) || variables.tasklet.spec == null \
                 ? dyn(null) : variables.tasklet.spec.?serviceAccountName.orValue(null)",
            ),
            ACCOUNT,
            (
                "place",
                "!has(variables.tasklet.metadata) || variables.tasklet.metadata == null \
                 ? dyn(null) : variables.tasklet.metadata.?namespace.orValue(null)",
            ),
        ],
        exempt: &format!(
            "variables.account == '' || !(variables.place in [dyn(null), dyn(''), dyn(request.namespace)]) || ({IS_UNCHANGED})"
        ),
        check: CHECK,
        message: &message("spec.tasklet.spec.serviceAccountName"),
    };
    vec![
        own("task-needs-its-account").on::<Task>(),
        of_tasklet.on::<Task>(),
        own("tasklet-needs-its-account").on::<Tasklet>(),
        own("namespace-needs-its-account").on::<Namespace>(),
    ]
}
