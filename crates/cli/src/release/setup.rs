//! Finds out what the cluster lacks for a release, and says which commands to run.

use std::time::Duration;

use anyhow::{bail, ensure};
use k8s_openapi::api::{authorization::v1::ResourceAttributes, core::v1::ServiceAccount};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams},
    runtime::wait::await_condition,
};
use windlass_api::paralus::{Tasklet, TaskletSpec};
use windlass_health::name::{is_dns_label, is_dns_subdomain};
use windlass_runtime::{Connection, Identity, is_allowed};

/// An operator puts its finalizer on a new Tasklet within milliseconds.
const PROBE_PATIENCE: Duration = Duration::from_secs(6);

/// A release's name goes into labels, selectors and the commands that we suggest.
pub(super) fn check_name(what: &str, name: &str) -> anyhow::Result<()> {
    check(what, name, 63, is_dns_subdomain)
}

pub(super) fn check_namespace(name: &str) -> anyhow::Result<()> {
    check("the namespace", name, 63, is_dns_label)
}

pub(super) fn check_account_name(name: &str) -> anyhow::Result<()> {
    check("the service account", name, 253, is_dns_subdomain)
}

fn check(what: &str, name: &str, longest: usize, is_valid: fn(&str) -> bool) -> anyhow::Result<()> {
    ensure!(
        name.len() <= longest && is_valid(name),
        "{name:?} can't be the name of {what}: use up to {longest} lower-case letters, digits and inner dashes"
    );
    Ok(())
}

pub(super) fn account_advice(namespace: &str, account: &str) -> String {
    let subject = format!("--serviceaccount {namespace}:{account}");
    format!(
        "To make an account for it, run:\n  \
         kubectl -n {namespace} create serviceaccount {account}\n  \
         kubectl -n {namespace} create rolebinding {account} --clusterrole admin {subject}\n\
         or, for objects in other namespaces or none, in place of the second:\n  \
         kubectl create clusterrolebinding {namespace}-{account} --clusterrole cluster-admin {subject}\n\
         and apply with --service-account {account}"
    )
}

/// Fails if the account can't read the release's Secrets. What this user may not ask is left to the operator.
pub(super) async fn check_account(
    connection: &Connection,
    namespace: &str,
    account: &str,
    secret: &str,
) -> anyhow::Result<()> {
    let Ok(as_account) = connection.impersonating(&Identity::service_account(namespace, account))
    else {
        return Ok(());
    };
    let attributes = ResourceAttributes {
        namespace: Some(namespace.into()),
        resource: Some("secrets".into()),
        name: Some(secret.into()),
        verb: Some("get".into()),
        ..ResourceAttributes::default()
    };
    if is_allowed(&as_account, attributes).await.unwrap_or(true) {
        return Ok(());
    }
    let accounts = Api::<ServiceAccount>::namespaced(connection.client(), namespace);
    let problem = match accounts.get_metadata_opt(account).await {
        Ok(None) => "is missing",
        _ => "may not read the Secrets that hold the manifests",
    };
    bail!(
        "the service account {namespace}/{account} {problem}. {}",
        account_advice(namespace, account)
    )
}

/// Whether an operator takes up an empty Tasklet. It need hold no Lease, and may run anywhere.
pub(super) async fn has_operator(api: &Api<Tasklet>, account: Option<String>) -> bool {
    let mut probe = Tasklet::new(
        "",
        TaskletSpec::builder()
            .maybe_service_account_name(account)
            .build(),
    );
    (probe.metadata.name, probe.metadata.generate_name) = (None, Some("windlass-probe-".into()));
    let Ok(probe) = api.create(&PostParams::default(), &probe).await else {
        return true;
    };
    let name = probe.name_any();
    let is_held = |own: Option<&Tasklet>| own.is_some_and(|own| !own.finalizers().is_empty());
    let reaction =
        tokio::time::timeout(PROBE_PATIENCE, await_condition(api.clone(), &name, is_held)).await;
    let _ = api.delete(&name, &DeleteParams::default()).await;
    reaction.is_ok()
}

pub(super) fn operator_advice(namespace: &str) -> String {
    format!(
        "no operator works on the namespace {namespace}. The Tasklet is stored, and is carried out once one does. \
         To install one, run:\n  windlass manifests | kubectl apply --server-side -f -\n\
         or, to run one here:\n  windlass run"
    )
}
