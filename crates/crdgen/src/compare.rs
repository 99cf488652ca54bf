//! Walks two sets of CRDs side by side.

use std::collections::BTreeSet;

use kube::ResourceExt;
use serde_json::json;

use crate::{
    finding::{Changes, Finding, Report},
    schema::{
        Crd, Schema, Version, entries, field, fields, items, keeps_unknown, requires, root, type_of,
    },
    values::{self, changed},
};

/// The changes from `old` to `new` that may break stored objects or clients.
///
/// CRDs and their versions are matched by name. Additions that harm nobody aren't reported.
///
/// ```
/// let old = windlass_api::pvpool::bundle().crds;
/// let mut new = old.clone();
/// new[0].spec.scope = "Cluster".into();
///
/// let report = windlass_crdgen::compare(&old, &new);
/// assert!(report.is_breaking());
/// assert_eq!(report.findings[0].message, "the scope changed from Namespaced to Cluster");
/// ```
pub fn compare(old: &[Crd], new: &[Crd]) -> Report {
    let mut findings = Vec::new();
    for old in old {
        let name = old.name_any();
        let new = new.iter().find(|new| new.name_any() == name);
        findings.extend(definition(old, new).at(&name, None, None));
        let Some(new) = new else { continue };
        for old in &old.spec.versions {
            let new = new.spec.versions.iter().find(|new| new.name == old.name);
            findings.extend(version(old, new).at(&name, Some(&old.name), None));
            if let (Some(before), Some(after)) = (root(old), new.and_then(root)) {
                let mut walk = Walk {
                    crd: &name,
                    version: &old.name,
                    findings: &mut findings,
                };
                walk.value("", before, after, Changes::default());
            }
        }
    }
    Report {
        compared: old.len(),
        findings,
    }
}

fn definition(old: &Crd, new: Option<&Crd>) -> Changes {
    let mut changes = Changes::default();
    let Some(new) = new else {
        changes.breaking("the CRD was removed");
        return changes;
    };
    let specs = [&old.spec, &new.spec];
    for (what, [before, after]) in [
        ("the scope", specs.map(|spec| &spec.scope)),
        ("the kind", specs.map(|spec| &spec.names.kind)),
    ] {
        if before != after {
            changes.breaking(changed(what, Some(before), Some(after)));
        }
    }
    let [before, after] = specs.map(|spec| {
        let names = spec.names.short_names.iter().chain(&spec.names.categories);
        names.flatten().collect::<Vec<_>>()
    });
    for name in before.iter().filter(|name| !after.contains(name)) {
        changes.warning(format!("`kubectl get {name}` no longer finds it"));
    }
    let [before, after] = specs.map(|spec| {
        let stored = spec.versions.iter().find(|version| version.storage);
        stored.map(|version| &version.name)
    });
    if before != after {
        changes.warning(changed("the storage version", before, after));
    }
    changes
}

fn version(old: &Version, new: Option<&Version>) -> Changes {
    let mut changes = Changes::default();
    let Some(new) = new else {
        if old.served || old.storage {
            changes.breaking("the version was dropped");
        } else {
            changes.warning("the version wasn't served, but objects may still be stored in it");
        }
        return changes;
    };
    if old.served && !new.served {
        changes.breaking("the version is no longer served");
    }
    if root(old).is_some() && root(new).is_none() {
        changes.breaking("the schema was removed");
    }
    let subresources = [old, new].map(|version| version.subresources.as_ref());
    match subresources.map(|all| all.is_some_and(|all| all.status.is_some())) {
        [true, false] => changes.breaking("the subresource status was removed"),
        [false, true] => changes.breaking("the status can now be written only as a subresource"),
        _ => {}
    }
    match subresources.map(|all| all?.scale.as_ref()) {
        [Some(_), None] => changes.breaking("the subresource scale was removed"),
        [Some(before), Some(after)] if before != after => {
            changes.warning("the subresource scale has other paths");
        }
        _ => {}
    }
    let [before, after] = [old, new].map(|version| {
        let fields = version.selectable_fields.iter().flatten();
        fields.map(|field| &field.json_path).collect::<Vec<_>>()
    });
    for path in before.iter().filter(|path| !after.contains(path)) {
        changes.breaking(format!("{path} is no longer selectable"));
    }
    changes
}

