use anyhow::ensure;

use super::shell::{Shell, heading};

const FULL: &str = "wait pool/build-cache --for=condition=Settlement --timeout=60s";

pub(super) fn show(shell: &Shell<'_>) -> anyhow::Result<()> {
    heading("A pool provisions and fills three spare volumes");
    shell.show("apply -f examples/pool/pool.yaml")?;
    shell.show(FULL)?;
    shell.show("get pools")?;
    shell.show("get pvc")?;
    let spares = shell.read("get pvc -o jsonpath={.items[*].spec.volumeName}")?;

    heading("A checkout takes one, a pod uses it, and the pool refills");
    shell.show("apply -f examples/pool/checkout.yaml")?;
    shell.show("wait checkout/build-1 --for=condition=Ready --timeout=60s")?;
    shell.show("wait pod/build-1 --for=jsonpath={.status.phase}=Succeeded --timeout=60s")?;
    shell.show(FULL)?;
    shell.show("get checkouts")?;
    shell.show("get pvc")?;

    let volume = shell.read("get pvc build-1 -o jsonpath={.spec.volumeName}")?;
    ensure!(
        spares.split(' ').any(|spare| spare == volume),
        "the checkout got {volume}, which wasn't a spare"
    );
    let available = shell.read("get pool build-cache -o jsonpath={.status.availableReplicas}")?;
    ensure!(
        available == "3",
        "the pool has {available} spares instead of 3"
    );
    println!(
        "Checked: claim build-1 has a volume that was filled beforehand, and the pool is full again."
    );
    Ok(())
}

pub(super) fn clean_up(shell: &Shell<'_>) -> anyhow::Result<()> {
    // The rollout has evicted the finished pod.
    shell.show("delete -f examples/pool --ignore-not-found --timeout=60s")?;
    shell.read("wait pv --all --for=delete --timeout=60s")?;
    let left = shell.read("get pv,pvc -o name")?;
    ensure!(left.is_empty(), "left behind: {left}");
    println!("Checked: no volume is left.");
    Ok(())
}
