//! The clusters, and shorthand for what the tests do in them.

use std::{ops::Deref, time::Duration};

use anyhow::Result;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PersistentVolume, PersistentVolumeClaim, Pod, Secret},
    events::v1::Event,
};
use kube::{
    Api, Config, ResourceExt,
    api::{DeleteParams, ListParams, PostParams},
};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use windlass_api::pvpool::{Checkout, Pool, PoolCondition};
use windlass_conditions::get;
use windlass_pvpool::{Inventory, Options, marks};
use windlass_runtime::{Connection, Manager};
pub(crate) use windlass_testkit::lab::{FAULTS, delete, merge, operator_config, with};
use windlass_testkit::{
    Cluster, ClusterBuilder, Faults, SharedCluster, TestNamespace, Turn, eventually,
    lab::{Expect, Operator},
    wait_for, wait_for_list,
};

pub(crate) const INIT_IMAGE: &str = "example.test/no-op:1";

pub(crate) struct Lab {
    pub(crate) cluster: &'static Cluster,
    namespace: TestNamespace,
    pub(crate) pools: Api<Pool>,
    pub(crate) checkouts: Api<Checkout>,
    pub(crate) claims: Api<PersistentVolumeClaim>,
    pub(crate) volumes: Api<PersistentVolume>,
    pub(crate) jobs: Api<Job>,
    pub(crate) pods: Api<Pod>,
}

static OPERATOR: Operator = Operator::new(builder, windlass_pvpool::rules, mount);

fn builder() -> ClusterBuilder {
    Cluster::builder()
        .nodes(2)
        .manifests(windlass_api::pvpool::bundle().to_yaml())
        .api_server_flag("--feature-gates=MutatingAdmissionPolicy=true")
        .api_server_flag("--runtime-config=admissionregistration.k8s.io/v1beta1=true")
}

fn mount(manager: &mut Manager) {
    // Often, so that every test also shows that a resync does no harm.
    manager.set_resync_period(Duration::from_secs(20));
    let mut options = Options::default();
    options.default_init_image = INIT_IMAGE.into();
    windlass_pvpool::mount(manager, &options);
}

pub(crate) async fn operate(config: Config, faults: Faults) {
    OPERATOR.run(config, faults).await;
}

/// A cluster without an operator, for one test at a time.
pub(crate) async fn exclusive() -> (&'static Cluster, Turn) {
    OPERATOR.exclusive().await
}

/// A cluster without an operator, whose volume binder never looks at a claim again by itself.
pub(crate) async fn without_resync() -> &'static Cluster {
    static CLUSTER: SharedCluster = SharedCluster::new();
    let builder = OPERATOR
        .builder()
        .nodes(0)
        .controller_manager_flag("--pvclaimbinder-sync-period=24h");
    CLUSTER
        .get(builder, |cluster| OPERATOR.await_rights(cluster))
        .await
}

impl Lab {
    /// A namespace in the cluster where the operator runs.
    pub(crate) async fn new() -> Self {
        Self::within(OPERATOR.shared().await).await
    }

    pub(crate) async fn within(cluster: &'static Cluster) -> Self {
        Self::of(cluster, &cluster.namespace("lab").await)
    }

    pub(crate) fn of(cluster: &'static Cluster, namespace: &TestNamespace) -> Self {
        Self {
            cluster,
            pools: namespace.api(),
            checkouts: namespace.api(),
            claims: namespace.api(),
            volumes: Api::all(cluster.client()),
            jobs: namespace.api(),
            pods: namespace.api(),
            namespace: namespace.clone(),
        }
    }

    /// Runs an operator until the result is dropped.
    pub(crate) fn run_operator(&self, faults: &Faults) -> JoinSet<()> {
        [operate(operator_config(self.cluster), faults.clone())]
            .into_iter()
            .collect()
    }

    /// Caches that nothing feeds, for applying a plan that was made from an old view.
    pub(crate) fn inventory(&self, faults: &Faults) -> Inventory {
        let connection = Connection::with_layer(operator_config(self.cluster), faults).unwrap();
        Inventory::new(&mut Manager::new(connection, "windlass.dev/test"))
    }

