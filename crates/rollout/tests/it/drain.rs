//! The drain library, with only the rights that it declares.

use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::{
    api::core::v1::{Namespace, Pod},
    jiff::Timestamp,
};
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinHandle};
use windlass_rollout::drain::{
    Drain, Error, Exemption, Objection, Options, Outcome, PodRef, Progress, Wait,
};
use windlass_runtime::Connection;
use windlass_testkit::{
    Fault, Match, RecordedRequest, eventually, lab::overlaid, wait_for, wait_for_list, wait_gone,
};

use crate::{
    lab::{Lab, cluster, delete, merge},
    workloads::{bare, sim},
};

pub(crate) async fn lab() -> Result<Lab> {
    let cluster = cluster().await;
    let lab = Lab::of(cluster, &cluster.namespace("drain").await);
    lab.add_nodes(&["a"]).await?;
    Ok(lab)
}

pub(crate) async fn drain(lab: &Lab, edit: impl FnOnce(&mut Options)) -> Result<Drain> {
    let mut options = Options::default();
    options.timeout = Duration::from_mins(1);
    edit(&mut options);
    let connection = Connection::with_layer(lab.cluster.config_for("drainer", &[]), &lab.faults)?;
    Ok(Drain::new(&connection, &lab.node("a").await?, options))
}

pub(crate) struct Running(
    pub(crate) JoinHandle<Result<Progress, Error>>,
    watch::Receiver<Progress>,
);

impl Running {
    pub(crate) fn start(drain: Drain) -> Self {
        let (sender, receiver) = watch::channel(Progress::default());
        Self(
            tokio::spawn(drain.run(move |progress| drop(sender.send_replace(progress.clone())))),
            receiver,
        )
    }

    pub(crate) async fn waits(&mut self, name: &str, why: Wait) -> Result<Progress> {
        let shows = |progress: &Progress| {
            progress
                .waiting
                .iter()
                .any(|(pod, wait)| pod.name == name && *wait == why)
        };
        Ok(self.1.wait_for(shows).await?.clone())
    }
}

fn is_eviction(request: &RecordedRequest) -> bool {
    request.subresource.as_deref() == Some("eviction")
}

pub(crate) fn evictions(lab: &Lab) -> Vec<RecordedRequest> {
    lab.faults
        .writes()
        .into_iter()
        .filter(is_eviction)
        .collect()
}

fn names(pods: &[PodRef]) -> Vec<&str> {
    pods.iter().map(|pod| &*pod.name).collect()
}

pub(crate) fn unfinished(outcome: Result<Progress, Error>) -> Result<Progress> {
    match outcome {
        Err(Error::Unfinished(progress)) => Ok(*progress),
        other => bail!("{other:?}"),
    }
}

fn empty_dir() -> Value {
    json!({ "spec": { "volumes": [{ "name": "scratch", "emptyDir": {} }] } })
}

#[tokio::test]
async fn pods_are_filtered_as_by_kubectl_and_a_refusal_comes_before_any_eviction() -> Result<()> {
    let lab = lab().await?;
    lab.workload("DaemonSet", "agent", 1, &json!({})).await?;
    let mirror = json!({ "metadata": { "annotations": { "kubernetes.io/config.mirror": "x" } } });
    lab.pod("static", "a", &overlaid(bare(), &mirror)).await?;
    lab.pod(
        "done",
        "a",
        &overlaid(
            overlaid(empty_dir(), &bare()),
            &json!({ "spec": { "restartPolicy": "Never" } }),
        ),
    )
    .await?;
    wait_for(&lab.pods, "done", |pod| {
        json!(pod.status)["phase"] == "Succeeded"
    })
    .await?;
    lab.pod("plain", "a", &json!({})).await?;
    lab.pod("bare", "a", &bare()).await?;
    lab.pod("scratch", "a", &empty_dir()).await?;

    let refusal = unfinished(drain(&lab, |_| {}).await?.run(|_| {}).await)?;
    let refused: Vec<_> = refusal
        .refused
        .iter()
        .map(|(pod, why)| (&*pod.name, *why))
        .collect();
    assert_eq!(
        refused,
        [
            ("bare", Objection::NoController),
            ("scratch", Objection::EmptyDir)
        ]
    );
    assert!(evictions(&lab).is_empty());

    let consenting = drain(&lab, |options| {
        (
            options.force,
            options.delete_empty_dir_data,
            options.grace_period_seconds,
        ) = (true, true, Some(7));
    });
    let end = consenting.await?.run(|_| {}).await?;
    let mut drained = names(&end.drained);
    drained.sort_unstable();
    assert_eq!(drained, ["bare", "done", "plain", "scratch"]);
    assert_eq!(
        end.ignored.iter().map(|(_, why)| *why).collect::<Vec<_>>(),
        [Exemption::DaemonSet, Exemption::Mirror]
    );
    assert_eq!(lab.pods.list(&ListParams::default()).await?.items.len(), 2);
    assert_eq!(lab.cordoned().await?, ["a"]);
    let sent: Value = serde_json::from_slice(&evictions(&lab)[0].body)?;
    assert_eq!(sent["deleteOptions"]["gracePeriodSeconds"], 7);
    Ok(())
}

