//! Valid objects of each kind, and ways to damage them.

use serde_json::{Value, json};

pub(super) const JOB_SPEC: &str = "{template: {spec: {containers: [{name: a, image: b}]}}}";

pub(super) fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(&text.replace("JOB_SPEC", JOB_SPEC)).unwrap()
}

pub(crate) fn minimal(kind: &str) -> Value {
    let (version, spec) = match kind {
        "Pool" => (
            "pvpool.puppet.com/v1alpha1",
            "{selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {}}}",
        ),
        "Checkout" => ("pvpool.puppet.com/v1alpha1", "{poolRef: {name: a}}"),
        "Task" | "Tasklet" | "Namespace" => ("cluster.paralus.dev/v2", "{}"),
        "NodeRollout" => ("navarchos.pusher.com/v1alpha1", "{nodeNames: [{name: a}]}"),
        "NodeReplacement" => ("navarchos.pusher.com/v1alpha1", "{nodeName: a}"),
        "NodeRolloutSchedule" => (
            "windlass.dev/v1alpha1",
            "{schedule: '@daily', template: {spec: {nodeNames: [{name: a}]}}}",
        ),
        other => panic!("{other} is none of our kinds"),
    };
    json!({ "apiVersion": version, "kind": kind, "metadata": { "name": "minimal" }, "spec": yaml(spec) })
}

/// The minimal object, with these fields laid over it. A null stays a null.
pub(crate) fn with(kind: &str, fields: &str) -> Value {
    fn overlay(base: &mut Value, fields: Value) {
        match (base, fields) {
            (Value::Object(base), Value::Object(fields)) if !fields.is_empty() => {
                for (name, value) in fields {
                    overlay(base.entry(name).or_insert(Value::Null), value);
                }
            }
            (base, value) => *base = value,
        }
    }
    let mut object = minimal(kind);
    overlay(&mut object, yaml(&format!("{{{fields}}}")));
    object
}

/// Each field of the specs is in one of them. A part that several kinds share is there once.
pub(super) fn full() -> Vec<Value> {
    [
        ("Pool", "spec: {replicas: 2, maxAgeSeconds: 60,
          selector: {matchExpressions: [{key: a, operator: In, values: [b]}]},
          template: {
            metadata: {name: a, namespace: a, generateName: a, annotations: {a: b}, creationTimestamp: '2030-01-01T00:00:00Z'},
            spec: {accessModes: [ReadWriteOnce], storageClassName: a, resources: {requests: {storage: 1Gi}}}},
          initJob: {volumeName: a, template: {spec: {backoffLimit: 1, activeDeadlineSeconds: 5, template: {spec: {
            restartPolicy: Never, containers: [{}], volumes: [{name: a, persistentVolumeClaim: {}}]}}}}}}"),
        ("Checkout", "spec: {poolRef: {namespace: a}, claimName: a, accessModes: [ReadWriteOncePod], nodeSelector: {a: b}, ttlSeconds: 5},
          status: {volumeName: a},
          metadata: {generateName: a-, labels: {a: b}, annotations: {a: b}, finalizers: [a.b/c], creationTimestamp: '2030-01-01T00:00:00Z',
            ownerReferences: [{apiVersion: v1, kind: Pod, name: a, uid: a, controller: true}]}"),
        ("Tasklet", "spec: {serviceAccountName: a, suspend: false, install: [{name: a, onFailed: StepContinue, timeoutSeconds: 5,
          wait: true, adopt: true, recreate: true, keep: true, ignoreFields: [a], readyWhen: {condition: a, status: b},
          object: {apiVersion: v1, kind: Secret, metadata: {name: a, namespace: a, labels: {a: b}}, data: {}}}]}"),
        ("Task", "spec: {init: [{name: a, jobTemplate: {spec: JOB_SPEC}}], tasklet: {metadata: {name: a}, spec: {postInstall: []}}}"),
        ("Namespace", "spec: {deleteNamespace: true, namespaceMeta: {name: a}, postCreate: [], preDelete: []}"),
        ("NodeRollout", "spec: {allNodes: false, maxFailed: 1, ttlSecondsAfterFinished: 5, maxUnavailable: 10%, topologyKey: a,
          nodeSelectors: [{matchLabels: {a: b}, replacement: {priority: 1}}], paused: true, uncordon: true, capacityCheck: Skip,
          window: {days: [Mon], start: '22:00', end: '04:00', timeZone: UTC},
          recovery: {minHealthySeconds: 1, deadlineSeconds: 5, disabled: false}}"),
        ("NodeRolloutSchedule", "spec: {timeZone: UTC, suspend: true, startingDeadlineSeconds: 60, historyLimit: 1, skippedHistoryLimit: 1,
          template: {metadata: {labels: {a: b}, annotations: {a: b}}, spec: {drain: {surge: Never},
            beforeDrain: {skipExitCode: 2, waitExitCode: 3, retrySeconds: 5, timeoutSeconds: 5, jobTemplate: {metadata: {namespace: a}, spec: JOB_SPEC}},
            verify: {timeoutSeconds: 5, jobTemplate: {metadata: {namespace: a}, spec: JOB_SPEC}}}}}"),
        ("NodeReplacement", "spec: {nodeUID: a, maxUnavailable: 2,
          drain: {timeoutSeconds: 5, gracePeriodSeconds: 5, detachTimeoutSeconds: 5, deleteEmptyDirData: true, force: true,
            waitFor: {matchLabels: {a: b}}, ignore: {matchExpressions: [{key: a, operator: Exists}]}},
          afterDrain: {reboot: true, timeoutSeconds: 5, jobTemplate: {metadata: {namespace: a}, spec: JOB_SPEC}}}"),
    ]
    .map(|(kind, fields)| with(kind, fields))
    .into()
}

/// Copies of the object, each with one value removed, or replaced by an awkward one.
pub(super) fn damaged(object: &Value) -> Vec<Value> {
    let mut copies = damaged_within(object);
    copies.retain(|copy| {
        copy["kind"] == object["kind"] && copy["apiVersion"] == object["apiVersion"]
    });
    copies
}

fn damaged_within(value: &Value) -> Vec<Value> {
    let mut copies = Vec::new();
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                let mut without = fields.clone();
                without.remove(name);
                copies.push(without.into());
                for stand_in in stand_ins(field) {
                    copies.push(value.clone());
                    copies.last_mut().unwrap()[name] = stand_in;
                }
            }
            copies.push(value.clone());
            copies.last_mut().unwrap()["surplus"] = "a".into();
        }
        Value::Array(items) => {
            for item in items {
                copies.push(json!([item, item]));
                copies.extend(
                    stand_ins(item)
                        .into_iter()
                        .map(|stand_in| json!([stand_in])),
                );
            }
        }
        _ => {}
    }
    copies
}

fn stand_ins(value: &Value) -> Vec<Value> {
    let mut all = match value {
        Value::String(_) => vec![
            json!(""),
            json!("A b/%"),
            json!("a".repeat(64)),
            json!("a".repeat(1025)),
            json!(1),
        ],
        Value::Number(_) => vec![
            json!(-1),
            json!(0),
            json!(1.5),
            json!(1_u64 << 31),
            json!("1"),
        ],
        Value::Bool(truth) => vec![json!(!truth), json!("true")],
        Value::Array(_) => vec![json!([]), json!({})],
        _ => vec![json!({}), json!([])],
    };
    all.push(Value::Null);
    all.extend(damaged_within(value));
    all
}