    /// Applies the pool `p`, and returns its spares once it is settled.
    pub(crate) async fn fill(&self, pool: &Value) -> Result<Vec<PersistentVolumeClaim>> {
        self.put(pool).await?;
        self.settled().await
    }

    pub(crate) async fn settled(&self) -> Result<Vec<PersistentVolumeClaim>> {
        let pool = self.pool_says("Settled").await?;
        let count = pool.spec.replicas as usize;
        let is_spare = |claim: &PersistentVolumeClaim| {
            claim
                .owner_references()
                .iter()
                .any(|o| Some(&o.uid) == pool.metadata.uid.as_ref())
        };
        let mut claims = wait_for_list(&self.claims, |claims| {
            let spares: Vec<_> = claims.iter().filter(|claim| is_spare(claim)).collect();
            spares.len() == count && spares.iter().all(|spare| is_available(spare))
        })
        .await?;
        claims.retain(is_spare);
        Ok(claims)
    }

    /// Waits until the Checkout is served, and the pool has replaced the spare that it took.
    pub(crate) async fn refilled_after(&self, checkout: &str) -> Result<()> {
        let taken = self.acquired(checkout).await?.name_any();
        wait_for_list(&self.claims, |claims| {
            claims
                .iter()
                .filter(|claim| volume_of(claim) == taken)
                .count()
                == 1
        })
        .await?;
        self.settled().await.map(drop)
    }

    pub(crate) async fn pool_says(&self, reason: &str) -> Result<Pool> {
        let settlement = Expect::<PoolCondition>::new(Pool::SETTLEMENT, reason);
        Ok(settlement
            .may_serve_while_stalled()
            .of(&self.pools, "p")
            .await?)
    }

    pub(crate) async fn checkout_says(&self, name: &str, reason: &str) -> Result<Checkout> {
        let acquired = Expect::<PoolCondition>::new(Checkout::ACQUIRED, reason);
        Ok(acquired.of(&self.checkouts, name).await?)
    }

    /// The volume of a Checkout, once it has one.
    pub(crate) async fn acquired(&self, name: &str) -> Result<PersistentVolume> {
        let status = self
            .checkout_says(name, "CheckedOut")
            .await?
            .status
            .unwrap();
        Ok(self.volumes.get(&status.volume_name.unwrap()).await?)
    }

    /// The volume of a claim, once it is bound.
    pub(crate) async fn bound(&self, name: &str) -> Result<PersistentVolume> {
        let is_bound = |claim: &PersistentVolumeClaim| json!(claim.status)["phase"] == "Bound";
        let claim = wait_for(&self.claims, name, is_bound).await?;
        Ok(self.volumes.get(&volume_of(&claim)).await?)
    }

    /// Waits for an Event about that object whose note has this text.
    pub(crate) async fn event(&self, about: &str, reason: &str, text: &str) -> Result<()> {
        let is_it = |event: &Event| {
            json!(event.regarding)["name"] == about
                && event.reason.as_deref() == Some(reason)
                && event.note.as_ref().is_some_and(|note| note.contains(text))
        };
        wait_for_list(&self.api(), |events| events.iter().any(is_it)).await?;
        Ok(())
    }

    /// Deletes the pools and Checkouts, and waits until nothing of them is left.
    pub(crate) async fn clear(&self) -> Result<()> {
        self.checkouts
            .delete_collection(&DeleteParams::background(), &ListParams::default())
            .await?;
        self.pools
            .delete_collection(&DeleteParams::background(), &ListParams::default())
            .await?;
        wait_for_list(&self.pools, <[_]>::is_empty).await?;
        wait_for_list(&self.claims, <[_]>::is_empty).await?;
        wait_for_list(&self.jobs, <[_]>::is_empty).await?;
        wait_for_list(&self.volumes, |volumes| {
            !volumes.iter().any(|volume| is_in(volume, self.name()))
        })
        .await?;
        Ok(())
    }

    /// The shared operator's writes in this namespace, Events aside.
    pub(crate) fn writes(&self) -> Vec<windlass_testkit::RecordedRequest> {
        FAULTS.writes_in(self.name())
    }
}

impl Deref for Lab {
    type Target = TestNamespace;

