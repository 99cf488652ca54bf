//! Tasklets that hang hold up no others. The queue's own tests have the exact waits.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::time::Instant;
use windlass_runtime::{Connection, Manager};
use windlass_testkit::{Fault, Faults, Match, Wait, eventually};

use crate::{
    site::{self, STEPS, create, object, says},
    work::map,
};

const DEAD_API: &str = "
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.broken.example.com}
spec: {group: broken.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100,
       insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}
";

#[tokio::test]
async fn a_dead_api_or_hanging_requests_delay_no_healthy_tasklet() -> Result<()> {
    let cluster = &site::builder().nodes(0).start().await?;
    cluster.apply(DEAD_API).await?;
    let (faults, start) = (Faults::new(), Instant::now());
    let connection = Connection::with_layer(cluster.config(), &faults)?;
    let mut manager = Manager::new(connection, "windlass.dev/test");
    windlass_steps::mount(&mut manager, &windlass_steps::Options::default());
    cluster.spawn(manager.run(std::future::pending()));
    let tasklet = |name: &str, step| object(STEPS, "Tasklet", name, json!({ "install": [step] }));

    let secret =
        |name: &str| json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name } });
    let hanging = faults.inject(Match::writes().resource("secrets"), Fault::Hang);
    let thing = json!({ "apiVersion": "broken.example.com/v1", "kind": "Thing", "metadata": { "name": "t" } });
    let behind_api = |n| tasklet(&format!("api-{n}"), json!({ "name": "s", "object": thing }));
    for n in 0..40 {
        let name = format!("webhook-{n}");
        create(
            cluster,
            &tasklet(&name, json!({ "name": "s", "object": secret(&name) })),
        )
        .await?;
        create(cluster, &behind_api(n)).await?;
    }
    // A request hangs for 30 s, so none of them has given up its turn by timing out.
    let soon = || Wait::new().within(Duration::from_secs(25));
    let all_hang = || async { (hanging.hits() >= 40).then_some(()).ok_or(hanging.hits()) };
    soon()
        .eventually("forty hanging requests", all_hang)
        .await?;
    let healthy = tasklet("healthy", map("m"));
    create(cluster, &healthy).await?;
    soon()
        .eventually("the healthy one", || says(cluster, &healthy, "True", ""))
        .await?;

    let (last, cause) = (
        behind_api(39),
        "the API group broken.example.com/v1 is unavailable",
    );
    eventually("the cause", || says(cluster, &last, "False", cause)).await?;
    let mut discoveries = faults.requests();
    discoveries.retain(|request| request.path.contains("broken.example.com"));
    let allowed = 8 + start.elapsed().as_secs() / 7;
    assert!(discoveries.len() as u64 <= allowed, "{}", discoveries.len());
    Ok(())
}
