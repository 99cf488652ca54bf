use anyhow::ensure;

use super::shell::{Shell, heading};

const READY: &str = "wait task/shop --for=condition=Ready --timeout=90s";
const STEPS: &str = "get tasklet shop -o custom-columns=STEPS:.status.install[*].name,STATES:.status.install[*].state";
const JOB: &str = "get jobs -l windlass.dev/owner -o jsonpath={.items[*].metadata.uid}";

pub(super) fn show(shell: &Shell<'_>) -> anyhow::Result<()> {
    heading("A Task installs a database, migrates it, and then starts an app");
    shell.show("apply -f examples/task")?;
    shell.show(READY)?;
    shell.show(STEPS)?;
    shell.show("get deployments,jobs,configmaps -l windlass.dev/owner")?;
    let migration = shell.read(JOB)?;

    heading("A step that leaves the spec is pruned");
    shell.show(
        r#"patch task shop --type=json -p [{"op":"remove","path":"/spec/tasklet/spec/install/0"}]"#,
    )?;
    shell.show(READY)?;
    shell.show(STEPS)?;
    ensure!(
        shell
            .read("get configmaps -l windlass.dev/owner -o name")?
            .is_empty(),
        "the settings weren't pruned"
    );
    ensure!(
        !migration.is_empty() && shell.read(JOB)? == migration,
        "the migration didn't run exactly once"
    );
    println!("Checked: the settings are gone, and the migration didn't run again.");
    Ok(())
}

pub(super) fn clean_up(shell: &Shell<'_>) -> anyhow::Result<()> {
    // Before its account, whose rights the teardown needs.
    shell.show("delete task shop --timeout=90s")?;
    let left = shell.read("get tasklets,deployments,jobs,pvc -l windlass.dev/owner -o name")?;
    ensure!(
        left == "persistentvolumeclaim/shop-data",
        "left behind: {left}"
    );
    let completed = shell.read("get events --field-selector reason=Completed -o name")?;
    ensure!(
        completed.contains("shop-backup"),
        "the backup Job didn't run"
    );
    println!("Checked: the backup Job ran, and of the Task only its claim is left.");
    shell.show("delete pvc shop-data --timeout=60s")?;
    shell.show("delete -f examples/task/account.yaml")
}
