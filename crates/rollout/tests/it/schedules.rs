//! Rollouts on a schedule. The tests move the announced time back, and so never wait for the clock.

use std::{cell::Cell, time::Duration};

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};
use windlass_api::navarchos::{NodeRollout, NodeRolloutSchedule, RolloutCondition, ScheduleResult};
use windlass_rollout::marks;
use windlass_runtime::rule;
use windlass_testkit::{
    eventually,
    lab::{Expect, grant, overlaid},
    wait_for, wait_for_list,
};

use crate::{
    lab::{Lab, delete, manifest, merge},
    workloads::sim,
};

fn schedule(spec: &Value) -> Value {
    let spec = overlaid(
        json!({ "schedule": "0 0 29 2 *", "template": { "spec": {} } }),
        spec,
    );
    json!({ "apiVersion": "windlass.dev/v1alpha1", "kind": "NodeRolloutSchedule", "metadata": { "name": "s" }, "spec": spec })
}

impl Lab {
    pub(crate) fn schedules(&self) -> Api<NodeRolloutSchedule> {
        Api::all(self.cluster.client())
    }

    /// Applies the schedule `s`, of all our nodes.
    pub(crate) async fn schedule(&self, template: &Value) -> Result<()> {
        let ours = json!({ "nodeSelectors": [{ "matchLabels": { "lab": self.name() } }] });
        let template = json!({ "metadata": { "labels": { "team": "sre" } }, "spec": overlaid(ours, template) });
        let spec = json!({ "template": template, "historyLimit": 1 });
        self.cluster.apply(&schedule(&spec).to_string()).await?;
        Ok(())
    }

    pub(crate) async fn schedule_says(
        &self,
        reason: &str,
        text: &str,
    ) -> Result<NodeRolloutSchedule> {
        let expect = Expect::<RolloutCondition>::ready(reason).containing(text);
        Ok(expect.of(&self.schedules(), "s").await?)
    }

    /// Makes it due so many minutes ago, and returns what came of that.
    pub(crate) async fn tick(&self, minutes: u64) -> Result<Option<ScheduleResult>> {
        let (api, due) = (
            self.schedules(),
            Timestamp::now() - Duration::from_mins(minutes),
        );
        let time = json!(due.strftime("%FT%H:%M:00Z").to_string());
        let cron = json!({ "spec": { "schedule": due.strftime("%M %H * * *").to_string() } });
        let generation = merge(&api, "s", cron).await?.metadata.generation;
        wait_for(&api, "s", |found| {
            json!(found.status)["observedGeneration"] == json!(generation)
        })
        .await?;
        let announced = Patch::Merge(json!({ "status": { "nextScheduleTime": time } }));
        api.patch_status("s", &PatchParams::default(), &announced)
            .await?;
        let served = wait_for(&api, "s", |found| {
            json!(found.status)["lastScheduleTime"] == time
        })
        .await?;
        Ok(served.status.unwrap().last_result)
    }

    async fn only_rollout(&self) -> Result<NodeRollout> {
        Ok(wait_for_list(&self.rollouts, |all| all.len() == 1)
            .await?
            .remove(0))
    }
}

#[tokio::test]
async fn it_makes_one_rollout_at_a_time_and_none_after_a_failure() -> Result<()> {
    let lab = Lab::new(&[]).await?;
    let job = lab.after_drain(&sim("run-time", "forever"));
    lab.schedule(&json!({ "afterDrain": job, "uncordon": true }))
        .await?;
    assert_eq!(lab.tick(50).await?, Some(ScheduleResult::NoMatchingNodes));
    lab.schedule_says("Scheduled", "no node matched").await?;

    lab.add_nodes(&["a"]).await?;
    assert_eq!(lab.tick(40).await?, Some(ScheduleResult::Started));
    let first = lab.only_rollout().await?;
    assert_eq!(
        json!(first.labels()),
        json!({ "team": "sre", marks::SCHEDULE: "s" })
    );
    assert_eq!(
        lab.tick(30).await?,
        Some(ScheduleResult::PreviousUnfinished)
    );
    lab.end_job("1").await?;
    lab.schedule_says("LastRolloutFailed", &first.name_any())
        .await?;
    assert_eq!(
        lab.tick(20).await?,
        Some(ScheduleResult::PreviousUnfinished)
    );

    delete(
        &lab.replacements,
        &lab.node_says("a", "JobFailed", "").await?.name_any(),
    )
    .await?;
    lab.end_job("0").await?;
    lab.schedule_says("Scheduled", "").await?;
    assert_eq!(lab.tick(10).await?, Some(ScheduleResult::Started));
    assert_eq!(
        lab.rollouts.list(&ListParams::default()).await?.items.len(),
        2
    );
    lab.end_job("0").await?;
    assert_ne!(lab.only_rollout().await?.uid(), first.uid());

    merge(
        &lab.schedules(),
        "s",
        json!({ "spec": { "suspend": true } }),
    )
    .await?;
    let suspended = lab.schedule_says("Suspended", "").await?;
    assert!(suspended.status.unwrap().next_schedule_time.is_none());
    Ok(())
}

