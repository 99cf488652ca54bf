//! The status merge.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use proptest::{option, prelude::*, test_runner::RngSeed};
use serde_json::json;
use windlass_api::navarchos::{NodeReplacementStatus, NodeRolloutStatus, Phase, PodReason};
use windlass_rollout::status::{
    self, Finding, Merge, ReplacementResult, RolloutResult, UpdateError,
};
use windlass_runtime::{StatusWriter, Written};

use crate::lab::{Lab, condition};

fn at(second: i64) -> Timestamp {
    Timestamp::new(second, 500).unwrap()
}

fn names() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec("[a-d]", 0..3)
}

fn phase() -> impl Strategy<Value = Option<Phase>> {
    option::of(prop::sample::select(vec![
        Phase::New,
        Phase::InProgress,
        Phase::Completed,
        Phase::Failed,
    ]))
}

fn time() -> impl Strategy<Value = Option<Timestamp>> {
    option::weighted(0.3, (0..2_i64).prop_map(at))
}

fn finding() -> impl Strategy<Value = Option<Finding>> {
    option::of(("[AB]", option::of("[xy]")).prop_map(|(reason, error)| {
        error
            .into_iter()
            .fold(Finding::reason(reason), Finding::with_error)
    }))
}

fn rollout_result() -> impl Strategy<Value = RolloutResult> {
    (
        phase(),
        option::weighted(0.3, names()),
        names(),
        time(),
        finding(),
        finding(),
    )
        .prop_map(|fields| {
            let mut r = RolloutResult::default();
            (
                r.phase,
                r.replacements_created,
                r.replacements_completed,
                r.completion_timestamp,
                r.created,
                r.in_progress,
            ) = fields;
            r
        })
}

fn replacement_result() -> impl Strategy<Value = ReplacementResult> {
    let reasons = || {
        option::of(names().prop_map(|names| {
            names
                .iter()
                .map(|name| PodReason::new(name, "why"))
                .collect::<Vec<_>>()
        }))
    };
    (
        phase(),
        option::weighted(0.3, names()),
        names(),
        reasons(),
        reasons(),
        time(),
        finding(),
    )
        .prop_map(|fields| {
            let mut r = ReplacementResult::default();
            (
                r.phase,
                r.node_pods,
                r.evicted_pods,
                r.ignored_pods,
                r.failed_pods,
                r.completion_timestamp,
                r.cordoned,
            ) = fields;
            r
        })
}

fn clashes<T: PartialEq>(stored: Option<T>, given: Option<T>) -> bool {
    stored
        .zip(given)
        .is_some_and(|(stored, given)| stored != given)
}

