//! The operator's own roles, and those that it offers to users.

use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use kube::{Resource, api::ObjectMeta};
use windlass_api::{Document, paralus::Task, pvpool::Pool};
use windlass_cli::fit;
use windlass_runtime::rule;

use super::names::{NAME, NAMESPACE, named};
use crate::controllers::Selection;

/// One role in each place for all controllers, so that applying a smaller selection takes rights away.
pub(super) fn of_operator(controllers: &Selection) -> Vec<Document> {
    let subjects = Some(vec![Subject {
        kind: "ServiceAccount".into(),
        name: NAME.into(),
        namespace: Some(NAMESPACE.into()),
        api_group: None,
    }]);
    let leases = |verbs| rule("coordination.k8s.io", &["leases"], verbs);
    let election = vec![
        leases(&["create"]),
        PolicyRule {
            resource_names: Some(vec![NAME.into()]),
            ..leases(&["get", "list", "watch", "update"])
        },
    ];
    let namespaces = controllers.namespaces();
    // Events about a namespace that is being deleted are recorded in the operator's own.
    let events = rule("events.k8s.io", &["events"], &["create", "patch"]);
    let rights = controllers.rights(&windlass_rollout::Options::default());
    let mut roles = rights.in_namespace(NAMESPACE, [events]).roles(&namespaces);
    (roles.entry(Some(NAMESPACE.into())).or_default()).extend(election);
    let mut cluster_wide = roles.remove(&None).unwrap_or_default();
    if namespaces.is_all() {
        cluster_wide.extend(fit::rules(&controllers.bundle()));
    }

    let binding = (!cluster_wide.is_empty()).then(|| ClusterRoleBinding {
        metadata: named(NAME),
        role_ref: own_role("ClusterRole"),
        subjects: subjects.clone(),
    });
    // Even when it is empty, since it then takes away the rights of an earlier install.
    let mut documents = vec![cluster_role(NAME, &[], cluster_wide)];
    documents.extend(binding.as_ref().map(Document::of));
    for (namespace, rules) in roles {
        let metadata = ObjectMeta {
            namespace,
            ..named(NAME)
        };
        documents.push(Document::of(&Role {
            metadata: metadata.clone(),
            rules: Some(rules),
        }));
        documents.push(Document::of(&RoleBinding {
            metadata,
            role_ref: own_role("Role"),
            subjects: subjects.clone(),
        }));
    }
    documents
}

/// Nobody gets to write a status, and the cluster-scoped kinds are left to the administrator.
pub(super) fn for_users(controllers: &Selection) -> Vec<Document> {
    let (mut view, mut edit, mut pool_user) = (Vec::new(), Vec::new(), None);
    for crd in controllers.bundle().crds {
        let (group, plural) = (&*crd.spec.group, &*crd.spec.names.plural);
        if crd.spec.scope != "Namespaced" {
            continue;
        }
        // A step can hold a Secret, which `edit` may read and `view` may not.
        let readers = if group == Task::group(&()) {
            &mut edit
        } else {
            &mut view
        };
        readers.push(rule(
            group,
            &[plural, &format!("{plural}/status")],
            &["get", "list", "watch"],
        ));
        edit.push(rule(
            group,
            &[plural],
            &["create", "update", "patch", "delete", "deletecollection"],
        ));
        if crd.spec.names.kind == Pool::kind(&()) {
            let (scale, use_pool) = (format!("{plural}/scale"), rule(group, &[plural], &["use"]));
            view.push(rule(group, &[&scale], &["get"]));
            // `use` lends an editor nothing: their pods can mount the namespace's spares anyway.
            edit.extend([
                rule(group, &[&scale], &["update", "patch"]),
                use_pool.clone(),
            ]);
            pool_user = Some(cluster_role("windlass-pool-user", &[], vec![use_pool]));
        }
    }
    if edit.is_empty() {
        return Vec::new();
    }
    let aggregated = [
        cluster_role("windlass-view", &["view", "edit", "admin"], view),
        cluster_role("windlass-edit", &["edit", "admin"], edit),
    ];
    aggregated.into_iter().chain(pool_user).collect()
}

fn cluster_role(name: &str, aggregate_to: &[&str], rules: Vec<PolicyRule>) -> Document {
    let mut metadata = named(name);
    let label = |role| {
        (
            format!("rbac.authorization.k8s.io/aggregate-to-{role}"),
            "true".into(),
        )
    };
    metadata
        .labels
        .get_or_insert_default()
        .extend(aggregate_to.iter().map(label));
    Document::of(&ClusterRole {
        metadata,
        rules: Some(rules),
        aggregation_rule: None,
    })
}

fn own_role(kind: &str) -> RoleRef {
    RoleRef {
        api_group: "rbac.authorization.k8s.io".into(),
        kind: kind.into(),
        name: NAME.into(),
    }
}
