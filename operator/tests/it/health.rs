//! `windlass health`.

use anyhow::Result;
use serde_json::{Value, json};

use crate::validate::offline;

const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";

const EXPORT: &str = r#"
apiVersion: v1
kind: List
items:
- apiVersion: example.com/v1
  kind: Widget
  metadata: {name: w, namespace: shop}
  status: {phase: Failed, message: "no \e[2Jdisk"}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
"#;

fn health(args: &[&str], input: &str) -> Result<(i32, String)> {
    offline("health", &[&["-f", "-"], args].concat(), input.as_bytes())
}

#[test]
fn it_says_what_is_unready_and_why_in_the_order_of_the_input() -> Result<()> {
    let expected = "\
Widget shop/w       Failed       its status.phase is Failed: no  [2Jdisk (by a general rule)
ConfigMap settings  Current      the object exists and reports nothing to wait for
1 of 2 ready
";
    assert_eq!(health(&[], EXPORT)?, (3, expected.to_owned()));
    assert_eq!(health(&[], SETTINGS)?.0, 0);

    let (code, text) = health(&["-o", "json"], EXPORT)?;
    let items = &serde_json::from_str::<Value>(&text)?["items"];
    assert_eq!((code, &items[1]["state"]), (3, &json!("Current")));
    assert_eq!(
        items[0],
        json!({
            "kind": "Widget", "name": "w", "namespace": "shop", "state": "Failed",
            "reason": "its status.phase is Failed: no \u{1b}[2Jdisk", "basis": "GeneralRule",
        })
    );
    Ok(())
}

#[test]
fn input_that_cannot_be_judged_is_an_error() -> Result<()> {
    for (input, expected) in [
        ("", "there is no object to judge"),
        (
            "{apiVersion: v1, kind: List, items: []}",
            "there is no object to judge",
        ),
        ("a: [", "line 1"),
        (
            "name: x",
            "document 1 at line 1: it is no Kubernetes object",
        ),
        (
            "{apiVersion: apps/v1, kind: Deployment, spec: {replicas: many}}",
            "the shape of its kind",
        ),
    ] {
        let (code, text) = health(&[], input)?;
        assert!(
            code == 1 && text.contains(expected),
            "{input}: {code} {text}"
        );
    }
    Ok(())
}
