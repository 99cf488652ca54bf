//! Tells how the objects of a run differ from those of the clean runs. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde_json::Value;

const GENERATED: &str = "<generated>";

/// Bookkeeping, and what the server allots.
const UNCOMPARED: [&str; 8] = [
    "metadata.generation",
    "metadata.managedFields",
    "metadata.resourceVersion",
    "spec.clusterIP",
    "spec.clusterIPs",
    "status.observedGeneration",
    "apiVersion",
    "kind",
];

/// A value for each path, such as `spec.ports[0].port`.
type Fields = BTreeMap<String, String>;

pub(super) fn flatten(object: &Value) -> Fields {
    fn walk(path: String, value: &Value, fields: &mut Fields) {
        match value {
            Value::Null => {}
            Value::Object(members) => {
                let dot = if path.is_empty() { "" } else { "." };
                for (key, member) in members {
                    walk(format!("{path}{dot}{key}"), member, fields);
                }
            }
            // The order of these two depends on who came first.
            Value::Array(items) if path.ends_with("metadata.finalizers") => {
                let names = items.iter().filter_map(Value::as_str);
                fields.extend(names.map(|name| (format!("{path}[{name}]"), "set".into())));
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    let type_ = (item["type"].as_str()).filter(|_| path.ends_with(".conditions"));
                    let key = type_.map_or_else(|| index.to_string(), str::to_owned);
                    walk(format!("{path}[{key}]"), item, fields);
                }
            }
            Value::String(text) => drop(fields.insert(path, text.clone())),
            other => drop(fields.insert(path, other.to_string())),
        }
    }
    let mut fields = Fields::new();
    walk(String::new(), object, &mut fields);
    fields
}

fn is_within(path: &str, parent: &str) -> bool {
    let rest = path.strip_prefix(parent);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// Such as `ConfigMap default/settings`.
pub(super) fn title(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or_default();
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{kind} {namespace}/{}", name(object)),
        None => format!("{kind} {}", name(object)),
    }
}

/// An object without what differs in any two runs.
#[derive(Clone, Debug)]
struct Shape {
    title: String,
    /// The title without generated names. Objects are compared with those of the same label.
    label: String,
    fields: Fields,
}

/// What two clean runs had in common.
#[derive(Clone, Debug)]
pub(super) struct Reference {
    /// Any other name counts as generated.
    names: BTreeSet<String>,
    shapes: Vec<Shape>,
    /// The labels and paths of fields that differed, such as a random password.
    unstable: BTreeSet<(String, String)>,
    ignored: Vec<String>,
}

impl Reference {
    /// Fails with the objects that only one of the runs had.
    pub(super) fn learn(
        first: &[Value],
        second: &[Value],
        ignored: &[String],
    ) -> Result<Self, Vec<String>> {
        let names = |objects: &[Value]| -> BTreeSet<_> {
            objects.iter().map(|it| name(it).to_owned()).collect()
        };
        let mut reference = Self {
            names: &names(first) & &names(second),
            shapes: Vec::new(),
            unstable: BTreeSet::new(),
            ignored: ignored.into(),
        };
        reference.shapes = reference.shapes_of(first);
        let (pairs, unpaired) = reference.pair(second);
        let unstable = pairs.iter().flat_map(|(expected, actual)| {
            let paths = reference.differing(expected, actual);
            paths.map(|path| (expected.label.clone(), path.clone()))
        });
        let unstable = unstable.collect();
        reference.unstable = unstable;
        if unpaired.is_empty() {
            Ok(reference)
        } else {
            Err(unpaired)
        }
    }

    /// One line for each object that is missing or extra, and for each field that differs.
    pub(super) fn differences(&self, objects: &[Value]) -> Vec<String> {
        let (pairs, mut lines) = self.pair(objects);
        for (expected, actual) in &pairs {
            lines.extend(self.differing(expected, actual).map(|path| {
                let is_secret = actual.title.starts_with("Secret ") && is_within(path, "data");
                let [was, is] = [expected, actual].map(|shape| match shape.fields.get(path) {
                    None => "absent".to_owned(),
                    Some(_) if is_secret => "(hidden)".to_owned(),
                    Some(value) => format!("{:?}", value.chars().take(200).collect::<String>()),
                });
                format!("{}: {path} is {is}, and was {was}", actual.title)
            }));
        }
        lines
    }

    /// Gives each expected object the most similar one of its label. Describes the rest.
    fn pair(&self, objects: &[Value]) -> (Vec<(&Shape, Shape)>, Vec<String>) {
        let mut by_label = BTreeMap::<_, Vec<_>>::new();
        for shape in self.shapes_of(objects) {
            by_label.entry(shape.label.clone()).or_default().push(shape);
        }
        let (mut pairs, mut lines) = (Vec::new(), Vec::new());
        for expected in &self.shapes {
            let candidates = by_label.entry(expected.label.clone()).or_default();
            let distance = |index: &usize| self.differing(expected, &candidates[*index]).count();
            match (0..candidates.len()).min_by_key(distance) {
                Some(index) => pairs.push((expected, candidates.remove(index))),
                None => lines.push(format!("{} is missing", expected.label)),
            }
        }
        let extra = by_label.values().flatten();
        lines.extend(extra.map(|shape| format!("{} is extra", shape.title)));
        (pairs, lines)
    }

