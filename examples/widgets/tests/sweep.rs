//! Each bug is caught at the write that it is about, and the sound operator passes.
#![cfg(test)]

use std::{ops::ControlFlow, time::Duration};

use windlass_testkit::{BoxError, Cluster, Program, Sweep, SweepFailure, Violation};

const OPERATOR: &str = env!("CARGO_BIN_EXE_widget-operator");
/// Each failing run waits this long in vain. The operator needs a few requests to reach any state.
const PATIENCE: Duration = Duration::from_secs(5);

fn sweep(name: &str) -> Sweep {
    Sweep::new(name).silence(Duration::from_millis(200), Duration::from_secs(30))
}

async fn cluster() -> windlass_testkit::Result<Cluster> {
    let crds = include_str!("../crds.yaml");
    Cluster::builder().manifests(crds).start().await
}

fn program<'a>(cluster: &'a Cluster, command: &[&str]) -> Program<'a> {
    Program::new(cluster, command)
        .apply(include_str!("../widget.yaml"))
        .until("widget/first=Ready".parse().unwrap())
}

async fn catch(bug: &str, trial: &str) -> Result<SweepFailure, BoxError> {
    let cluster = cluster().await?;
    let program = program(&cluster, &[OPERATOR, "--bug", bug]).within(PATIENCE);
    let sweep = sweep(bug).only(trial.parse()?);
    let failure = sweep.run(&cluster, &program).await.unwrap_err();
    assert_eq!(failure.trial.to_string(), trial, "{failure}");
    Ok(failure)
}

#[tokio::test]
async fn the_sound_operator_passes_every_run_even_under_a_shell() -> Result<(), BoxError> {
    let cluster = cluster().await?;
    // A child that outlived its crashed parent would still hold the lock.
    let lock = cluster.dir().join("lock").display().to_string();
    let program = program(&cluster, &["flock", "--wait=5", &lock, OPERATOR]);
    let report = sweep("sound").run(&cluster, &program).await?;
    assert_eq!(report.writes, Some(5));
    assert_eq!(report.passed.len(), 2 + 5 * 3 + 1, "{report:?}");
    Ok(())
}

#[tokio::test]
async fn a_generated_name_makes_a_duplicate() -> Result<(), BoxError> {
    let failure = catch("generate-name", "lost-reply-2").await?;
    assert_eq!(failure.violation, Violation::Difference, "{failure}");
    assert!(failure.detail.starts_with("ConfigMap default/first"));
    assert!(failure.detail.ends_with(" is extra"), "{failure}");
    let write = "Create /api/v1/namespaces/default/configmaps: 201, reply lost";
    assert_eq!(failure.write.as_deref(), Some(write));
    Ok(())
}

#[tokio::test]
async fn a_flag_before_its_effect_loses_the_effect() -> Result<(), BoxError> {
    let failure = catch("flag-first", "after-write-2").await?;
    assert_eq!(failure.violation, Violation::Difference, "{failure}");
    assert_eq!(failure.detail, "ConfigMap default/first is missing");
    Ok(())
}

#[tokio::test]
async fn a_repeated_job_is_caught_although_both_are_gone() -> Result<(), BoxError> {
    let failure = catch("repeated-job", "after-write-3").await?;
    assert_eq!(failure.violation, Violation::ExtraJobs, "{failure}");
    assert!(failure.detail.starts_with("2 in place of 1"), "{failure}");
    Ok(())
}

#[tokio::test]
async fn an_early_finalizer_leaks_and_the_next_run_starts_clean() -> Result<(), BoxError> {
    let cluster = cluster().await?;
    let program = program(&cluster, &[OPERATOR, "--bug", "early-finalizer"]);
    let program = program.within(PATIENCE);
    let go_on = |_: &_, _: windlass_testkit::Verdict<'_>, _| ControlFlow::Continue(());
    let report = sweep("leak").survey(&cluster, &program, go_on).await?;
    let found: Vec<_> = (report.failures.iter())
        .map(|it| format!("{} {:?} {}", it.trial, it.violation, it.detail))
        .collect();
    let leak = |trial| format!("{trial} Leftovers ConfigMap default/first");
    let trials = ["after-write-4", "lost-reply-4", "before-write-5"];
    assert_eq!(found, trials.map(leak));
    assert_eq!(report.passed.len(), 15, "{report:?}");
    Ok(())
}
