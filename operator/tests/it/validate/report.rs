//! What `validate` prints.

use std::fs;

use anyhow::Result;

use super::validate;

const TWO_MISTAKES: &str = "\
# A comment
{apiVersion: v1, kind: Pod}
---
apiVersion: v1
kind: List
items:
- apiVersion: pvpool.puppet.com/v1alpha1
  kind: Checkout
  metadata: {name: build}
  spec: {poolRef: {name: cache}, claimname: a, ttlSeconds: 0}
";

#[test]
fn it_names_file_document_and_field_and_goes_on_after_a_file_that_it_cannot_read() -> Result<()> {
    let dir = tempfile::tempdir()?;
    fs::create_dir(dir.path().join("deeper"))?;
    fs::write(dir.path().join("a.yaml"), "password: [hunter2\n")?;
    fs::write(dir.path().join("deeper/b.yml"), TWO_MISTAKES)?;
    fs::write(dir.path().join("notes.txt"), "no manifest")?;
    let folder = dir.path().to_str().unwrap();

    let (code, text) = validate(&["-R", "-f", folder, "missing.yaml"], b"")?;
    let text = text.replace(folder, ".");
    let lines: Vec<_> = text.lines().collect();
    assert!(
        code == 1 && lines[0].starts_with("missing.yaml: No such file"),
        "{text}"
    );
    assert!(
        lines[1].starts_with("./a.yaml: ")
            && lines[1].contains("line 1")
            && !text.contains("hunter2"),
        "{text}"
    );
    assert_eq!(
        lines[2..],
        [
            "./deeper/b.yml: document 2 at line 4, items[0] (Checkout/build): spec.claimname: unknown field; did you mean claimName?",
            "./deeper/b.yml: document 2 at line 4, items[0] (Checkout/build): spec.ttlSeconds: must be at least 1",
            "0 valid, 3 invalid, 1 of other kinds skipped",
        ]
    );
    assert!(
        validate(&[folder], b"")?
            .1
            .ends_with("0 valid, 1 invalid, 0 of other kinds skipped\n")
    );
    Ok(())
}

#[test]
fn the_examples_are_valid() -> Result<()> {
    let (code, text) = validate(&["-R", "../examples"], b"")?;
    assert!(code == 0 && !text.starts_with("0 valid"), "{text}");
    Ok(())
}
