//! The executor alone, for a resource that isn't ours.

use std::time::Duration;

use anyhow::Result;
use kube::{Api, CustomResource, ResourceExt, api::PostParams};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;
use windlass_api::steps::{Progress, Step};
use windlass_runtime::{Connection, Key, StatusWriter};
use windlass_steps::{Executor, Marks, Outcome, Run, Stage, Teardown, Verdict};
use windlass_testkit::{Faults, Verb, wait_gone};

use crate::lab::{Lab, delete, gate, job, map, open, with, workload};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "test.windlass.dev",
    version = "v1",
    kind = "App",
    namespaced,
    status = "Progress",
    schema = "disabled"
)]
struct AppSpec {
    steps: Vec<Step>,
}

struct Controller {
    executor: Executor,
    apps: Api<App>,
    changes: mpsc::UnboundedReceiver<Key>,
}

impl Controller {
    fn new(lab: &Lab, faults: &Faults) -> Result<Self> {
        let executor = Executor::new(
            Connection::with_layer(lab.cluster.config(), faults)?,
            Marks::new("example.com", "app-controller"),
        );
        let (sender, changes) = mpsc::unbounded_channel();
        let namespace = lab.name().to_owned();
        executor.on_change(move |owner| {
            if owner.namespace.as_ref() == Some(&namespace) {
                let _ = sender.send(owner.key());
            }
        });
        Ok(Self {
            executor,
            apps: lab.api(),
            changes,
        })
    }

    async fn reconcile(&self, app: &App, teardown: bool) -> Outcome {
        let (run, stored) = (
            Run::new(app).stage(Stage::new("main", &app.spec.steps)),
            app.status.clone().unwrap_or_default(),
        );
        if teardown {
            self.executor.tear_down(&run, &stored, Teardown::Full).await
        } else {
            self.executor.advance(&run, &stored).await
        }
    }

    /// Reconciles only when the executor asks for it, and returns each version of the app on the way.
    async fn finish(&mut self, teardown: bool) -> Result<Vec<App>> {
        let mut versions = Vec::new();
        for _ in 0..200 {
            let app = self.apps.get("app").await?;
            let outcome = self.reconcile(&app, teardown).await;
            StatusWriter::new(self.apps.clone().into_client())
                .compare_and_swap(&app, |status| *status = outcome.progress)
                .await?;
            versions.push(app);
            if (&outcome.verdict, outcome.recheck_after) == (&Verdict::Done, None) {
                return Ok(versions);
            }
            let limit = outcome
                .recheck_after
                .unwrap_or(Duration::MAX)
                .min(Duration::from_mins(1));
            let is_woken = tokio::time::timeout(limit, self.changes.recv())
                .await
                .is_ok();
            anyhow::ensure!(
                is_woken || limit < Duration::from_mins(1),
                "never woken from {:?}",
                outcome.verdict
            );
        }
        anyhow::bail!("it doesn't end")
    }
}

#[tokio::test]
async fn it_serves_a_callers_resource_with_the_callers_marks_and_one_watch_a_kind() -> Result<()> {
    let (lab, faults) = (Lab::without_rights().await, Faults::new());
    let steps = serde_json::from_value(json!([
        map("a"),
        map("b"),
        workload("Deployment", "web", &[]),
        job("j", &[])
    ]))?;
    lab.api()
        .create(&PostParams::default(), &App::new("app", AppSpec { steps }))
        .await?;
    let mut controller = Controller::new(&lab, &faults)?;
    let versions = controller.finish(false).await?;

    let made = lab.maps.get("a").await?;
    assert_eq!(
        made.labels().keys().collect::<Vec<_>>(),
        ["example.com/owner"]
    );
    assert!(
        made.annotations()
            .keys()
            .all(|key| key.starts_with("example.com/"))
    );
    assert_eq!(
        made.managed_fields()[0].manager.as_deref(),
        Some("app-controller")
    );
    let mut watched: Vec<_> = faults
        .requests()
        .into_iter()
        .filter(|request| request.verb == Verb::Watch)
        .map(|request| request.resource)
        .collect();
    watched.sort();
    assert_eq!(
        watched,
        ["configmaps", "deployments", "events", "jobs", "pods"]
    );

    // Settled, it sends nothing. Neither a restart nor an old view of the app repeats the Job.
    faults.clear();
    controller.finish(false).await?;
    assert_eq!(faults.requests().len(), 0, "{}", faults.trace());
    let job = lab
        .jobs
        .list(&kube::api::ListParams::default())
        .await?
        .items
        .remove(0)
        .name_any();
    delete(&lab.jobs, &job).await?;
    wait_gone(&lab.jobs, &job).await?;
    let mut restarted = Controller::new(&lab, &faults)?;
    restarted.finish(false).await?;
    assert_eq!(faults.writes().len(), 0, "{}", faults.trace());
    for stale in &versions {
        let _ = restarted.reconcile(stale, false).await;
    }
    assert!(
        faults.writes().iter().all(|write| write.resource != "jobs"),
        "{}",
        faults.trace()
    );

    restarted.finish(true).await?;
    assert!(lab.map_names().await?.is_empty() && lab.deployments.get_opt("web").await?.is_none());
    Ok(())
}

#[tokio::test]
async fn a_restored_object_must_be_ready_again_though_the_progress_was_lost() -> Result<()> {
    let lab = Lab::without_rights().await;
    let steps = serde_json::from_value(json!([gate("g")]))?;
    lab.api()
        .create(&PostParams::default(), &App::new("app", AppSpec { steps }))
        .await?;
    let mut controller = Controller::new(&lab, &Faults::new())?;
    tokio::try_join!(controller.finish(false), open(&lab, "g"))?;

    delete(&lab.maps, "g").await?;
    let (app, restarted) = (
        controller.apps.get("app").await?,
        Controller::new(&lab, &Faults::new())?,
    );
    for _ in 0..2 {
        let verdict = restarted.reconcile(&app, false).await.verdict;
        assert!(
            matches!(&verdict, Verdict::Waiting(why) if why.contains("isn't set")),
            "{verdict:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn more_steps_than_run_at_once_take_one_write_each() -> Result<()> {
    const STEPS: usize = 100;
    let lab = Lab::without_rights().await;
    let steps: Vec<_> = (0..STEPS)
        .map(|index| with(map(&format!("m{index}")), "wait", false))
        .collect();
    let steps = serde_json::from_value(json!(steps))?;
    lab.api()
        .create(&PostParams::default(), &App::new("app", AppSpec { steps }))
        .await?;
    let faults = Faults::new();
    let mut controller = Controller::new(&lab, &faults)?;
    for (teardown, left) in [(false, STEPS), (true, 0)] {
        faults.clear();
        let calls = controller.finish(teardown).await?.len();
        assert!(calls <= 4, "{calls} calls");
        assert_eq!(
            (lab.map_names().await?.len(), faults.writes().len()),
            (left, STEPS)
        );
    }
    Ok(())
}
