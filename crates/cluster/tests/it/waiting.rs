use std::time::Duration;

use futures::poll;
use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    discovery::v1::EndpointSlice,
    networking::v1::{Ingress, IngressClass},
    storage::v1::VolumeAttachment,
};
use kube::runtime::watcher::Event;
use tokio::time::Instant;
use windlass_cluster::{Kind, LeaseError, LeaseRequest, Ledger, SharedLedger, WaitError};

use crate::objects::{node, pod, q};

/// One full node. Every kind is synced but Pod.
fn almost_synced() -> SharedLedger {
    let shared = SharedLedger::new();
    shared.feed(|ledger| {
        ledger.relist([&node("a", "2")]).unwrap();
        ledger.finish_relist::<PersistentVolumeClaim>();
        ledger.finish_relist::<PersistentVolume>();
        ledger.finish_relist::<VolumeAttachment>();
        ledger.finish_relist::<EndpointSlice>();
        ledger.finish_relist::<IngressClass>();
        ledger.finish_relist::<Ingress>();
    });
    shared.apply(&Event::<Pod>::Init);
    shared.apply(&Event::InitApply(pod("p", "a", "2")));
    shared
}

fn synced() -> SharedLedger {
    let shared = almost_synced();
    shared.apply(&Event::<Pod>::InitDone);
    shared
}

fn cpu(amount: &str) -> LeaseRequest {
    LeaseRequest::pod().cpu(q(amount))
}

fn in_a_minute() -> Instant {
    Instant::now() + Duration::from_mins(1)
}

#[tokio::test(start_paused = true)]
async fn nothing_is_answered_before_the_first_sync() {
    let (shared, request) = (almost_synced(), cpu("0"));
    assert_eq!(shared.read(Ledger::totals).unwrap_err().kinds, [Kind::Pod]);
    assert!(shared.write(|ledger| ledger.lease("k", &request)).is_err());
    assert!(matches!(
        shared.wait_for_lease("k", &request, in_a_minute()).await,
        Err(WaitError::NotSynced(_))
    ));

    let mut waiter = Box::pin(shared.wait_for_lease("k", &request, in_a_minute()));
    assert!(poll!(&mut waiter).is_pending());
    shared.apply(&Event::<Pod>::InitDone);
    waiter.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn waiters_wake_when_a_pod_leaves_and_when_a_lease_is_released() {
    let (shared, request, start) = (synced(), cpu("2"), Instant::now());
    let mut first = Box::pin(shared.wait_for_lease("first", &request, in_a_minute()));
    let mut second = Box::pin(shared.wait_for_lease("second", &request, in_a_minute()));
    assert!(poll!(&mut first).is_pending() && poll!(&mut second).is_pending());

    shared.apply(&Event::Delete(pod("p", "a", "2")));
    first.await.unwrap();
    assert!(poll!(&mut second).is_pending());
    shared.write(|ledger| ledger.release("first")).unwrap();
    second.await.unwrap();
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn the_deadline_brings_the_last_refusal_and_leaves_nothing_held() {
    let (shared, small, large, deadline) = (synced(), cpu("0"), cpu("1"), in_a_minute());
    let both = [("small", &small), ("large", &large)];
    // The paused clock reaches the deadline only if the two waiters leave each other in peace.
    let (outcome, _) = tokio::join!(
        shared.wait_for_leases(&both, deadline),
        shared.wait_for_lease("other", &large, deadline)
    );
    assert_eq!(
        outcome.unwrap_err().to_string(),
        "lease large fits on no node: 1 short of cpu"
    );
    assert_eq!(Instant::now(), deadline);
    assert_eq!(shared.read(|ledger| ledger.leases().count()), Ok(0));
}

#[tokio::test(start_paused = true)]
async fn a_hopeless_request_does_not_wait() {
    let start = Instant::now();
    let outcome = synced()
        .wait_for_lease("k", &cpu("-1"), in_a_minute())
        .await;
    assert!(matches!(
        outcome,
        Err(WaitError::Lease(LeaseError::Invalid { .. }))
    ));
    assert_eq!(start.elapsed(), Duration::ZERO);
}
