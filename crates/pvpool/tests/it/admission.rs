use anyhow::Result;
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::{Value, json};
use windlass_api::pvpool::{Checkout, LINEAGE};
use windlass_runtime::ErrorExt;
use windlass_testkit::{eventually, storage_class::IMMEDIATE, wait_gone};

use crate::lab::{Lab, checkout, exclusive, merge, pool, with, with_job};

async fn refusal(lab: &Lab, client: &Client, object: &Value) -> Option<(u16, String)> {
    let error = lab.apply_as(client, &object.to_string()).await.err()?;
    error
        .api_status()
        .map(|status| (status.code, status.message.clone()))
}

/// Gives the user these rules in the lab's namespace, in place of its earlier ones.
async fn grant(lab: &Lab, user: &str, rules: Value) -> Result<()> {
    lab.apply(&format!(
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {{name: {user}}}\nrules: {rules}\n---\n\
         apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nmetadata: {{name: {user}}}\n\
         roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: {user}}}\nsubjects: [{{kind: User, name: {user}}}]"
    ))
    .await?;
    Ok(())
}

/// Waits until RBAC and the policies have caught up, and the answer is this one.
async fn answered(
    lab: &Lab,
    client: &Client,
    object: &Value,
    forbidden_for: Option<&str>,
) -> Result<()> {
    let kind = GroupVersionKind::gvk(
        "pvpool.puppet.com",
        "v1alpha1",
        object["kind"].as_str().unwrap(),
    );
    let api = Api::<DynamicObject>::namespaced_with(
        client.clone(),
        lab.name(),
        &ApiResource::from_gvk(&kind),
    );
    let mut params = PatchParams::apply("windlass-testkit").force();
    // Once stored by a server that doesn't enforce the policy yet, it would be exempt as unchanged.
    params.dry_run = forbidden_for.is_some();
    let (name, manifest) = (
        object["metadata"]["name"].as_str().unwrap(),
        Patch::Apply(object),
    );
    let attempt = || async {
        match (api.patch(name, &params, &manifest).await, forbidden_for) {
            (Ok(_), None) => Ok(()),
            (Err(error), Some(cause))
                if error.code() == Some(403) && error.describe().contains(cause) =>
            {
                Ok(())
            }
            (other, _) => Err(other),
        }
    };
    Ok(eventually("the expected answer", attempt).await?)
}

async fn assert_refused(lab: &Lab, object: &Value, field: &str) {
    let answer = refusal(lab, &lab.client(), object).await;
    assert!(
        answer
            .as_ref()
            .is_some_and(|(code, text)| *code == 422 && text.contains(field)),
        "{object}: {answer:?}"
    );
}

#[tokio::test]
async fn a_bad_checkout_is_refused_naming_the_field() {
    let lab = Lab::new().await;
    for (object, field) in [
        (
            with(checkout("c"), "spec.poolRef.name", ""),
            "spec.poolRef.name",
        ),
        (with(checkout("c"), "spec.ttlSeconds", 0), "spec.ttlSeconds"),
        (
            with(checkout("c"), "spec.nodeSelector.zone", "z".repeat(64)),
            "spec.nodeSelector",
        ),
        (
            with(checkout("c"), "spec.claimName", "Not_A_Name"),
            "spec.claimName",
        ),
        (
            with(checkout("c"), "spec.accessModes", json!(["Sometimes"])),
            "spec.accessModes",
        ),
        (
            with(
                checkout("c"),
                "spec.accessModes",
                json!(["ReadWriteOncePod", "ReadOnlyMany"]),
            ),
            "spec.accessModes",
        ),
    ] {
        assert_refused(&lab, &object, field).await;
    }
}

