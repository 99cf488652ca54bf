use anyhow::ensure;

use super::shell::{Shell, heading};

pub(super) fn show(shell: &Shell<'_>) -> anyhow::Result<()> {
    heading("Two workloads run under disruption budgets");
    shell.show("apply -f examples/rollout/workloads.yaml")?;
    shell.show(
        "wait deployment/web statefulset/db --for=jsonpath={.status.readyReplicas}=3 --timeout=60s",
    )?;
    let pods = "get pods -l app=web -o jsonpath={.items[*].metadata.uid}";
    let before = shell.read(pods)?;

    heading(
        "A rollout drains each node, runs a Job on it, reopens it, and waits for 10 s of health",
    );
    shell.show("apply -f examples/rollout/rollout.yaml")?;
    shell.show("wait noderollout/patch --for=condition=Ready --timeout=180s")?;
    shell.show("get noderollouts,nodereplacements -o wide")?;
    shell.show("get nodes -L navarchos.pusher.com/drain-completed")?;

    let after = shell.read(pods)?;
    ensure!(
        before.split(' ').all(|pod| !after.contains(pod)),
        "a pod was never evicted"
    );
    let closed = shell.read("get nodes --field-selector spec.unschedulable=true -o name")?;
    ensure!(closed.is_empty(), "still cordoned: {closed}");
    println!("Checked: every web pod has moved, and every node is open again.");
    Ok(())
}

pub(super) fn clean_up(shell: &Shell<'_>) -> anyhow::Result<()> {
    shell.show("delete -f examples/rollout --timeout=60s")
}