#[tokio::test]
async fn a_budget_is_named_and_its_pod_is_tried_exactly_when_it_allows() -> Result<()> {
    let lab = lab().await?;
    lab.pod("db", "a", &json!({})).await?;
    lab.pod("free", "a", &json!({})).await?;
    lab.budget("quorum", "db", 1).await?;

    let mut running = Running::start(drain(&lab, |_| {}).await?);
    let progress = running
        .waits("db", Wait::Budget(Some("quorum".into())))
        .await?;
    assert!(
        progress
            .to_string()
            .contains("/db (budget quorum allows no disruption)"),
        "{progress}"
    );
    running.1.wait_for(|now| !now.drained.is_empty()).await?;
    // Longer than the first retry timers, were there any.
    lab.faults.quiet_for(Duration::from_millis(1500)).await?;
    assert_eq!(evictions(&lab).len(), 1);

    lab.budget("quorum", "db", 0).await?;
    assert_eq!(names(&running.0.await??.drained), ["free", "db"]);
    assert_eq!(evictions(&lab).len(), 2);
    Ok(())
}

#[tokio::test]
async fn two_budgets_are_told_apart_from_one() -> Result<()> {
    let lab = lab().await?;
    lab.pod("db", "a", &json!({})).await?;
    lab.budget("one", "db", 0).await?;
    lab.budget("two", "db", 0).await?;
    let mut running = Running::start(drain(&lab, |_| {}).await?);
    running
        .waits("db", Wait::SeveralBudgets(vec!["one".into(), "two".into()]))
        .await?;
    delete(
        &lab.api::<k8s_openapi::api::policy::v1::PodDisruptionBudget>(),
        "two",
    )
    .await?;
    assert_eq!(running.0.await??.outcome, Outcome::Drained);
    Ok(())
}

#[tokio::test]
async fn throttling_and_errors_are_told_apart_and_retried() -> Result<()> {
    let lab = lab().await?;
    lab.pod("busy", "a", &json!({})).await?;
    lab.pod("broken", "a", &json!({})).await?;
    let faults = [("busy", 429), ("broken", 500)].map(|(pod, code)| {
        lab.faults
            .inject(Match::writes().name(pod), Fault::Status(code))
    });
    let mut running = Running::start(drain(&lab, |_| {}).await?);
    let progress = running.waits("busy", Wait::Throttled).await?;
    assert!(
        matches!(progress.waiting[0].1, Wait::Failed(_)),
        "{progress}"
    );
    drop(faults);
    assert_eq!(running.0.await??.drained.len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_terminating_namespace_is_told_apart() -> Result<()> {
    let lab = lab().await?;
    let pod = lab
        .pod("doomed", "a", &sim("stuck-terminating", "true"))
        .await?;
    delete(&Api::<Namespace>::all(lab.cluster.client()), lab.name()).await?;
    // The pod as it was before, whether or not the namespace's controller has got to it. The
    // server's admission learns of the deletion a moment after the request.
    eventually("the refusal", || async {
        let mut drain = drain(&lab, |_| {}).await?;
        drain.observe(&[&pod], &[], Timestamp::now());
        drain.evict().await;
        let progress = drain.observe(&[&pod], &[], Timestamp::now());
        anyhow::ensure!(
            progress.waiting[0].1 == Wait::NamespaceTerminating,
            "{progress}"
        );
        Ok(())
    })
    .await?;
    Ok(())
}

#[tokio::test]
async fn evictions_are_concurrent_and_spare_a_namesake() -> Result<()> {
    let lab = lab().await?;
    let stale = lab.pod("first", "a", &json!({})).await?;
    let other = lab.pod("second", "a", &json!({})).await?;
    delete(&lab.pods, "first").await?;
    wait_gone(&lab.pods, "first").await?;
    lab.pod("first", "a", &json!({})).await?;

    let held = lab
        .faults
        .inject(Match::writes().name("first"), Fault::Hold);
    let mut drain = drain(&lab, |_| {}).await?;
    drain.observe(&[&stale, &other], &[], Timestamp::now());
    let (_, gone) = tokio::join!(drain.evict(), async {
        let gone = wait_gone(&lab.pods, "second").await;
        held.release();
        gone
    });
    gone?;
    assert!(
        lab.pods
            .get("first")
            .await?
            .metadata
            .deletion_timestamp
            .is_none()
    );
    let progress = drain.observe(&[&stale], &[], Timestamp::now());
    assert_eq!(
        progress.waiting[0].1,
        Wait::Terminating,
        "the refusal isn't taken for a failure"
    );
    Ok(())
}

#[tokio::test]
async fn a_pod_counts_once_it_is_gone_and_a_late_one_is_drained_too() -> Result<()> {
    let lab = lab().await?;
    lab.plug("a").await?;
    let mut running = Running::start(drain(&lab, |_| {}).await?);
    assert!(
        running
            .waits("plug-a", Wait::Terminating)
            .await?
            .drained
            .is_empty()
    );

    let late = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": lab.pods.get("plug-a").await?.metadata.owner_references.map(|owners| json!({ "name": "late", "ownerReferences": owners })),
        "spec": { "nodeName": lab.n("a"), "containers": [{ "name": "app", "image": "busybox" }] } });
    lab.put(&late).await?;
    running.1.wait_for(|now| !now.drained.is_empty()).await?;
    lab.unplug("a").await?;
    assert_eq!(names(&running.0.await??.drained), ["late", "plug-a"]);
    Ok(())
}

