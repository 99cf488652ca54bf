use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        batch::v1::JobSpec,
        core::v1::{
            ConfigMap, ConfigMapVolumeSource, Container, PodSpec, PodTemplateSpec, Service,
            ServicePort, ServiceSpec, Volume, VolumeMount,
        },
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{ResourceExt, api::ObjectMeta};
use windlass_api::steps::Step;
use windlass_steps::{Run, Stage};

use crate::resource::Website;

/// Each step starts once the one before it is ready.
pub fn plan(site: &Website) -> Run<'_> {
    let steps = vec![
        Step::builder("page").object(&page(site)).build(),
        Step::builder("migrate").job_template(job(site)).build(),
        Step::builder("server").object(&server(site)).build(),
        Step::builder("service").object(&service(site)).build(),
    ];
    Run::new(site).stage(Stage::new("deploy", steps))
}

fn page(site: &Website) -> ConfigMap {
    ConfigMap {
        metadata: named_after(site),
        data: Some([("index.html".into(), site.spec.page.clone())].into()),
        ..ConfigMap::default()
    }
}

fn job(site: &Website) -> JobSpec {
    JobSpec {
        template: PodTemplateSpec {
            metadata: None,
            spec: Some(pod(site, &site.spec.migrate)),
        },
        ..JobSpec::default()
    }
}

fn server(site: &Website) -> Deployment {
    let spec = DeploymentSpec {
        selector: LabelSelector {
            match_labels: Some(labels(site)),
            ..LabelSelector::default()
        },
        template: PodTemplateSpec {
            metadata: Some(ObjectMeta {
                labels: Some(labels(site)),
                ..ObjectMeta::default()
            }),
            spec: Some(pod(site, &site.spec.serve)),
        },
        ..DeploymentSpec::default()
    };
    Deployment {
        metadata: named_after(site),
        spec: Some(spec),
        status: None,
    }
}

fn service(site: &Website) -> Service {
    let spec = ServiceSpec {
        selector: Some(labels(site)),
        ports: Some(vec![ServicePort {
            port: 8080,
            ..ServicePort::default()
        }]),
        ..ServiceSpec::default()
    };
    Service {
        metadata: named_after(site),
        spec: Some(spec),
        status: None,
    }
}

fn pod(site: &Website, command: &[String]) -> PodSpec {
    PodSpec {
        containers: vec![Container {
            name: "main".into(),
            image: Some(site.spec.image.clone()),
            command: Some(command.into()),
            volume_mounts: Some(vec![VolumeMount {
                name: "site".into(),
                mount_path: "/site".into(),
                ..VolumeMount::default()
            }]),
            ..Container::default()
        }],
        volumes: Some(vec![Volume {
            name: "site".into(),
            config_map: Some(ConfigMapVolumeSource {
                name: site.name_any(),
                ..ConfigMapVolumeSource::default()
            }),
            ..Volume::default()
        }]),
        ..PodSpec::default()
    }
}

fn named_after(site: &Website) -> ObjectMeta {
    ObjectMeta {
        name: Some(site.name_any()),
        ..ObjectMeta::default()
    }
}

fn labels(site: &Website) -> BTreeMap<String, String> {
    [("example.com/website".into(), site.name_any())].into()
}
