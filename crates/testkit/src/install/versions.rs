//! The versions that are installed.

pub(super) const KUBERNETES: &str = "1.34.3";
pub(super) const ETCD: &str = "3.4.16";
