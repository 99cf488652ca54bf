//! What an object's managed fields say about who controls its fields. No I/O.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::api::ObjectMeta;
use serde_json::{Map, Value, json};
use windlass_api::fingerprint;

use crate::{manifest::is_blank, marks::Marks, path::FieldPath};

/// How the field managers of tools that install manifests begin, in lower case. The last is the
/// server's name for whoever wrote an object that had no managed fields.
const INSTALLERS: [&str; 5] = [
    "kubectl",
    "helm",
    "kustomize-controller",
    "argocd",
    "before-first-apply",
];

fn entries(metadata: &ObjectMeta) -> &[ManagedFieldsEntry] {
    metadata.managed_fields.as_deref().unwrap_or_default()
}

fn fields(entry: &ManagedFieldsEntry) -> &Value {
    entry.fields_v1.as_ref().map_or(&Value::Null, |set| &set.0)
}

fn is_ours(entry: &ManagedFieldsEntry, marks: &Marks) -> bool {
    entry.manager.as_ref() == Some(&marks.field_manager)
        && entry.operation.as_deref() == Some("Apply")
}

fn our_fields<'a>(metadata: &'a ObjectMeta, marks: &Marks) -> Option<&'a Value> {
    let ours = entries(metadata).iter().find(|entry| is_ours(entry, marks));
    ours.map(fields)
}

/// Whoever edits or removes a field that we applied takes it out of our managed fields. So their
/// fingerprint shows drift, from metadata alone and whatever the server defaults or normalises.
pub(crate) fn hash_of_ours(metadata: &ObjectMeta, marks: &Marks) -> Option<String> {
    Some(fingerprint(our_fields(metadata, marks)?.clone())[..16].into())
}

/// The manager of an object's fields that were copied into it, and not chosen.
fn copier(marks: &Marks) -> String {
    format!("{}-copy", marks.field_manager)
}

/// Only what copies an object whole, such as a restore, writes our annotation too.
fn is_copy(entry: &ManagedFieldsEntry, marks: &Marks) -> bool {
    let annotations = &fields(entry)["f:metadata"]["f:annotations"];
    annotations
        .get(format!("f:{}", marks.content_annotation))
        .is_some()
}

/// Whether the entry is of a tool that installed the object, and not of a controller that runs it.
fn is_installer(entry: &ManagedFieldsEntry, marks: &Marks) -> bool {
    let name = entry.manager.as_deref().unwrap_or_default();
    let is_tool = |tool: &&str| name.to_lowercase().starts_with(tool);
    !is_ours(entry, marks)
        && entry.subresource.as_deref().is_none_or(str::is_empty)
        && (is_copy(entry, marks) || name == copier(marks) || INSTALLERS.iter().any(is_tool))
}

/// The managed fields without installers' claims to what we applied, if they have any.
///
/// A field stays while any manager claims it, so it would otherwise outlive its place in the manifest.
pub(crate) fn without_rival_claims(
    metadata: &ObjectMeta,
    marks: &Marks,
) -> Option<Vec<ManagedFieldsEntry>> {
    let ours = our_fields(metadata, marks).unwrap_or(&Value::Null);
    let before = entries(metadata);
    before.iter().find(|entry| is_installer(entry, marks))?;
    let release = |entry: &ManagedFieldsEntry| {
        let mut entry = entry.clone();
        if !is_installer(&entry, marks) {
            return Some(entry);
        }
        // Rename the manager now: our next apply may remove the annotation by which `is_copy` knows it.
        if is_copy(&entry, marks) {
            entry.manager = Some(copier(marks));
        }
        let theirs = entry.fields_v1.as_mut()?.0.as_object_mut()?;
        subtract(theirs, ours, 1);
        (!theirs.is_empty()).then_some(entry)
    };
    let after: Vec<_> = before.iter().filter_map(release).collect();
    (after != before).then_some(after)
}

