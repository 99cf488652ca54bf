use std::collections::BTreeMap;

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
    discovery::v1::EndpointSlice,
    networking::v1::{Ingress, IngressClass},
    storage::v1::VolumeAttachment,
};
use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::json;
use windlass_cluster::{Drain, LeaseRequest, Ledger, ObjectKey, Quantity, Tracked};

use crate::{
    objects::{REQUIRED, owned_by, parse, slice, with},
    random::World,
};

/// Plays one kind's random history into `incremental`, and gives `rebuilt` only what remains at the end.
struct History<K> {
    live: BTreeMap<ObjectKey, K>,
    make: fn(&mut World, usize) -> K,
}

trait Replay {
    fn step(&mut self, world: &mut World, incremental: &mut Ledger);
    fn finish(&self, rebuilt: &mut Ledger);
}

impl<K: Tracked> Replay for History<K> {
    fn step(&mut self, world: &mut World, incremental: &mut Ledger) {
        let index = world.below(4);
        let object = (self.make)(world, index);
        let key = ObjectKey::of(object.meta());
        match world.below(8) {
            0 => {
                self.live.retain(|_, _| world.below(3) > 0);
                incremental.relist(self.live.values()).unwrap();
            }
            1 | 2 => {
                incremental.delete(&object);
                self.live.remove(&key);
            }
            _ => {
                incremental.set(&object).unwrap();
                self.live.insert(key, object);
            }
        }
    }

    fn finish(&self, rebuilt: &mut Ledger) {
        rebuilt.relist(self.live.values().rev()).unwrap();
    }
}

fn history<K: Tracked + 'static>(make: fn(&mut World, usize) -> K) -> Box<dyn Replay> {
    Box::new(History {
        live: BTreeMap::new(),
        make,
    })
}

fn named<K: DeserializeOwned>(index: usize, spec: &serde_json::Value) -> K {
    parse(json!({"metadata": {"name": index.to_string()}, "spec": spec}))
}

fn any_pod(world: &mut World, index: usize) -> Pod {
    let node = world.below(5).checked_sub(1);
    let pod = world.pod(&index.to_string(), node);
    let by_zone = json!({"topologyKey": "zone", "labelSelector": {}});
    match world.below(6) {
        0 => with(&pod, json!({"status": {"phase": "Succeeded"}})),
        1 => with(
            &pod,
            json!({"spec": {"affinity": {"podAntiAffinity": {REQUIRED: [by_zone]}}}}),
        ),
        _ => pod,
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn the_incremental_ledger_equals_a_rebuilt_one(seed: u64, kinds in prop::collection::vec(0..14usize, 0..120)) {
        let mut histories = [
            history::<Pod>(any_pod),
            history::<Node>(World::node),
            history::<PersistentVolumeClaim>(|world, _| world.volume().0),
            history::<PersistentVolume>(|world, _| world.volume().1),
            history::<VolumeAttachment>(|world, n| named(n, &json!({"nodeName": world.below(3).to_string()}))),
            history::<EndpointSlice>(|world, n| slice(&n.to_string(), "web", &[("p", world.below(2) == 0)])),
            history::<IngressClass>(|world, n| named(n, &json!({"controller": world.below(3).to_string()}))),
            history::<Ingress>(|world, n| named(n, &json!({"ingressClassName": world.below(3).to_string()}))),
        ];
        let (mut world, mut incremental, mut rebuilt) = (World::new("w", seed), Ledger::new(), Ledger::new());
        for history in &histories {
            history.finish(&mut incremental);
        }
        for kind in kinds {
            histories[kind.saturating_sub(6)].step(&mut world, &mut incremental);
        }
        for history in &histories {
            history.finish(&mut rebuilt);
        }
        prop_assert_eq!(incremental, rebuilt);
    }

    #[test]
    fn room_is_never_given_twice(seed: u64, steps in prop::collection::vec((0..6usize, 0..8usize), 0..50)) {
        let mut world = World::new("w", seed);
        let mut ledger = Ledger::new();
        for index in 0..5 {
            ledger.set(&world.node(index)).unwrap();
            let pod = world.pod(&index.to_string(), Some(index));
            ledger.set(&with(&pod, owned_by("ReplicaSet"))).unwrap();
        }
        let mut granted = BTreeMap::new();
        for (action, slot) in steps {
            let key = slot.to_string();
            match action {
                0 => prop_assert_eq!(ledger.release(&key), granted.remove(&key)),
                1 => drop(ledger.release_drain(&key)),
                2 => drop(ledger.hold_drain(&key, &Drain::of([world.node_name(slot % 5)])).unwrap()),
                _ => {
                    let request = LeaseRequest::for_pod(&world.pod("new", None)).unwrap();
                    let mut twin = ledger.clone();
                    let outcome = ledger.lease(&key, &request);
                    prop_assert_eq!(&twin.lease(&key, &request), &outcome);
                    prop_assert_eq!(&ledger.lease(&key, &request), &outcome);
                    granted.extend(outcome.map(|lease| (key, lease)));
                }
            }
            prop_assert!(ledger.leases().eq(granted.values()));
            for usage in ledger.nodes().filter_map(|node| ledger.usage(node)) {
                prop_assert!(usage.leased.iter().all(|(resource, _)| usage.free(resource) >= Quantity::ZERO), "{usage:?}");
            }
        }
    }
}
