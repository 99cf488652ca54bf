//! The recovery gate of one node, on watches of its own.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::core::v1::{Node, Pod},
    jiff::Timestamp,
};
use kube::ResourceExt;
use windlass_api::navarchos::{Recovery, WorkloadRecord};
use windlass_health::{
    meta::{is_terminating, uid},
    pod,
};
use windlass_runtime::{
    Connection,
    time::{seconds_after, until},
};

use super::{node, outcome::Error};
use crate::{
    drain::{self, Treatment, failed_to, list_pods, watches::Watches, workload::is_bound_to},
    recovery::Shortfall,
    workloads::{Workloads, add_new, is_same},
};

pub(super) struct Gate {
    watches: Watches,
    workloads: Workloads,
    records: Vec<WorkloadRecord>,
    /// The UIDs of the pods that the drain evicts. These caches may lag behind its own.
    leaving: BTreeSet<String>,
}

impl Gate {
    /// Notes on the cordoned node the state of its pods' workloads, if any is to be waited for.
    pub(super) async fn before_drain(
        connection: &Connection,
        node: &Node,
        options: &drain::Options,
        recovery: &Recovery,
    ) -> Result<Option<Self>, Error> {
        if recovery.disabled {
            return Ok(None);
        }
        let (name, mut records) = (node.name_any(), node::remembered(node));
        let mut pods =
            (list_pods(connection, &name).await).map_err(failed_to("list the node's pods"))?;
        let mut treatments = pods.iter().map(|pod| options.treatment(pod));
        if treatments.any(|treatment| matches!(treatment, Treatment::Refuse(_))) {
            // The drain is about to refuse, and evicts nothing.
            return Ok(None);
        }
        pods.retain(|pod| {
            pod::is_ready(pod)
                && !is_terminating(pod)
                && !matches!(options.treatment(pod), Treatment::Ignore(_))
        });
        let namespaces: BTreeSet<_> = (pods.iter().filter_map(ResourceExt::namespace))
            .chain(records.iter().map(|record| record.namespace.clone()))
            .collect();
        if namespaces.is_empty() {
            return Ok(None);
        }
        let mut watches = Watches::new(connection.client(), namespaces);
        let workloads = Workloads::new(&mut watches);
        watches.filled().await.map_err(drain::Error::from)?;
        let present = (needs(&workloads, &name, &pods).await)
            .map_err(failed_to("read the pods' workloads"))?;
        for record in present {
            add_new(&mut records, record);
        }
        node::remember(connection, node, &records).await?;
        let leaving = pods.iter().filter_map(ResourceExt::uid).collect();
        Ok(Some(Self {
            watches,
            workloads,
            records,
            leaving,
        }))
    }

    /// Waits until each is as healthy as it was, and reports those that aren't whenever that changes.
    pub(super) async fn wait(
        &mut self,
        recovery: &Recovery,
        mut report: impl FnMut(&[String]),
    ) -> Result<(), Error> {
        let deadline = seconds_after(Timestamp::now(), recovery.deadline_seconds);
        let mut reported = Vec::new();
        loop {
            let now = Timestamp::now();
            let mut standings: Vec<_> = self
                .records
                .iter()
                .map(|record| self.workloads.standing(record))
                .collect();
            for standing in &mut standings {
                standing
                    .pods
                    .retain(|pod| !self.leaving.contains(uid(&**pod)));
            }
            let Shortfall { ailing, wake } =
                Shortfall::of(&self.records, &standings, false, recovery, deadline, now);
            if ailing.is_empty() {
                return Ok(());
            } else if now >= deadline {
                return Err(Error::NotRecovered(ailing));
            } else if ailing != reported {
                report(&ailing);
                reported = ailing;
            }
            let _ = tokio::time::timeout(until(wake, now), self.watches.changed()).await;
        }
    }
}

/// The workloads of these ready pods, each with the ready pods that it can have without the node.
async fn needs(
    workloads: &Workloads,
    node: &str,
    pods: &[Pod],
) -> kube::Result<Vec<WorkloadRecord>> {
    let pods = Vec::from_iter(pods);
    workloads.caches.find_owners(&pods).await?;
    let (around, mut records) = (workloads.caches.around(&pods), Vec::new());
    for pod in pods {
        let Some(record) = workloads.of(pod).await? else {
            continue;
        };
        add_new(&mut records, record.clone());
        if is_bound_to(node, pod, &around)
            && let Some(known) = records.iter_mut().find(|known| is_same(known, &record))
        {
            known.ready = known.ready.saturating_sub(1);
        }
    }
    Ok(records)
}
