use anyhow::Result;

use super::Site;

#[test]
#[ignore = "needs real containers: cargo xtask e2e"]
fn the_example_pod_reads_what_the_init_job_wrote() -> Result<()> {
    let site = Site::new("pool")?;
    site.kubectl("apply -f examples/pool")?;
    site.wait("checkout/build-1 --for=condition=Ready")?;
    site.wait("pod/build-1 --for=jsonpath={.status.phase}=Succeeded")?;
    assert_eq!(site.kubectl("logs build-1")?, "warm");
    delete_and_expect_no_volume(&site, &["-f examples/pool"])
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
