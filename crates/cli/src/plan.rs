//! `windlass plan`: what a node rollout would do, and what would block it.

use std::path::Path;

use anyhow::{Context, bail};
use k8s_openapi::jiff::Timestamp;
use kube::{Client, Resource};
use windlass_api::navarchos::{NodeName, NodeRollout, NodeRolloutSchedule, NodeRolloutSpec};
use windlass_manifests::{Admission, Review};
use windlass_rollout::preview::{Preview, Snapshot};

const SCHEDULE: &str = "NodeRolloutSchedule";

/// What the rollout would do to the cluster as it is now. It changes nothing.
///
/// # Errors
/// If the cluster can't be listed, or the spec names a node that doesn't exist.
pub async fn preview(client: &Client, spec: &NodeRolloutSpec) -> anyhow::Result<Preview> {
    Ok(Snapshot::load(client)
        .await?
        .preview(spec, Timestamp::now())?)
}

/// A rollout of these nodes, with the default settings.
pub fn of_nodes(names: &[String]) -> NodeRolloutSpec {
    let names = names
        .iter()
        .map(|name| NodeName::builder().name(name).build());
    NodeRolloutSpec::builder()
        .node_names(names.collect::<Vec<_>>())
        .build()
}

/// The spec of the one rollout, or the template of the one schedule, in a file or folder.
///
/// # Errors
/// If there isn't exactly one, or the server would refuse it. A misspelt field would otherwise give
/// the preview of another rollout than the one that was meant.
pub fn read(path: &Path) -> anyhow::Result<NodeRolloutSpec> {
    let mut rollouts = Vec::new();
    for file in windlass_manifests::files(path, false)? {
        let manifests = windlass_manifests::read(&file)
            .with_context(|| crate::output::one_line(&format!("can't use {}", file.display())))?;
        let found = manifests.into_iter().filter(|manifest| {
            matches!(
                manifest.object["kind"].as_str(),
                Some("NodeRollout" | SCHEDULE)
            )
        });
        rollouts.extend(found.map(|manifest| (file.clone(), manifest)));
    }
    let [(file, rollout)] = &mut rollouts[..] else {
        bail!(
            "can't use {}: expected one NodeRollout or NodeRolloutSchedule, and found {}",
            path.display(),
            rollouts.len()
        );
    };
    let (place, api_version) = match rollout.object["kind"].as_str() {
        Some(SCHEDULE) => ("/spec/template/spec", NodeRolloutSchedule::api_version(&())),
        _ => ("/spec", NodeRollout::api_version(&())),
    };
    let problems = match Admission::default().review(&mut rollout.object)? {
        Review::Accepted => {
            let spec = rollout.object.pointer(place).cloned();
            return Ok(serde_json::from_value(spec.unwrap_or_default())?);
        }
        Review::Refused(problems) => problems
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join("; "),
        Review::Foreign => format!("apiVersion: must be {api_version}"),
    };
    bail!(
        "can't use {}: {}: {problems}",
        file.display(),
        rollout.place
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_the_server_would_refuse_is_an_error() -> anyhow::Result<()> {
        let rollout = |spec: &str| {
            let head =
                "apiVersion: navarchos.pusher.com/v1alpha1, kind: NodeRollout, metadata: {name: a}";
            format!("---\n{{{head}, spec: {{{spec}}}}}\n")
        };
        let file = tempfile::NamedTempFile::new()?;
        for (text, complaint) in [
            (
                rollout("allNodes: true, drain: {forse: true}"),
                "spec.drain.forse: unknown field; did you mean force?",
            ),
            (
                rollout("nodeSelectors: [{matchLabel: {a: b}}]"),
                "spec.nodeSelectors[0].matchLabel: unknown field",
            ),
            (
                rollout("allNodes: true, maxUnavailable: lots"),
                "spec.maxUnavailable: ",
            ),
            (
                rollout("").replace("navarchos.pusher", "example"),
                "apiVersion: must be navarchos",
            ),
            (rollout("allNodes: true").repeat(2), "found 2"),
        ] {
            std::fs::write(&file, text)?;
            let text = read(file.path()).unwrap_err().to_string();
            assert!(text.contains(complaint), "{text}");
        }
        Ok(())
    }
}
