use anyhow::Result;

use super::Site;

#[test]
#[ignore = "needs real containers: cargo xtask e2e"]
fn the_example_pods_read_what_the_init_job_wrote() -> Result<()> {
    let site = Site::new("pool")?;
    site.kubectl("apply -f examples/pool")?;
    site.wait("checkout/build-1 --for=condition=Ready")?;
    site.wait("pod/build-1 --for=jsonpath={.status.phase}=Succeeded")?;
    assert_eq!(site.kubectl("logs build-1")?, "warm");
    site.wait("job/build --for=condition=Complete")?;
    assert_eq!(site.kubectl("logs -l job-name=build")?, "warm\nwarm");
    delete_and_expect_no_volume(&site, &["-f examples/pool"])
}

const STATEFUL_SET: &str = r#"
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: runner}
spec:
  replicas: 1
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector: {matchLabels: {app: runner}}
  template:
    metadata: {labels: {app: runner}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: runner
        image: busybox:stable-musl
        command: [sh, -c, "hostname >> /cache/state; exec sleep 3600"]
        volumeMounts: [{name: cache, mountPath: /cache}]
  volumeClaimTemplates:
  - metadata: {name: cache}
    spec:
      dataSourceRef: {apiGroup: pvpool.puppet.com, kind: Pool, name: build-cache}
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 100Mi}}
"#;

#[test]
#[ignore = "needs real containers: cargo xtask e2e"]
fn each_pod_of_a_stateful_set_that_scales_up_has_its_own_filled_volume() -> Result<()> {
    let site = Site::new("stateful")?;
    let pool = std::fs::read_to_string(super::root().join("examples/pool/pool.yaml"))?;
    site.apply(&pool.replace("replicas: 3", "replicas: 1\n  maxReplicas: 2"))?;
    site.apply(STATEFUL_SET)?;
    site.wait("statefulset/runner --for=jsonpath={.status.readyReplicas}=1")?;
    site.kubectl("scale statefulset/runner --replicas 3")?;
    site.wait("statefulset/runner --for=jsonpath={.status.readyReplicas}=3")?;
    for pod in ["runner-0", "runner-1", "runner-2"] {
        let state = site.kubectl(&format!("exec {pod} -- cat /cache/state"))?;
        assert_eq!(state, format!("warm\n{pod}"));
    }
    delete_and_expect_no_volume(&site, &["statefulset runner", "pool build-cache"])
}

#[test]
#[ignore = "needs real containers: cargo xtask e2e"]
fn a_failing_init_job_is_explained() -> Result<()> {
    let site = Site::new("failing")?;
    let pool = std::fs::read_to_string(super::root().join("examples/pool/pool.yaml"))?;
    site.apply(&pool.replace("echo warm > /cache/state", "exit 7").replace(
        "    template:\n      spec:\n        template:",
        "    template:\n      spec:\n        backoffLimit: 0\n        template:",
    ))?;
    site.wait("pool/build-cache --for=jsonpath={.status.initBackoff.failures}")?;
    let row = site.kubectl("get pool build-cache -o wide")?;
    assert!(
        row.contains("InitJobFailed") && row.contains("code 7"),
        "{row}"
    );
    delete_and_expect_no_volume(&site, &["pool build-cache"])
}

/// Runs `kubectl delete` on each target, and waits until the site has no claim and no volume.
pub(super) fn delete_and_expect_no_volume(site: &Site, targets: &[&str]) -> Result<()> {
    for target in targets {
        site.kubectl(&format!(
            "delete --cascade=foreground --timeout=180s {target}"
        ))?;
    }
    let volumes = site.kubectl(
        "get pv --no-headers -o custom-columns=:.metadata.name,:.spec.claimRef.namespace",
    )?;
    for (volume, namespace) in volumes.lines().filter_map(|line| line.split_once(' ')) {
        if site.namespaces.iter().any(|ours| ours == namespace.trim()) {
            site.wait(&format!("pv/{volume} --for=delete"))?;
        }
    }
    assert_eq!(site.kubectl("get pvc,jobs -o name")?, "");
    Ok(())
}
