use flate2::read::GzDecoder;

use super::*;
use crate::release::input::checked;

fn object(kind: &str, name: &str, annotations: &Value) -> Value {
    let api_version = if kind == "Job" { "batch/v1" } else { "v1" };
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name, "annotations": annotations }, "spec": {} })
}

fn render(objects: impl IntoIterator<Item = Value>) -> anyhow::Result<Rendered> {
    let objects = objects.into_iter().map(checked).collect::<Result<_, _>>()?;
    Manifests(objects).render("web", Some("shop"), &Settings::default())
}

fn objects_of(rendered: &Rendered, step: &Step) -> Vec<Value> {
    let stored = step.manifests_from.iter().flat_map(|source| {
        let name = &source.secret_ref.as_ref().unwrap().name;
        let secret = rendered
            .secrets
            .iter()
            .find(|own| own.name_any() == *name)
            .unwrap();
        let zipped = &secret.data.as_ref().unwrap()["manifests.json.gz"].0;
        windlass_manifests::parse(GzDecoder::new(&zipped[..])).unwrap()
    });
    stored
        .map(|own| own.object)
        .chain(step.object.iter().map(|own| json!(own)))
        .collect()
}

/// Each step as its name, its objects and its hook.
fn outline(rendered: &Rendered, steps: &[Step]) -> Value {
    let line = |step: &Step| {
        let objects = objects_of(rendered, step).into_iter();
        let names: Vec<_> = objects.map(|own| title(&checked(own).unwrap())).collect();
        json!([step.name, names.join(", "), step.hook])
    };
    steps.iter().map(line).collect()
}

#[test]
fn helms_hooks_become_steps_in_the_order_of_their_weights() {
    let hook = |events: &str, weight: &str, policy: &str| json!({ "helm.sh/hook": events, "helm.sh/hook-weight": weight, "helm.sh/hook-delete-policy": policy });
    let rendered = render([
        object("ConfigMap", "plain", &Value::Null),
        object(
            "Job",
            "migrate",
            &hook("pre-upgrade", "10", "before-hook-creation"),
        ),
        object(
            "Job",
            "both",
            &hook("pre-install, post-upgrade,pre-delete", "9", ""),
        ),
        object(
            "ServiceAccount",
            "hooks",
            &hook("pre-install,post-upgrade", "-1", "hook-succeeded"),
        ),
        object("Pod", "smoke", &hook("post-install,post-upgrade", "0", "")),
        object("Pod", "test", &hook("test", "0", "")),
        object("Job", "late", &hook("post-delete", "0", "")),
    ])
    .unwrap();
    let spec = &rendered.tasklet.spec;
    let outlines = [
        &spec.init,
        &spec.install,
        &spec.post_install,
        &spec.pre_delete,
    ];
    let expected = json!([
        [
            ["hooks(-1)", "ServiceAccount hooks", { "cleanUp": true }],
            ["both", "Job both", { "onlyOn": "Install" }],
            ["migrate", "Job migrate", { "onlyOn": "Upgrade" }],
        ],
        [["objects", "ConfigMap plain", null]],
        [["smoke", "Job smoke", {}], ["both-post", "Job both-post", { "onlyOn": "Upgrade" }]],
        [["both-delete", "Job both-delete", null]],
    ]);
    assert_eq!(
        json!(outlines.map(|steps| outline(&rendered, steps))),
        expected
    );
    assert!(matches!(&rendered.warnings[..], [only] if only.contains("post-delete")));
}

#[test]
fn argos_waves_become_steps_and_a_sync_hook_changes_with_each_revision() {
    let rendered = |last: &str| {
        let wave = |wave: &str| json!({ "argocd.argoproj.io/sync-wave": wave });
        let hook = |event: &str| json!({ "argocd.argoproj.io/hook": event });
        let mut generated = object("Job", "", &hook("PreSync"));
        generated["metadata"]["generateName"] = "schema-".into();
        let maps = [(last, "10"), ("b", "2"), ("a", "-1")]
            .map(|(name, own)| object("ConfigMap", name, &wave(own)));
        let jobs = [
            generated,
            object("Job", "sync", &hook("Sync")),
            object("Job", "no", &hook("Skip")),
        ];
        render(maps.into_iter().chain(jobs)).unwrap()
    };
    let (first, second) = (rendered("c"), rendered("d"));
    assert_eq!(
        outline(&first, &first.tasklet.spec.init),
        json!([["schema", "Job schema", {}]])
    );
    let names = first.tasklet.spec.install.iter().map(|step| &step.name);
    assert!(names.eq(["wave(-1)", "objects", "wave(2)", "wave(10)"]));
    let sources =
        |own: &Rendered, index: usize| own.tasklet.spec.install[index].manifests_from.clone();
    assert!(sources(&first, 0) == sources(&second, 0) && sources(&first, 1) != sources(&second, 1));
}

