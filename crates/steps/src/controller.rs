//! The reconcilers of Task, Tasklet and Namespace. They differ only in their stages.

mod kind;
mod metrics;
mod reconcile;
mod relay;
mod report;
mod tasklet;

use std::sync::Arc;

use k8s_openapi::api::{core::v1::Secret, rbac::v1::PolicyRule};
use serde_json::{Value, json};
use windlass_api::paralus::{self, Namespace, Task, Tasklet};
use windlass_runtime::{Connection, Manager, Rights, rule};

use self::{kind::Kind, reconcile::Reconciler, relay::Relays};
use crate::{change::Change, executor::Executor, marks::Marks, owners::Owners, preview};

/// Settings of the reconcilers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The service account that steps act as, in their resource's namespace, if it names none.
    pub default_service_account: String,
    /// Where to record Events about a namespace that is being deleted, and so takes none. The
    /// default is the connection's namespace.
    pub namespace: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            default_service_account: "default".into(),
            namespace: None,
        }
    }
}

fn marks() -> Marks {
    Marks::new("windlass.dev", "windlass").with_owner_annotation(paralus::OWNER_REF)
}

/// Adds the reconcilers of Task, Tasklet and Namespace.
///
/// The cluster needs [`windlass_api::paralus::bundle`], and the connection the rights of [`rules`].
pub fn mount(manager: &mut Manager, options: &Options) {
    let executor = Executor::with_witnesses(manager, marks());
    mount_kind::<Task>(manager, "task", &executor, options);
    mount_kind::<Tasklet>(manager, "tasklet", &executor, options);
    mount_kind::<Namespace>(manager, "namespace", &executor, options);
    metrics::mount::<Task>(manager, "Task");
    metrics::mount::<Tasklet>(manager, "Tasklet");
    metrics::mount::<Namespace>(manager, "Namespace");
}

fn mount_kind<K: Kind>(
    manager: &mut Manager,
    name: &'static str,
    executor: &Executor,
    options: &Options,
) {
    let mut owners = Owners::<K>::sharing(manager, executor.clone(), paralus::FINALIZER.into());
    if let Some(namespace) = &options.namespace {
        owners.own_namespace.clone_from(namespace);
    }
    // Manifests are loose JSON, which takes ten times its size once decoded.
    owners.cache().pack();
    let queue = owners.queue().clone();
    let reconciler = Arc::new(Reconciler {
        default_account: options.default_service_account.clone(),
        owners,
        relays: Relays::new(),
    });
    manager.add_controller(name, &queue, move |key| reconciler.clone().reconcile(key));
}

/// Checks a Task, Tasklet or Namespace as its reconciler does, as far as that needs no cluster.
/// Any other object passes.
///
/// # Errors
/// With what is wrong, such as two steps on one object.
pub fn check_resource(object: &Value) -> Result<(), String> {
    fn checked<K: Kind>(object: &Value) -> Result<Option<K>, String> {
        if object["apiVersion"] != *K::api_version(&()) || object["kind"] != *K::kind(&()) {
            return Ok(None);
        }
        // The cause could quote a Secret.
        let mut resource = K::deserialize(object).map_err(|_| "it doesn't decode")?;
        resource
            .meta_mut()
            .namespace
            .get_or_insert_with(|| "default".into());
        resource
            .meta_mut()
            .name
            .get_or_insert_with(|| "generated".into());
        preview::check(&resource.run(None), &marks())?;
        Ok(Some(resource))
    }
    checked::<Tasklet>(object)?;
    checked::<Namespace>(object)?;
    let own = checked::<Task>(object)?.and_then(|task| tasklet::manifest(&task));
    checked::<Tasklet>(&json!(own))
        .map(drop)
        .map_err(|why| format!("spec.tasklet: {why}"))
}

/// What the operator would do for this Tasklet, which has the status of the stored one.
///
/// The dry runs act as its account if it names one, and otherwise with the connection's rights.
/// `secrets` stand in for the sources of `manifestsFrom` that have their names.
///
/// # Errors
/// With what is wrong, if the steps are invalid.
pub async fn preview_tasklet(
    connection: &Connection,
    tasklet: &Tasklet,
    secrets: &[Secret],
) -> Result<Vec<Change>, String> {
    let mut run = tasklet.run(None);
    run.identity
        .take_if(|identity| connection.impersonating(identity).is_err());
    Box::pin(preview::preview(
        connection,
        &marks(),
        &run,
        &tasklet.stored(),
        secrets,
    ))
    .await
}

/// The rules of a `ClusterRole` with all of the [`rights`].
pub fn rules() -> Vec<PolicyRule> {
    rights().rules()
}

/// The rights that the reconcilers use. On a confined connection, none is cluster-wide.
///
/// Watching any kind and acting as any service account amount to an administrator's rights.
pub fn rights() -> Rights {
    const GROUP: &str = "cluster.paralus.dev";
    Rights::default().namespaced([
        // A Role can grant this for its own namespace. It shows whether that is being deleted.
        rule("", &["namespaces"], &["get"]),
        rule("*", &["*"], &["list", "watch"]),
        rule("", &["serviceaccounts"], &["impersonate"]),
        rule(GROUP, &["tasks", "namespaces"], &["get", "patch"]),
        rule(GROUP, &["tasklets"], &["get", "create", "patch", "delete"]),
        rule(
            GROUP,
            &["tasks/status", "tasklets/status", "namespaces/status"],
            &["patch"],
        ),
        rule(
            "apps",
            &["controllerrevisions"],
            &["get", "create", "patch", "delete"],
        ),
        rule("batch", &["jobs"], &["get", "patch"]),
        rule("events.k8s.io", &["events"], &["create", "patch"]),
    ])
}
