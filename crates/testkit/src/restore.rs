//! Puts objects straight into etcd, since the API server would give each a new UID and no status.

use std::{
    io::{self, Read as _, Write as _},
    os::unix::net::UnixStream,
    path::Path,
    time::Duration,
};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use kube::{Client, api::ListParams, discovery::Scope};
use serde_json::{Value, json};
use windlass_health::name::is_built_in_group;

use crate::{
    Error, Result,
    apply::{Document, discover, find_kind, parse},
    error::Context as _,
    eventually,
};

/// Stores the objects, and returns the names of the Nodes among them.
pub(crate) async fn restore(client: &Client, etcd: &Path, yaml: &str) -> Result<Vec<String>> {
    let mut nodes = Vec::new();
    for Document {
        kind,
        name,
        namespace,
        mut body,
    } in parse(yaml)?
    {
        let (resource, capabilities) = find_kind(client, &kind).await?;
        let invalid =
            |why| Error::Invalid(format!("{} {name} can't be restored: {why}", kind.kind));
        let place = match (capabilities.scope, &namespace) {
            (Scope::Cluster, _) => name.clone(),
            (Scope::Namespaced, Some(namespace)) => format!("{namespace}/{name}"),
            (Scope::Namespaced, None) => return Err(invalid("it has no metadata.namespace")),
        };
        let uid = body["metadata"]["uid"].clone();
        if !uid.is_string() {
            return Err(invalid("it has no metadata.uid"));
        }
        // The version is etcd's revision, and no part of what is stored.
        if let Value::Object(metadata) = &mut body["metadata"] {
            metadata.remove("resourceVersion");
        }
        let key = format!(
            "/registry/{}/{place}",
            folder(&kind.group, &resource.plural)
        );
        put(etcd, &key, &body.to_string()).while_trying_to(format!("write {key} to etcd"))?;

        // Controllers start from the server's cache, which follows etcd a moment later.
        let api = discover(client, &kind, namespace.as_deref()).await?;
        let cached = ListParams::default().match_any();
        eventually(&format!("the server to serve {key}"), || async {
            let listed = api.list_metadata(&cached).await?;
            (listed
                .iter()
                .any(|object| json!(object.metadata.uid) == uid))
            .then_some(())
            .ok_or_else(|| invalid("the server doesn't list it"))
        })
        .await?;
        if kind.group.is_empty() && kind.kind == "Node" {
            nodes.push(name);
        }
    }
    Ok(nodes)
}

/// Where the API server keeps a resource.
fn folder(group: &str, plural: &str) -> String {
    match (group, plural) {
        ("", "nodes") => "minions".into(),
        ("", "services") => "services/specs".into(),
        ("", "endpoints") => "services/endpoints".into(),
        ("", "replicationcontrollers") => "controllers".into(),
        ("networking.k8s.io", "ingresses") => "ingress".into(),
        ("apiextensions.k8s.io" | "apiregistration.k8s.io", _) => format!("{group}/{plural}"),
        _ if is_built_in_group(group) => plural.into(),
        _ => format!("{group}/{plural}"),
    }
}

/// Through etcd's JSON gateway, which spares us a gRPC client.
fn put(socket: &Path, key: &str, value: &str) -> io::Result<()> {
    let body = json!({ "key": STANDARD.encode(key), "value": STANDARD.encode(value) }).to_string();
    let mut stream = UnixStream::connect(socket)?;
    stream.set_read_timeout(Some(Duration::from_mins(1)))?;
    let head = format!(
        "POST /v3/kv/put HTTP/1.0\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    stream.write_all((head + &body).as_bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    match answer.split(' ').nth(1) {
        Some("200") => Ok(()),
        _ => Err(io::Error::other(answer)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_custom_resources_are_kept_under_their_group() {
        for (group, plural, expected) in [
            ("", "pods", "pods"),
            ("", "nodes", "minions"),
            ("batch", "jobs", "jobs"),
            ("coordination.k8s.io", "leases", "leases"),
            ("rbac.authorization.k8s.io", "roles", "roles"),
            ("example.com", "widgets", "example.com/widgets"),
            (
                "gateway.networking.k8s.io",
                "gateways",
                "gateway.networking.k8s.io/gateways",
            ),
        ] {
            assert_eq!(folder(group, plural), expected);
        }
    }
}