#[test]
fn the_same_objects_in_any_order_give_the_same_bytes_and_a_change_touches_one_secret() {
    let map = |n: usize, fill: &str| {
        object(
            "ConfigMap",
            &format!("m{n}"),
            &json!({ "fill": fill.repeat(400_000) }),
        )
    };
    let first = render((0..6).map(|n| map(n, "a"))).unwrap();
    assert_eq!(
        first.to_yaml(),
        render((0..6).rev().chain([0]).map(|n| map(n, "a")))
            .unwrap()
            .to_yaml()
    );
    assert_eq!(objects_of(&first, &first.tasklet.spec.install[0]).len(), 6);

    let second = render((0..6).map(|n| map(n, if n == 2 { "b" } else { "a" }))).unwrap();
    let shared = first
        .secrets
        .iter()
        .filter(|own| second.secrets.contains(own));
    assert_eq!((first.secrets.len(), shared.count()), (3, 2));
    assert_ne!(first.tasklet.spec.revision, second.tasklet.spec.revision);
}

#[test]
fn the_replicas_of_an_autoscaled_workload_are_left_to_the_autoscaler() {
    let mut scaler = object("HorizontalPodAutoscaler", "h", &Value::Null);
    scaler["spec"]["scaleTargetRef"] = json!({ "kind": "Deployment", "name": "a" });
    let workloads = ["a", "b"].map(|name| object("Deployment", name, &Value::Null));
    let rendered = render(workloads.into_iter().chain([scaler])).unwrap();
    let objects = objects_of(&rendered, &rendered.tasklet.spec.install[0]);
    let ignored = objects
        .iter()
        .map(|own| own["metadata"]["annotations"]["windlass.dev/ignore-fields"].as_str());
    assert!(ignored.eq([Some("spec.replicas"), None, None]));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let map = |annotations: Value| object("ConfigMap", "a", &annotations);
    for (objects, expected) in [
        (
            vec![map(json!({})), map(json!({ "a": "b" }))],
            "ConfigMap a has two different manifests",
        ),
        (
            vec![map(json!({ "helm.sh/hook": "test" }))],
            "the input is empty",
        ),
        (
            vec![map(json!({ "argocd.argoproj.io/sync-wave": "first" }))],
            "must be a whole number",
        ),
        (vec![map(json!({ "a": 1 }))], "must map text to text"),
        (
            vec![object("ConfigMap", "", &Value::Null)],
            "no metadata.name",
        ),
    ] {
        let error = render(objects).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_pre_delete_hook_stays_for_any_mark_that_keeps_other_objects() {
    for (key, value, expected) in [
        ("helm.sh/resource-policy", "keep", Some(true)),
        (
            "argocd.argoproj.io/sync-options",
            "Validate=false, Delete=false",
            Some(true),
        ),
        ("kustomize.toolkit.fluxcd.io/prune", "Disabled", Some(true)),
        ("argocd.argoproj.io/sync-options", "Validate=false", None),
    ] {
        let hook = object(
            "Job",
            "last",
            &json!({ "helm.sh/hook": "pre-delete", key: value }),
        );
        let rendered = render([object("ConfigMap", "plain", &Value::Null), hook]).unwrap();
        assert_eq!(
            rendered.tasklet.spec.pre_delete[0].keep, expected,
            "{value}"
        );
    }
}

#[test]
fn each_name_follows_the_rule_of_its_kind() {
    assert!(check_namespace("a.b").is_err() && check_namespace("-a").is_err());
    assert!(check_name("the release", "a.b").is_ok() && check_name("the release", "a..b").is_err());
    assert!(check_account_name(&"a".repeat(64)).is_ok() && check_account_name("a b").is_err());
}
