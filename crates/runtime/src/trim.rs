//! Ready-made arguments for [`Cache::trim`](crate::Cache::trim).
//!
//! They drop what says how a workload runs, which is most of its size, and keep where it runs, what
//! it uses and how it fares. The bundled controllers need nothing that they drop.

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Container, Node, Pod, PodTemplateSpec},
};

/// Drops commands, environments, probes, mounts and security settings, and the volumes that only
/// carry configuration.
pub fn pod(pod: &mut Pod) {
    if let Some(spec) = &mut pod.spec {
        for container in spec
            .containers
            .iter_mut()
            .chain(spec.init_containers.iter_mut().flatten())
        {
            let whole = std::mem::take(container);
            *container = Container {
                name: whole.name,
                image: whole.image,
                ports: whole.ports,
                resources: whole.resources,
                restart_policy: whole.restart_policy,
                ..Container::default()
            };
        }
        spec.security_context = None;
        if let Some(volumes) = &mut spec.volumes {
            volumes
                .retain(|v| v.projected.is_none() && v.config_map.is_none() && v.secret.is_none());
            volumes.shrink_to_fit();
        }
    }
    if let Some(status) = &mut pod.status {
        let lists = [
            &mut status.container_statuses,
            &mut status.init_container_statuses,
        ];
        for container in lists.into_iter().flatten().flatten() {
            container.volume_mounts = None;
        }
    }
}

/// Drops the pod template.
pub fn job(job: &mut Job) {
    if let Some(spec) = &mut job.spec {
        spec.template = PodTemplateSpec::default();
    }
}

/// Drops the list of images.
pub fn node(node: &mut Node) {
    if let Some(status) = &mut node.status {
        status.images = None;
    }
}
