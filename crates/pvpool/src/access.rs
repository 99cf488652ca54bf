//! Which access modes a hand-over may give a volume.
//!
//! Kubernetes keeps a second writer away only by the modes on the volume, and a hand-over rewrites them.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use windlass_api::pvpool::AccessMode::{
    self, ReadOnlyMany, ReadWriteMany, ReadWriteOnce, ReadWriteOncePod,
};

/// The first of the `wanted` modes that would allow more writers than the `provisioned` ones do.
pub(crate) fn excess(wanted: &[AccessMode], provisioned: Option<&[String]>) -> Option<AccessMode> {
    let has = |mode: AccessMode| match provisioned {
        None | Some([]) => mode == ReadWriteOnce,
        Some(modes) => modes.iter().any(|other| other == mode.as_str()),
    };
    let is_covered = |&mode: &AccessMode| match mode {
        _ if has(mode) || has(ReadWriteMany) => true,
        // Beside a mode that writes, it would let the writable volume be attached to many nodes.
        ReadOnlyMany => is_read_only(wanted),
        ReadWriteOncePod => has(ReadWriteOnce),
        _ => false,
    };
    wanted.iter().copied().find(|mode| !is_covered(mode))
}

pub(crate) fn is_read_only(modes: &[AccessMode]) -> bool {
    modes.iter().all(|&mode| mode == ReadOnlyMany)
}

pub(crate) fn modes_of(claim: &PersistentVolumeClaim) -> Vec<AccessMode> {
    let known = [ReadWriteOnce, ReadOnlyMany, ReadWriteMany, ReadWriteOncePod];
    let names = claim.spec.iter().flat_map(|spec| &spec.access_modes);
    // A mode of a later Kubernetes counts as the widest.
    let parse = |name: &String| known.into_iter().find(|mode| mode.as_str() == name);
    (names
        .flatten()
        .map(|name| parse(name).unwrap_or(ReadWriteMany)))
    .collect()
}
