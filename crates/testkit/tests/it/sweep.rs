use std::{env, ops::ControlFlow, process::Command, time::Duration};

use futures::{FutureExt as _, future::OptionFuture};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use tower::BoxError;
use windlass_testkit::{
    CrashPoint, Invariant, Launch, Scenario, Sweep, SweepFailure, TestNamespace, Trial, Verdict,
    Violation, wait_for_list,
};

use crate::{
    fixture::{cluster, config_map},
    planted::{self, Bug, ORDER, is_receipt, is_served},
};

struct PlaceOrder(Option<Bug>);

impl Scenario for PlaceOrder {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        planted::run(Api::namespaced(launch.client(), &launch.namespace), self.0)
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        vec![Invariant::new(
            namespace.api(),
            |maps: &[ConfigMap]| match maps.iter().filter(|map| is_receipt(map)).count() {
                0 | 1 => Ok(()),
                count => Err(format!("one order has {count} receipts")),
            },
        )]
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        namespace.apply(&config_map(ORDER)).await?;
        Ok(())
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let done = |maps: &[ConfigMap]| maps.iter().any(is_served) && maps.iter().any(is_receipt);
        wait_for_list(&namespace.api(), done).await?;
        Ok(())
    }
}

async fn catch(sweep: Sweep, bug: Bug) -> SweepFailure {
    sweep
        .run(cluster().await, &PlaceOrder(Some(bug)))
        .await
        .unwrap_err()
}

#[tokio::test]
async fn a_sound_controller_passes_every_trial() {
    let report = Sweep::new("sound")
        .run(cluster().await, &PlaceOrder(None))
        .await
        .unwrap();
    assert_eq!(report.writes, Some(2));
    let passed: Vec<_> = report.passed.iter().map(Trial::to_string).collect();
    let crashes = [
        "before-write-1",
        "after-write-1",
        "before-write-2",
        "after-write-2",
    ];
    assert_eq!(
        passed,
        [&["clean"][..], &crashes, &["stale-configmaps"]].concat()
    );
}

#[tokio::test]
async fn a_crash_point_that_is_never_reached_is_not_counted_as_passed() {
    let far = Trial::Crash(CrashPoint::BeforeWrite(9));
    let report = Sweep::new("far")
        .only(far.clone())
        .run(cluster().await, &PlaceOrder(None))
        .await
        .unwrap();
    assert_eq!((report.passed, report.unreached), (vec![], vec![far]));
}

#[tokio::test]
async fn work_repeated_after_a_crash_is_caught_and_can_be_replayed() {
    const REPLAY: &str = "WINDLASS_SWEEP_REPLAY";
    let failure = catch(Sweep::new("repeats"), Bug::RepeatsAfterCrash).await;
    assert_eq!(failure.violation, Violation::Invariant, "{failure}");
    if env::var(REPLAY).is_ok_and(|wanted| wanted.starts_with("repeats:")) {
        assert_eq!(failure.trial, Trial::Crash(CrashPoint::BeforeWrite(2)));
        return;
    }
    let report = format!("{failure:?}");
    for expected in [
        "failed at after-write-1",
        "one order has 2 receipts",
        "/configmaps: 201, reply lost\nrequests of controller 2:",
        "WINDLASS_SWEEP_REPLAY=repeats:after-write-1",
    ] {
        assert!(report.contains(expected), "{report}");
    }

    // At a later point than a whole sweep would stop at, to show that the variable chose it.
    let replay = Command::new(env::current_exe().unwrap())
        .args([
            "--exact",
            "sweep::work_repeated_after_a_crash_is_caught_and_can_be_replayed",
        ])
        .env(REPLAY, "repeats:before-write-2")
        .output();
    let output = String::from_utf8(replay.unwrap().stdout).unwrap();
    assert!(output.contains("1 passed"), "{output}");
}

#[tokio::test]
async fn a_survey_goes_on_after_a_failure() {
    let scenario = PlaceOrder(Some(Bug::RepeatsAfterCrash));
    let go_on = |_: &_, _: Verdict<'_>, _| ControlFlow::Continue(());
    let sweep = Sweep::new("survey");
    let report = sweep
        .survey(cluster().await, &scenario, go_on)
        .await
        .unwrap();
    let failed: Vec<_> = report
        .failures
        .iter()
        .map(|it| it.trial.to_string())
        .collect();
    for trial in ["after-write-1", "before-write-2"] {
        assert!(failed.contains(&trial.to_owned()), "{failed:?}");
    }
    assert!(
        report
            .passed
            .contains(&Trial::Crash(CrashPoint::AfterWrite(2))),
        "{report:?}"
    );
}

#[tokio::test]
async fn work_forgotten_after_a_crash_is_caught() {
    let sweep = Sweep::new("forgets").only(Trial::Crash(CrashPoint::AfterWrite(1)));
    let failure = catch(
        sweep.step_limit(Duration::from_secs(5)),
        Bug::ForgetsAfterCrash,
    )
    .await;
    assert_eq!(failure.violation, Violation::Convergence, "{failure}");
}

#[tokio::test]
async fn a_stale_read_is_caught() {
    // Not a whole sweep: on a loaded machine, a watch can be late enough in any run.
    let sweep = Sweep::new("stale").only(Trial::Stale("configmaps".to_owned()));
    let failure = catch(sweep.lag(Duration::from_secs(3)), Bug::StaleRead).await;
    assert_eq!(failure.violation, Violation::Invariant, "{failure}");
}

#[tokio::test]
async fn a_hot_loop_is_caught() {
    let sweep = Sweep::new("hot").silence(Duration::from_secs(2), Duration::from_secs(6));
    let failure = catch(sweep, Bug::HotLoop).await;
    assert!(failure.traces[0].contains("#4 Patch"), "{failure}");
    assert_eq!(
        (&failure.trial, failure.violation),
        (&Trial::Clean, Violation::Silence),
        "{failure}"
    );
}

/// Its order is served before the action, which is to place the order again.
struct Reorder {
    controller_runs: bool,
}

impl Scenario for Reorder {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        let maps = Api::namespaced(launch.client(), &launch.namespace);
        let controller = self.controller_runs.then(|| planted::run(maps, None));
        OptionFuture::from(controller).map(drop)
    }

    async fn prepare(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        PlaceOrder(None).act(namespace).await?;
        self.converge(namespace).await
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        PlaceOrder(None).invariants(namespace)
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        PlaceOrder(None).act(namespace).await
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        PlaceOrder(None).converge(namespace).await
    }
}

#[tokio::test]
async fn a_sweep_that_would_prove_nothing_fails() {
    for (controller_runs, expected) in [(true, "made no write"), (false, "the controller ended")] {
        let outcome = Sweep::new("idle")
            .run(cluster().await, &Reorder { controller_runs })
            .await;
        let report = outcome.unwrap_err().to_string();
        assert!(report.contains(expected), "{report}");
    }
}
