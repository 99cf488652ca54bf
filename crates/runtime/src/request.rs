//! Requests for an object of any scope. kube's `Api` needs the scope at compile time.

use kube::{
    Resource,
    api::{Patch, PatchParams},
    core::{Request, request},
};
use serde::Serialize;
use serde_json::{Map, Value};

pub(crate) type Built = Result<http::Request<Vec<u8>>, request::Error>;

pub(crate) fn collection<K: Resource>(kind: &K::DynamicType, namespace: Option<&str>) -> Request {
    Request::new(K::url_path(kind, namespace))
}

/// The merge patch from `before` to `after`, or `None` if they are the same.
pub(crate) fn difference<T: Serialize>(before: &T, after: &T) -> kube::Result<Option<Value>> {
    let json = |value| serde_json::to_value(value).map_err(kube::Error::SerdeError);
    Ok(merge_patch(&json(before)?, json(after)?))
}

fn merge_patch(before: &Value, after: Value) -> Option<Value> {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            let removed = before
                .iter()
                .filter(|(key, value)| !value.is_null() && !after.contains_key(*key));
            let mut patch: Map<_, _> = removed.map(|(key, _)| (key.clone(), Value::Null)).collect();
            for (key, value) in after {
                let change = merge_patch(before.get(&key).unwrap_or(&Value::Null), value);
                patch.extend(change.map(|change| (key, change)));
            }
            (!patch.is_empty()).then_some(Value::Object(patch))
        }
        (before, after) => (*before != after).then_some(after),
    }
}

/// A merge patch that applies to exactly this version of this object.
///
/// No two objects ever share a `resourceVersion`, so this rules out a namesake too.
pub(crate) fn guarded_patch<K: Resource>(
    kind: &K::DynamicType,
    object: &K,
    subresource: Option<&str>,
    mut patch: Value,
) -> Built {
    let meta = object.meta();
    let (Some(name), Some(version)) = (&meta.name, &meta.resource_version) else {
        let message =
            "only an object read from the server can be written back: it needs a resourceVersion";
        return Err(request::Error::Validation(message.into()));
    };
    patch["metadata"]["resourceVersion"] = version.as_str().into();
    let (target, params) = (collection::<K>(kind, meta.namespace.as_deref()), params());
    match subresource {
        Some(subresource) => {
            target.patch_subresource(subresource, name, &params, &Patch::Merge(patch))
        }
        None => target.patch(name, &params, &Patch::Merge(patch)),
    }
}

fn params() -> PatchParams {
    PatchParams::default().validation_strict()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn object() -> impl Strategy<Value = Value> {
        let map =
            |inner| prop::collection::btree_map("[abc]", inner, 0..3).prop_map(Value::from_iter);
        let leaf = prop_oneof![(0..2).prop_map(Value::from), Just(Value::from(vec![1]))];
        map(leaf.prop_recursive(3, 12, 3, map).boxed())
    }

    proptest! {
        #[test]
        fn a_difference_turns_one_into_the_other(before in object(), after in object()) {
            let patch = difference(&before, &after).unwrap();
            prop_assert_eq!(patch.is_none(), before == after);
            let mut patched = before;
            json_patch::merge(&mut patched, &patch.unwrap_or_else(|| Map::new().into()));
            prop_assert_eq!(patched, after);
        }
    }
}
