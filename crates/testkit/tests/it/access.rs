use std::process::Command;

use k8s_openapi::api::{authentication::v1::SelfSubjectReview, core::v1::ConfigMap};
use kube::{
    Api, Client,
    api::{ListParams, PostParams},
};
use windlass_testkit::eventually;

use crate::fixture::cluster;

async fn whoami(client: Client) -> kube::Result<(String, Vec<String>)> {
    let review = Api::all(client)
        .create(&PostParams::default(), &SelfSubjectReview::default())
        .await?;
    let user = review.status.unwrap().user_info.unwrap();
    Ok((user.username.unwrap(), user.groups.unwrap()))
}

#[tokio::test]
async fn a_user_has_every_group_and_no_rights_until_bound() {
    let cluster = cluster().await;
    let namespace = cluster.namespace("rbac").await;
    let client = cluster.client_for("reader", &["a", "b", "ç"]);
    let (user, groups) = whoami(client.clone()).await.unwrap();
    assert_eq!(user, "reader");
    assert_eq!(groups, ["a", "b", "ç", "system:authenticated"]);

    let (maps, all) = (
        Api::<ConfigMap>::namespaced(client, namespace.name()),
        ListParams::default(),
    );
    assert!(matches!(maps.list(&all).await, Err(kube::Error::Api(status)) if status.code == 403));
    let binding = "
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: view}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: Group, name: b}]";
    namespace.apply(binding).await.unwrap();
    eventually("the binding to be in force", || maps.list(&all))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_user_can_impersonate() {
    let mut config = cluster().await.config_for("deputy", &["system:masters"]);
    config.auth_info.impersonate = Some("other".to_owned());
    assert_eq!(whoami(config.try_into().unwrap()).await.unwrap().0, "other");
}

#[tokio::test]
async fn a_child_process_gets_the_administrators_kubeconfig_or_the_one_it_is_given() {
    let cluster = cluster().await;
    let limited = cluster.kubeconfig_for("limited", &[]).unwrap();
    for (kubeconfig, user) in [(None, "admin"), (Some(limited), "limited")] {
        let mut kubectl =
            Command::new(cluster.kubectl_path().expect("kubectl should be installed"));
        kubectl.args([
            "auth",
            "whoami",
            "-o",
            "jsonpath={.status.userInfo.username}",
        ]);
        kubectl.envs(kubeconfig.map(|path| ("KUBECONFIG", path)));
        let mut process = cluster.spawn_process(&mut kubectl).unwrap();
        assert!(
            process.wait().await.unwrap().success(),
            "{}",
            process.output()
        );
        assert_eq!(process.output().lines().last(), Some(user));
    }
}

#[tokio::test]
async fn kubectl_keeps_no_cache_in_the_home_folder() {
    let (cluster, home) = (cluster().await, tempfile::tempdir().unwrap());
    let bare = Command::new(cluster.kubectl_path().unwrap());
    let [mut prepared, mut bare] = [cluster.kubectl().unwrap(), bare];
    for kubectl in [&mut prepared, &mut bare] {
        kubectl.env("HOME", home.path()).args(["get", "nodes"]);
    }
    assert!(prepared.output().unwrap().status.success());
    let mut process = cluster.spawn_process(&mut bare).unwrap();
    assert!(process.wait().await.unwrap().success());
    assert_eq!(std::fs::read_dir(&home).unwrap().count(), 0);
}

#[tokio::test]
async fn a_child_process_can_be_asked_to_stop() {
    let script = "trap 'exit 7' TERM; echo up; while :; do sleep 0.1; done";
    let mut process = cluster()
        .await
        .spawn_process(Command::new("sh").args(["-c", script]))
        .unwrap();
    let up = || {
        std::future::ready(
            process
                .output()
                .contains("up")
                .then_some(())
                .ok_or("silent"),
        )
    };
    eventually("the script to start", up).await.unwrap();
    assert_eq!(process.terminate().await.unwrap().code(), Some(7));
}

#[test]
fn a_client_and_a_spawned_task_outlive_the_runtime_that_made_them() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
    };
    let (go, wait) = tokio::sync::oneshot::channel();
    let (client, task) = runtime().block_on(async {
        let cluster = cluster().await;
        let client = cluster.client_for("patient", &[]);
        whoami(client.clone()).await.unwrap();
        (client, cluster.spawn(wait))
    });
    go.send(5).unwrap();
    runtime().block_on(async {
        assert_eq!(task.await.unwrap(), Ok(5));
        assert_eq!(whoami(client).await.unwrap().0, "patient");
    });
}
