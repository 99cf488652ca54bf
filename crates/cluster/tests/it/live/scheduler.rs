//! The ledger against kube-scheduler, on 200 seeded clusters that share one control plane.

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Debug,
    mem::discriminant,
    time::Duration,
};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use windlass_cluster::{LeaseRequest, Ledger, Placement};
use windlass_testkit::{Cluster, Wait};

use crate::{
    objects::{HOSTNAME, REQUIRED, local_volume, node, parse, using_claim, with},
    random::World,
};

const CLUSTERS: u64 = 200;
const PROBES_EACH: usize = 5;

const RUNTIME_CLASS: &str = "
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: heavy}
handler: heavy
overhead: {podFixed: {cpu: 250m, memory: 120Mi}}
";

async fn create<K: kube::Resource + Clone + Debug + Serialize + DeserializeOwned>(
    api: Api<K>,
    object: &K,
) {
    api.create(&PostParams::default(), object).await.unwrap();
}

async fn create_pod(client: &Client, pod: &Pod) {
    create(
        Api::namespaced(client.clone(), &pod.namespace().unwrap()),
        pod,
    )
    .await;
}

async fn create_volume(client: &Client, world: &mut World, patch: serde_json::Value) {
    let (claim, volume) = world.volume();
    create(Api::all(client.clone()), &with(&volume, patch)).await;
    let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), "default");
    create(claims.clone(), &claim).await;
    let bound = Patch::Merge(json!({"status": claim.status}));
    claims
        .patch_status(&world.name, &PatchParams::default(), &bound)
        .await
        .unwrap();
}

async fn populate(client: &Client, world: &mut World) {
    create_volume(client, world, json!({})).await;
    for index in 0..=world.below(3) {
        create(Api::<Node>::all(client.clone()), &world.node(index)).await;
        for resident in 0..world.below(3) {
            create_pod(
                client,
                &world.pod(&format!("n{index}-p{resident}"), Some(index)),
            )
            .await;
        }
    }
}

/// The scheduler's caches lag, and each fills in order. So once it binds a pod that needs the very last
/// node, volume, claim and pod, it has seen them all.
async fn await_scheduler(client: &Client) {
    create(Api::<Node>::all(client.clone()), &node("last", "1")).await;
    let affinity = local_volume("last", "last").1.spec.unwrap().node_affinity;
    create_volume(
        client,
        &mut World::new("last", 0),
        json!({"spec": {"nodeAffinity": affinity}}),
    )
    .await;
    let plain: Pod = parse(
        json!({"metadata": {"namespace": "default"}, "spec": {"containers": [{"name": "app", "image": "app"}]}}),
    );
    let anchor = json!({"metadata": {"name": "anchor", "labels": {"is": "anchor"}}, "spec": {"nodeName": "last"}});
    create_pod(client, &with(&plain, anchor)).await;
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"is": "anchor"}}});
    let beside = json!({"metadata": {"name": "last"}, "spec": {"affinity": {"podAffinity": {REQUIRED: [term]}}}});
    create_pod(client, &with(&with(&plain, using_claim("last")), beside)).await;
    let pods = Api::<Pod>::namespaced(client.clone(), "default");
    patient()
        .for_object(&pods, "last", |pod| bound_to(pod).is_some())
        .await
        .unwrap();
}

fn patient() -> Wait {
    Wait::new().within(Duration::from_mins(5))
}

fn bound_to(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

fn is_decided(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    bound_to(pod).is_some()
        || conditions.any(|condition| condition.reason.as_deref() == Some("Unschedulable"))
}

#[tokio::test]
async fn the_ledger_and_the_scheduler_agree_on_whether_a_pod_fits() {
    // With no other controllers, and no kubelets, the objects stay exactly as they were generated.
    let cluster = Cluster::builder()
        .nodes(0)
        .controller_manager_flag("--controllers=serviceaccount-controller")
        .api_server_flag("--disable-admission-plugins=TaintNodesByCondition,ServiceAccount")
        .manifests(RUNTIME_CLASS)
        .start()
        .await
        .unwrap();
    let client = &cluster.client();
    let mut worlds: Vec<_> = (0..CLUSTERS)
        .map(|seed| World::new(&format!("w{seed}"), seed))
        .collect();
    stream::iter(&mut worlds)
        .for_each_concurrent(8, |world| populate(client, world))
        .await;
    await_scheduler(client).await;

    let (mut fitted, mut refused, mut reasons) = (0, 0, HashSet::new());
    for round in 0..PROBES_EACH {
        // A probe that was bound stays, as part of its cluster in the next round.
        let ledger = Ledger::load(client).await.unwrap();
        let probes: BTreeMap<_, _> = (worlds.iter_mut())
            .map(|world| {
                with(
                    &world.pod(&format!("probe{round}"), None),
                    json!({"metadata": {"labels": {"round": round.to_string()}}}),
                )
            })
            .map(|pod| (pod.name_any(), pod))
            .collect();
        stream::iter(probes.values())
            .for_each_concurrent(8, |pod| create_pod(client, pod))
            .await;
        let decided = (patient().labels(&format!("round={round}")))
            .for_list(&Api::<Pod>::all(client.clone()), |pods| {
                pods.len() == probes.len() && pods.iter().all(is_decided)
            })
            .await
            .unwrap();

        for pod in decided {
            let request = LeaseRequest::for_pod(&probes[&pod.name_any()]).unwrap();
            match (ledger.fit(&request), bound_to(&pod)) {
                (Placement::Fits(_), Some(node)) => {
                    assert_eq!(
                        ledger.fit(&request.node(node)),
                        Placement::Fits(node.into()),
                        "{}",
                        json!(pod)
                    );
                    fitted += 1;
                }
                (Placement::NoFit(refusal), None) => {
                    reasons.extend(
                        refusal
                            .objections()
                            .map(|(_, objection)| discriminant(objection)),
                    );
                    refused += 1;
                }
                (ours, _) => panic!("the ledger says {:?} of {}", ours.node(), json!(pod)),
            }
        }
    }
    println!("{fitted} pods fitted and {refused} did not");
    assert!(
        fitted > 250 && refused > 250,
        "the clusters are too easy or too hard to show anything"
    );
    assert_eq!(
        reasons.len(),
        9,
        "every objection but NoSuchNode and Draining should have come up"
    );
}
