//! Turns the objects that were read into trees. No I/O.

use std::collections::HashSet;

use kube::ResourceExt;
use windlass_manifests::Kind;

use super::{pools, query::Query, rollouts, snapshot::Snapshot, steps, tree::Tree};

/// What the query asks for. An object that is shown within another isn't repeated.
pub(super) fn of(snapshot: &Snapshot, query: &Query) -> Vec<Tree> {
    let (mut trees, mut shown) = (Vec::new(), HashSet::new());
    for kind in Kind::ALL.into_iter().filter(|kind| query.asks_for(*kind)) {
        for object in snapshot.all(kind) {
            let namespaces = query
                .namespace
                .as_ref()
                .zip(object.metadata.namespace.as_ref());
            if namespaces.is_some_and(|(asked, own)| asked != own) || shown.contains(&object.uid())
            {
                continue;
            }
            let tree = match kind {
                Kind::Pool => Tree::decoded(object, |pool| pools::pool(pool, snapshot)),
                Kind::Checkout => Tree::decoded(object, pools::checkout),
                Kind::Namespace => Tree::decoded(object, steps::namespace),
                Kind::Task => Tree::decoded(object, |task| steps::task(task, snapshot)),
                Kind::Tasklet => Tree::decoded(object, steps::tasklet),
                Kind::NodeRolloutSchedule => {
                    Tree::decoded(object, |schedule| rollouts::schedule(schedule, snapshot))
                }
                Kind::NodeRollout => {
                    Tree::decoded(object, |rollout| rollouts::rollout(rollout, snapshot))
                }
                Kind::NodeReplacement => Tree::decoded(object, rollouts::replacement),
            };
            tree.note_uids(&mut shown);
            trees.push(tree);
        }
    }
    trees
}
