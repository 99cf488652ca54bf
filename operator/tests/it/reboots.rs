//! The example that reboots nodes, on simulated ones, and `windlass rollout`.

use std::{fs, os::unix::fs::PermissionsExt, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use windlass_api::navarchos::{
    NodeReplacement, NodeRollout, NodeRolloutSchedule, RolloutCondition,
};
use windlass_testkit::{
    Cluster, PodBehavior,
    lab::{Expect, merge},
    wait_for_list,
};

use crate::site::{self, Operator};

const GATE: &str = "/spec/template/spec/beforeDrain/jobTemplate/spec/template";

/// The namespace and the schedule.
fn example() -> Result<Vec<Value>> {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../examples/reboot/schedule.yaml"
    );
    Ok(serde_saphyr::from_multiple(&fs::read_to_string(path)?)?)
}

#[test]
fn the_examples_gate_reads_the_sentinel_and_the_alerts() -> Result<()> {
    let example = example()?;
    let container = &example[1].pointer(GATE).context("no gate")?["spec"]["containers"][0];
    let folder = tempfile::tempdir()?;
    let wget = folder.path().join("wget");
    fs::write(
        &wget,
        "#!/bin/sh\ncase $6 in stub/api/v1/query?query=%41%3d%22) echo \"$ANSWER\" ;; esac\n",
    )?;
    fs::set_permissions(&wget, fs::Permissions::from_mode(0o755))?;
    let quiet = r#"{"status":"success","data":{"resultType":"vector","result":[]}}"#;
    for (sentinel, prometheus, answer, code) in [
        ("absent", "stub", quiet, 10),
        ("wget", "stub", quiet, 0),
        ("wget", "stub", &quiet.replace("[]", "[{}]"), 75),
        ("wget", "stub", "", 75),
        ("wget", "", "", 0),
    ] {
        let output = Command::new("/bin/sh")
            .args(["-c", container["command"][2].as_str().context("no script")?])
            .env("PATH", format!("{}:/usr/bin:/bin", folder.path().display()))
            .env("SENTINEL", folder.path().join(sentinel))
            .envs([
                ("PROMETHEUS", prometheus),
                ("QUERY", "A=\""),
                ("ANSWER", answer),
            ])
            .output()?;
        assert_eq!(
            output.status.code(),
            Some(code),
            "{sentinel} {prometheus} {answer}"
        );
    }
    Ok(())
}

/// Applies the example as of ten minutes after it was due, and returns the name of its rollout.
async fn fall_due(cluster: &Cluster) -> Result<String> {
    let (mut example, due) = (example()?, Timestamp::now() - Duration::from_mins(10));
    let time = |at: Timestamp, format| json!(at.strftime(format).to_string());
    let schedule = &mut example[1];
    schedule.pointer_mut(GATE).context("no gate")?["metadata"] =
        json!({ "annotations": { PodBehavior::RUN_TIME: "forever" } });
    schedule["spec"]["schedule"] = time(due, "%M %H * * *");
    let window = &mut schedule["spec"]["template"]["spec"]["window"];
    (window["start"], window["end"]) = (
        time(due, "%H:%M"),
        time(due + Duration::from_hours(4), "%H:%M"),
    );
    for object in &example {
        cluster.apply(&object.to_string()).await?;
    }
    let schedules = Api::<NodeRolloutSchedule>::all(cluster.client());
    Expect::<RolloutCondition>::ready("Scheduled")
        .of(&schedules, "reboot")
        .await?;
    let announced = json!({ "status": { "nextScheduleTime": time(due, "%FT%H:%M:00Z") } });
    schedules
        .patch_status("reboot", &PatchParams::default(), &Patch::Merge(announced))
        .await?;
    let rollouts = wait_for_list(&Api::<NodeRollout>::all(cluster.client()), |all| {
        all.len() == 1
    })
    .await?;
    Ok(rollouts[0].name_any())
}

async fn a_night(cluster: &Cluster) -> Result<()> {
    let name = fall_due(cluster).await?;
    let windlass = |args: &str, code: i32, text: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
        command
            .env_clear()
            .env("KUBECONFIG", cluster.kubeconfig_path());
        let output = command
            .args(args.replace("NAME", &name).split(' '))
            .output()?;
        let said = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(
            output.status.code() == Some(code) && said.contains(text),
            "{args}: {said}"
        );
        Ok(())
    };
    let pods = Api::<Pod>::namespaced(cluster.client(), "node-maintenance");
    let answer = async |node: &str, code: &str| {
        let asks = |pod: &Pod| {
            json!(pod.spec)["nodeName"] == node
                && json!(pod.annotations())[PodBehavior::RUN_TIME] == "forever"
        };
        let found = wait_for_list(&pods, |all| all.iter().any(asks)).await?;
        let pod = found.into_iter().find(asks).context("no pod")?.name_any();
        let ending = json!({ PodBehavior::RUN_TIME: "1ms", PodBehavior::EXIT_CODE: code });
        anyhow::Ok(
            merge(
                &pods,
                &pod,
                json!({ "metadata": { "annotations": ending } }),
            )
            .await?,
        )
    };
    let replacements = Api::<NodeReplacement>::all(cluster.client());
    let says = async |node: &str, reason: &str| {
        let expect = Expect::<RolloutCondition>::ready(reason);
        expect
            .of_any(&replacements, |one| one.spec.node_name == node)
            .await
    };

    answer("node-1", "10").await?;
    answer("node-2", "75").await?;
    answer("node-3", "1").await?;
    says("node-3", "BeforeDrainFailed").await?;
    windlass("rollout retry NAME node-2", 1, "hasn't failed")?;
    windlass("rollout skip NAME node-1", 1, "node-1 is completed")?;
    windlass("rollout skip NAME node-9", 1, "isn't in rollout")?;
    windlass(
        "rollout pause nothing",
        1,
        "there is no NodeRollout named nothing",
    )?;
    windlass("rollout pause NAME", 0, "is paused")?;
    windlass("rollout retry NAME node-3", 0, "is tried again")?;
    says("node-3", "Paused").await?;
    windlass(
        "rollout resume noderollout.navarchos.pusher.com/NAME",
        0,
        "is resumed",
    )?;
    answer("node-3", "0").await?;
    says("node-3", "Rebooting").await?;
    cluster.node("node-3").context("no node")?.reboot().await?;
    ensure!(
        says("node-3", "Completed")
            .await?
            .work()
            .is_some_and(|work| work.reopened)
    );
    says("node-2", "Deferred").await?;
    windlass("status nrsched", 0, "node node-1, skipped")?;

    windlass("rollout skip NAME node-2", 0, "is skipped")?;
    let rollouts = Api::<NodeRollout>::all(cluster.client());
    Expect::<RolloutCondition>::ready("Completed")
        .of(&rollouts, &name)
        .await?;
    windlass("rollout abort NAME", 1, "is completed")?;
    let waiting = site::object(
        site::ROLLOUTS,
        "NodeRollout",
        "other",
        json!({ "allNodes": true, "paused": true }),
    );
    site::create(cluster, &waiting).await?;
    windlass("rollout abort other", 0, "is aborted")?;
    Ok(windlass_testkit::wait_gone(&rollouts, "other").await?)
}

#[tokio::test]
async fn the_example_reboots_only_the_node_that_needs_it_and_a_person_can_steer_it() -> Result<()> {
    let cluster = site::builder().nodes(3).start().await?;
    let mut operator = Operator::start(&cluster).await?;
    let outcome = Box::pin(a_night(&cluster)).await;
    operator.vouch(outcome)
}
