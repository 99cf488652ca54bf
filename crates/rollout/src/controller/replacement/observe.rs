//! What the next step on a node depends on. It comes from the caches, and from the server where a
//! stale answer would do harm.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::{
    api::{
        batch::v1::Job,
        core::v1::{Node, Pod},
    },
    jiff::Timestamp,
};
use windlass_api::navarchos::{JobRecord, NodeReplacement, Stage, Work};
use windlass_health::{JobOutcome, meta::uid, node::is_cordoned};
use windlass_runtime::Key;

use super::{
    agents::{self, Agent},
    dependents, pod_lists, volumes,
};
use crate::{
    controller::{
        checkpoint::after_restore,
        inventory::Inventory,
        jobs::{self, Role},
    },
    drain::{Drain, Outcome, Progress, Record},
    objects::borrowed,
    status::on_the_wire,
    workloads::Standing,
};

pub(super) struct Observed<'a> {
    pub(super) replacement: &'a NodeReplacement,
    pub(super) work: Work,
    pub(super) node: Arc<Node>,
    pub(super) pods: Vec<Arc<Pod>>,
    /// Present while the node is cordoned, and is to be kept empty.
    pub(super) progress: Option<(Progress, Record)>,
    /// The volumes that have yet to detach.
    pub(super) attached: BTreeSet<String>,
    /// Whatever has the name of this stage's Job.
    pub(super) job: Option<Arc<Job>>,
    /// One for each workload of the record, while they are recovering.
    pub(super) standings: Vec<Standing>,
    /// The `DaemonSet` objects that should have a ready pod on the node, once the work on it is done.
    pub(super) agents: Vec<Agent>,
    /// Whether it or its rollout is paused, in a stage that a pause holds.
    pub(super) is_paused: bool,
    /// Until when a missing Job may be on its way from a backup, if the replacement was restored.
    pub(super) grace_end: Timestamp,
    pub(super) now: Timestamp,
}

impl<'a> Observed<'a> {
    /// Reads the node's pods from the server, and looks at the agents again.
    pub(super) async fn refresh_agents(&mut self, inventory: &Inventory) -> kube::Result<()> {
        let name = &self.replacement.spec.node_name;
        inventory.refresh_pods_on(name).await?;
        self.pods = inventory.pods_by_node.get(name);
        self.agents = agents::observe(inventory, &self.work, &self.node, &self.pods);
        Ok(())
    }

