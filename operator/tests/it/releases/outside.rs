//! kube-prometheus and ingress-nginx, on simulated nodes.

use std::{env, fs::File, path::Path, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::Api;
use serde_json::{Value, json};
use windlass_api::paralus::Tasklet;
use windlass_bench::software::{kube_prometheus, objects, report_available};
use windlass_testkit::{Cluster, Wait, lab::delete};

use super::{assert_has, object, text, windlass};
use crate::site::{self, Operator};

fn patiently() -> Wait {
    Wait::new().within(Duration::from_mins(5))
}

/// From the installed release: an upgrade, going back, and the teardown.
async fn exercise(cluster: &Cluster, name: &str, namespace: &str, first: &[Value]) -> Result<()> {
    let command = |verb: &str| format!("{verb} {name} -f -");
    assert_has(
        &windlass(cluster, &command("diff"), &text(first.to_vec()), 0).await?,
        &["No changes"],
    );
    let mut second = first.to_vec();
    let deployment = second
        .iter_mut()
        .find(|own| own["kind"] == "Deployment")
        .unwrap();
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = "newer".into();
    let (deployments, changed) = (
        Api::<Deployment>::namespaced(cluster.client(), namespace),
        deployment["metadata"]["name"].as_str().unwrap().to_owned(),
    );
    let is_newer = async || {
        deployments
            .get(&changed)
            .await
            .map(|own| json!(own.spec).to_string().contains("newer"))
    };
    second.push(object("v1", "ConfigMap", name));

    assert_has(
        &windlass(cluster, &command("diff"), &text(second.clone()), 3).await?,
        &["change 1", "create ConfigMap"],
    );
    windlass(cluster, &command("apply"), &text(second), 0).await?;
    assert!(is_newer().await?);
    windlass(cluster, &format!("rollback {name}"), "", 0).await?;
    assert!(
        !is_newer().await?
            && Api::<ConfigMap>::default_namespaced(cluster.client())
                .get_opt(name)
                .await?
                .is_none()
    );

    let tasklets = Api::<Tasklet>::default_namespaced(cluster.client());
    delete(&tasklets, name).await?;
    patiently().gone(&tasklets, name).await?;
    assert!(deployments.get_opt(&changed).await?.is_none());
    Ok(())
}

#[tokio::test]
#[ignore = "needs other projects' files in WINDLASS_OUTSIDE_FIXTURES"]
async fn real_software_installs_upgrades_goes_back_and_is_torn_down() -> Result<()> {
    let folder =
        env::var_os("WINDLASS_OUTSIDE_FIXTURES").context("WINDLASS_OUTSIDE_FIXTURES isn't set")?;
    let open = |name: &str| File::open(Path::new(&folder).join("software").join(name));
    let (ingress, monitoring) = (
        objects(open("ingress-nginx.yaml")?)?,
        kube_prometheus(Path::new(&folder))?,
    );
    let cluster = &site::builder().nodes(2).start().await?;
    let mut operator = Operator::start(cluster).await?;
    let of_ingress = async {
        cluster
            .apply(&object("v1", "Namespace", "ing").to_string())
            .await?;
        windlass(cluster, "apply ingress -f -", &text(ingress.clone()), 0).await?;
        exercise(cluster, "ingress", "ing", &ingress).await
    };
    let of_monitoring = async {
        let input = text(monitoring.clone());
        tokio::try_join!(
            windlass(cluster, "apply monitoring -f -", &input, 0),
            report_available(cluster)
        )?;
        exercise(cluster, "monitoring", "monitoring", &monitoring).await
    };
    operator.vouch(
        Box::pin(futures::future::try_join(of_ingress, of_monitoring))
            .await
            .map(drop),
    )
}
