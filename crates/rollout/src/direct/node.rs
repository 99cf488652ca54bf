//! What a direct drain writes on a node.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;
use windlass_api::navarchos::WorkloadRecord;
use windlass_health::{meta::uid, node::is_cordoned};
use windlass_runtime::{Cache, Connection, Key};

use super::outcome::Error;
use crate::{
    drain::{self, failed_to},
    marks::{AWAITING_DRAIN, UNRECOVERED},
    taint,
};

/// Edits the present version of this very node, and returns the result.
pub(super) async fn edit(
    connection: &Connection,
    node: &Node,
    edit: impl Fn(&mut Node),
) -> Result<Node, Error> {
    let nodes = Cache::<Node>::new(connection.client());
    let live = (nodes.refresh(&Key::of(node)).await).map_err(failed_to("read the node"))?;
    let edited = match live.filter(|live| uid(&**live) == uid(node)) {
        Some(live) => (nodes.update(&live, edit).await).map_err(failed_to("change the node"))?,
        None => None,
    };
    let edited = edited.ok_or_else(|| drain::Error::NodeGone(node.name_any()))?;
    Ok((*edited).clone())
}

/// Cordons the node. If it was open, an earlier run's record is out of date.
pub(super) async fn close(connection: &Connection, node: &Node) -> Result<Node, Error> {
    let close = |node: &mut Node| {
        if !is_cordoned(node) {
            forget(node);
        }
        node.spec.get_or_insert_default().unschedulable = Some(true);
        taint::set(node, AWAITING_DRAIN, false);
    };
    edit(connection, node, close).await
}

/// The workloads that an earlier run has yet to see recover.
pub(super) fn remembered(node: &Node) -> Vec<WorkloadRecord> {
    let text = node.annotations().get(UNRECOVERED);
    text.and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

pub(super) async fn remember(
    connection: &Connection,
    node: &Node,
    workloads: &[WorkloadRecord],
) -> Result<(), Error> {
    let write = |node: &mut Node| {
        forget(node);
        if !workloads.is_empty() {
            (node.annotations_mut()).insert(UNRECOVERED.into(), json!(workloads).to_string());
        }
    };
    edit(connection, node, write).await.map(drop)
}

fn forget(node: &mut Node) {
    if let Some(annotations) = &mut node.metadata.annotations {
        annotations.remove(UNRECOVERED);
    }
}