    pub(super) async fn of(
        inventory: &Inventory,
        replacement: &'a NodeReplacement,
        mut node: Arc<Node>,
        drain: &mut Drain,
    ) -> kube::Result<Self> {
        let (name, procedure, now) = (
            &replacement.spec.node_name,
            &replacement.spec.procedure,
            Timestamp::now(),
        );
        let begun_by_navarchos = || {
            Work::builder()
                .stage(Stage::Draining)
                .since(on_the_wire(now))
                .build()
        };
        let mut work = replacement
            .work()
            .cloned()
            .unwrap_or_else(begun_by_navarchos);

        let is_first_look = !pod_lists::has_begun(replacement);
        let awaits_boot_id = work.stage == Stage::Drained
            && procedure.after_drain.as_ref().is_some_and(|job| job.reboot);
        if is_first_look || awaits_boot_id {
            inventory.nodes.refresh(&Key::cluster(name)).await?;
            node = inventory.node(name, uid(&*node)).unwrap_or(node);
        }

        let job = match Role::at(work.stage).and_then(|role| role.record(&work)) {
            Some(record) => find_job(inventory, replacement, record).await?,
            None => None,
        };
        let is_paused = match work.stage {
            Stage::Asking => is_paused(inventory, replacement).await?,
            Stage::Drained if procedure.after_drain.is_some() => {
                is_paused(inventory, replacement).await?
            }
            _ => false,
        };

        // A Job's pods are exempt from the drain: none is looked for once there is a Job.
        let keeps_empty = jobs::on_closed_node(&work).is_none()
            && work.stage != Stage::Asking
            && !work.skipped
            && (work.stage <= Stage::Drained || !procedure.uncordon);
        let mut pods = inventory.pods_by_node.get(name);
        let mut progress = None;
        if keeps_empty && is_cordoned(&node) {
            // The start and the end of the drain are never taken from the cache alone.
            let is_routine = |seen: &Progress| match seen.outcome {
                Outcome::Draining => true,
                Outcome::Drained => work.stage != Stage::Draining,
                Outcome::Refused | Outcome::TimedOut => false,
            };
            if !is_first_look {
                progress = Some(survey(inventory, &pods, drain, now).await?).filter(is_routine);
            }
            if progress.is_none() {
                inventory.refresh_pods_on(name).await?;
                pods = inventory.pods_by_node.get(name);
                progress = Some(survey(inventory, &pods, drain, now).await?);
            }
        }
        let progress = progress.zip(drain.record().cloned());

        let (mut attached, mut standings) = (BTreeSet::new(), Vec::new());
        match (work.stage, &progress) {
            (Stage::Draining, Some((_, record))) => {
                agents::note(&mut work, &node, &borrowed(&pods));
                let mut leaving = borrowed(&pods);
                leaving.retain(|pod| {
                    record
                        .targets
                        .iter()
                        .any(|target| target.pod.uid == uid(*pod))
                });
                dependents::note(inventory, &mut work, &leaving).await?;
            }
            (Stage::Drained, _) => {
                attached =
                    volumes::still_attached(inventory, &work.volumes, name, &borrowed(&pods));
            }
            (Stage::Recovering, _) => standings.extend(
                work.workloads
                    .iter()
                    .map(|workload| inventory.workloads.standing(workload)),
            ),
            _ => {}
        }
        let mut agents = Vec::new();
        if matches!(work.stage, Stage::Verifying | Stage::Recovering) {
            agents = agents::observe(inventory, &work, &node, &pods);
        }
        Ok(Self {
            replacement,
            work,
            node,
            pods,
            progress,
            attached,
            job,
            standings,
            agents,
            is_paused,
            grace_end: after_restore(replacement, inventory.restore_grace),
            now,
        })
    }
}

/// The rollout is read from the server: a pause must hold although the cache hasn't seen it.
async fn is_paused(inventory: &Inventory, replacement: &NodeReplacement) -> kube::Result<bool> {
    if let Some(rollout) = inventory.rollout_of(replacement) {
        inventory.rollouts.refresh(&Key::of(&*rollout)).await?;
    }
    let rollout = inventory.rollout_of(replacement);
    Ok(replacement.spec.procedure.paused
        || rollout.is_some_and(|rollout| rollout.spec.procedure.paused))
}

async fn survey(
    inventory: &Inventory,
    pods: &[Arc<Pod>],
    drain: &mut Drain,
    now: Timestamp,
) -> kube::Result<Progress> {
    let (caches, pods) = (&inventory.workloads.caches, borrowed(pods));
    caches.find_owners(&pods).await?;
    Ok(drain.observe_in(&pods, &caches.around(&pods), now))
}

async fn find_job(
    inventory: &Inventory,
    replacement: &NodeReplacement,
    record: &JobRecord,
) -> kube::Result<Option<Arc<Job>>> {
    let mut job = inventory.jobs.get(&jobs::key(record));
    if record.uid.is_some()
        && job
            .as_ref()
            .is_none_or(|job| !jobs::is_ours(job, replacement, record))
    {
        job = inventory.jobs.refresh(&jobs::key(record)).await?;
    }
    // The exit code decides whether a failure is forgiven.
    if job
        .as_ref()
        .is_some_and(|job| matches!(JobOutcome::of(job), JobOutcome::Failed(_)))
    {
        inventory
            .refresh_pods_on(&replacement.spec.node_name)
            .await?;
    }
    Ok(job)
}
