//! The storage classes that every cluster starts with.

use crate::SimulatedCsi;

/// The default class: the real host-path provisioner, binding once a pod uses the claim.
pub const LOCAL_PATH: &str = "local-path";
/// The real host-path provisioner, binding at once.
pub const IMMEDIATE: &str = "immediate";
/// The simulated CSI driver, binding at once.
pub const CSI: &str = "csi";
/// The simulated CSI driver, binding once a pod uses the claim, to a volume tied to the pod's node.
pub const CSI_WAIT: &str = "csi-wait";

const HOST_PATH: &str = "kubernetes.io/host-path";

pub(crate) fn manifests() -> String {
    [
        (LOCAL_PATH, HOST_PATH, "WaitForFirstConsumer"),
        (IMMEDIATE, HOST_PATH, "Immediate"),
        (CSI, SimulatedCsi::DRIVER, "Immediate"),
        (CSI_WAIT, SimulatedCsi::DRIVER, "WaitForFirstConsumer"),
    ]
    .map(|(name, provisioner, mode)| {
        let default = name == LOCAL_PATH;
        format!(
            "apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {name}
  annotations: {{storageclass.kubernetes.io/is-default-class: '{default}'}}
provisioner: {provisioner}
volumeBindingMode: {mode}
"
        )
    })
    .join("---\n")
}
