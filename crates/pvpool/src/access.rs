//! Which access modes a Checkout may give a volume.
//!
//! Kubernetes keeps a second writer away only by the modes on the volume, and a hand-over rewrites them.

use windlass_api::{
    pvpool::AccessMode::{self, ReadOnlyMany, ReadWriteMany, ReadWriteOnce, ReadWriteOncePod},
    pvpool::Checkout,
};

/// The first of the Checkout's modes that would allow more writers than the `provisioned` ones do.
pub(crate) fn excess(checkout: &Checkout, provisioned: Option<&[String]>) -> Option<AccessMode> {
    let has = |mode: AccessMode| match provisioned {
        None | Some([]) => mode == ReadWriteOnce,
        Some(modes) => modes.iter().any(|other| other == mode.as_str()),
    };
    let is_covered = |&mode: &AccessMode| match mode {
        _ if has(mode) || has(ReadWriteMany) => true,
        // Beside a mode that writes, it would let the writable volume be attached to many nodes.
        ReadOnlyMany => is_read_only(checkout),
        ReadWriteOncePod => has(ReadWriteOnce),
        _ => false,
    };
    let mut wanted = checkout.access_modes().iter().copied();
    wanted.find(|mode| !is_covered(mode))
}

pub(crate) fn is_read_only(checkout: &Checkout) -> bool {
    (checkout.access_modes().iter()).all(|&mode| mode == ReadOnlyMany)
}
