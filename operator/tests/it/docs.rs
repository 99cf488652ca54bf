//! Keeps the README and the manual true: their links, the code that they quote, and their YAML.
//!
//! Every YAML block is applied. The opening fence says what a block is:
//!
//! | Fence | The block is |
//! |---|---|
//! | `yaml` | whole manifests |
//! | `yaml spec=KIND` | fields of the spec of one of our kinds |
//! | `yaml foreign` | for another program, such as Prometheus. It is only parsed |

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use windlass_testkit::Cluster;

use crate::{idle_cluster, validate::objects::minimal};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn pages() -> Result<Vec<PathBuf>> {
    let mut pages = Vec::new();
    for folder in [".", "docs"] {
        for entry in fs::read_dir(Path::new(ROOT).join(folder))? {
            pages.push(entry?.path());
        }
    }
    pages.retain(|page| page.extension().is_some_and(|ending| ending == "md"));
    Ok(pages)
}

struct Block {
    line: usize,
    fence: String,
    text: String,
}

fn blocks(page: &str) -> Vec<Block> {
    let (mut blocks, mut lines) = (Vec::new(), (1..).zip(page.lines()));
    let fence_of = |line: &str| {
        ["```", "~~~"]
            .iter()
            .find_map(|mark| Some(line.trim().strip_prefix(mark)?.to_owned()))
    };
    while let Some((line, fence)) = lines.find_map(|(number, line)| Some((number, fence_of(line)?)))
    {
        let inside = lines
            .by_ref()
            .map(|(_, line)| line)
            .take_while(|line| fence_of(line).is_none());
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
            // The tests of `validate` try to create the minimal objects in the same cluster.
            object["metadata"]["name"] = "manual".into();
            let fields = documents()?
                .pop()
                .and_then(|fields| fields.as_object().cloned());
            object["spec"]
                .as_object_mut()
                .unwrap()
                .extend(fields.context("it has no fields")?);
            Ok(Some(object.to_string()))
        }
        ["yaml" | "yml", ..] => bail!("write the fence as yaml, yaml spec=KIND or yaml foreign"),
        _ if block.text.contains("apiVersion: ") => {
            bail!("a manifest needs a yaml block of its own")
        }
        _ => Ok(None),
    }
}

async fn apply(cluster: &Cluster, block: &Block) -> Result<bool> {
    let Some(text) = manifests(block)? else {
        return Ok(false);
    };
    let documents = serde_saphyr::from_multiple::<Value>(&text)?;
    for name in documents
        .iter()
        .filter_map(|object| object["metadata"]["namespace"].as_str())
    {
        let namespace =
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } });
        cluster.apply(&namespace.to_string()).await?;
    }
    let file = cluster.dir().join("block.yaml");
    fs::write(&file, &text)?;
    let verb = if text.contains("generateName") {
        "create"
    } else {
        "apply"
    };
    let output = cluster
        .kubectl()
        .unwrap()
        .args([verb, "--validate=strict", "-f"])
        .arg(&file)
        .output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(true)
}

#[tokio::test]
async fn the_server_accepts_every_yaml_block() -> Result<()> {
    let (cluster, mut applied) = (idle_cluster::get().await, 0);
    for page in &pages()? {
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

/// Whether the file exists, and has the heading that the link names as GitHub would.
fn resolves(page: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let file = if path.is_empty() {
        page.into()
    } else {
        page.with_file_name(path)
    };
    let is_named = |line: &str| {
        let title = line
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        line.starts_with('#')
            && title.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "") == anchor
    };
    file.exists()
        && (anchor.is_empty()
            || fs::read_to_string(file).is_ok_and(|text| text.lines().any(is_named)))
}

#[test]
fn every_relative_link_resolves() -> Result<()> {
    let (pattern, mut count) = (regex::Regex::new(r"\]\(([^:)]+)\)")?, 0);
    let code = regex::Regex::new("`[^`\n]*`")?;
    for page in pages()? {
        for link in pattern.captures_iter(&code.replace_all(&fs::read_to_string(&page)?, "")) {
            assert!(
                resolves(&page, &link[1]),
                "{}: {}",
                page.display(),
                &link[1]
            );
            count += 1;
        }
    }
    let readme = Path::new(ROOT).join("README.md");
    assert!(count > 50 && !resolves(&readme, "docs/none.md") && !resolves(&readme, "#none"));
    Ok(())
}

#[test]
fn the_reconciler_in_the_manual_is_that_of_the_example() -> Result<()> {
    let read = |path| fs::read_to_string(Path::new(ROOT).join(path));
    let blocks = blocks(&read("docs/writing-a-controller.md")?);
    let quoted = blocks
        .iter()
        .find(|block| block.fence == "rust")
        .context("there is no code")?;
    assert!(
        quoted.text.contains("fn reconcile")
            && read("examples/preview/src/reconcile.rs")?.ends_with(&quoted.text)
    );
    Ok(())
}