struct Walk<'a> {
    crd: &'a str,
    version: &'a str,
    findings: &'a mut Vec<Finding>,
}

impl Walk<'_> {
    fn note(&mut self, path: &str, changes: Changes) {
        let path = if path.is_empty() { "." } else { path };
        self.findings
            .extend(changes.at(self.crd, Some(self.version), Some(path)));
    }

    /// `changes` has what the value's parent knows of it.
    fn value(&mut self, path: &str, old: &Schema, new: &Schema, mut changes: Changes) {
        let (before, after) = (type_of(old), type_of(new));
        if before != after {
            changes.breaking(changed("the type", Some(before), Some(after)));
            return self.note(path, changes);
        }
        values::compare(old, new, &mut changes);
        let is_open = |schema| keeps_unknown(schema) || entries(schema).is_some();
        if is_open(old) && !is_open(new) {
            changes.breaking("fields that the schema doesn't name are no longer kept");
        } else if keeps_unknown(old) && entries(old).is_none() && entries(new).is_some() {
            changes.breaking("values that could be anything must now fit a schema");
        }
        self.note(path, changes);

        for inner in [items, entries] {
            if let (Some(old), Some(new)) = (inner(old), inner(new)) {
                let mut changes = Changes::default();
                if loses_null(old, new) {
                    changes.breaking("null is no longer allowed");
                }
                self.value(&format!("{path}[*]"), old, new, changes);
            }
        }
        let required = new.required.iter().flatten();
        let names = fields(old).chain(fields(new)).map(|(name, _)| name);
        for name in names.chain(required).collect::<BTreeSet<_>>() {
            self.field(path, name, old, new);
        }
    }

    /// `old` and `new` are the schemas of the object at `parent`.
    fn field(&mut self, parent: &str, name: &str, old: &Schema, new: &Schema) {
        let is_plain = name
            .chars()
            .all(|c| c.is_alphanumeric() || "_-".contains(c));
        let path = if is_plain {
            format!("{parent}.{name}")
        } else {
            format!("{parent}[{}]", json!(name))
        };
        let mut changes = Changes::default();
        let [before, after] = [old, new].map(|schema| field(schema, name).or(entries(schema)));
        // The server fills in a default before it looks for what is required.
        let is_needed = requires(new, name) && after.is_none_or(|after| after.default.is_none());
        if is_needed && !requires(old, name) {
            changes.breaking("the field is now required");
        }
        // The server has these, whether or not the schema names them.
        let is_implied = (parent.is_empty() || new.x_kubernetes_embedded_resource == Some(true))
            && ["apiVersion", "kind", "metadata"].contains(&name);
        match (before, after) {
            (Some(before), Some(after)) => {
                // Elsewhere the server drops the null.
                if is_needed && loses_null(before, after) {
                    changes.breaking("null is no longer allowed");
                }
                return self.value(&path, before, after, changes);
            }
            (None, Some(after)) if is_implied => {
                let unconstrained = Schema {
                    type_: after.type_.clone(),
                    ..Schema::default()
                };
                return self.value(&path, &unconstrained, after, Changes::default());
            }
            _ if is_implied => return,
            (Some(_), None) if keeps_unknown(new) => {
                changes.warning("the field left the schema, but its values are kept");
            }
            (Some(_), None) => changes.breaking("the field was removed"),
            (None, Some(_)) if keeps_unknown(old) => {
                changes.warning("the field could hold anything, and must now fit a schema");
            }
            (None, _) => {}
        }
        self.note(&path, changes);
    }
}

fn loses_null(old: &Schema, new: &Schema) -> bool {
    old.nullable == Some(true) && new.nullable != Some(true)
}