#[tokio::test]
async fn a_bad_pool_is_refused_naming_the_field() {
    let lab = Lab::new().await;
    let base = || with_job(pool(0, IMMEDIATE), &[]);
    let expression = |operator, values: &[&str]| {
        with(
            base(),
            "spec.selector",
            json!({ "matchExpressions": [{ "key": "app", "operator": operator, "values": values }] }),
        )
    };
    let pod = "spec.initJob.template.spec.template.spec";
    for (object, field) in [
        (
            with(pool(1, IMMEDIATE), "spec.maxAgeSeconds", 0),
            "spec.maxAgeSeconds",
        ),
        (with(base(), "spec.replicas", -1), "spec.replicas"),
        (with(base(), "spec.replicas", 10_001), "spec.replicas"),
        (with(base(), "spec.selector", Value::Null), "spec.selector"),
        (with(base(), "spec.selector", json!({})), "spec.selector"),
        (
            with(base(), "spec.selector.matchLabels.app", "other"),
            "spec.selector.matchLabels",
        ),
        (
            with(base(), "spec.template.metadata", json!({})),
            "spec.selector.matchLabels",
        ),
        (
            expression("In", &["other"]),
            "spec.selector.matchExpressions",
        ),
        (
            expression("NotIn", &["p"]),
            "spec.selector.matchExpressions",
        ),
        (
            expression("DoesNotExist", &[]),
            "spec.selector.matchExpressions",
        ),
        (expression("Exists", &["p"]), "matchExpressions[0].values"),
        (
            with(
                base(),
                "spec.template.metadata.annotations",
                json!({ "pvpool.puppet.com/replica.phase": "Available" }),
            ),
            "spec.template.metadata.annotations",
        ),
        (
            with(base(), &format!("{pod}.restartPolicy"), "OnFailure"),
            "spec.template.spec.restartPolicy",
        ),
        (
            with(
                base(),
                &format!("{pod}.volumes"),
                json!([{ "name": "workspace", "emptyDir": {} }]),
            ),
            "spec.template.spec.volumes",
        ),
    ] {
        assert_refused(&lab, &object, field).await;
    }
    for (index, object) in [
        expression("In", &["q", "p"]),
        expression("NotIn", &["q"]),
        expression("Exists", &[]),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(
            refusal(
                &lab,
                &lab.client(),
                &with(object, "metadata.name", format!("p{index}"))
            )
            .await,
            None
        );
    }
}

#[tokio::test]
async fn defaults_are_filled_in_and_nothing_looks_ready_unreconciled() -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let lab = Lab::within(cluster).await;
    let mut bare = with(
        with_job(pool(0, IMMEDIATE), &[]),
        "spec.template.metadata.creationTimestamp",
        Value::Null,
    );
    bare["spec"].as_object_mut().unwrap().remove("replicas");
    let stored = json!(
        lab.apply(&format!("{bare}\n---\n{}", checkout("c")))
            .await?
    );
    assert_eq!(stored[0]["spec"]["replicas"], 1);
    assert_eq!(stored[0]["spec"]["initJob"]["volumeName"], "workspace");
    assert_eq!(stored[1]["spec"]["accessModes"], json!(["ReadWriteOnce"]));
    assert_eq!(
        json!([
            stored[0]["status"]["observedGeneration"],
            stored[1]["status"]["observedGeneration"]
        ]),
        json!([-1, -1])
    );
    lab.clear().await
}

