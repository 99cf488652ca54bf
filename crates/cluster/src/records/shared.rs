//! The values that records share.

use std::sync::Arc;

use kube::core::ObjectMeta;

use super::{Labels, Needs};
use crate::intern::Interner;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Shared {
    pub(crate) strings: Interner<str>,
    pub(super) needs: Interner<Needs>,
    labels: Interner<Labels>,
}

impl Shared {
    pub(super) fn labels_of(&mut self, metadata: &ObjectMeta) -> Arc<Labels> {
        let mut share = |text: &String| self.strings.share(text.as_str());
        let pairs = metadata.labels.iter().flatten();
        let pairs = pairs
            .map(|(key, value)| (share(key), share(value)))
            .collect();
        self.labels.share(Labels(pairs))
    }
}