/// Takes out of `theirs` each label, annotation, data key and field of the spec that `ours` has too.
///
/// Deeper down, they lose all: their claims include the server's defaults, which would keep half of
/// a probe or a volume that left the manifest.
fn subtract(theirs: &mut Map<String, Value>, ours: &Value, depth: u8) {
    theirs.retain(|key, own| match (ours.get(key), own) {
        (None, _) => true,
        (Some(shared), Value::Object(own)) if depth > 0 => {
            let depth = if key == "f:metadata" { 1 } else { depth - 1 };
            subtract(own, shared, depth);
            own.keys().any(|key| key != ".")
        }
        (Some(_), _) => false,
    });
}

/// The keys of a Secret's or ConfigMap's data that others wrote, and that `manifest` lacks.
pub(crate) fn foreign_keys(metadata: &ObjectMeta, manifest: &Value, marks: &Marks) -> Vec<String> {
    let ours = our_fields(metadata, marks).unwrap_or(&Value::Null);
    let mut keys = Vec::new();
    for entry in entries(metadata) {
        for part in ["data", "binaryData"] {
            let claim = format!("f:{part}");
            let claimed = fields(entry)[&claim].as_object().into_iter().flatten();
            keys.extend(
                claimed
                    .filter(|(key, _)| ours[&claim].get(key).is_none())
                    .filter_map(|(key, _)| key.strip_prefix("f:"))
                    .filter(|key| manifest[part].get(key).is_none())
                    .map(String::from),
            );
        }
    }
    keys
}

/// Takes the empty fields that a controller has filled out of `manifest`, such as a `caBundle`.
pub(crate) fn leave_filled(manifest: &mut Value, metadata: &ObjectMeta, marks: &Marks) {
    for entry in entries(metadata) {
        if !is_ours(entry, marks) && !is_installer(entry, marks) {
            remove_claimed_blanks(manifest, fields(entry));
        }
    }
}

fn remove_claimed_blanks(value: &mut Value, claims: &Value) {
    for (claim, deeper) in claims.as_object().into_iter().flatten() {
        match (claim.split_once(':'), &mut *value) {
            (Some(("f", name)), Value::Object(own)) => match own.get_mut(name) {
                Some(field) if is_blank(field) => drop(own.remove(name)),
                Some(field) => remove_claimed_blanks(field, deeper),
                None => {}
            },
            (Some(("k", key)), Value::Array(items)) => {
                let key: Map<_, _> = serde_json::from_str(key).unwrap_or_default();
                // The server may have defaulted a part of the key, such as a port's protocol.
                let has_key = |item: &&mut Value| {
                    (key.iter()).all(|(name, part)| item.get(name).is_none_or(|own| own == part))
                };
                if let Some(item) = items.iter_mut().find(has_key) {
                    remove_claimed_blanks(item, deeper);
                }
            }
            _ => {}
        }
    }
}

/// The managed fields with these values as ours alone, unless they are so already. An apply that
/// lacks them then removes them. It would leave a default of the server, which has no manager.
pub(crate) fn claiming(
    metadata: &ObjectMeta,
    api_version: &str,
    values: &[(Vec<&str>, &Value)],
    marks: &Marks,
) -> Option<Vec<ManagedFieldsEntry>> {
    fn all_of(value: &Value) -> Value {
        let own = value.as_object().into_iter().flatten();
        let claims = own.map(|(name, value)| (format!("f:{name}"), all_of(value)));
        claims
            .chain(value.is_object().then(|| (".".into(), json!({}))))
            .collect()
    }
    let mut after = entries(metadata).to_vec();
    if !after.iter().any(|entry| is_ours(entry, marks)) {
        after.push(ManagedFieldsEntry {
            manager: Some(marks.field_manager.clone()),
            operation: Some("Apply".into()),
            api_version: Some(api_version.into()),
            fields_type: Some("FieldsV1".into()),
            ..ManagedFieldsEntry::default()
        });
    }
    for entry in &mut after {
        let is_ours = is_ours(entry, marks);
        let claims = entry.fields_v1.get_or_insert_with(|| FieldsV1(json!({})));
        for (keys, value) in values {
            let path = FieldPath::of(keys.iter().map(|key| format!("f:{key}")));
            path.put(claims.0.as_object_mut()?, is_ours.then(|| all_of(value)));
        }
    }
    (!values.is_empty() && after != entries(metadata)).then_some(after)
}

