//! Simple questions about a pod.
//!
//! ```
//! use k8s_openapi::api::core::v1::Pod;
//! use windlass_health::pod;
//!
//! let done: Pod = serde_json::from_str(r#"{"status": {"phase": "Succeeded"}}"#)?;
//! assert!(pod::has_finished(&done) && !pod::is_ready(&done));
//! # Ok::<(), serde_json::Error>(())
//! ```

use k8s_openapi::api::core::v1::{Container, Pod, PodCondition, Volume};

/// With `"true"` on a pod, as on those of steps' and pools' Jobs, a node rollout waits for it to finish.
pub const DO_NOT_DISRUPT: &str = "windlass.dev/do-not-disrupt";

/// The pod's `status.phase`.
pub fn phase(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref()
}

/// Whether the pod has succeeded or failed. None of its containers will run again.
pub fn has_finished(pod: &Pod) -> bool {
    matches!(phase(pod), Some("Succeeded" | "Failed"))
}

/// Whether the pod's Ready condition is True.
pub fn is_ready(pod: &Pod) -> bool {
    condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}

/// The node that the pod is bound to.
pub fn node_name(pod: &Pod) -> Option<&str> {
    let name = pod.spec.as_ref()?.node_name.as_deref();
    name.filter(|name| !name.is_empty())
}

/// The volumes in the pod's spec.
pub fn volumes(pod: &Pod) -> impl Iterator<Item = &Volume> {
    pod.spec.iter().flat_map(|spec| &spec.volumes).flatten()
}

/// The claims that the pod names, which its replacement would mount too. An ephemeral volume's is not one.
pub fn claim_names(pod: &Pod) -> impl Iterator<Item = &str> {
    volumes(pod).filter_map(|volume| Some(&*volume.persistent_volume_claim.as_ref()?.claim_name))
}

/// Whether an init container keeps running beside the others.
pub fn is_sidecar(container: &Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

pub(crate) fn condition<'a>(pod: &'a Pod, type_: &str) -> Option<&'a PodCondition> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|condition| condition.type_ == type_)
}
