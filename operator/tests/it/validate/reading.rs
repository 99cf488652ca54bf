//! Whatever the form of a file, `validate` finds in it what kubectl finds.

use std::fs;

use anyhow::Result;
use serde_json::Value;

use super::{objects::minimal, validate};
use crate::idle_cluster;

const HEAD: &str = "apiVersion: pvpool.puppet.com/v1alpha1\nkind: Checkout\nmetadata:\n  name: a\n";

fn checkout(more_spec: &str) -> String {
    format!("{HEAD}spec:\n  poolRef: {{name: a}}\n  {more_spec}\n")
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(bytes)
        .collect()
}

/// Each with the number of objects in it, or with `None` if it is to be refused.
fn files() -> Vec<(Vec<u8>, Option<usize>)> {
    let (plain, json) = (checkout(""), minimal("Checkout").to_string());
    let list = |kind: &str, items: &str| {
        format!("apiVersion: pvpool.puppet.com/v1alpha1\nkind: {kind}\nitems: [{items}]")
    };
    let texts = [
        (
            format!("# a\n---\n---\n{plain}--- # b\n\n# c\n---\n{plain}...\n---\nnull\n"),
            Some(2),
        ),
        (
            format!("\u{feff}{plain}---\n{plain}").replace('\n', "\r\n"),
            Some(2),
        ),
        (format!("\u{feff}{json}\n\t{json}"), Some(2)),
        (format!("{json}\n---\n{plain}"), Some(2)),
        (
            format!("{{apiVersion: v1, kind: List, items: [{json}, {json}]}}"),
            Some(2),
        ),
        (
            list(
                "CheckoutList",
                "{metadata: {name: a}, spec: {poolRef: {name: a}}}",
            ),
            Some(1),
        ),
        (
            list("CheckoutList", "{metadata: {name: a}, spec: {}}"),
            None,
        ),
        (
            format!(
                "{plain}---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: other-kind}}}}"
            ),
            Some(2),
        ),
        (
            format!(
                "{HEAD}  labels: &l {{name: a}}\nspec: {{poolRef: *l, nodeSelector: {{<<: [*l], b: c}}}}"
            ),
            Some(1),
        ),
        (
            format!("{HEAD}  labels: &l {{surplus: a}}\nspec: {{<<: *l, poolRef: {{name: a}}}}"),
            None,
        ),
        (
            format!("{HEAD}  resourceVersion: '7'\nspec: {{poolRef: {{name: a}}}}"),
            Some(1),
        ),
        (
            format!("{HEAD}  namespace: Upper\nspec: {{poolRef: {{name: a}}}}"),
            None,
        ),
        (checkout("claimName: *nothing"), None),
        (checkout("\tclaimName: [a"), None),
        (plain.replace("v1alpha1", "v1"), None),
        (plain.replace("Checkout", "checkout"), None),
        (plain.replace("kind", "Kind"), None),
        (format!("[{json}]"), None),
        ("# nothing\n".into(), None),
    ];
    let bytes = [
        (utf16(&plain, u16::to_le_bytes), Some(1)),
        (utf16(&json, u16::to_be_bytes), Some(1)),
        ([b"# caf\xe9\n", plain.as_bytes()].concat(), Some(1)),
    ];
    texts
        .map(|(text, count)| (text.into(), count))
        .into_iter()
        .chain(
            dialect()
                .into_iter()
                .map(|(text, count)| (text.into(), count)),
        )
        .chain(bytes)
        .collect()
}

/// Scalars, tags and merges, on which versions of YAML differ.
fn dialect() -> Vec<(String, Option<usize>)> {
    vec![
        (checkout("ttlSeconds: 0\n  ttlSeconds: 5"), Some(1)),
        (
            checkout(
                "nodeSelector: {1: a, on: b, c: 'no', d: !!str 5, e: 22:00, f: 2030-01-01, g: 1.2.3, h: nan, i: inf}",
            ),
            Some(1),
        ),
        (
            checkout("nodeSelector: {a: yesterday, b: none, c: ~}"),
            Some(1),
        ),
        (
            checkout("nodeSelector: {a: nO, b: tRUE, c: nULL, d: oN, e: 1e999, f: 0x, g: 1e}"),
            Some(1),
        ),
        (checkout("nodeSelector: {a: 0X1F}"), None),
        (checkout("nodeSelector: {~: a}"), None),
        (
            checkout("claimName: !!binary YQ==\n  ttlSeconds: !!int '5'"),
            Some(1),
        ),
        (checkout("ttlSeconds: !!int five"), None),
        (
            checkout("ttlSeconds: 0\n  <<: [{ttlSeconds: 5}, {ttlSeconds: 0}]"),
            Some(1),
        ),
        (checkout("<<: {ttlSeconds: 5}\n  ttlSeconds: 0"), None),
        (checkout("nodeSelector: &a {b: *a}"), None),
        (
            format!(
                "{}---\n{}",
                checkout("claimName: &a a"),
                checkout("claimName: *a")
            ),
            None,
        ),
        (checkout("claimName: no"), None),
        (checkout("claimName: y"), None),
        (checkout("nodeSelector: {a: Off}"), None),
        (checkout("nodeSelector: {a: 1e3}"), None),
        (checkout("nodeSelector: {a: 089}"), None),
        (checkout("nodeSelector: {a: 1_000}"), None),
        (checkout("nodeSelector: {a: .inf}"), None),
        (checkout("ttlSeconds: 017777777777"), Some(1)),
        (checkout("ttlSeconds: 0x10"), Some(1)),
        (checkout("ttlSeconds: 6.0e1"), Some(1)),
    ]
}

#[tokio::test]
async fn it_reads_what_kubectl_reads() -> Result<()> {
    let cluster = idle_cluster::get().await;
    let (file, mut wrong) = (cluster.dir().join("form.yaml"), Vec::new());
    for (bytes, expected) in files() {
        fs::write(&file, &bytes)?;
        let output = cluster
            .kubectl()
            .unwrap()
            .args(["create", "--dry-run=server", "-oname", "-f"])
            .arg(&file)
            .output()?;
        let by_kubectl = output
            .status
            .success()
            .then(|| String::from_utf8_lossy(&output.stdout).lines().count());

        let (code, text) = validate(&["-ojson", "-"], &bytes)?;
        let count = |field: &str| {
            serde_json::from_str::<Value>(&text).unwrap()[field]
                .as_u64()
                .unwrap()
        };
        let by_us =
            (code == 0).then(|| usize::try_from(count("valid") + count("skipped")).unwrap());
        if (by_kubectl, by_us) != (expected, expected) {
            let (file, complaint) = (
                String::from_utf8_lossy(&bytes),
                String::from_utf8_lossy(&output.stderr),
            );
            wrong.push(format!("{file}\n  expected {expected:?}\n  kubectl: {by_kubectl:?} {complaint}\n  validate: {text}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(())
}
