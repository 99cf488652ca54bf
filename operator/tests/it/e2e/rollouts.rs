use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use windlass_bench::outage;

use super::{Site, root};

/// Removes the rollout, which is in no namespace, and so opens the nodes for the next test.
pub(super) struct Cleanup<'a>(pub(super) &'a Site);

impl Drop for Cleanup<'_> {
    fn drop(&mut self) {
        let _ = self
            .0
            .kubectl("delete noderollout patch --cascade=foreground --timeout=120s");
    }
}

/// A watch on the ready replicas of a workload.
struct Availability(Child);

impl Availability {
    fn watch(site: &Site, workload: &str) -> Result<Self> {
        let mut kubectl = site.kubectl_command();
        kubectl
            .stdout(Stdio::piped())
            .args(["get", workload, "--watch"]);
        Ok(Self(
            kubectl
                .args(["-o", r#"jsonpath=0{.status.readyReplicas}{"\n"}"#])
                .spawn()?,
        ))
    }

    fn lowest(mut self) -> Result<u32> {
        self.0.kill()?;
        let lines = BufReader::new(self.0.stdout.take().context("no output")?).lines();
        let counts: Result<Vec<u32>> = lines.map(|line| Ok(line?.parse()?)).collect();
        counts?
            .into_iter()
            .min()
            .context("the watch showed nothing")
    }
}

impl Drop for Availability {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(super) fn example(site: &Site) -> Result<String> {
    let rollout = fs::read_to_string(root().join("examples/rollout/rollout.yaml"))?;
    Ok(rollout.replace(
        "namespace: default",
        &format!("namespace: {}", site.namespace),
    ))
}

#[test]
#[ignore = "needs real containers: cargo xtask e2e"]
fn the_example_patches_every_node_within_the_budgets() -> Result<()> {
    let site = Site::new("rollout")?;
    let _cleanup = Cleanup(&site);
    site.kubectl("apply -f examples/rollout/workloads.yaml")?;
    site.wait("deployment/web statefulset/db --for=jsonpath={.status.readyReplicas}=3")?;
    let watches = [
        Availability::watch(&site, "deployment/web")?,
        Availability::watch(&site, "statefulset/db")?,
    ];

    site.apply(&example(&site)?)?;
    site.wait("noderollout/patch --for=condition=Ready")?;
    for watch in watches {
        // Exactly: a 3 would mean that the watch missed the evictions.
        assert_eq!(watch.lowest()?, 2);
    }
    expect_each_node_patched_once_and_open(&site)
}

#[test]
#[ignore = "needs real containers: cargo xtask e2e"]
fn no_service_loses_its_last_endpoint_and_pods_move_about_once() -> Result<()> {
    let site = Site::new("outage")?;
    let measuring = outage::measure(site.kubeconfig.as_ref(), outage::Side::Windlass);
    let harm = tokio::runtime::Runtime::new()?.block_on(measuring)?;
    assert!(harm.outages.iter().all(Duration::is_zero), "{harm:?}");
    assert!((1.0..=1.5).contains(&harm.evictions_per_pod), "{harm:?}");
    Ok(())
}

pub(super) fn expect_each_node_patched_once_and_open(site: &Site) -> Result<()> {
    let logs = site.kubectl("logs -l batch.kubernetes.io/job-name")?;
    for node in site
        .kubectl("get nodes -o jsonpath={.items[*].metadata.name}")?
        .split(' ')
    {
        assert_eq!(
            logs.lines()
                .filter(|line| *line == format!("patched {node}"))
                .count(),
            1,
            "{logs}"
        );
    }
    assert_eq!(
        site.kubectl("get nodes --field-selector spec.unschedulable=true -o name")?,
        ""
    );
    Ok(())
}

#[test]
#[ignore = "needs real containers: cargo xtask e2e"]
fn a_deployment_without_a_budget_whose_new_pods_cannot_start_stops_a_rollout_at_its_first_node()
-> Result<()> {
    let site = Site::new("recovery")?;
    let _cleanup = Cleanup(&site);
    site.kubectl("create configmap settings")?;
    site.apply(
        "---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 3, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {terminationGracePeriodSeconds: 1,
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule,
      nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {app: web}}}],
    containers: [{name: web, image: 'busybox:stable-musl', command: [sleep, '86400'], envFrom: [{configMapRef: {name: settings}}]}]}}}}",
    )?;
    site.wait("deployment/web --for=jsonpath={.status.readyReplicas}=3")?;
    // The running pods don't notice.
    site.kubectl("delete configmap settings")?;

    site.apply(&(example(&site)? + "  recovery: {minHealthySeconds: 2, deadlineSeconds: 15}\n"))?;
    site.wait("noderollout/patch --for=condition=Stalled")?;
    let row = site.kubectl("get noderollout patch -o wide")?;
    assert!(
        row.contains("Deployment")
            && row.contains("/web (2 of 3")
            && row.contains("\"settings\" not found"),
        "{row}"
    );
    assert_eq!(
        site.kubectl("get nodereplacements -o jsonpath={.items[*].status.phase}")?,
        "Failed New New"
    );
    assert_eq!(
        site.kubectl("get deployment web -o jsonpath={.status.readyReplicas}")?,
        "2"
    );
    Ok(())
}
