use anyhow::Result;
use k8s_openapi::api::events::v1::Event;
use kube::api::{DeleteParams, ListParams};
use tokio::task::JoinSet;
use windlass_conditions::Summary;
use windlass_runtime::{ErrorExt, Manager, StatusWriter};
use windlass_testkit::wait_for_list;

use crate::Bench;

fn notes_and_counts(events: &[Event]) -> Vec<(&str, i32)> {
    let count = |event: &Event| event.series.as_ref().map_or(1, |series| series.count);
    (events.iter())
        .map(|event| (event.note.as_deref().unwrap(), count(event)))
        .collect()
}

#[tokio::test]
async fn an_event_has_its_own_text_and_only_an_exact_repeat_counts_it_up() -> Result<()> {
    let bench = Bench::new().await;
    let manager = Manager::new(bench.connection.clone(), "test.windlass.dev/events");
    let (recorder, events) = (manager.events(), bench.namespace.api::<Event>());
    let _running: JoinSet<_> = [manager.run(std::future::pending())].into_iter().collect();
    // The longest name, with a dot where the Event's name cuts it.
    let name = format!("{}.{}", "a".repeat(235), "b".repeat(17));
    let widget = bench.create(&name).await;

    for note in ["first", "second", "first"] {
        recorder.warning(&widget, "Failed", note);
    }
    wait_for_list(&events, |events| {
        notes_and_counts(events) == [("first", 2), ("second", 1)]
    })
    .await?;

    events
        .delete_collection(&DeleteParams::default(), &ListParams::default())
        .await?;
    recorder.warning(&widget, "Failed", "first");
    wait_for_list(&events, |events| notes_and_counts(events) == [("first", 1)]).await?;
    Ok(())
}

#[tokio::test]
async fn a_summary_gets_one_event_and_only_once_it_is_stored() -> Result<()> {
    let bench = Bench::new().await;
    let manager = Manager::new(bench.connection.clone(), "test.windlass.dev/events");
    let (recorder, writer) = (
        manager.events(),
        StatusWriter::new(bench.connection.client()),
    );
    let _running: JoinSet<_> = [manager.run(std::future::pending())].into_iter().collect();
    let report = async |widget, summary| writer.report(&widget, &summary, &recorder, |_| {}).await;

    let (created, stuck) = (bench.create("w").await, Summary::stalled("Stuck", "stuck"));
    report(created.clone(), stuck.clone()).await?;
    let on_old_version = report(created, Summary::ready("Ready", "never stored")).await;
    assert!(on_old_version.unwrap_err().is_conflict());
    report(bench.widgets.get("w").await?, stuck).await?;
    report(
        bench.widgets.get("w").await?,
        Summary::ready("Ready", "done"),
    )
    .await?;

    wait_for_list(&bench.namespace.api::<Event>(), |events| {
        notes_and_counts(events) == [("stuck", 1), ("done", 1)]
    })
    .await?;
    let status = bench.widgets.get("w").await?.status.unwrap();
    assert_eq!(
        (status.observed_generation, status.conditions.len()),
        (Some(1), 1)
    );
    Ok(())
}
