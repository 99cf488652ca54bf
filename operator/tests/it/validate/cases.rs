//! Objects, each with the fields that are wrong in it.

use serde_json::{Value, json};

use super::objects::{minimal, with, yaml};

/// Of a kind: fields to lay over its minimal object, and what is then wrong.
type Cases = &'static [(&'static str, &'static str)];

const METADATA: Cases = &[
    ("status: {observedGeneration: 3}", ""),
    ("status: {observedGeneration: three}", ""),
    ("status: {surplus: 1}", "status.surplus"),
    ("spek: {}", "spek"),
    ("spec: {surplus: null}", "spec.surplus"),
    ("metadata: {name: a.b-c}", ""),
    ("metadata: {name: Upper}", "metadata.name"),
    ("metadata: {name: a..b}", "metadata.name"),
    ("metadata: {name: ''}", "metadata.name"),
    ("metadata: {name: null, generateName: a-}", ""),
    (
        "metadata: {name: null, generateName: a.}",
        "metadata.generateName",
    ),
    ("metadata: {label: {}}", "metadata.label"),
    (
        "metadata: {creationTimestamp: null, generation: 4, uid: a}",
        "",
    ),
    (
        "metadata: {creationTimestamp: 2030-01-01}",
        "metadata.creationTimestamp",
    ),
    (
        "metadata: {labels: {a.b/C_d: '', e: null}, annotations: {A.b/c: 'any thing'}}",
        "",
    ),
    ("metadata: {labels: {A.b/c: d}}", "metadata.labels.A.b/c"),
    ("metadata: {labels: {a: -b}}", "metadata.labels.a"),
    ("metadata: {labels: {a: true}}", "metadata.labels.a"),
    (
        "metadata: {annotations: {a/b/c: d}}",
        "metadata.annotations.a/b/c",
    ),
    (
        "metadata: {finalizers: [orphan, foregroundDeletion]}",
        "metadata.finalizers",
    ),
    (
        "metadata: {ownerReferences: [{apiVersion: v1, kind: Event, name: a, uid: a}]}",
        "metadata.ownerReferences[0]",
    ),
];

const POOL: Cases = &[
    ("spec: {replicas: 10000}", ""),
    ("spec: {replicas: 10001}", "spec.replicas"),
    ("spec: {selector: {}}", "spec.selector"),
    (
        "spec: {selector: {matchLabels: {a: c}}}",
        "spec.selector.matchLabels",
    ),
    (
        "spec: {selector: {matchLabels: {namespace: c}}, template: {metadata: {labels: {namespace: c}}}}",
        "",
    ),
    (
        "spec: {selector: {matchExpressions: [{key: a, operator: NotIn, values: [c]}, {key: z, operator: DoesNotExist}]}}",
        "",
    ),
    (
        "spec: {selector: {matchExpressions: [{key: a, operator: NotIn, values: [b]}]}}",
        "spec.selector.matchExpressions",
    ),
    (
        "spec: {selector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}}",
        "spec.selector.matchExpressions[0].values",
    ),
    (
        "spec: {template: {metadata: {annotations: {windlass.dev/a: b}}}}",
        "spec.template.metadata.annotations",
    ),
    (
        "spec: {template: {spec: {resources: {requests: {storage: 1024}}}}}",
        "",
    ),
    (
        "spec: {template: {spec: {storageClass: a}}}",
        "spec.template.spec.storageClass",
    ),
    (
        "spec: {template: {spec: {dataSource: {name: a}}}}",
        "spec.template.spec.dataSource.kind",
    ),
    (
        "spec: {initJob: {template: {spec: {anything: 1, template: {spec: {containers: [{}]}}}}}}",
        "",
    ),
    (
        "spec: {initJob: {template: {spec: {template: {spec: {containers: [{}], restartPolicy: OnFailure}}}}}}",
        "spec.initJob.template.spec.template.spec.restartPolicy",
    ),
    (
        "spec: {initJob: {template: {spec: {template: {spec: {containers: [{}], volumes: [{name: workspace, emptyDir: {}}]}}}}}}",
        "spec.initJob.template.spec.template.spec.volumes",
    ),
];

const CHECKOUT: Cases = &[
    (
        "spec: {accessModes: [ReadOnlyMany, ReadWriteOnce], claimName: ''}",
        "",
    ),
    (
        "spec: {accessModes: [ReadWriteOncePod, ReadWriteOnce]}",
        "spec.accessModes",
    ),
    (
        "spec: {accessModes: [RWO], ttlSeconds: 0}",
        "spec.accessModes[0] spec.ttlSeconds",
    ),
    ("spec: {poolRef: {namespace: null}}", ""),
    ("spec: {poolRef: {}}", "spec.poolRef.name"),
    (
        "spec: {poolRef: {namespace: a.b}}",
        "spec.poolRef.namespace",
    ),
    ("spec: {claimName: \"a\\n\"}", "spec.claimName"),
];

