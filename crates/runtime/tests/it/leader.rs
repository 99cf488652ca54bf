use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::json;
use tokio::time::{Instant, timeout};
use windlass_runtime::{Connection, Election, ErrorExt, Identity, Leadership, describe};
use windlass_testkit::{Fault, Faults, Match, Verb, eventually, wait_for};

use crate::{Bench, Widget};

/// Far longer than any test, so that a lease of this length can only be handed over.
const FOREVER: u16 = 3600;

impl Bench {
    fn candidate(&self, faults: &Faults, seconds: u16) -> Election {
        let connection = Connection::with_layer(self.cluster.config(), faults).unwrap();
        Election::new(&connection, self.namespace.name(), "lock", "test").lease_seconds(seconds)
    }

    fn leases(&self) -> Api<Lease> {
        self.namespace.api()
    }

    async fn write_as(&self, leader: &Leadership) -> kube::Result<Widget> {
        let widgets =
            Api::<Widget>::namespaced(leader.connection().client(), self.namespace.name());
        widgets
            .patch(
                "w",
                &PatchParams::default(),
                &Patch::Merge(json!({ "spec": { "size": 2 } })),
            )
            .await
    }
}

async fn won(election: Election) -> Result<Leadership> {
    Ok(timeout(Duration::from_mins(1), election.win()).await??)
}

async fn watching(faults: &Faults) -> Result<()> {
    let is_watching = || async {
        faults
            .requests()
            .iter()
            .find(|request| request.verb == Verb::Watch)
            .map(drop)
            .ok_or(())
    };
    Ok(eventually("the candidate's watch", is_watching).await?)
}

#[tokio::test]
async fn of_many_candidates_one_leads_at_a_time_and_resigning_hands_over_at_once() -> Result<()> {
    let bench = Bench::new().await;
    let mut candidates: tokio::task::JoinSet<_> = (0..4)
        .map(|_| won(bench.candidate(&bench.faults, FOREVER)))
        .collect();
    for transitions in 0..4 {
        let leader = candidates.join_next().await.unwrap()??;
        assert_eq!(
            bench
                .leases()
                .get("lock")
                .await?
                .spec
                .unwrap()
                .lease_transitions,
            Some(transitions)
        );
        assert!(candidates.try_join_next().is_none());
        leader.resign().await;
    }
    let released = json!(bench.leases().get("lock").await?.spec);
    assert_eq!(
        json!([released["holderIdentity"], released["leaseDurationSeconds"]]),
        json!(["", 1])
    );
    Ok(())
}

#[tokio::test]
async fn a_leader_that_is_cut_off_stops_writing_before_another_takes_over() -> Result<()> {
    let (bench, others) = (Bench::new().await, Faults::new());
    bench.create("w").await;
    let leader = won(bench.candidate(&bench.faults, 9)).await?;
    let successor = tokio::spawn(won(bench.candidate(&others, FOREVER)));
    watching(&others).await?;
    bench.write_as(&leader).await?;

    let _cut = bench
        .faults
        .inject(Match::any().resource("leases"), Fault::Hang);
    let _successor = successor.await??;
    assert!(leader.lost().now_or_never().is_some());
    bench.faults.clear();
    assert!(
        bench
            .write_as(&leader)
            .await
            .unwrap_err()
            .describe()
            .contains("no longer the leader")
    );
    assert_eq!(bench.faults.writes().len(), 0);
    leader.connection().client().apiserver_version().await?;
    Ok(())
}

#[tokio::test]
async fn a_foreign_holders_duration_counts_and_its_clock_does_not() -> Result<()> {
    for time in ["2001-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z"] {
        let bench = Bench::new().await;
        // As client-go writes it.
        let spec = json!({ "holderIdentity": "go_1", "leaseDurationSeconds": 2, "acquireTime": time, "renewTime": time, "leaseTransitions": 7 });
        let lease = json!({ "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": { "name": "lock" }, "spec": spec });
        bench.namespace.apply(&lease.to_string()).await?;
        let (election, start) = (bench.candidate(&bench.faults, FOREVER), Instant::now());
        let identity = election.identity().to_owned();
        let _leader = won(election).await?;
        assert!(start.elapsed() >= Duration::from_secs(2));
        let taken = bench.leases().get("lock").await?.spec.unwrap();
        assert_eq!(
            (taken.holder_identity, taken.lease_transitions),
            (Some(identity), Some(8))
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_lost_reply_costs_nothing_and_a_deleted_lease_ends_the_leadership() -> Result<()> {
    let bench = Bench::new().await;
    let leader = won(bench.candidate(&bench.faults, 15)).await?;
    let lost = bench
        .faults
        .inject(Match::writes().resource("leases").once(), Fault::LoseReply);
    lost.hit().await?;
    let unseen = bench.leases().get("lock").await?.spec;
    wait_for(&bench.leases(), "lock", |lease| lease.spec != unseen).await?;
    assert!(leader.lost().now_or_never().is_none());

    bench
        .leases()
        .delete("lock", &DeleteParams::default())
        .await?;
    Ok(timeout(Duration::from_mins(1), leader.lost()).await?)
}

#[tokio::test]
async fn a_missing_right_or_namespace_is_an_error() -> Result<()> {
    let bench = Bench::new().await;
    let nobody = bench.connection.impersonating(&Identity::user("nobody"))?;
    for (connection, namespace, expected) in [
        (&nobody, "default", "forbidden"),
        (&bench.connection, "absent", "not found"),
    ] {
        let error = Election::new(connection, namespace, "lock", "test")
            .win()
            .await
            .unwrap_err();
        assert!(describe(&error).contains(expected), "{error:?}");
    }
    Ok(())
}
