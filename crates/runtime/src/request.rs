//! Requests for an object of any scope. kube's `Api` needs the scope at compile time.

use kube::{
    Api, Client, Resource,
    api::{Patch, PatchParams},
    core::{DynamicResourceScope, Request, Status, request},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::redact;

pub(crate) type Built = Result<http::Request<Vec<u8>>, request::Error>;

pub(crate) fn collection<K: Resource>(kind: &K::DynamicType, namespace: Option<&str>) -> Request {
    Request::new(K::url_path(kind, namespace))
}

/// The `Api` of a kind in that namespace, or else in the whole cluster.
pub fn api_in<K: Resource<Scope = DynamicResourceScope>>(
    client: Client,
    namespace: Option<&str>,
    kind: &K::DynamicType,
) -> Api<K> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, kind),
        None => Api::all_with(client, kind),
    }
}

/// How much of a refusal its error may repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Secrecy {
    /// The object holds no Secret, so the server's words are kept.
    Open,
    /// Only who refused, and which fields are at fault.
    Secret,
}

impl Secrecy {
    pub(crate) fn of(object: &Value) -> Self {
        if redact::holds_secret(object) {
            Self::Secret
        } else {
            Self::Open
        }
    }
}

/// Like [`Client::request`], but it logs nothing. kube logs every refusal whole, and every answer that
/// doesn't decode, and both can quote a Secret.
///
/// # Errors
/// If the request fails. The error has the server's whole answer.
pub async fn send_unlogged<T: DeserializeOwned>(
    client: &Client,
    request: http::Request<Vec<u8>>,
) -> kube::Result<T> {
    send(client, Ok(request), Secrecy::Open).await
}

pub(crate) async fn send<T: DeserializeOwned>(
    client: &Client,
    request: Built,
    secrecy: Secrecy,
) -> kube::Result<T> {
    decode(&exchange(client, request, secrecy).await?)
}

/// The body of a successful answer.
pub(crate) async fn exchange(
    client: &Client,
    request: Built,
    secrecy: Secrecy,
) -> kube::Result<Vec<u8>> {
    let request = request.map_err(kube::Error::BuildRequest)?;
    let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
    let body = body.collect_bytes().await?;
    if head.status.is_success() {
        return Ok(body.into());
    }
    // A proxy may answer in the server's place, and not with a Status.
    let mut status = serde_json::from_slice(&body)
        .unwrap_or_else(|_| Status::failure(String::from_utf8_lossy(&body).trim(), ""))
        .with_code(head.status.as_u16());
    if secrecy == Secrecy::Secret {
        redact::refusal(&mut status);
    }
    Err(kube::Error::Api(status.boxed()))
}

pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> kube::Result<T> {
    serde_json::from_slice(body).map_err(kube::Error::SerdeError)
}

pub(crate) fn to_json(value: &impl Serialize) -> kube::Result<Value> {
    serde_json::to_value(value).map_err(kube::Error::SerdeError)
}

/// The merge patch from `before` to `after`, or `None` if they are the same.
pub(crate) fn difference<T: Serialize>(before: &T, after: &T) -> kube::Result<Option<Value>> {
    Ok(merge_patch(&to_json(before)?, to_json(after)?))
}

pub(crate) fn merge_patch(before: &Value, after: Value) -> Option<Value> {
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
