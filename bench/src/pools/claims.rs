//! The claims of a turn, by which both sides are judged.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use serde_json::{Value, json};

pub(super) const SPARE: &str = "spare";
pub(super) const POOL: &str = "pool";

/// How a volume is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// By a claim that is made for the volume, as a Checkout's is.
    Checkout,
    /// By a claim that has the pool as its data source.
    Claim,
}

pub(super) fn spec() -> Value {
    json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "immediate",
        "resources": {"requests": {"storage": "1Mi"}},
    })
}

/// A claim that has the pool as its data source.
pub(super) fn drawing(name: &str) -> Value {
    let mut spec = spec();
    spec["dataSourceRef"] = json!({"apiGroup": "pvpool.puppet.com", "kind": "Pool", "name": POOL});
    json!({"metadata": {"name": name}, "spec": spec})
}

#[derive(Clone)]
pub(super) struct Spare {
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) volume: String,
}

#[derive(Default)]
pub(super) struct Claims {
    spares: HashSet<String>,
    bound_spares: BTreeMap<String, Spare>,
    taken_names: HashSet<String>,
    taken_volumes: HashSet<String>,
}

impl Claims {
    pub(super) fn take_in(&mut self, claim: PersistentVolumeClaim, exists: bool) {
        let (name, uid) = (claim.name_any(), claim.uid().unwrap_or_default());
        let is_spare = claim.labels().contains_key(SPARE);
        let is_bound =
            exists && claim.status.and_then(|status| status.phase).as_deref() == Some("Bound");
        let volume = (claim.spec.and_then(|spec| spec.volume_name)).filter(|_| is_bound);
        if !is_spare {
            self.taken_names.extend(is_bound.then_some(name));
            self.taken_volumes.extend(volume);
            return;
        }
        self.spares.remove(&name);
        self.spares.extend(exists.then(|| name.clone()));
        match volume {
            Some(volume) => (self.bound_spares).insert(name.clone(), Spare { name, uid, volume }),
            None => self.bound_spares.remove(&name),
        };
    }

    /// Counted by volume, so that one that is given twice never adds up.
    pub(super) fn taken(&self) -> usize {
        self.taken_volumes.len()
    }

    pub(super) fn is_bound(&self, claim: &str) -> bool {
        self.taken_names.contains(claim)
    }

    /// Whether there are exactly so many spares, each bound to a volume that nobody took.
    pub(super) fn has_spares(&self, count: usize) -> bool {
        self.spares.len() == count
            && self.bound_spares.len() == count
            && (self.bound_spares.values()).all(|spare| !self.taken_volumes.contains(&spare.volume))
    }

    pub(super) fn bound_spares(&self) -> Vec<Spare> {
        self.bound_spares.values().cloned().collect()
    }
}
