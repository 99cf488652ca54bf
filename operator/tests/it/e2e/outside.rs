//! pvpool's own examples.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result};

use super::{Site, pools::delete_and_expect_no_volume};

#[test]
#[ignore = "needs real containers, and other projects' files in WINDLASS_OUTSIDE_FIXTURES"]
fn pvpools_examples_work_unchanged_also_from_another_namespace() -> Result<()> {
    let dir = PathBuf::from(
        env::var_os("WINDLASS_OUTSIDE_FIXTURES").context("WINDLASS_OUTSIDE_FIXTURES isn't set")?,
    );
    let read = |name: &str| fs::read_to_string(dir.join("pvpool").join(name));
    let mut site = Site::new("pvpool")?;
    let (home, away) = (site.namespace.clone(), site.add_namespace("away")?);

    let pod =
        read("pod-using-pvc-from-init-job.yaml")?.replace("alpine:latest", "busybox:stable-musl");
    let checkout = read("checkout-from-init-job.yaml")?;
    for manifest in [
        &read("pool.yaml")?,
        &read("checkout.yaml")?,
        &read("pool-with-init-job.yaml")?,
        &checkout,
        &pod,
    ] {
        site.apply(manifest)?;
    }
    let from_afar = checkout.replace("poolRef:", &format!("poolRef:\n    namespace: {home}"));
    site.kubectl_with(
        &format!("-n {away} apply -f -"),
        &format!("{from_afar}\n---\n{pod}"),
    )?;

    for namespace in [&home, &away] {
        site.wait(&format!(
            "-n {namespace} checkouts --all --for=condition=Acquired"
        ))?;
        site.wait(&format!("-n {namespace} pod/test-pod-using-pvc-from-init-job --for=jsonpath={{.status.phase}}=Succeeded"))?;
        assert_eq!(
            site.kubectl(&format!(
                "-n {namespace} logs test-pod-using-pvc-from-init-job"
            ))?,
            "Wow, such prepopulated!"
        );
    }
    site.wait("pools --all --for=condition=Settlement")?;
    assert_eq!(
        site.kubectl("get pools -o jsonpath={.items[*].status.availableReplicas}")?,
        "5 5"
    );
    delete_and_expect_no_volume(
        &site,
        &[
            &format!("-n {away} pods,checkouts --all"),
            "pods,checkouts,pools --all",
        ],
    )
}
