//! What released versions stored in a cluster. Every later version must open it, and resume from it.
//!
//! Never edit a recording. When a release stores something new, add another with `record`.

mod record;

use anyhow::{Result, bail, ensure};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use windlass_api::{navarchos, paralus, pvpool};
use windlass_cluster::ipam::{Family, IpamStore};
use windlass_testkit::Cluster;

use crate::{
    site::{self, Operator, list, name_of},
    work::{NAMESPACE, Work},
};

/// One object a line, from a cluster in which [`Work`] had gone halfway.
const RECORDINGS: [&str; 1] = [include_str!("stored/0.1.0.jsonl")];

fn objects(recording: &str) -> Vec<Value> {
    let objects = recording.lines().map(serde_json::from_str);
    objects.collect::<Result<_, _>>().unwrap()
}

fn addresses(cluster: &Cluster) -> Result<IpamStore> {
    let ranges = ["192.0.2.0/29".parse()?, "2001:db8::/120".parse()?];
    Ok(IpamStore::new(
        cluster.client(),
        NAMESPACE,
        "addresses",
        ranges,
    )?)
}

/// Fails with the path of a field that `after` lacks or has changed. New defaults are no loss.
fn check_holds(after: &Value, before: &Value, path: &str) -> Result<()> {
    match (before, after) {
        (Value::Object(fields), Value::Object(_)) => (fields.iter())
            .try_for_each(|(key, field)| check_holds(&after[key], field, &format!("{path}.{key}"))),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => (new.iter().zip(old))
            .try_for_each(|(new, old)| check_holds(new, old, &format!("{path}[]"))),
        _ if before == after => Ok(()),
        _ => bail!("{path} was {before}, and is now {after}"),
    }
}

fn check_opens<K: kube::Resource<DynamicType = ()> + Serialize + DeserializeOwned>(
    objects: &[Value],
) -> Result<()> {
    let is_of_kind = |object: &&Value| {
        object["kind"] == *K::kind(&()) && object["apiVersion"] == *K::api_version(&())
    };
    let stored: Vec<_> = objects.iter().filter(is_of_kind).collect();
    ensure!(!stored.is_empty(), "no {} is recorded", K::kind(&()));
    for object in stored {
        ensure!(object["status"]["conditions"].is_array(), "{object}");
        check_holds(&json!(K::deserialize(object)?), object, &K::kind(&()))?;
    }
    Ok(())
}

#[test]
fn every_kind_opens_whole() -> Result<()> {
    for objects in RECORDINGS.map(objects) {
        check_opens::<pvpool::Pool>(&objects)?;
        check_opens::<pvpool::Checkout>(&objects)?;
        check_opens::<paralus::Task>(&objects)?;
        check_opens::<paralus::Tasklet>(&objects)?;
        check_opens::<paralus::Namespace>(&objects)?;
        check_opens::<navarchos::NodeRollout>(&objects)?;
        check_opens::<navarchos::NodeReplacement>(&objects)?;
    }
    Ok(())
}

/// Makes the recording as if it were made just now, or all its deadlines would have passed.
fn bring_forward(objects: &mut [Value]) {
    fn shift(value: &mut Value, by: SignedDuration) {
        match value {
            Value::String(text) => {
                if let Ok(time) = text.parse::<Timestamp>() {
                    *text = (time + by).to_string();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| shift(item, by)),
            Value::Object(fields) => fields.values_mut().for_each(|field| shift(field, by)),
            _ => {}
        }
    }
    let created = |object: &Value| {
        object["metadata"]["creationTimestamp"]
            .as_str()?
            .parse()
            .ok()
    };
    let latest: Timestamp = objects.iter().filter_map(created).max().unwrap();
    let age = SignedDuration::from_secs(Timestamp::now().as_second() - latest.as_second());
    for object in objects {
        shift(object, age);
    }
}

/// Checks that the server still has the recorded objects of a kind, and that `part` of each is as it was.
async fn check_kept(cluster: &Cluster, objects: &[Value], kind: &str, part: &str) -> Result<()> {
    for object in objects.iter().filter(|object| object["kind"] == kind) {
        let live = list(cluster, object["apiVersion"].as_str().unwrap(), kind).await?;
        let is_same = |live: &&Value| live["metadata"]["uid"] == object["metadata"]["uid"];
        let Some(live) = live.iter().find(is_same) else {
            bail!("{kind} {} is gone", name_of(object));
        };
        check_holds(&live[part], &object[part], &format!("{kind}.{part}"))?;
    }
    Ok(())
}

#[tokio::test]
async fn the_operator_resumes_and_repeats_nothing() -> Result<()> {
    for mut objects in RECORDINGS.map(objects) {
        bring_forward(&mut objects);
        let backup = json!({ "kind": "List", "items": objects }).to_string();
        let cluster = site::builder().restore(backup).start().await?;
        // The server drops what today's CRDs don't know.
        for kind in site::KINDS {
            for part in ["spec", "status"] {
                check_kept(&cluster, &objects, kind, part).await?;
            }
        }

        let (mut operator, work) = (Operator::start(&cluster).await?, Work::new(&cluster));
        // Before any ends, so that a running Job that is replaced counts twice.
        work.end_jobs(|_, _| false).await?;
        operator.vouch(work.finish().await)?;
        work.check_jobs(&[("enrol", 1), ("fill-slow", 2), ("patch", 2), ("seed", 1)])?;
        for (kind, part) in [
            ("ConfigMap", "metadata"),
            ("Secret", "metadata"),
            ("PersistentVolume", "kind"),
            ("Tasklet", "spec"),
            ("NodeReplacement", "spec"),
        ] {
            check_kept(&cluster, &objects, kind, part).await?;
        }
        let volumes = list(&cluster, "v1", "PersistentVolume").await?;
        assert_eq!(
            volumes.len(),
            5,
            "three spares and two that are checked out"
        );

        let addresses = addresses(&cluster)?;
        for (owner, family, expected) in [
            ("second", Family::V4, "192.0.2.2"),
            ("second", Family::V6, "2001:db8::1"),
            ("newcomer", Family::V4, "192.0.2.3"),
        ] {
            assert_eq!(addresses.lease(owner, family).await?.to_string(), expected);
        }
    }
    Ok(())
}
