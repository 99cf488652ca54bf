//! Objects as pvpool 0.4 leaves them.

use anyhow::Result;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use windlass_api::pvpool::{LINEAGE, Pool};
use windlass_conditions::get;
use windlass_testkit::{Faults, storage_class::IMMEDIATE, wait_for, wait_gone};

use crate::lab::{Lab, checkout, claim, exclusive, merge, pool, volume_of, with};

async fn child(lab: &Lab, name: &str, owner: &Value, phase: Option<&str>) -> Result<String> {
    let owner = json!({ "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"], "controller": true });
    let annotations: Value = phase
        .map(|phase| ("pvpool.puppet.com/replica.phase", phase))
        .into_iter()
        .collect();
    let child = with(
        claim(name, IMMEDIATE),
        "metadata.ownerReferences",
        json!([owner]),
    );
    lab.put(&with(child, "metadata.annotations", annotations))
        .await?;
    Ok(volume_of(
        &wait_for(&lab.claims, name, |claim| {
            json!(claim.status)["phase"] == "Bound"
        })
        .await?,
    ))
}

#[tokio::test]
async fn pvpools_spares_and_checkouts_are_kept_served_and_later_replaced() -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let lab = Lab::within(cluster).await;
    let stored = json!(
        lab.apply(&format!("{}\n---\n{}", pool(2, IMMEDIATE), checkout("old")))
            .await?
    );
    // With the finalizer there already, the marks take a write of their own.
    merge(
        &lab.pools,
        "p",
        json!({ "metadata": { "finalizers": [Pool::FINALIZER] } }),
    )
    .await?;
    let first = child(&lab, "p-1", &stored[0], Some("Available")).await?;
    child(&lab, "p-2", &stored[0], Some("Initializing")).await?;
    let held = child(&lab, "old", &stored[1], None).await?;
    let conditions = json!([{ "type": "Settlement", "status": "Unknown", "lastTransitionTime": null }, { "type": "Audited", "status": "True" }]);
    let params = PatchParams::default();
    lab.pools
        .patch_status(
            "p",
            &params,
            &Patch::Merge(json!({ "status": { "conditions": conditions } })),
        )
        .await?;
    lab.checkouts
        .patch_status(
            "old",
            &params,
            &Patch::Merge(json!({ "status": { "volumeName": held, "volumeClaimRef": {} } })),
        )
        .await?;

    let _operator = lab.run_operator(&Faults::new());
    assert_eq!(
        lab.settled()
            .await?
            .iter()
            .map(ResourceExt::name_any)
            .collect::<Vec<_>>(),
        ["p-1", "p-2"]
    );
    assert!(get(lab.pools.get("p").await?.conditions(), "Audited").is_some());
    assert_eq!(lab.acquired("old").await?.name_any(), held);
    // They get the marks for a restore from backup on first sight.
    for (claim, owner) in [("p-1", &stored[0]), ("old", &stored[1])] {
        let parts = [
            &owner["kind"],
            &owner["metadata"]["name"],
            &owner["metadata"]["uid"],
        ];
        let lineage = parts.map(|part| part.as_str().unwrap()).join("/");
        wait_for(&lab.claims, claim, |claim| {
            claim.annotations().get(LINEAGE) == Some(&lineage)
        })
        .await?;
    }
    wait_for(&lab.pools, "p", |p| p.annotations().contains_key(LINEAGE)).await?;
    wait_for(&lab.checkouts, "old", |c| {
        c.annotations().contains_key(LINEAGE)
    })
    .await?;
    assert_eq!(
        lab.claims.get("p-1").await?.annotations()["windlass.dev/filled-volume"],
        first
    );

    lab.put(&checkout("new")).await?;
    assert_eq!(lab.acquired("new").await?.name_any(), first);

    lab.put(&with(
        pool(2, IMMEDIATE),
        "spec.template.metadata.labels.version",
        "2",
    ))
    .await?;
    wait_gone(&lab.claims, "p-2").await?;
    lab.clear().await
}
