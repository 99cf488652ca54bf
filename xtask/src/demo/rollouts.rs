use super::shell::Shell;

pub(super) fn show(shell: &Shell<'_>) -> anyhow::Result<()> {
    shell.show("get nodes")
}

pub(super) fn clean_up(shell: &Shell<'_>) -> anyhow::Result<()> {
    shell.show("get nodes")
}
