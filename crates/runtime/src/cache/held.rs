//! An object as a store keeps it: decoded, or as compressed JSON, which is a fraction of the size.

use std::sync::{Arc, OnceLock};

use kube::Resource;
use lz4_flex::block::{compress_with_dict, decompress_with_dict};
use serde::de::DeserializeOwned;

use crate::view::Encoder;

pub(super) enum Held<K> {
    Whole(Arc<K>),
    Packed(Arc<Packed>),
}

pub(super) struct Packed {
    resource_version: Option<String>,
    compressed: Box<[u8]>,
    length: usize,
    dictionary: Arc<[u8]>,
}

/// The JSON of a store's first packed object. Objects of one kind have most of their text in common.
pub(super) type Dictionary = OnceLock<Arc<[u8]>>;

/// Compressing reads all of the dictionary each time.
const DICTIONARY_BYTES: usize = 8 * 1024;

impl<K: Resource + DeserializeOwned> Held<K> {
    /// An object that wouldn't come back out of its JSON stays whole.
    pub(super) fn new(
        object: Arc<K>,
        encoder: Option<Encoder<K>>,
        dictionary: &Dictionary,
    ) -> Self {
        let json = encoder.and_then(|encode| encode(&object).ok());
        let Some(json) = json.filter(|json| serde_json::from_slice::<K>(json.as_bytes()).is_ok())
        else {
            return Self::Whole(object);
        };
        let json = json.as_bytes();
        let dictionary = dictionary.get_or_init(|| json[..json.len().min(DICTIONARY_BYTES)].into());
        Self::Packed(Arc::new(Packed {
            resource_version: object.meta().resource_version.clone(),
            // A copy: shrinking the buffer in place would leave a hole beside every object.
            compressed: compress_with_dict(json, dictionary).as_slice().into(),
            length: json.len(),
            dictionary: dictionary.clone(),
        }))
    }

    pub(super) fn open(&self) -> Arc<K> {
        match self {
            Self::Whole(object) => object.clone(),
            Self::Packed(packed) => {
                let json =
                    decompress_with_dict(&packed.compressed, packed.length, &packed.dictionary);
                let json = json.expect("it was compressed with this dictionary");
                Arc::new(serde_json::from_slice(&json).expect("it decoded when it was packed"))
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
