//! Why a Checkout waits, and who is served first.

use std::time::Duration;

use anyhow::Result;
use kube::{ResourceExt, api::PostParams};
use serde_json::json;
use windlass_api::pvpool::Checkout;
use windlass_conditions::{READY, STALLED, Status, get, status_of};
use windlass_testkit::{Fault, Faults, Match, eventually, storage_class::IMMEDIATE, wait_for_list};

use crate::lab::{
    FAULTS, Lab, checkout, claim, delete, exclusive, limit_claims, message, pool, with,
};

#[tokio::test]
async fn each_wait_ends_with_its_cause() -> Result<()> {
    let lab = Lab::new().await;
    let waits_for = async |reason| {
        let waiting = lab.checkout_says("c", reason).await?;
        assert_eq!(
            status_of(waiting.conditions(), Checkout::ACQUIRED),
            Some(Status::Unknown)
        );
        anyhow::Ok(message(waiting.conditions(), READY).to_owned())
    };
    lab.put(&claim("c", IMMEDIATE)).await?;
    lab.put(&checkout("c")).await?;
    assert!(waits_for("Conflict").await?.contains("spec.claimName"));
    assert!(lab.claims.get("c").await?.owner_references().is_empty());
    delete(&lab.claims, "c").await?;
    assert!(
        waits_for("PoolDoesNotExist")
            .await?
            .contains(&format!("{}/p", lab.name()))
    );
    lab.put(&pool(0, IMMEDIATE)).await?;
    waits_for("NotAvailable").await?;
    limit_claims(&lab, 1).await?;
    lab.put(&pool(1, IMMEDIATE)).await?;
    assert!(waits_for("ClaimRefused").await?.contains("exceeded quota"));
    limit_claims(&lab, 3).await?;
    assert_eq!(
        get(
            lab.checkout_says("c", "CheckedOut").await?.conditions(),
            STALLED
        ),
        None
    );
    Ok(())
}

#[tokio::test]
async fn a_blocked_checkout_delays_no_other() -> Result<()> {
    let (home, limited) = (Lab::new().await, Lab::new().await);
    limit_claims(&limited, 0).await?;
    home.put(&pool(0, IMMEDIATE)).await?;
    home.put(&claim("conflicting", IMMEDIATE)).await?;
    let claims_of = |name| {
        Match::writes()
            .namespace(home.name())
            .resource("persistentvolumeclaims")
            .name(name)
    };
    let _failing = FAULTS.inject(claims_of("failing"), Fault::Status(500));
    let _invalid = FAULTS.inject(claims_of("invalid"), Fault::Status(413));
    limited
        .put(&with(
            checkout("refused"),
            "spec.poolRef.namespace",
            home.name(),
        ))
        .await?;
    for name in ["conflicting", "failing", "invalid", "last"] {
        home.put(&checkout(name)).await?;
    }
    home.checkout_says("last", "NotAvailable").await?;

    home.put(&pool(1, IMMEDIATE)).await?;
    home.acquired("last").await?;
    limited.checkout_says("refused", "ClaimRefused").await?;
    let invalid = home.checkout_says("invalid", "Invalid").await?;
    assert_eq!(
        status_of(invalid.conditions(), Checkout::ACQUIRED),
        Some(Status::False)
    );
    Ok(())
}

#[tokio::test]
async fn the_longest_waiting_is_served_first() -> Result<()> {
    let (home, lab) = (Lab::new().await, Lab::new().await);
    home.put(&pool(0, IMMEDIATE)).await?;
    let names = ["d", "b", "e", "a", "c"];
    for name in names {
        lab.put(&with(checkout(name), "spec.poolRef.namespace", home.name()))
            .await?;
    }
    lab.checkout_says("c", "NotAvailable").await?;
    home.put(&pool(1, IMMEDIATE)).await?;
    wait_for_list(&lab.claims, |claims| {
        assert!(
            names[..claims.len()]
                .iter()
                .all(|name| claims.iter().any(|claim| claim.name_any() == *name)),
            "{claims:#?}"
        );
        claims.len() == names.len()
    })
    .await?;
    Ok(())
}

#[tokio::test]
async fn settled_waiting_and_invalid_objects_cause_no_request_even_after_a_restart() -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let lab = Lab::within(cluster).await;
    let faults = Faults::new();
    let operator = lab.run_operator(&faults);
    lab.put(&checkout("served")).await?;
    lab.put(&with(checkout("waiting"), "spec.poolRef.name", "absent"))
        .await?;
    lab.put(&with(
        with(pool(1, IMMEDIATE), "metadata.name", "bad"),
        "spec.template.spec.volumeMode",
        "Liquid",
    ))
    .await?;
    lab.put(&pool(2, IMMEDIATE)).await?;
    lab.refilled_after("served").await?;
    faults.quiet_for(Duration::from_secs(3)).await?;
    drop(operator);

    let faults = Faults::new();
    let _operator = lab.run_operator(&faults);
    let retry = faults.inject(
        Match::writes().namespace(lab.name()),
        Fault::Delay(Duration::ZERO),
    );
    retry.hit().await?;
    faults.quiet_for(Duration::from_secs(1)).await?;
    let writes: Vec<_> = faults
        .writes()
        .into_iter()
        .filter(|w| w.namespace.as_deref() == Some(lab.name()))
        .collect();
    assert_eq!(
        json!(
            writes
                .iter()
                .map(windlass_testkit::RecordedRequest::status)
                .collect::<Vec<_>>()
        ),
        json!([422]),
        "{}",
        faults.trace()
    );
    lab.clear().await
}

#[tokio::test]
async fn a_claim_that_admission_rewrites_is_tried_once_and_explained() -> Result<()> {
    let lab = Lab::new().await;
    let name = lab.name();
    lab.apply(&format!(
        r#"
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {{name: {name}}}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}
    resourceRules:
    - {{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [persistentvolumeclaims]}}
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: "[JSONPatch{{op: 'replace', path: '/spec/accessModes/0', value: 'ReadWriteOnce'}}]"
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {{name: {name}}}
spec: {{policyName: {name}}}
"#
    ))
    .await?;
    let narrowed = |object| with(object, "spec.accessModes", json!(["ReadWriteOncePod"]));
    let probe = serde_json::from_value(narrowed(claim("probe", IMMEDIATE)))?;
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    eventually("the policy", || async {
        let stored = json!(lab.claims.create(&dry_run, &probe).await?);
        anyhow::ensure!(stored["spec"]["accessModes"][0] == "ReadWriteOnce");
        Ok(())
    })
    .await?;

    lab.fill(&pool(1, IMMEDIATE)).await?;
    lab.put(&narrowed(checkout("c"))).await?;
    let invalid = lab.checkout_says("c", "Invalid").await?;
    assert!(message(invalid.conditions(), STALLED).contains("accessModes"));
    let mut tries = lab.writes();
    tries.retain(|write| write.method == "POST" && write.name.as_deref() == Some("c"));
    assert_eq!(tries.len(), 1);
    lab.put(&checkout("c")).await?;
    lab.acquired("c").await.map(drop)
}
