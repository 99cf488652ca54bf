//! What a claim and its volume must agree in, access modes and nodes aside.

use std::{collections::BTreeMap, fmt, sync::Arc};

use k8s_openapi::{
    api::{
        core::v1::{PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec},
        storage::v1::StorageClass,
    },
    apimachinery::pkg::api::resource,
};
use kube::ResourceExt;
use windlass_api::pvpool::Pool;
use windlass_cluster::Quantity;

use crate::marks;

/// Where a claim has this annotation, Kubernetes ignores its `storageClassName`.
const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// A name that is absent is empty.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub(crate) class: String,
    attributes_class: String,
    mode: String,
    size: Quantity,
}

impl Shape {
    pub(crate) fn of_claim(claim: &PersistentVolumeClaim) -> Self {
        let spec = claim.spec.clone().unwrap_or_default();
        Self::of_spec(spec, claim.annotations())
    }

    /// That of the spares which the pool would make now.
    pub(crate) fn of_pool(pool: &Pool, classes: &[Arc<StorageClass>]) -> Self {
        let template = &pool.spec.template;
        let mut shape = Self::of_spec(template.spec.clone(), &template.metadata.annotations);
        if shape.class.is_empty() {
            shape.class = default_class(classes).unwrap_or_default();
        }
        shape
    }

    pub(crate) fn of_volume(volume: &PersistentVolume) -> Self {
        let spec = volume.spec.as_ref();
        Self::new(
            spec.and_then(|spec| spec.storage_class_name.clone()),
            spec.and_then(|spec| spec.volume_attributes_class_name.clone()),
            spec.and_then(|spec| spec.volume_mode.clone()),
            spec.and_then(|spec| spec.capacity.as_ref()),
        )
    }

    fn of_spec(spec: PersistentVolumeClaimSpec, annotations: &BTreeMap<String, String>) -> Self {
        Self::new(
            (annotations.get(BETA_CLASS).cloned()).or(spec.storage_class_name),
            spec.volume_attributes_class_name,
            spec.volume_mode,
            spec.resources.and_then(|all| all.requests).as_ref(),
        )
    }

    fn new(
        class: Option<String>,
        attributes_class: Option<String>,
        mode: Option<String>,
        amounts: Option<&BTreeMap<String, resource::Quantity>>,
    ) -> Self {
        let size = amounts.and_then(|amounts| amounts.get("storage"));
        Self {
            class: class.unwrap_or_default(),
            attributes_class: attributes_class.unwrap_or_default(),
            mode: mode.unwrap_or_else(|| "Filesystem".into()),
            // The server admits no claim or volume without a size.
            size: size
                .and_then(|size| size.try_into().ok())
                .unwrap_or_default(),
        }
    }

    /// The first field in which `offer` won't do for a claim of this shape.
    pub(crate) fn mismatch(&self, offer: &Self) -> Option<String> {
        let names = [
            ("storageClassName", &self.class, &offer.class),
            (
                "volumeAttributesClassName",
                &self.attributes_class,
                &offer.attributes_class,
            ),
            ("volumeMode", &self.mode, &offer.mode),
        ];
        match names.into_iter().find(|(_, own, other)| own != other) {
            Some((field, own, other)) => Some(format!(
                "spec.{field} is {own:?}, and the pool's is {other:?}"
            )),
            None => (self.size > offer.size).then(|| {
                format!(
                    "spec.resources.requests.storage is {} bytes, and the pool's is only {}",
                    self.size.units(),
                    offer.size.units()
                )
            }),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} of {} bytes, class {}",
            self.mode,
            self.size.units(),
            self.class
        )?;
        if !self.attributes_class.is_empty() {
            write!(f, "/{}", self.attributes_class)?;
        }
        Ok(())
    }
}

/// Of several defaults, Kubernetes takes the newest, and then the first by name.
fn default_class(classes: &[Arc<StorageClass>]) -> Option<String> {
    let keys = [
        "storageclass.kubernetes.io/is-default-class",
        "storageclass.beta.kubernetes.io/is-default-class",
    ];
    (classes.iter())
        .filter(|class| {
            keys.iter()
                .any(|key| marks::get(&***class, key) == Some("true"))
        })
        .map(|class| {
            (
                std::cmp::Reverse(class.creation_timestamp()),
                class.name_any(),
            )
        })
        .min()
        .map(|(_, name)| name)
}

pub(crate) fn binds_at_first_use(class: &StorageClass) -> bool {
    class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer")
}
