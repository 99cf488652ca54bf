//! Volumes that only some nodes can mount.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use windlass_conditions::{READY, get};
use windlass_testkit::{Fault, Match, Verb, storage_class::IMMEDIATE, wait_for};

use crate::lab::{FAULTS, Lab, checkout, merge, message, pool, volume_of, with};

const STRANDED_SINCE: &str = "windlass.dev/stranded-since";

/// Tests share the nodes, so the key of each one's zone label is its namespace.
impl Lab {
    async fn set_zone(&self, node: &str, zone: Option<&str>) -> Result<()> {
        let labels = json!({ "metadata": { "labels": { self.name(): zone } } });
        merge(&Api::<Node>::all(self.client()), node, labels).await?;
        Ok(())
    }

    /// Ties the spare to a zone, or to any node that has one.
    async fn pin(&self, spare: &PersistentVolumeClaim, zone: Option<&str>) -> Result<()> {
        let operator = if zone.is_some() { "In" } else { "Exists" };
        let test = json!({ "key": self.name(), "operator": operator, "values": zone.as_slice() });
        let field = "spec.nodeAffinity.required.nodeSelectorTerms";
        let patch = with(json!({}), field, json!([{ "matchExpressions": [test] }]));
        merge(&self.volumes, &volume_of(spare), patch).await?;
        Ok(())
    }

    fn checkout_in(&self, name: &str, zone: &str) -> Value {
        with(
            checkout(name),
            "spec.nodeSelector",
            json!({ self.name(): zone }),
        )
    }

    async fn until_stranded(&self, spare: &str, is_stranded: bool) -> Result<()> {
        wait_for(&self.claims, spare, |spare| {
            spare.annotations().contains_key(STRANDED_SINCE) == is_stranded
        })
        .await?;
        Ok(())
    }

    async fn until_explained(&self, checkout: &str, why: &str) -> Result<()> {
        wait_for(&self.checkouts, checkout, |checkout| {
            get(checkout.conditions(), READY)
                .is_some_and(|ready| ready.reason == "NotAvailable" && ready.message.contains(why))
        })
        .await?;
        Ok(())
    }
}

#[tokio::test]
async fn a_spare_without_a_node_is_not_served_until_one_is_back() -> Result<()> {
    let lab = Lab::new().await;
    let spare = lab.fill(&pool(1, IMMEDIATE)).await?.remove(0);
    lab.pin(&spare, None).await?;
    lab.until_stranded(&spare.name_any(), true).await?;
    let waiting = lab.pool_says("Filling").await?;
    assert!(message(waiting.conditions(), READY).contains("no node matches"));
    lab.set_zone("node-1", Some("a")).await?;
    lab.until_stranded(&spare.name_any(), false).await?;

    lab.set_zone("node-1", None).await?;
    lab.until_stranded(&spare.name_any(), true).await?;
    lab.put(&checkout("c")).await?;
    lab.checkout_says("c", "NotAvailable").await?;
    lab.set_zone("node-2", Some("a")).await?;
    assert_eq!(lab.acquired("c").await?.name_any(), volume_of(&spare));
    Ok(())
}

#[tokio::test]
async fn a_node_selector_gets_a_volume_that_suits_or_waits_and_delays_no_other() -> Result<()> {
    let lab = Lab::new().await;
    let spares = lab.fill(&pool(3, IMMEDIATE)).await?;
    for (spare, zone) in spares.iter().zip(["a", "a", "b"]) {
        lab.pin(spare, Some(zone)).await?;
        lab.until_stranded(&spare.name_any(), true).await?;
    }
    // No replacement is made, which any node could mount.
    let refusal = Match::writes()
        .namespace(lab.name())
        .verb(Verb::Create)
        .when(|request| {
            request
                .name
                .as_ref()
                .is_some_and(|name| name.starts_with("p-"))
        });
    let _no_refill = FAULTS.inject(refusal, Fault::Status(403));

    lab.put(&lab.checkout_in("first", "b")).await?;
    lab.until_explained("first", "no node has the labels")
        .await?;
    lab.set_zone("node-1", Some("a")).await?;
    lab.set_zone("node-2", Some("b")).await?;
    assert_eq!(
        lab.acquired("first").await?.name_any(),
        volume_of(&spares[2])
    );

    lab.put(&lab.checkout_in("second", "b")).await?;
    lab.until_explained("second", &format!("a node with {}=b can mount", lab.name()))
        .await?;
    lab.put(&checkout("third")).await?;
    lab.acquired("third").await?;
    lab.checkout_says("second", "NotAvailable").await?;
    lab.set_zone("node-2", None).await?;
    lab.until_explained("second", "no node has the labels")
        .await?;
    lab.put(&lab.checkout_in("second", "a")).await?;
    lab.acquired("second").await.map(drop)
}