#[tokio::test]
async fn a_bad_schedule_is_refused_or_says_what_is_wrong() -> Result<()> {
    let lab = Lab::new(&[]).await?;
    let job = overlaid(lab.after_drain(&json!({})), &json!({ "skipExitCode": 75 }));
    for (spec, field) in [
        (json!({ "schedule": "0 0 2 * * *" }), "spec.schedule"),
        (json!({ "schedule": "TZ=UTC 0 2 * *" }), "spec.schedule"),
        (
            json!({ "template": { "spec": { "nodeSelectors": [{}] } } }),
            "spec.allNodes",
        ),
        (
            json!({ "template": { "spec": { "beforeDrain": job } } }),
            "waitExitCode",
        ),
    ] {
        let refusal = lab
            .cluster
            .apply(&schedule(&spec).to_string())
            .await
            .unwrap_err();
        assert!(
            refusal.api_status().unwrap().message.contains(field),
            "{refusal:?}"
        );
    }
    lab.cluster
        .apply(&schedule(&json!({ "schedule": "0 25 * * *" })).to_string())
        .await?;
    lab.schedule_says("InvalidSchedule", "spec.schedule")
        .await?;
    Ok(())
}

#[tokio::test]
async fn neither_a_schedule_nor_a_gate_lends_a_right() -> Result<()> {
    let lab = Lab::idle(&[]).await?;
    let (client, attempts) = (lab.cluster.client_for("planner", &[]), Cell::new(0));
    let is_refused = async |object: Value, complaint: &str| {
        eventually(complaint, || async {
            let name = json!({ "metadata": { "name": format!("denied-{}", attempts.replace(attempts.get() + 1)) } });
            let outcome = lab.apply_as(&client, &overlaid(object.clone(), &name).to_string()).await;
            ensure!(format!("{outcome:?}").contains(complaint), "{outcome:?}");
            Ok(())
        })
        .await
    };
    let mut rules = vec![rule(
        "windlass.dev",
        &["noderolloutschedules"],
        &["create", "patch"],
    )];
    lab.cluster.apply(&grant("planner", &rules)).await?;
    is_refused(
        schedule(&json!({})),
        "planner needs the right to create NodeRollouts",
    )
    .await?;

    rules.push(rule("navarchos.pusher.com", &["*"], &["create", "patch"]));
    lab.cluster.apply(&grant("planner", &rules)).await?;
    for field in ["beforeDrain", "afterDrain", "verify"] {
        let spec = json!({ field: lab.after_drain(&json!({})) });
        let complaint = format!(
            "spec.{field}: planner needs the right to create Jobs in {}",
            lab.name()
        );
        for object in [
            schedule(&json!({ "template": { "spec": spec } })),
            manifest("NodeRollout", "r", &spec),
            manifest(
                "NodeReplacement",
                "r",
                &overlaid(json!({ "nodeName": "a" }), &spec),
            ),
        ] {
            is_refused(object, &complaint).await?;
        }
    }

    lab.schedule(&json!({ "verify": lab.after_drain(&json!({})) }))
        .await?;
    let api = Api::<NodeRolloutSchedule>::all(client.clone());
    let edit = async |spec: Value| merge(&api, "s", json!({ "spec": spec })).await;
    assert!(edit(json!({ "schedule": "@hourly" })).await.is_err());
    edit(json!({ "suspend": true })).await?;
    assert!(
        edit(json!({ "template": { "spec": { "uncordon": true } } }))
            .await
            .is_err()
    );
    assert!(edit(json!({ "suspend": false })).await.is_err());
    Ok(())
}
