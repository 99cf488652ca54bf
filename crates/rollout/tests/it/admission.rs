//! What the API server refuses, and what it fills in.

use anyhow::{Result, ensure};
use kube::{Api, CustomResourceExt};
use serde_json::{Value, json};
use windlass_api::navarchos::{NodeReplacement, NodeRollout};
use windlass_runtime::rule;
use windlass_testkit::{
    eventually,
    lab::{grant, overlaid},
};

use crate::lab::{Lab, manifest, merge};

#[tokio::test]
async fn defaults_and_names_are_as_documented() -> Result<()> {
    let lab = Lab::idle(&[]).await?;
    let spec = json!({ "nodeNames": [{ "name": "a" }], "afterDrain": lab.after_drain(&json!({})) });
    let stored = lab
        .cluster
        .apply(&manifest("NodeRollout", "r", &spec).to_string())
        .await?
        .remove(0)
        .data;
    for (path, expected) in [
        ("/spec/nodeNames/0/replacement/priority", json!(0)),
        ("/spec/maxUnavailable", json!(1)),
        ("/spec/drain/timeoutSeconds", json!(900)),
        ("/spec/drain/deleteEmptyDirData", json!(true)),
        ("/spec/drain/force", json!(false)),
        ("/spec/afterDrain/timeoutSeconds", json!(1800)),
        ("/spec/capacityCheck", json!("Warn")),
        ("/spec/recovery/minHealthySeconds", json!(10)),
        ("/spec/recovery/deadlineSeconds", json!(300)),
        ("/status/observedGeneration", json!(-1)),
    ] {
        assert_eq!(stored.pointer(path), Some(&expected), "{path}");
    }
    assert_eq!(NodeRollout::shortnames(), ["nroll", "nrolls", "nr", "nrs"]);
    assert_eq!(
        NodeReplacement::shortnames(),
        ["nrep", "nreps", "nrp", "nrps"]
    );
    Ok(())
}

#[tokio::test]
async fn a_bad_spec_is_refused_naming_the_field() -> Result<()> {
    let lab = Lab::idle(&[]).await?;
    let job = |extra: Value| json!({ "afterDrain": overlaid(lab.after_drain(&json!({})), &extra) });
    let restarting =
        json!({ "spec": { "template": { "spec": { "restartPolicy": "OnFailure" } } } });
    for (spec, field) in [
        (json!({ "nodeSelectors": [{}] }), "spec.allNodes"),
        (
            json!({ "nodeSelectors": [{ "matchLabels": {}, "replacement": { "priority": 1 } }] }),
            "spec.allNodes",
        ),
        (
            json!({ "nodeSelectors": [{ "matchExpressions": [{ "key": "a", "operator": "In" }] }] }),
            "values",
        ),
        (json!({ "maxUnavailable": 0 }), "spec.maxUnavailable"),
        (json!({ "capacityCheck": "Maybe" }), "spec.capacityCheck"),
        (json!({ "maxFailed": -1 }), "spec.maxFailed"),
        (json!({ "drain": { "ignore": {} } }), "spec.drain.ignore"),
        (
            json!({ "window": { "start": "24:00", "end": "01:00" } }),
            "spec.window.start",
        ),
        (
            json!({ "window": { "start": "00:00", "end": "01:00", "days": ["Funday"] } }),
            "spec.window.days",
        ),
        (
            json!({ "recovery": { "deadlineSeconds": 10 } }),
            "spec.recovery.minHealthySeconds",
        ),
        (json!({ "maxUnavailable": "0%" }), "spec.maxUnavailable"),
        (json!({ "maxUnavailable": "101%" }), "spec.maxUnavailable"),
        (json!({ "maxUnavailable": "3" }), "spec.maxUnavailable"),
        (
            json!({ "drain": { "timeoutSeconds": 0 } }),
            "spec.drain.timeoutSeconds",
        ),
        (
            json!({ "drain": { "gracePeriodSeconds": -1 } }),
            "spec.drain.gracePeriodSeconds",
        ),
        (
            job(json!({ "jobTemplate": { "metadata": null } })),
            "spec.afterDrain.jobTemplate.metadata.namespace",
        ),
        (
            job(json!({ "reboot": true, "jobTemplate": { "spec": { "backoffLimit": 1 } } })),
            "backoffLimit",
        ),
        (
            job(json!({ "reboot": true, "jobTemplate": restarting })),
            "restartPolicy",
        ),
    ] {
        let refusal = lab
            .cluster
            .apply(&manifest("NodeRollout", "bad", &spec).to_string())
            .await
            .unwrap_err();
        assert!(
            refusal.api_status().unwrap().message.contains(field),
            "{spec}: {refusal:?}"
        );
    }
    lab.roll("all", json!({ "nodeSelectors": [{}], "allNodes": true }))
        .await?;

    lab.cluster
        .apply(&manifest("NodeReplacement", "one", &json!({ "nodeName": "a" })).to_string())
        .await?;
    for field in ["nodeName", "nodeUID"] {
        let refusal = merge(&lab.replacements, "one", json!({ "spec": { field: "b" } }))
            .await
            .unwrap_err();
        assert!(
            refusal.to_string().contains(&format!("spec.{field}")),
            "{refusal}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn after_drain_needs_the_right_to_create_jobs_on_either_kind() -> Result<()> {
    let lab = Lab::idle(&[]).await?;
    let edit = rule(
        "navarchos.pusher.com",
        &["noderollouts", "nodereplacements"],
        &["get", "create", "patch"],
    );
    lab.cluster.apply(&grant("author", &[edit])).await?;
    let client = lab.cluster.client_for("author", &[]);
    let after_drain = json!({ "afterDrain": lab.after_drain(&json!({})) });

    for (kind, spec) in [
        ("NodeRollout", json!({})),
        ("NodeReplacement", json!({ "nodeName": "a" })),
    ] {
        let with_job = overlaid(spec, &after_drain);
        let attempts = std::cell::Cell::new(0);
        eventually("the policy", || async {
            let name = format!("denied-{}", attempts.replace(attempts.get() + 1));
            let outcome = format!(
                "{:?}",
                lab.apply_as(&client, &manifest(kind, &name, &with_job).to_string())
                    .await
            );
            ensure!(
                outcome.contains(&format!(
                    "author needs the right to create Jobs in {}",
                    lab.name()
                )),
                outcome
            );
            Ok(())
        })
        .await?;
        lab.cluster
            .apply(&manifest(kind, "by-admin", &with_job).to_string())
            .await?;
    }
    let rollouts = Api::<NodeRollout>::all(client.clone());
    merge(&rollouts, "by-admin", json!({ "spec": { "paused": true } })).await?;
    let change =
        json!({ "spec": { "afterDrain": { "jobTemplate": { "spec": { "parallelism": 2 } } } } });
    assert!(merge(&rollouts, "by-admin", change.clone()).await.is_err());
    assert!(
        merge(
            &Api::<NodeReplacement>::all(client),
            "by-admin",
            change.clone()
        )
        .await
        .is_err()
    );

    let rights =
        grant("author", &[rule("batch", &["jobs"], &["create"])]).replace("ClusterRole", "Role");
    lab.apply(&rights).await?;
    eventually("the new right", || {
        merge(&rollouts, "by-admin", change.clone())
    })
    .await?;
    Ok(())
}
