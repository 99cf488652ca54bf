//! A pod's network, as far as the API shows it.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};

/// Network details that aren't known until the pod runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct NetworkStatus {
    /// The pod's addresses, the primary one first.
    pub addresses: Vec<IpAddr>,
    /// Whether those are the node's own addresses.
    pub host_network: bool,
    /// What the pod adds to the resolver settings of its DNS policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dns: Option<Dns>,
}

/// Resolver settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Dns {
    /// Name servers.
    pub servers: Vec<String>,
    /// Search domains.
    pub searches: Vec<String>,
    /// Options as `resolv.conf` spells them, such as `ndots:2`.
    pub options: Vec<String>,
}

impl NetworkStatus {
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        let status = pod.status.as_ref()?;
        let listed = status.pod_ips.iter().flatten().map(|ip| &ip.ip);
        let mut addresses: Vec<IpAddr> = status
            .pod_ip
            .iter()
            .chain(listed)
            .filter_map(|ip| ip.parse().ok())
            .collect();
        addresses.dedup();
        if addresses.is_empty() {
            return None;
        }
        let spec = pod.spec.as_ref();
        let dns = spec
            .and_then(|spec| spec.dns_config.as_ref())
            .map(|config| Dns {
                servers: config.nameservers.clone().unwrap_or_default(),
                searches: config.searches.clone().unwrap_or_default(),
                options: (config.options.iter().flatten())
                    .filter_map(|option| match (&option.name, &option.value) {
                        (Some(name), Some(value)) => Some(format!("{name}:{value}")),
                        (name, _) => name.clone(),
                    })
                    .collect(),
            });
        let host_network = spec.and_then(|spec| spec.host_network).unwrap_or(false);
        Some(Self {
            addresses,
            host_network,
            dns,
        })
    }
}
