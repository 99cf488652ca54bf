//! The image, installed from `windlass manifests` alone.

use std::fs;

use anyhow::{Context, Result};

use super::{Site, pools::delete_and_expect_no_volume, rollouts, root};

const SYSTEM: &str = "-n windlass-system";

/// Deletes the leader's pod, and returns once the other copy has the Lease.
fn delete_leader(site: &Site, flags: &str) -> Result<()> {
    site.kubectl(&format!(
        "{SYSTEM} rollout status deployment/windlass --timeout=120s"
    ))?;
    let lease = |field| {
        site.kubectl(&format!(
            "{SYSTEM} get lease windlass -o jsonpath={{.spec.{field}}}"
        ))
    };
    let (holder, transitions) = (lease("holderIdentity")?, lease("leaseTransitions")?);
    let (pod, _) = holder.split_once('_').context("no leader")?;
    site.kubectl(&format!("{SYSTEM} delete pod {pod} {flags}"))?;
    let next = transitions.parse::<u32>()? + 1;
    site.wait(&format!(
        "{SYSTEM} lease/windlass --for=jsonpath={{.spec.leaseTransitions}}={next}"
    ))?;
    Ok(())
}

#[test]
#[ignore = "needs real containers: cargo xtask e2e"]
fn a_pool_a_task_and_a_rollout_of_its_own_nodes_outlive_their_leaders() -> Result<()> {
    let site = Site::installed("installed")?;
    let _cleanup = rollouts::Cleanup(&site);

    // The migration waits for a file, so that the leader goes while it runs and the pool fills.
    let task = fs::read_to_string(root().join("examples/task/task.yaml"))?;
    let slow = "echo schema-1 >> /data/log && until test -e /data/go; do sleep 0.2; done";
    site.kubectl("apply -f examples/task/account.yaml")?;
    site.apply(&task.replace("echo schema-1 >> /data/log", slow))?;
    site.wait("tasklet/shop --for=create")?;
    site.wait("tasklet/shop --for=jsonpath={.status.install[3].jobState}=StepJobCreated")?;
    site.kubectl("apply -f examples/pool/pool.yaml -f examples/pool/checkout.yaml")?;
    delete_leader(&site, "--force --grace-period=0")?;
    site.kubectl("exec deploy/shop-database -- touch /data/go")?;
    site.wait("task/shop checkout/build-1 --for=condition=Ready")?;
    site.wait("pod/build-1 --for=jsonpath={.status.phase}=Succeeded")?;
    assert_eq!(site.kubectl("logs build-1")?, "warm");
    site.wait("pool/build-cache --for=condition=Settlement")?;
    let volumes = || site.kubectl("get pvc -o jsonpath={.items[*].spec.volumeName}");
    let before = volumes()?;
    assert_eq!(
        before.split(' ').count(),
        5,
        "three spares, the checkout and the Task's"
    );

    let rollout = rollouts::example(&site)?.replace("echo \"patched", "sleep 3; echo \"patched");
    site.apply(&(rollout + "  recovery: {minHealthySeconds: 1}\n"))?;
    site.wait("noderollout/patch --for=jsonpath={.status.replacementsCompletedCount}=1")?;
    delete_leader(&site, "")?;
    site.wait("noderollout/patch --for=condition=Ready")?;
    rollouts::expect_each_node_patched_once_and_open(&site)?;
    assert_eq!(volumes()?, before);
    assert_eq!(
        site.kubectl("exec deploy/shop-database -- cat /data/log")?,
        "schema-1"
    );

    site.kubectl(&format!(
        "{SYSTEM} rollout status deployment/windlass --timeout=120s"
    ))?;
    let restarts = "get pods -o jsonpath={.items[*].status.containerStatuses[0].restartCount}";
    assert!(
        site.kubectl(&format!("{SYSTEM} {restarts}"))?
            .split(' ')
            .all(|count| count == "0")
    );
    delete_and_expect_no_volume(
        &site,
        &[
            "noderollout patch",
            "task shop",
            "pvc shop-data",
            "checkout build-1",
            "pool build-cache",
        ],
    )
}