    fn deref(&self) -> &TestNamespace {
        &self.namespace
    }
}

pub(crate) fn message<'a>(conditions: &'a [PoolCondition], type_: &str) -> &'a str {
    &get(conditions, type_).unwrap().message
}

pub(crate) fn is_available(claim: &PersistentVolumeClaim) -> bool {
    claim
        .annotations()
        .get(marks::PHASE)
        .is_some_and(|phase| phase == marks::AVAILABLE)
        && claim.metadata.deletion_timestamp.is_none()
}

pub(crate) fn is_in(volume: &PersistentVolume, namespace: &str) -> bool {
    json!(volume)["spec"]["claimRef"]["namespace"] == namespace
}

pub(crate) fn volume_of(claim: &PersistentVolumeClaim) -> String {
    claim.spec.clone().unwrap().volume_name.unwrap_or_default()
}

pub(crate) fn claim_spec(class: &str) -> Value {
    json!({ "storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Mi" } } })
}

pub(crate) fn claim(name: &str, class: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": { "name": name, "labels": { "app": "p" } }, "spec": claim_spec(class) })
}

pub(crate) fn pool(replicas: u32, class: &str) -> Value {
    json!({
        "apiVersion": "pvpool.puppet.com/v1alpha1", "kind": "Pool", "metadata": { "name": "p" },
        "spec": {
            "replicas": replicas,
            "selector": { "matchLabels": { "app": "p" } },
            "template": { "metadata": { "labels": { "app": "p" } }, "spec": claim_spec(class) },
        },
    })
}

/// Adds an init Job whose pod has these annotations, which tell the simulated node what it does.
pub(crate) fn with_job(pool: Value, annotations: &[(&str, &str)]) -> Value {
    let pod = json!({
        "metadata": { "annotations": annotations.iter().copied().collect::<Value>() },
        "spec": { "containers": [{ "name": "fill", "image": "busybox" }] },
    });
    with(
        pool,
        "spec.initJob",
        json!({ "template": { "spec": { "backoffLimit": 0, "template": pod } } }),
    )
}

pub(crate) fn checkout(name: &str) -> Value {
    json!({ "apiVersion": "pvpool.puppet.com/v1alpha1", "kind": "Checkout", "metadata": { "name": name }, "spec": { "poolRef": { "name": "p" } } })
}

pub(crate) fn read_only(name: &str) -> Value {
    with(checkout(name), "spec.accessModes", json!(["ReadOnlyMany"]))
}

/// A claim that has the pool `p` as its data source.
pub(crate) fn draw(name: &str, class: &str) -> Value {
    let source = json!({ "apiGroup": "pvpool.puppet.com", "kind": "Pool", "name": "p" });
    with(claim(name, class), "spec.dataSourceRef", source)
}

/// A pod that uses the claim.
pub(crate) fn pod(name: &str, claim: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": { "name": name },
        "spec": {
            "containers": [{ "name": "main", "image": "busybox" }],
            "volumes": [{ "name": "data", "persistentVolumeClaim": { "claimName": claim } }],
        },
    })
}

/// A quota of that many claims, once the server enforces it.
pub(crate) async fn limit_claims(lab: &Lab, count: u32) -> Result<()> {
    let hard = json!({ "persistentvolumeclaims": count.to_string(), "secrets": "0" });
    lab.put(&json!({ "apiVersion": "v1", "kind": "ResourceQuota", "metadata": { "name": "q" }, "spec": { "hard": hard } })).await?;
    let quotas = lab.api::<k8s_openapi::api::core::v1::ResourceQuota>();
    wait_for(&quotas, "q", |quota| json!(quota)["status"]["hard"] == hard).await?;
    // Admission has a cache of its own. Until that has the quota, it admits claims without counting them.
    let (secrets, mut probe) = (lab.api::<Secret>(), Secret::default());
    probe.metadata.name = Some("probe".into());
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    let is_enforced = || async {
        match secrets.create(&dry_run, &probe).await {
            Err(error) if error.to_string().contains("exceeded quota") => Ok(()),
            other => Err(other),
        }
    };
    Ok(eventually("the quota to be enforced", is_enforced).await?)
}
