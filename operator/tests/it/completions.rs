//! `windlass completions`.

use std::process::Command;

use anyhow::Result;

use crate::validate::offline;

#[test]
fn bash_completes_a_command() -> Result<()> {
    let (_, script) = offline("completions", &["bash"], b"")?;
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, script)?;
    let press_tab = r#"source "$0"; COMP_WORDS=(windlass mani) COMP_CWORD=1
        _windlass windlass mani windlass; echo "${COMPREPLY[@]}""#;
    let mut bash = Command::new("bash");
    let output = bash.args(["-c", press_tab]).arg(file.path()).output()?;
    assert_eq!(String::from_utf8(output.stdout)?, "manifests\n");
    Ok(())
}
