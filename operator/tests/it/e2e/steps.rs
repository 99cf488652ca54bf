use anyhow::Result;
use serde_json::{Value, json};

use super::Site;

const READY: &str = "task/shop --for=condition=Ready";

/// The example, with a CRD and a resource of it in front.
fn task(site: &Site, edit: impl Fn(String) -> String) -> Result<Value> {
    let example = std::fs::read_to_string(super::root().join("examples/task/task.yaml"))?;
    let mut task: Value = site
        .kubectl_with("create --dry-run=client -o json -f -", &edit(example))?
        .parse()?;
    let group = format!("{}.test.windlass.dev", site.namespace);
    let version = json!({ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": { "type": "object" } } });
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": { "name": format!("shelves.{group}") },
        "spec": { "group": group, "scope": "Namespaced", "names": { "kind": "Shelf", "plural": "shelves" }, "versions": [version] },
    });
    let shelf = json!({ "apiVersion": format!("{group}/v1"), "kind": "Shelf", "metadata": { "name": "first" } });
    task["spec"]["init"] = json!([{ "name": "crd", "object": crd, "keep": false }, { "name": "shelf", "object": shelf }]);
    Ok(task)
}

#[test]
#[ignore = "needs real containers: cargo xtask e2e"]
fn a_task_installs_upgrades_prunes_survives_a_restart_and_tears_down() -> Result<()> {
    let mut site = Site::new("task")?;
    let namespace = site.namespace.clone();
    site.kubectl("apply -f examples/task/account.yaml")?;
    site.kubectl(&format!("create clusterrolebinding {namespace} --clusterrole=cluster-admin --serviceaccount={namespace}:shop-installer"))?;
    let log = |site: &Site| site.kubectl("exec deploy/shop-database -- cat /data/log");

    site.apply(&task(&site, |example| example)?.to_string())?;
    site.wait(READY)?;
    assert_eq!(log(&site)?, "schema-1");
    assert_eq!(
        site.kubectl("get deploy shop-app -o jsonpath={.status.readyReplicas}")?,
        "1"
    );
    site.kubectl("get shelves first")?;

    // The new migration waits for a file, so that the operator is killed while it runs.
    let slow = "echo schema-2 >> /data/log && until test -e /data/go; do sleep 0.2; done";
    let mut upgrade = task(&site, |example| {
        example.replace("echo schema-1 >> /data/log", slow)
    })?;
    upgrade["spec"]["tasklet"]["spec"]["install"]
        .as_array_mut()
        .unwrap()
        .remove(0);
    site.apply(&upgrade.to_string())?;
    site.wait("tasklet/shop --for=jsonpath={.status.install[2].jobState}=StepJobCreated")?;
    site.kill_operator();
    site.kubectl("get configmap shop-settings")?;
    site.kubectl("exec deploy/shop-database -- touch /data/go")?;
    site.wait("jobs --all --for=condition=Complete")?;
    site.kubectl("delete jobs --all --wait=false")?;
    site.restart_operator()?;
    site.wait(READY)?;
    assert_eq!(log(&site)?, "schema-1\nschema-2");
    assert!(site.kubectl("get configmap shop-settings").is_err());

    site.kubectl("delete task shop --timeout=180s")?;
    site.kubectl(&format!("delete clusterrolebinding {namespace}"))?;
    assert_eq!(
        site.kubectl("get tasklets,deployments,jobs,pods,pvc -o name")?,
        "persistentvolumeclaim/shop-data"
    );
    assert!(!site.kubectl("get crd -o name")?.contains(&namespace));
    site.apply(
        "---
        {apiVersion: v1, kind: Pod, metadata: {name: reader}, spec: {restartPolicy: Never,
          containers: [{name: c, image: 'busybox:stable-musl', command: [cat, /data/log], volumeMounts: [{name: d, mountPath: /data}]}],
          volumes: [{name: d, persistentVolumeClaim: {claimName: shop-data}}]}}",
    )?;
    site.wait("pod/reader --for=jsonpath={.status.phase}=Succeeded")?;
    assert_eq!(site.kubectl("logs reader")?, "schema-1\nschema-2\nbackup");
    Ok(())
}
