//! What a pool saves, on real containers.

use std::{
    collections::HashSet,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use k8s_openapi::api::{batch::v1::Job, core::v1::PersistentVolumeClaim};
use kube::{Api, Client};
use serde_json::{Value, json};
use windlass_testkit::Wait;

use super::{
    claims::{self, Claims},
    pace::{Binder, SMALL_POOL},
    resources::Resources,
};
use crate::{Sample, create, observer::Observer, operator::Operator};

const NAMESPACE: &str = "default";

/// Times `count` checkouts, then as many fresh claims with the same init Job, in a throwaway cluster.
pub async fn on_containers(
    binary: &Path,
    kubeconfig: &Path,
    count: usize,
) -> Result<[Vec<Sample>; 2]> {
    let config = crate::tools::config(kubeconfig).await?;
    // Waiting has a client of its own, so that the timed one keeps its connection.
    let statuses = Resources::new(&Client::try_from(config.clone())?, NAMESPACE);
    let client = Client::try_from(config)?;
    crate::tools::install_crds(kubeconfig).await?;

    let (mut pooled, mut fresh) = (Vec::new(), Vec::new());
    let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), NAMESPACE);
    let operator = Operator::start(binary, kubeconfig, &[]).await?;
    let seen = Observer::start(claims.clone(), Claims::take_in).await?;
    let resources = Resources::new(&client, NAMESPACE);
    resources.create_pool(SMALL_POOL, Some(job_spec())).await?;
    let settle = async |taken| {
        let is_full = |claims: &Claims| claims.has_spares(SMALL_POOL);
        seen.until("a full pool", is_full).await?;
        let patient = Wait::new().within(Duration::from_mins(5));
        statuses.settle(patient, SMALL_POOL, taken).await
    };
    for index in 0..count {
        settle(index).await?;
        tokio::time::sleep(Binder::Fast.pause()).await;
        let start = Instant::now();
        let name = format!("taken-{index}");
        resources.check_out([name.clone()].into_iter()).await?;
        seen.until(&name, |claims| claims.is_bound(&name)).await?;
        pooled.push(Sample::timed(start.elapsed()));
    }
    settle(count).await?;
    drop(operator);

    let jobs = Api::<Job>::namespaced(client, NAMESPACE);
    let succeeded = Observer::start(jobs.clone(), |names: &mut HashSet<_>, job, _| {
        let has_succeeded = job.status.is_some_and(|status| status.succeeded > Some(0));
        names.extend(job.metadata.name.filter(|_| has_succeeded));
    })
    .await?;
    for index in 0..count {
        tokio::time::sleep(Binder::Fast.pause()).await;
        let (start, name) = (Instant::now(), format!("fresh-{index}"));
        let mut spec = job_spec();
        spec["template"]["spec"]["volumes"] =
            json!([{"name": "workspace", "persistentVolumeClaim": {"claimName": name}}]);
        let named = |spec| json!({"metadata": {"name": name}, "spec": spec});
        create(&claims, named(claims::spec())).await?;
        create(&jobs, named(spec)).await?;
        succeeded
            .until(&name, |names| names.contains(&name))
            .await?;
        fresh.push(Sample::timed(start.elapsed()));
    }
    Ok([pooled, fresh])
}

fn job_spec() -> Value {
    json!({"template": {"spec": {
        "restartPolicy": "Never",
        "containers": [{
            "name": "fill",
            "image": "busybox:stable-musl",
            "command": ["sh", "-c", "echo warm > /cache/state"],
            "volumeMounts": [{"name": "workspace", "mountPath": "/cache"}],
        }],
    }}})
}
