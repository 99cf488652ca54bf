//! Applies every YAML block of the README and the manual. The opening fence says what a block is:
//!
//! | Fence | The block is |
//! |---|---|
//! | `yaml` | whole manifests |
//! | `yaml spec=KIND` | fields of the spec of one of our kinds |
//! | `yaml foreign` | for another program, such as Prometheus. It is only parsed |

use std::{fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use windlass_testkit::Cluster;

use crate::{idle_cluster, validate::objects::minimal};

struct Block {
    line: usize,
    fence: String,
    text: String,
}

fn blocks(page: &str) -> Vec<Block> {
    let (mut blocks, mut lines) = (Vec::new(), (1..).zip(page.lines()));
    let fence_of = |line: &str| ["```", "~~~"].iter().find_map(|mark| Some(line.trim().strip_prefix(mark)?.to_owned()));
    while let Some((line, fence)) = lines.find_map(|(number, line)| Some((number, fence_of(line)?))) {
        let inside = lines.by_ref().map(|(_, line)| line).take_while(|line| fence_of(line).is_none());
        let text = inside.flat_map(|line| [line, "\n"]).collect();
        blocks.push(Block { line, fence, text });
    }
    blocks
}

/// The text for kubectl, if the block has any.
fn manifests(block: &Block) -> Result<Option<String>> {
    let documents = || serde_saphyr::from_multiple::<Value>(&block.text);
    match block.fence.split_whitespace().collect::<Vec<_>>()[..] {
        ["yaml"] => Ok(Some(block.text.clone())),
        ["yaml", "foreign"] => Ok(documents().map(|_| None)?),
        ["yaml", option] if option.starts_with("spec=") => {
            let mut object = minimal(&option["spec=".len()..]);
            let fields = documents()?.pop().and_then(|fields| fields.as_object().cloned());
            object["spec"].as_object_mut().unwrap().extend(fields.context("it has no fields")?);
            Ok(Some(object.to_string()))
        }
        ["yaml" | "yml", ..] => bail!("write the fence as yaml, yaml spec=KIND or yaml foreign"),
        _ if block.text.contains("apiVersion: ") => bail!("a manifest needs a yaml block of its own"),
        _ => Ok(None),
    }
}

async fn apply(cluster: &Cluster, block: &Block) -> Result<bool> {
    let Some(text) = manifests(block)? else {
        return Ok(false);
    };
    let documents = serde_saphyr::from_multiple::<Value>(&text)?;
    for name in documents.iter().filter_map(|object| object["metadata"]["namespace"].as_str()) {
        let namespace = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } });
        cluster.apply(&namespace.to_string()).await?;
    }
    let file = cluster.dir().join("block.yaml");
    fs::write(&file, &text)?;
    let verb = if text.contains("generateName") { "create" } else { "apply" };
    let output = idle_cluster::kubectl(cluster).args([verb, "--validate=strict", "-f"]).arg(&file).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(true)
}

#[tokio::test]
async fn the_server_accepts_every_yaml_block() -> Result<()> {
    let (cluster, root) = (idle_cluster::get().await, Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    let mut pages = vec![root.join("README.md")];
    for entry in fs::read_dir(root.join("docs"))? {
        pages.push(entry?.path());
    }
    let mut applied = 0;
    for page in pages.iter().filter(|page| page.extension().is_some_and(|ending| ending == "md")) {
        for block in blocks(&fs::read_to_string(page)?) {
            let place = || format!("{}:{}", page.display(), block.line);
            applied += usize::from(apply(cluster, &block).await.with_context(place)?);
        }
    }
    assert!(applied >= 3, "only {applied} blocks were found");

    for wrong in [
        "```yaml\npaused: true\n```",
        "```yaml spec=NodeRollout\npawsed: true\n```",
        "```yml\na: b\n```",
        "```sh\napiVersion: v1\n```",
    ] {
        assert!(apply(cluster, &blocks(wrong)[0]).await.is_err(), "{wrong}");
    }
    Ok(())
}
