//! `windlass crd check`.

use anyhow::Result;
use serde_json::Value;

use crate::validate::offline;

const CRDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/crds");

#[test]
fn the_exit_code_tells_a_break_from_no_change_and_from_bad_input() -> Result<()> {
    let same = windlass_api::bundle().to_yaml();
    let (code, text) = offline("crd", &["check", CRDS, "-"], same.as_bytes())?;
    assert!(
        code == 0 && text.ends_with("0 breaking changes, 0 warnings\n"),
        "{text}"
    );

    let renamed = same.replace(" maxAgeSeconds:", " maxAge:");
    let (code, text) = offline("crd", &["check", CRDS, "-", "-ojson"], renamed.as_bytes())?;
    let report: Value = serde_json::from_str(&text)?;
    assert_eq!(code, 3);
    assert_eq!(report["findings"][0]["path"], ".spec.maxAgeSeconds");

    assert_eq!(offline("crd", &["check", "-", CRDS], b"")?.0, 1);
    Ok(())
}
