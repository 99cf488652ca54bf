//! An object as a store keeps it: decoded, or as JSON, which is a fraction of the size.

use std::sync::Arc;

use kube::Resource;
use serde::de::DeserializeOwned;

use crate::view::Encoder;

pub(super) enum Held<K> {
    Whole(Arc<K>),
    Packed(Arc<Packed>),
}

pub(super) struct Packed {
    resource_version: Option<String>,
    json: Box<str>,
}

impl<K: Resource + DeserializeOwned> Held<K> {
    /// An object that wouldn't come back out of its JSON stays whole.
    pub(super) fn new(object: Arc<K>, encoder: Option<Encoder<K>>) -> Self {
        let json = encoder.and_then(|encode| encode(&object).ok());
        match json.filter(|json| serde_json::from_str::<K>(json).is_ok()) {
            Some(json) => Self::Packed(Arc::new(Packed {
                resource_version: object.meta().resource_version.clone(),
                // A copy: shrinking the buffer in place would leave a hole beside every object.
                json: json.as_str().into(),
            })),
            None => Self::Whole(object),
        }
    }

    pub(super) fn open(&self) -> Arc<K> {
        match self {
            Self::Whole(object) => object.clone(),
            Self::Packed(packed) => {
                Arc::new(serde_json::from_str(&packed.json).expect("it decoded when it was packed"))
            }
        }
    }

    pub(super) fn resource_version(&self) -> Option<&str> {
        match self {
            Self::Whole(object) => object.meta().resource_version.as_deref(),
            Self::Packed(packed) => packed.resource_version.as_deref(),
        }
    }
}

impl<K> Clone for Held<K> {
    fn clone(&self) -> Self {
        match self {
            Self::Whole(object) => Self::Whole(object.clone()),
            Self::Packed(packed) => Self::Packed(packed.clone()),
        }
    }
}
