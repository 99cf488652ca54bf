//! The kubelet's work on one pod.

mod behavior;
mod lifecycle;
mod mounts;
mod status;

use std::{
    net::Ipv4Addr,
    sync::{Arc, atomic::Ordering},
};

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::{
    Api, ResourceExt as _,
    api::{DeleteParams, PostParams, Preconditions},
};
use tokio::time::sleep;
use windlass_health::pod::has_finished;

pub use self::behavior::PodBehavior;
use self::{lifecycle::Lifecycle, mounts::Mounts, status::Report};
use super::{
    feed::{Feed, changed},
    world::{Machine, World},
};

pub(super) async fn run(world: Arc<World>, mut feed: Feed<Pod>) {
    let pod = feed.latest();
    let node = pod
        .spec
        .as_ref()
        .and_then(|spec| spec.node_name.clone())
        .unwrap_or_default();
    let first = Ipv4Addr::new(10, 244, 0, 0).to_bits();
    let mut worker = Worker {
        pods: Api::namespaced(world.client.clone(), &pod.namespace().unwrap_or_default()),
        address: Ipv4Addr::from_bits(first + world.addresses.fetch_add(1, Ordering::Relaxed)),
        mounts: Mounts::new(&world, &node, &pod),
        life: None,
        boot_id: None,
        wake: None,
    };
    loop {
        // Subscribed before anything is read, so that no change falls between the two.
        let mut machines = world.machines.subscribe();
        let mut claims = world.claims.subscribe();
        let mut volumes = world.volumes.subscribe();
        let mut attachments = world.attachments.subscribe();

        worker.wake = None;
        let outcome = match world.machine(&node).filter(|machine| machine.reachable) {
            Some(machine) => worker.sync(&feed.latest(), &machine).await,
            None => Ok(()),
        };
        let blocked = worker
            .life
            .as_ref()
            .is_some_and(|life| !life.has_sandbox() && !life.has_ended());
        let pause = worker.wake.map(|wake| {
            Timestamp::now()
                .duration_until(wake)
                .try_into()
                .unwrap_or_default()
        });
        let other = async {
            tokio::select! {
                () = changed(&mut machines) => {}
                () = changed(&mut claims), if blocked => {}
                () = changed(&mut volumes), if blocked => {}
                () = changed(&mut attachments), if blocked => {}
                () = sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
        };
        if !feed.next(outcome, other).await {
            return;
        }
    }
}

struct Worker<'a> {
    pods: Api<Pod>,
    address: Ipv4Addr,
    mounts: Mounts<'a>,
    life: Option<Lifecycle>,
    boot_id: Option<String>,
    wake: Option<Timestamp>,
}

impl Worker<'_> {
    async fn sync(&mut self, pod: &Pod, machine: &Machine) -> kube::Result<()> {
        // Final, whoever wrote it.
        if has_finished(pod) {
            self.mounts.release();
            return self.complete_deletion(pod).await;
        }

        let now = Timestamp::now();
        let life = self.life.get_or_insert_with(|| Lifecycle::new(now));
        if self
            .boot_id
            .replace(machine.boot_id.clone())
            .is_some_and(|before| before != machine.boot_id)
        {
            life.reboot(pod, now);
        }
        let problem = PodBehavior::parse(pod.annotations())
            .map(|behavior| life.set_behavior(behavior, now))
            .err();
        let may_start =
            !life.has_sandbox() && problem.is_none() && machine.ready && self.mounts.acquire(pod);
        self.wake = life.advance(pod, may_start, now);

        let status = Report {
            pod,
            life,
            host_ip: machine.address,
            pod_ip: self.address,
            problem,
            now,
        }
        .status();
        if pod.status.as_ref() != Some(&status) {
            let updated = Pod {
                status: Some(status),
                ..pod.clone()
            };
            self.pods
                .replace_status(&pod.name_any(), &PostParams::default(), &updated)
                .await?;
        }
        Ok(())
    }

    async fn complete_deletion(&self, pod: &Pod) -> kube::Result<()> {
        if pod
            .metadata
            .deletion_grace_period_seconds
            .is_some_and(|seconds| seconds > 0)
        {
            let this_pod = Preconditions {
                uid: pod.uid(),
                resource_version: None,
            };
            let params = DeleteParams::default()
                .grace_period(0)
                .preconditions(this_pod);
            self.pods.delete(&pod.name_any(), &params).await?;
        }
        Ok(())
    }
}