    fn differing<'a>(
        &'a self,
        expected: &'a Shape,
        actual: &'a Shape,
    ) -> impl Iterator<Item = &'a String> {
        let paths: BTreeSet<_> = expected.fields.keys().chain(actual.fields.keys()).collect();
        paths.into_iter().filter(|path| {
            expected.fields.get(*path) != actual.fields.get(*path)
                && !(self.unstable).contains(&(expected.label.clone(), (*path).clone()))
        })
    }

    fn shapes_of(&self, objects: &[Value]) -> Vec<Shape> {
        static VARYING: LazyLock<Regex> = LazyLock::new(|| {
            let time = "[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.]{8,}(?:Z|[+-][0-9:]{4,5})?";
            let uid = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
            Regex::new(&format!("({time})|{uid}")).expect("the pattern is valid")
        });
        static WORD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new("[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?").expect("the pattern is valid")
        });
        let all = objects.iter().map(name);
        let generated: BTreeSet<_> = all.filter(|name| !self.names.contains(*name)).collect();
        let plain = |text: &str| {
            if generated.contains(text) {
                return GENERATED.to_owned();
            }
            // A name may have dots, or be one key of a path.
            let text = WORD.replace_all(text, |word: &Captures<'_>| {
                let hide = |name| {
                    if generated.contains(name) {
                        GENERATED
                    } else {
                        name
                    }
                };
                let parts: Vec<_> = hide(&word[0]).split('.').map(hide).collect();
                parts.join(".")
            });
            let mark = |found: &Captures<'_>| found.get(1).map_or("<uid>", |_| "<time>");
            VARYING.replace_all(&text, mark).into_owned()
        };
        let is_compared = |path: &str| {
            let ignored = self.ignored.iter().map(String::as_str);
            !(ignored.chain(UNCOMPARED)).any(|parent| is_within(path, parent))
                && !path.ends_with("].observedGeneration")
        };
        let shape = |object| Shape {
            title: title(object),
            label: plain(title(object).trim_end_matches(name(object))) + &plain(name(object)),
            fields: (flatten(object).iter())
                .filter(|(path, _)| is_compared(path))
                .map(|(path, value)| (plain(path), plain(value)))
                .collect(),
        };
        objects.iter().map(shape).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A widget, and its Secret under a generated name.
    fn run(seed: u8) -> Vec<Value> {
        let secret = format!("key-{seed}x");
        let mut conditions = [("Ready", seed), ("Synced", 0)].map(|(type_, second)| {
            json!({"type": type_, "status": "True", "lastTransitionTime": format!("2030-01-01T00:00:0{}Z", second / 3)})
        });
        conditions.rotate_left(usize::from(seed / 3));
        vec![
            json!({
                "kind": "Widget",
                "metadata": {"name": "first", "resourceVersion": (seed / 3).to_string()},
                "status": {"conditions": conditions, "message": format!("made {secret}."), "keys": {&secret: {"ready": true}}},
            }),
            json!({
                "kind": "Secret",
                "metadata": {"name": secret, "namespace": "a", "uid": format!("0000000{seed}-0000-0000-0000-000000000000")},
                "data": {"password": seed, "user": "admin"},
            }),
        ]
    }

    fn differences(edit: impl FnOnce(&mut Vec<Value>)) -> Vec<String> {
        let reference = Reference::learn(&run(1), &run(2), &["status.tries".into()]).unwrap();
        let mut objects = run(3);
        edit(&mut objects);
        reference.differences(&objects)
    }

    #[test]
    fn names_times_uids_order_and_random_values_are_no_difference() {
        assert_eq!(differences(|_| ()), [""; 0]);
        let tries = |objects: &mut Vec<Value>| objects[0]["status"]["tries"] = json!([1, 2]);
        assert_eq!(differences(tries), [""; 0]);
    }

    #[test]
    fn an_extra_or_missing_object_and_another_value_are_named() {
        assert_eq!(
            differences(|objects| objects.push(run(4).remove(1))),
            ["Secret a/key-4x is extra"]
        );
        let missing = differences(|objects| drop(objects.pop()));
        assert_eq!(missing[0], "Secret a/<generated> is missing");
        assert_eq!(
            differences(|objects| objects[0]["status"]["triesLeft"] = 1.into()),
            [r#"Widget first: status.triesLeft is "1", and was absent"#]
        );
        assert_eq!(
            differences(|objects| objects[1]["data"]["user"] = "root".into()),
            ["Secret a/key-3x: data.user is (hidden), and was (hidden)"]
        );
    }

    #[test]
    fn a_generated_name_may_have_a_colon() {
        let role = |name| [json!({"kind": "ClusterRole", "metadata": {"name": name}})];
        let reference = Reference::learn(&role("a:x"), &role("a:y"), &[]).unwrap();
        assert_eq!(reference.differences(&role("a:z")), [""; 0]);
    }

    #[test]
    fn clean_runs_that_make_different_objects_are_no_reference() {
        let lines = Reference::learn(&run(1), &run(2)[..1], &[]).unwrap_err();
        assert_eq!(lines, ["Secret a/<generated> is missing"]);
    }
}
