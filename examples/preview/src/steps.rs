use kube::ResourceExt;
use serde_json::{from_value, json};
use windlass_api::{
    JobTemplate,
    pvpool::{Checkout, CheckoutSpec, PoolRef},
    steps::{Step, StepObject},
};

use crate::Preview;

/// What a Preview is made of, in order. Each step starts once the one before it is ready.
pub(crate) fn of(preview: &Preview) -> serde_json::Result<Vec<Step>> {
    let (name, spec) = (preview.name_any(), &preview.spec);
    let checkout = Checkout::new(
        &name,
        CheckoutSpec::builder()
            .pool_ref(PoolRef::new(&spec.pool))
            .build(),
    );
    let pod = |command: &[String]| {
        json!({
            "containers": [{
                "name": "main",
                "image": spec.image,
                "command": command,
                "volumeMounts": [{ "name": "data", "mountPath": "/data" }],
            }],
            "volumes": [{ "name": "data", "persistentVolumeClaim": { "claimName": checkout.claim_name() } }],
        })
    };
    let migration: JobTemplate =
        from_value(json!({ "spec": { "template": { "spec": pod(&spec.migrate) } } }))?;
    let labels = json!({ "example.com/preview": name });
    let app: StepObject = from_value(json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "name": name },
        "spec": {
            "selector": { "matchLabels": labels },
            "template": { "metadata": { "labels": labels }, "spec": pod(&spec.serve) },
        },
    }))?;
    Ok(vec![
        Step::builder("volume").object(&checkout).build(),
        Step::builder("migrate").job_template(migration).build(),
        Step::builder("app").object(app).build(),
    ])
}
