use std::{fs::File, io::Write, time::Duration};

use anyhow::{Context, Result, ensure};
use windlass_cluster::ipam::Family;
use windlass_rollout::marks::SLOTS_LEASE;
use windlass_testkit::eventually;

use super::addresses;
use crate::{
    site::{self, Operator, POOLS, ROLLOUTS, STEPS, list, name_of, requests_within},
    work::{NAMESPACE, Work},
};

const KINDS: [(&str, &[&str]); 7] = [
    (
        "v1",
        &[
            "Namespace",
            "Node",
            "ConfigMap",
            "Secret",
            "PersistentVolume",
            "PersistentVolumeClaim",
            "Pod",
        ],
    ),
    ("apps/v1", &["Deployment", "ReplicaSet"]),
    ("batch/v1", &["Job"]),
    ("coordination.k8s.io/v1", &["Lease"]),
    (POOLS, &["Pool", "Checkout"]),
    (STEPS, &["Task", "Tasklet", "Namespace"]),
    (ROLLOUTS, &["NodeRollout", "NodeReplacement"]),
];

#[tokio::test]
#[ignore = "writes a new recording to the file in WINDLASS_RECORDING"]
async fn record() -> Result<()> {
    let path = std::env::var_os("WINDLASS_RECORDING").context("set WINDLASS_RECORDING")?;
    let cluster = site::builder().start().await?;
    let mut operator = Operator::start(&cluster).await?;
    operator.vouch(Work::new(&cluster).go_halfway().await)?;
    for (owner, family) in [
        ("first", Family::V4),
        ("second", Family::V4),
        ("second", Family::V6),
    ] {
        addresses(&cluster)?.lease(owner, family).await?;
    }
    eventually("silence, so that the lists agree", || async {
        ensure!(requests_within(&cluster, Duration::from_secs(3)).await? == 0);
        Ok(())
    })
    .await?;

    let mut file = File::create_new(path)?;
    for (api_version, kinds) in KINDS {
        for kind in kinds {
            for mut object in list(&cluster, api_version, kind).await? {
                let name = name_of(&object);
                let is_ours = match object["metadata"]["namespace"].as_str() {
                    Some(NAMESPACE | "team") => name != "kube-root-ca.crt",
                    Some(_) => name == SLOTS_LEASE,
                    None => !name.starts_with("kube-") && !["default", "node-1"].contains(&name),
                };
                if is_ours {
                    // It is etcd's revision, and no part of what is stored.
                    object["metadata"]
                        .as_object_mut()
                        .unwrap()
                        .remove("resourceVersion");
                    writeln!(file, "{object}")?;
                }
            }
        }
    }
    Ok(())
}