/// The managed fields with every entry in this version, unless they are so already. An apply
/// converts the object to each entry's version, and fails if that lacks a field or is gone.
pub(crate) fn in_version(
    metadata: &ObjectMeta,
    api_version: &str,
) -> Option<Vec<ManagedFieldsEntry>> {
    let mut after = entries(metadata).to_vec();
    for entry in &mut after {
        entry.api_version = Some(api_version.into());
    }
    (after != entries(metadata)).then_some(after)
}

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::*;

    fn released(manager: &str, subresource: &str, theirs: &Value) -> Option<Value> {
        let ours = json!({
            "f:metadata": { "f:annotations": { "f:example.com/content-hash": {} } },
            "f:spec": { "f:paused": {}, "f:template": { "f:probe": { "f:path": {} } } },
        });
        let metadata = json!({ "managedFields": [
            { "manager": "us", "operation": "Apply", "fieldsV1": ours },
            { "manager": manager, "operation": "Update", "subresource": subresource, "fieldsV1": theirs },
        ] });
        let marks = Marks::new("example.com", "us");
        let entries = without_rival_claims(&from_value(metadata).unwrap(), &marks)?;
        assert_eq!(fields(&entries[0]), &ours);
        Some(
            entries
                .get(1)
                .map_or(Value::Null, |own| fields(own).clone()),
        )
    }

    #[test]
    fn installers_lose_what_we_apply_with_its_defaults_and_keep_the_rest() {
        let probe = json!({ "f:probe": { ".": {}, "f:path": {}, "f:scheme": {} } });
        let theirs = json!({ "f:spec": { "f:replicas": {}, "f:template": probe } });
        for manager in ["kubectl-client-side-apply", "helm", "Helm"] {
            let left = json!({ "f:spec": { "f:replicas": {} } });
            assert_eq!(released(manager, "", &theirs), Some(left.clone()));
            assert_eq!(released(manager, "", &left), None);
        }
    }

    #[test]
    fn only_an_empty_field_is_left_and_only_to_a_controller() {
        let claims = json!({ "f:hooks": { "k:{\"name\":\"a\"}": { "f:ca": {}, "f:url": {} } } });
        let whole =
            json!({ "hooks": [{ "name": "b", "ca": "" }, { "name": "a", "ca": "", "url": "u" }] });
        let left = json!({ "hooks": [{ "name": "b", "ca": "" }, { "name": "a", "url": "u" }] });
        for (manager, expected) in [("cainjector", &left), ("kubectl-edit", &whole)] {
            let entry = json!({ "manager": manager, "operation": "Update", "fieldsV1": claims });
            let metadata = from_value(json!({ "managedFields": [entry] })).unwrap();
            let mut manifest = whole.clone();
            leave_filled(&mut manifest, &metadata, &Marks::new("example.com", "us"));
            assert_eq!(&manifest, expected);
        }
    }

    #[test]
    fn controllers_keep_their_claims_and_a_restore_does_not() {
        let mut theirs = json!({ "f:spec": { ".": {}, "f:paused": {} } });
        assert_eq!(released("autoscaler", "", &theirs), None);
        assert_eq!(released("kubectl", "scale", &theirs), None);
        theirs["f:metadata"] = json!({ "f:annotations": { "f:example.com/content-hash": {} } });
        assert_eq!(released("any-backup-tool", "", &theirs), Some(Value::Null));
    }
}
