use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use windlass_crdgen::compare;

use crate::widget::widget;

fn findings(old: Crd, new: Crd) -> String {
    let all = compare(&[old], &[new]).findings;
    let lines: Vec<_> = all.iter().map(ToString::to_string).collect();
    lines.join("; ").replace(" widgets.example.com", "")
}

/// The old schema, the new one, and the finding. The way back harms nobody.
const NARROWED: &str = r#"
{enum: [a, b]} | {enum: [a]} | breaking: v1 .spec: "b" is no longer allowed
{} | {enum: [a]} | breaking: v1 .spec: only ["a"] are allowed now
{maximum: 5} | {maximum: 4} | breaking: v1 .spec: maximum changed from 5 to 4
{minimum: -1} | {minimum: 0} | breaking: v1 .spec: minimum changed from -1 to 0
{maximum: 5} | {maximum: 5, exclusiveMaximum: true} | breaking: v1 .spec: maximum changed from 5 to 5 (exclusive)
{} | {maxLength: 9} | breaking: v1 .spec: maxLength changed from none to 9
{minItems: 1} | {minItems: 2} | breaking: v1 .spec: minItems changed from 1 to 2
{multipleOf: 2} | {multipleOf: 4} | breaking: v1 .spec: multipleOf changed from 2 to 4
{} | {pattern: ^a} | breaking: v1 .spec: the pattern changed from none to ^a
{} | {format: date} | breaking: v1 .spec: the format changed from none to date
{properties: {a: {}}} | {} | breaking: v1 .spec.a: the field was removed
{items: {properties: {a.b: {}}}} | {items: {}} | breaking: v1 .spec[*]["a.b"]: the field was removed
{properties: {a: {}}} | {properties: {a: {}}, required: [a]} | breaking: v1 .spec.a: the field is now required
{items: {nullable: true}} | {items: {}} | breaking: v1 .spec[*]: null is no longer allowed
{additionalProperties: {}} | {additionalProperties: {minLength: 1}} | breaking: v1 .spec[*]: minLength changed from none to 1
{x-kubernetes-preserve-unknown-fields: true} | {} | breaking: v1 .spec: fields that the schema doesn't name are no longer kept
{} | {x-kubernetes-validations: [{rule: self > 1}]} | warning: v1 .spec: a new validation rule: self > 1
{} | {oneOf: [{required: [a]}]} | warning: v1 .spec: oneOf is new or has changed"#;

/// The same, where the way back isn't tried.
const CHANGED: &str = r#"
{type: string, maxLength: 2} | {type: integer, maximum: 1} | breaking: v1 .spec: the type changed from string to integer
{default: 1} | {default: 2} | breaking: v1 .spec: the default changed from 1 to 2
{pattern: a} | {pattern: "\e"} | breaking: v1 .spec: the pattern changed from a to
{} | {x-kubernetes-list-type: set} | breaking: v1 .spec: the list type changed from atomic to set
{} | {x-kubernetes-map-type: atomic} | breaking: v1 .spec: the map type changed from granular to atomic
{x-kubernetes-list-map-keys: [a]} | {x-kubernetes-list-map-keys: [b]} | breaking: v1 .spec: the list's keys changed from ["a"] to ["b"]
{} | {properties: {a: {}}, required: [a]} | breaking: v1 .spec.a: the field is now required
{default: {a: 1}, properties: {a: {}}} | {default: {a: 2}, properties: {a: {}}} | breaking: v1 .spec: the default changed from {"a":1} to {"a":2}
{default: {a: 1}, properties: {a: {}}} | {default: {a: 1, b: 2}, properties: {a: {}, b: {}}} | nothing
{format: int32} | {format: int64} | warning: v1 .spec: the format changed from int32 to int64
{} | {properties: {a: {default: 1}}, required: [a]} | nothing
{} | {properties: {a: {properties: {b: {}}, required: [b]}}} | nothing
{default: 1} | {default: 1.0, description: new, minLength: 0, x-kubernetes-list-type: atomic} | nothing
{type: integer, minimum: 1} | {type: integer, minimum: 0, exclusiveMinimum: true} | nothing"#;

fn cases(table: &str) -> impl Iterator<Item = (Crd, Crd, &str)> {
    table.lines().skip(1).map(|line| {
        let cells: Vec<_> = line.split(" | ").collect();
        (
            widget(cells[0]),
            widget(cells[1]),
            cells[2].trim_start_matches("nothing"),
        )
    })
}

#[test]
fn each_change_of_a_schema_is_named_with_its_path() {
    for (old, new, expected) in cases(NARROWED).chain(cases(CHANGED)) {
        assert_eq!(findings(old, new).trim_end(), expected);
    }
}

#[test]
fn what_only_allows_more_passes() {
    for (wide, narrow, case) in cases(NARROWED) {
        assert_eq!(findings(narrow, wide), "", "{case}");
    }
}

#[test]
fn changes_outside_the_schema_are_found() {
    let after = |change: fn(&mut Crd)| {
        let mut new = widget("{}");
        change(&mut new);
        findings(widget("{}"), new)
    };
    assert_eq!(
        after(|crd| crd.spec.scope = "Cluster".into()),
        "breaking:: the scope changed from Namespaced to Cluster"
    );
    assert_eq!(
        after(|crd| crd.metadata.name = None),
        "breaking:: the CRD was removed"
    );
    assert_eq!(
        after(|crd| crd.spec.versions[0].name = "v2".into()),
        "warning:: the storage version changed from v1 to v2; breaking: v1: the version was dropped"
    );
    assert_eq!(
        after(|crd| crd.spec.versions[0].served = false),
        "breaking: v1: the version is no longer served"
    );
    assert_eq!(
        after(|crd| crd.spec.versions[0].subresources = None),
        "breaking: v1: the subresource status was removed"
    );
    assert_eq!(
        after(|crd| crd.spec.names.short_names = None),
        "warning:: `kubectl get wd` no longer finds it"
    );
}