/// Steps, and what is wrong below `spec.init`.
const STEPS: Cases = &[
    ("{name: a, jobTemplate: {spec: JOB_SPEC}}", ""),
    (
        "{name: a, object: MAP, jobTemplate: {metadata: {creationTimestamp: null}, spec: JOB_SPEC}}",
        "",
    ),
    ("{name: a, object: MAP, onFailed: null}", ""),
    ("{name: a}", "[0]"),
    ("{name: a, object: null, jobTemplate: null}", "[0]"),
    ("{name: a, object: MAP}, {name: a, object: MAP}", "[1]"),
    (
        "{name: a, ignoreFields: [a], jobTemplate: {spec: JOB_SPEC}}",
        "[0]",
    ),
    ("{name: a, object: MAP, onFailed: Continue}", "[0].onFailed"),
    (
        "{name: a, object: MAP, readyWhen: {jsonPath: a, value: b}}",
        "",
    ),
    (
        "{name: a, object: MAP, readyWhen: {jsonPath: a, condition: b}}",
        "[0].readyWhen",
    ),
    (
        "{name: a, object: MAP, readyWhen: {condition: a, status: true}}",
        "[0].readyWhen.status",
    ),
    (
        "{name: a, object: {apiVersion: v1, kind: Role, metadata: {name: 'system:A b'}, anything: 1}}",
        "",
    ),
    (
        "{name: a, object: {apiVersion: v1, kind: A, metadata: {generateName: a}}}",
        "[0].object",
    ),
    (
        "{name: a, object: {apiVersion: v1, kind: A, metadata: {name: ..}}}",
        "[0].object.metadata.name",
    ),
    (
        "{name: a, object: {apiVersion: v1, kind: A, metadata: {name: a, label: {}}}}",
        "[0].object.metadata.label",
    ),
    (
        "{name: a, object: {apiVersion: v1, kind: A, metadata: {name: a, generation: -1}}}",
        "[0].object.metadata.generation",
    ),
    (
        "{name: a, object: {apiVersion: a/b/c, kind: 1A, metadata: {name: a}}}",
        "[0].object.apiVersion [0].object.kind",
    ),
];

const PROCEDURE: Cases = &[
    ("spec: {maxUnavailable: 100%, afterDrain: null}", ""),
    ("spec: {maxUnavailable: 101%}", "spec.maxUnavailable"),
    ("spec: {maxUnavailable: '2'}", "spec.maxUnavailable"),
    ("spec: {maxUnavailable: true}", "spec.maxUnavailable"),
    ("spec: {recovery: {deadlineSeconds: 10}}", "spec.recovery.minHealthySeconds"),
    ("spec: {recovery: {deadlineSeconds: 10, disabled: true}}", ""),
    ("spec: {drain: {waitFor: {matchLabels: {}}}}", "spec.drain.waitFor"),
    ("spec: {window: {start: '24:00', end: '04:00', days: [Monday]}}", "spec.window.days[0] spec.window.start"),
    ("spec: {afterDrain: {jobTemplate: {spec: JOB_SPEC}}}", "spec.afterDrain.jobTemplate.metadata.namespace"),
    (
        "spec: {afterDrain: {reboot: true, jobTemplate: {metadata: {namespace: a}, spec: {backoffLimit: 1,
           template: {spec: {restartPolicy: OnFailure, containers: [{}]}}}}}}",
        "spec.afterDrain.jobTemplate.spec.backoffLimit spec.afterDrain.jobTemplate.spec.template.spec.restartPolicy",
    ),
    ("metadata: {namespace: Ignored}", ""),
];

const ROLLOUT: Cases = &[
    ("spec: {nodeSelectors: [{}]}", "spec.nodeSelectors"),
    ("spec: {nodeSelectors: [{}], allNodes: true}", ""),
    ("spec: {nodeNames: [a]}", "spec.nodeNames[0]"),
];

pub(super) fn all() -> Vec<(Value, String)> {
    let mut all = Vec::new();
    for (kind, own) in [
        ("Pool", &[POOL][..]),
        ("Checkout", &[CHECKOUT]),
        ("Task", &[]),
        ("Tasklet", &[]),
        ("Namespace", &[]),
        ("NodeRollout", &[PROCEDURE, ROLLOUT]),
        ("NodeReplacement", &[PROCEDURE]),
    ] {
        all.push((minimal(kind), String::new()));
        let cases = own.iter().copied().flatten().chain(METADATA);
        all.extend(cases.map(|(fields, wrong)| (with(kind, fields), (*wrong).to_owned())));
    }
    for kind in ["Task", "Tasklet", "Namespace"] {
        for (steps, wrong) in STEPS {
            let steps = steps.replace(
                "MAP",
                "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
            );
            let wrong: Vec<_> = wrong
                .split_whitespace()
                .map(|field| format!("spec.init{field}"))
                .collect();
            all.push((
                with(kind, &format!("spec: {{init: [{steps}]}}")),
                wrong.join(" "),
            ));
        }
    }
    all.extend(at_the_limits());
    all
}

fn at_the_limits() -> Vec<(Value, String)> {
    let template = yaml("{spec: JOB_SPEC}");
    let steps = |count| {
        (0..count)
            .map(|n| json!({ "name": format!("s{n}"), "jobTemplate": template }))
            .collect::<Value>()
    };
    let mut all = Vec::new();
    for excess in [0, 1] {
        let wrong = |field: &str| {
            if excess == 0 {
                String::new()
            } else {
                field.into()
            }
        };
        let mut task = minimal("Task");
        task["spec"] =
            json!({ "init": steps(1), "tasklet": { "spec": { "install": steps(999 + excess) } } });
        all.push((task, wrong("spec")));

        let mut checkout = minimal("Checkout");
        checkout["metadata"]["annotations"] = json!({ "a": "b".repeat(256 * 1024 - 1 + excess) });
        all.push((checkout, wrong("metadata.annotations")));

        // Lengths are in characters, and not in bytes.
        let mut rollout = minimal("NodeRollout");
        rollout["spec"]["topologyKey"] = "é".repeat(317 + excess).into();
        all.push((rollout, wrong("spec.topologyKey")));
    }
    all
}
