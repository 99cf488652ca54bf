use proptest::prelude::*;
use serde_json::{Value, json};
use windlass_api::steps::StepObject;
use windlass_steps::{Accessor, AccessorError, FieldPath};

fn sample() -> StepObject {
    StepObject::of(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": { "name": "web", "uid": "1", "resourceVersion": "2", "creationTimestamp": null, "labels": { "a.b/c": "1", "keep": "x" } },
        "spec": { "ports": [{ "name": "a)", "port": 1 }, { "name": "b", "port": 2 }] },
        "status": { "ready": true },
    }))
    .unwrap()
}

fn path(text: &str) -> FieldPath {
    text.parse().unwrap()
}

#[test]
fn identity_is_read_and_written() -> Result<(), AccessorError> {
    let mut object = sample();
    assert_eq!(
        (
            object.api_version()?,
            object.kind()?,
            object.name()?,
            object.namespace()
        ),
        ("apps/v1", "Deployment", "web", None)
    );
    object.set_api_version("v1")?;
    object.set_kind("Pod")?;
    object.set_namespace("shop")?;
    let gvk = object.group_version_kind()?;
    assert_eq!(
        [
            &*gvk.group,
            &gvk.version,
            &gvk.kind,
            object.namespace().unwrap()
        ],
        ["", "v1", "Pod", "shop"]
    );
    assert_eq!(
        StepObject::default().name(),
        Err(AccessorError::Missing("metadata.name"))
    );
    Ok(())
}

#[test]
fn labels_and_annotations_merge_and_server_fields_reset() -> Result<(), AccessorError> {
    let mut object = sample();
    object.merge_labels([("a.b/c".into(), "2".into())])?;
    object.merge_annotations([("new".into(), "3".into())])?;
    object.reset_server_fields();
    assert_eq!(
        object.0["metadata"],
        json!({ "name": "web", "labels": { "a.b/c": "2", "keep": "x" }, "annotations": { "new": "3" } })
    );
    assert!(!object.0.contains_key("status"));
    object.set_raw(&path("metadata.labels.keep"), true.into())?;
    assert_eq!(object.labels(), Err(AccessorError::NotText("labels")));
    Ok(())
}

#[test]
fn paths_are_read_in_every_spelling() {
    for (text, expected) in [
        ("{.status.ready}", json!(true)),
        ("$.status.ready", json!(true)),
        (r"metadata.labels.a\.b/c", json!("1")),
        (".metadata.labels['a.b/c']", json!("1")),
        ("/metadata/labels/a.b~1c", json!("1")),
        (".spec.ports[1].port", json!(2)),
        ("/spec/ports/1/port", json!(2)),
        (r#"{.spec.ports[?(@.name=="a)")].port}"#, json!(1)),
        (".spec.ports[?(@.port == 2)].name", json!("b")),
        (".spec.ports[2]", Value::Null),
        (".kind.deeper", Value::Null),
    ] {
        assert_eq!(json!(sample().get_raw(&path(text))), expected, "{text}");
    }
    for text in [
        "",
        "{}",
        ".a..b",
        ".a[*]",
        ".a.*",
        ".a[0",
        ".a[0]b",
        "{.a}=b",
        r".a\",
        &".a".repeat(65),
    ] {
        assert!(text.parse::<FieldPath>().is_err(), "{text}");
    }
}

#[test]
fn a_set_that_leads_nowhere_changes_nothing() {
    for text in ["kind.deeper", "spec.ports[5].port", "spec.new[?(@.a==b)].c"] {
        let mut object = sample();
        assert_eq!(
            object.set_raw(&path(text), 1.into()),
            Err(AccessorError::Unreachable(text.into()))
        );
        assert_eq!(object, sample());
    }
}

proptest! {
    #[test]
    fn no_text_panics_the_path_parser(text in r#"[a-b0-9é.\[\]?(@=)'"\\/{}$ ]{0,24}"#) {
        if let Ok(path) = text.parse::<FieldPath>() {
            let mut object = sample();
            let is_set = object.set_raw(&path, "new".into()).is_ok();
            prop_assert!(is_set || object == sample());
        }
    }

    #[test]
    fn what_is_set_under_any_keys_is_found_by_the_paths_text(keys in prop::collection::vec("[a.~/é]{1,4}", 1..5)) {
        let (path, mut object) = (FieldPath::of(keys), StepObject::default());
        object.set_raw(&path, 7.into()).unwrap();
        prop_assert_eq!(object.get_raw(&path.to_string().parse().unwrap()), Some(&json!(7)));
    }

    #[test]
    fn every_notation_of_a_path_finds_the_same_field(keys in prop::collection::vec("[a.~/é-]{1,4}", 1..5)) {
        let mut object = StepObject::default();
        object.set_raw(&FieldPath::of(keys.clone()), 7.into()).unwrap();
        let spell = |key: fn(&String) -> String| keys.iter().map(key).collect::<String>();
        let dotted = spell(|key| format!(".{}", key.replace('.', "\\.")));
        let pointer = spell(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1")));
        for text in [format!("{{{dotted}}}"), format!("${dotted}"), dotted, pointer, spell(|key| format!("['{key}']"))] {
            prop_assert_eq!(object.get_raw(&text.parse()?), Some(&json!(7)), "{}", text);
        }
    }
}