#[tokio::test]
async fn a_pod_that_tolerates_the_cordon_is_evicted_once_even_across_a_restart() -> Result<()> {
    let lab = lab().await?;
    let tolerant = json!({ "spec": { "tolerations": [{ "operator": "Exists" }] } });
    let first = lab
        .workload("Deployment", "sticky", 1, &tolerant)
        .await?
        .remove(0);
    let mut before = drain(&lab, |_| {}).await?;
    assert_eq!(before.advance().await?.outcome, Outcome::Draining);
    let is_back = |pods: &[Pod]| matches!(pods, [pod] if pod.uid() != first.uid() && crate::workloads::is_ready(pod));
    let second = wait_for_list(&lab.pods, is_back).await?.remove(0);

    let record = serde_json::from_value(json!(before.record()))?;
    let end = drain(&lab, |_| {})
        .await?
        .resuming(record)
        .advance()
        .await?;
    assert_eq!(
        (end.outcome, end.drained),
        (Outcome::Drained, vec![PodRef::of(&first)])
    );
    assert_eq!(end.ignored, [(PodRef::of(&second), Exemption::CameBack)]);
    assert_eq!(evictions(&lab).len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_workload_that_keeps_coming_back_is_not_churned() -> Result<()> {
    let lab = lab().await?;
    lab.workload(
        "Deployment",
        "pinned",
        1,
        &json!({ "spec": { "nodeName": lab.n("a") } }),
    )
    .await?;
    // Keeps the drain from ending between one pod and the next.
    lab.plug("a").await?;
    let mut running = Running::start(drain(&lab, |_| {}).await?);
    running
        .1
        .wait_for(|progress| {
            progress
                .waiting
                .iter()
                .any(|(_, wait)| *wait == Wait::KeepsComingBack)
        })
        .await?;
    assert_eq!(evictions(&lab).len(), 12);
    Ok(())
}

#[tokio::test]
async fn an_unreachable_node_times_out_naming_its_pods() -> Result<()> {
    let lab = lab().await?;
    lab.pod("stranded", "a", &json!({})).await?;
    lab.machine("a").set_reachable(false).await?;
    let end = unfinished(
        drain(&lab, |options| options.timeout = Duration::from_secs(2))
            .await?
            .run(|_| {})
            .await,
    )?;
    assert_eq!(
        end.to_string(),
        format!(
            "the drain timed out waiting for {}/stranded (it is terminating)",
            lab.name()
        )
    );
    assert!(lab.pods.get_opt("stranded").await?.is_some());
    Ok(())
}

#[tokio::test]
async fn a_cordon_that_is_lifted_is_set_again_and_a_namesake_node_is_left_alone() -> Result<()> {
    let lab = lab().await?;
    lab.plug("a").await?;
    let mut late = drain(&lab, |_| {}).await?;
    let mut running = Running::start(drain(&lab, |_| {}).await?);
    running.waits("plug-a", Wait::Terminating).await?;
    merge(
        &lab.nodes,
        &lab.n("a"),
        json!({ "spec": { "unschedulable": null } }),
    )
    .await?;
    wait_for(&lab.nodes, &lab.n("a"), crate::lab::is_cordoned).await?;

    lab.machine("a").remove().await?;
    lab.add_nodes(&["a"]).await?;
    assert!(matches!(running.0.await?, Err(Error::NodeGone(_))));
    assert!(matches!(late.advance().await, Err(Error::NodeGone(_))));
    assert!(lab.cordoned().await?.is_empty());
    Ok(())
}
