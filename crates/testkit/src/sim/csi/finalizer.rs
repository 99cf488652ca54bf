//! The finalizers of the two sidecars.

use std::fmt::Debug;

use kube::{
    Api, Resource, ResourceExt as _,
    api::{Patch, PatchParams},
};
use serde::de::DeserializeOwned;
use serde_json::json;
use windlass_health::meta::has_finalizer;

/// Adds or removes a finalizer, unless the object has changed since it was read.
pub(super) async fn set_finalizer<K>(
    api: &Api<K>,
    object: &K,
    finalizer: &str,
    present: bool,
) -> kube::Result<()>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    if has_finalizer(object, finalizer) == present {
        return Ok(());
    }
    let others = object
        .finalizers()
        .iter()
        .map(String::as_str)
        .filter(|name| *name != finalizer);
    let finalizers: Vec<_> = others.chain(present.then_some(finalizer)).collect();
    let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers}});
    api.patch(
        &object.name_any(),
        &PatchParams::default(),
        &Patch::Merge(patch),
    )
    .await
    .map(drop)
}
