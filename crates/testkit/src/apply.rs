//! Server-side apply of YAML text, for any kind that the server has.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client,
    api::{DynamicObject, GroupVersionKind, ListParams, TypeMeta},
    core::Request,
    discovery::{ApiCapabilities, ApiResource, Scope, pinned_kind},
};
use serde::Deserialize;
use serde_json::Value;
use windlass_runtime::{api_in, apply_request};

use crate::{Error, Result, eventually, wait_for};

pub(crate) const FIELD_MANAGER: &str = "windlass-testkit";

/// The body stays untyped, so that a misspelt field reaches the server and is refused there.
pub(crate) struct Document {
    pub(crate) kind: GroupVersionKind,
    pub(crate) name: String,
    pub(crate) namespace: Option<String>,
    pub(crate) body: Value,
}

impl Document {
    fn new(body: Value) -> Result<Self, String> {
        let text = |pointer| {
            body.pointer(pointer)
                .and_then(Value::as_str)
                .map(str::to_owned)
        };
        let types = TypeMeta {
            api_version: text("/apiVersion").ok_or("it has no apiVersion")?,
            kind: text("/kind").ok_or("it has no kind")?,
        };
        Ok(Self {
            kind: GroupVersionKind::try_from(&types).map_err(|error| error.to_string())?,
            name: text("/metadata/name").ok_or("it has no metadata.name")?,
            namespace: text("/metadata/namespace").filter(|namespace| !namespace.is_empty()),
            body,
        })
    }
}

pub(crate) fn parse(yaml: &str) -> Result<Vec<Document>> {
    // YAML would misread some characters that JSON leaves unescaped.
    let json = serde_json::from_str(yaml).ok();
    let is_yaml = json.is_none();
    let parts = serde_yaml::Deserializer::from_str(yaml).take_while(|_| is_yaml);
    let sources = json
        .map(Ok)
        .into_iter()
        .chain(parts.map(Value::deserialize));
    let mut documents = Vec::new();
    for (number, source) in (1..).zip(sources) {
        let invalid =
            |why| Error::Invalid(format!("YAML document {number} can't be applied: {why}"));
        let bodies = match source.map_err(|error| invalid(error.to_string()))? {
            Value::Null => Vec::new(),
            body => match body["items"].as_array() {
                Some(items) if body["kind"] == "List" => items.clone(),
                _ => vec![body],
            },
        };
        for body in bodies {
            documents.push(Document::new(body).map_err(invalid)?);
        }
    }
    Ok(documents)
}

pub(crate) async fn apply(
    client: &Client,
    namespace: &str,
    yaml: &str,
) -> Result<Vec<DynamicObject>> {
    let mut stored = Vec::new();
    for Document {
        kind,
        name,
        namespace: own,
        body,
    } in parse(yaml)?
    {
        let api = discover(client, &kind, Some(own.as_deref().unwrap_or(namespace))).await?;
        let request = apply_request(
            &Request::new(api.resource_url()),
            &name,
            FIELD_MANAGER,
            &body,
        )?;
        stored.push(client.request(request).await?);
        if kind.group == "apiextensions.k8s.io" && kind.kind == "CustomResourceDefinition" {
            await_served(client, &name).await?;
        }
    }
    Ok(stored)
}

pub(crate) async fn find_kind(
    client: &Client,
    kind: &GroupVersionKind,
) -> Result<(ApiResource, ApiCapabilities)> {
    let unknown = || {
        Error::Invalid(format!(
            "the server has no kind {} in {}",
            kind.kind,
            kind.api_version()
        ))
    };
    pinned_kind(client, kind)
        .await
        .map_err(|error| match error {
            kube::Error::Discovery(_) => unknown(),
            kube::Error::Api(status) if status.code == 404 => unknown(),
            other => other.into(),
        })
}

pub(crate) async fn discover(
    client: &Client,
    kind: &GroupVersionKind,
    namespace: Option<&str>,
) -> Result<Api<DynamicObject>> {
    let (resource, capabilities) = find_kind(client, kind).await?;
    let namespace = namespace.filter(|_| capabilities.scope == Scope::Namespaced);
    Ok(api_in(client.clone(), namespace, &resource))
}

/// Discovery and the kind's own endpoint follow `Established` a little later, with no event to watch.
async fn await_served(client: &Client, name: &str) -> Result<()> {
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let crd = wait_for(&crds, name, |crd| {
        let mut conditions = crd
            .status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.type_ == "Established" && condition.status == "True")
    })
    .await?;
    for version in crd.spec.versions.iter().filter(|version| version.served) {
        let kind = GroupVersionKind::gvk(&crd.spec.group, &version.name, &crd.spec.names.kind);
        eventually(&format!("{name} to be served"), || async {
            let api = discover(client, &kind, None).await?;
            api.list_metadata(&ListParams::default().limit(1))
                .await
                .map_err(Error::from)
        })
        .await?;
    }
    Ok(())
}
