//! What watches see of outages and evictions.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use k8s_openapi::api::{core::v1::Pod, discovery::v1::EndpointSlice};
use kube::ResourceExt;

/// By Service.
#[derive(Default)]
pub(super) struct Endpoints(HashMap<String, Service>);

#[derive(Default)]
struct Service {
    /// The ready endpoints of each of its slices.
    slices: HashMap<String, usize>,
    /// The time before its first ready endpoint is no outage.
    down_since: Option<Instant>,
    outage: Duration,
}

impl Service {
    fn ready(&self) -> usize {
        self.slices.values().sum()
    }
}

impl Endpoints {
    #[expect(clippy::needless_pass_by_value, reason = "the observer hands it over")]
    pub(super) fn take_in(&mut self, slice: EndpointSlice, exists: bool) {
        let name = slice.labels().get("kubernetes.io/service-name");
        let service = self.0.entry(name.cloned().unwrap_or_default()).or_default();
        let conditions = slice
            .endpoints
            .iter()
            .filter_map(|one| one.conditions.as_ref());
        let ready = conditions.filter(|state| exists && state.ready == Some(true));
        let was_up = service.ready() > 0;
        service.slices.insert(slice.name_any(), ready.count());
        if service.ready() > 0 {
            service.outage += service
                .down_since
                .take()
                .map(|since| since.elapsed())
                .unwrap_or_default();
        } else if was_up {
            service.down_since = Some(Instant::now());
        }
    }

    pub(super) fn ready(&self, service: &str) -> usize {
        self.0.get(service).map_or(0, Service::ready)
    }

    /// The sum of its outages that have ended.
    pub(super) fn outage(&self, service: &str) -> Duration {
        self.0
            .get(service)
            .map(|found| found.outage)
            .unwrap_or_default()
    }
}

/// The UIDs of the pods that are deleted.
#[derive(Default)]
pub(super) struct Departures(HashSet<String>);

impl Departures {
    pub(super) fn take_in(&mut self, pod: Pod, exists: bool) {
        let has_left = !exists || pod.metadata.deletion_timestamp.is_some();
        self.0.extend(pod.metadata.uid.filter(|_| has_left));
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }
}