#[tokio::test]
async fn the_selector_and_a_served_checkout_are_immutable() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&with(checkout("c"), "spec.poolRef.name", "typo"))
        .await?;
    lab.put(&checkout("c")).await?;
    lab.fill(&pool(1, IMMEDIATE)).await?;
    lab.acquired("c").await?;

    let labels = json!({ "app": "q" });
    let relabel = json!({ "spec": { "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels } } } });
    assert!(
        merge(&lab.pools, "p", relabel)
            .await
            .unwrap_err()
            .to_string()
            .contains("is immutable")
    );
    for (field, value) in [
        ("poolRef", json!({ "name": "q" })),
        ("claimName", json!("d")),
        ("nodeSelector", json!({ "zone": "a" })),
        ("accessModes", json!(["ReadOnlyMany"])),
    ] {
        let error = merge(&lab.checkouts, "c", json!({ "spec": { field: value } }))
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(&format!("spec.{field}")) && error.contains("immutable"),
            "{error}"
        );
    }
    merge(
        &lab.checkouts,
        "c",
        json!({ "metadata": { "labels": labels } }),
    )
    .await?;
    Ok(())
}

#[tokio::test]
async fn a_checkout_needs_the_verb_use_on_its_pool() -> Result<()> {
    let (lab, home) = (Lab::new().await, Lab::new().await);
    let tenant = lab.cluster.client_for("tenant", &[]);
    let edit =
        json!({ "apiGroups": ["pvpool.puppet.com"], "resources": ["checkouts"], "verbs": ["*"] });
    let use_p = json!({ "apiGroups": ["pvpool.puppet.com"], "resources": ["pools"], "resourceNames": ["p"], "verbs": ["use"] });
    let foreign = with(checkout("far"), "spec.poolRef.namespace", home.name());

    grant(&lab, "tenant", json!([edit])).await?;
    answered(&lab, &tenant, &checkout("c"), Some("needs the verb use")).await?;
    grant(&lab, "tenant", json!([edit, use_p])).await?;
    answered(&lab, &tenant, &checkout("c"), None).await?;
    answered(
        &lab,
        &tenant,
        &with(checkout("c"), "spec.poolRef.name", "q"),
        Some("needs the verb use"),
    )
    .await?;
    answered(&lab, &tenant, &foreign, Some(&format!("{}/p", home.name()))).await?;
    grant(&home, "tenant", json!([use_p])).await?;
    answered(&lab, &tenant, &foreign, None).await?;

    // Without the verb, the tenant, the operator and the garbage collector can still do the rest.
    grant(&lab, "tenant", json!([edit])).await?;
    let probe = with(checkout("probe"), "spec.poolRef.name", "p");
    let dry_run = PatchParams::apply("test").dry_run();
    let as_tenant = Api::<Checkout>::namespaced(tenant, lab.name());
    eventually("the loss of the verb", || async {
        as_tenant
            .patch("probe", &dry_run, &Patch::Apply(&probe))
            .await
            .err()
            .ok_or(())
    })
    .await?;
    merge(
        &as_tenant,
        "c",
        json!({ "metadata": { "labels": { "a": "b" } } }),
    )
    .await?;
    lab.fill(&pool(1, IMMEDIATE)).await?;
    lab.acquired("c").await?;
    as_tenant.delete("c", &DeleteParams::foreground()).await?;
    Ok(wait_gone(&lab.checkouts, "c").await?)
}

#[tokio::test]
async fn an_init_job_needs_the_right_to_create_jobs() -> Result<()> {
    let lab = Lab::new().await;
    let author = lab.cluster.client_for("author", &[]);
    let edit =
        json!({ "apiGroups": ["pvpool.puppet.com"], "resources": ["pools"], "verbs": ["*"] });
    let (plain, filled) = (pool(0, IMMEDIATE), with_job(pool(0, IMMEDIATE), &[]));
    let changed = with_job(pool(0, IMMEDIATE), &[("a", "b")]);

    grant(&lab, "author", json!([edit])).await?;
    answered(
        &lab,
        &author,
        &with(filled.clone(), "metadata.name", "new"),
        Some("create Jobs"),
    )
    .await?;
    let mut blank = plain.clone();
    blank["spec"]["initJob"] = Value::Null;
    answered(&lab, &author, &blank, None).await?;
    answered(&lab, &author, &plain, None).await?;
    answered(&lab, &author, &filled, Some("create Jobs")).await?;
    lab.put(&filled).await?;
    answered(&lab, &author, &with(filled, "spec.replicas", 1), None).await?;
    answered(&lab, &author, &changed, Some("create Jobs")).await?;
    grant(
        &lab,
        "author",
        json!([edit, { "apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create"] }]),
    )
    .await?;
    answered(&lab, &author, &changed, None).await
}

#[tokio::test]
async fn a_lineage_needs_the_right_to_delete_the_claims_that_it_would_adopt() -> Result<()> {
    let lab = Lab::new().await;
    let forger = lab.cluster.client_for("forger", &[]);
    let ours = json!({ "apiGroups": ["pvpool.puppet.com"], "resources": ["*"], "verbs": ["*"] });
    let claims =
        json!({ "apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["delete"] });
    let marked = |object| {
        with(
            object,
            "metadata.annotations",
            json!({ LINEAGE: "Any/a/b" }),
        )
    };
    let objects = [pool(0, IMMEDIATE), checkout("c")];

    grant(&lab, "forger", json!([ours])).await?;
    for object in objects.clone() {
        answered(
            &lab,
            &forger,
            &marked(object.clone()),
            Some("delete claims"),
        )
        .await?;
        answered(&lab, &forger, &object, None).await?;
        answered(&lab, &forger, &marked(object), Some("delete claims")).await?;
    }
    // The operator has marked the pool, and that doesn't keep its author from editing it.
    lab.pool_says("Settled").await?;
    answered(
        &lab,
        &forger,
        &with(pool(0, IMMEDIATE), "spec.maxAgeSeconds", 9),
        None,
    )
    .await?;
    grant(&lab, "forger", json!([ours, claims])).await?;
    answered(&lab, &forger, &marked(checkout("d")), None).await
}