fn union(first: &[String], second: &[String]) -> Vec<String> {
    let all = [first, second].concat();
    all.iter()
        .enumerate()
        .filter(|(index, name)| !all[..*index].contains(name))
        .map(|(_, name)| name.clone())
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_series_of_rollout_results_keeps_the_rules(results in prop::collection::vec(rollout_result(), 1..8)) {
        let mut status = NodeRolloutStatus::default();
        for result in results {
            let stored_time = status.completion_timestamp.as_ref().map(|time| time.0.as_second());
            let must_fail = clashes(status.replacements_created.as_ref(), result.replacements_created.as_ref())
                || clashes(stored_time, result.completion_timestamp.map(Timestamp::as_second));
            let merged = result.merge(&status, at(10));
            prop_assert_eq!(merged.is_err(), must_fail);
            let Ok(next) = merged else { continue };
            prop_assert_eq!(next.phase, result.phase.unwrap_or(status.phase));
            prop_assert_eq!(&next.replacements_created, &status.replacements_created.or(result.replacements_created.clone()));
            prop_assert_eq!(&next.replacements_completed, &union(&status.replacements_completed, &result.replacements_completed));
            prop_assert_eq!(next.replacements_created_count, next.replacements_created.iter().flatten().count());
            prop_assert_eq!(next.replacements_completed_count, next.replacements_completed.len());
            status = serde_json::from_value(json!(next)).unwrap();
            prop_assert_eq!(&result.merge(&status, at(20)).unwrap(), &next, "the same again changes nothing");
        }
    }

    #[test]
    fn any_series_of_replacement_results_keeps_the_rules(results in prop::collection::vec(replacement_result(), 1..8)) {
        let mut status = NodeReplacementStatus::default();
        for result in results {
            let must_fail = clashes(status.completion_timestamp.as_ref().map(|time| time.0.as_second()), result.completion_timestamp.map(Timestamp::as_second))
                || clashes(status.node_pods.as_ref(), result.node_pods.as_ref());
            let Ok(next) = result.merge(&status, at(10)) else {
                prop_assert!(must_fail);
                continue;
            };
            prop_assert!(!must_fail);
            prop_assert_eq!(next.phase, result.phase.unwrap_or(status.phase));
            prop_assert_eq!(&next.evicted_pods, &union(&status.evicted_pods, &result.evicted_pods));
            prop_assert_eq!(&next.ignored_pods, result.ignored_pods.as_ref().unwrap_or(&status.ignored_pods));
            prop_assert_eq!(&next.failed_pods, result.failed_pods.as_ref().unwrap_or(&status.failed_pods));
            prop_assert_eq!(
                [next.node_pods_count, next.evicted_pods_count, next.ignored_pods_count, next.failed_pods_count],
                [next.node_pods.iter().flatten().count(), next.evicted_pods.len(), next.ignored_pods.len(), next.failed_pods.len()]
            );
            status = serde_json::from_value(json!(next)).unwrap();
            prop_assert_eq!(&result.merge(&status, at(20)).unwrap(), &next, "the same again changes nothing");
        }
    }
}

#[test]
fn a_reason_makes_a_condition_true_and_an_error_makes_it_false() -> Result<()> {
    let mut status = NodeReplacementStatus::default();
    let failed = |error| Finding::reason("ErrorCordoningNode").with_error(error);
    for (second, finding, expected) in [
        (1, failed("no"), ("False/ErrorCordoningNode", "no", 1, 1)),
        (
            2,
            failed("still no"),
            ("False/ErrorCordoningNode", "still no", 1, 2),
        ),
        (
            3,
            Finding::reason("NodeCordoned"),
            ("True/NodeCordoned", "", 3, 3),
        ),
    ] {
        let mut result = ReplacementResult::default();
        result.cordoned = Some(finding);
        status = result.merge(&status, at(second))?;
        let found = &status.conditions[0];
        let [transition, update] = [&found.last_transition_time, &found.last_update_time]
            .map(|time| time.as_ref().unwrap().0.as_second());
        assert_eq!(
            (
                &*condition(&status.conditions, "NodeCordoned"),
                &*found.message,
                transition,
                update
            ),
            expected
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_unchanged_or_refused_status_sends_nothing() -> Result<()> {
    let lab = Lab::idle(&[]).await?;
    lab.roll("r", json!({})).await?;
    let writer = StatusWriter::new(lab.faults.client(lab.cluster.config())?);
    let mut result = RolloutResult::default();
    (result.replacements_created, result.completion_timestamp) =
        (Some(vec!["a".into()]), Some(Timestamp::now()));
    result.created = Some(Finding::reason("CreatedNodeReplacements"));
    status::update(&writer, &lab.rollouts.get("r").await?, &result, at(1)).await?;

    let stored = lab.rollouts.get("r").await?;
    assert!(matches!(
        status::update(&writer, &stored, &result, at(2)).await?,
        Written::Unchanged
    ));
    (result.phase, result.replacements_created) = (Some(Phase::Failed), Some(vec!["b".into()]));
    let refusal = status::update(&writer, &stored, &result, at(3)).await;
    assert!(
        matches!(refusal, Err(UpdateError::Merge(error)) if error.field == "replacementsCreated")
    );
    assert_eq!(lab.faults.requests().len(), 1);
    Ok(())
}
