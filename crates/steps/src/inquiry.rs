//! The performer's questions that are about no object of a step.

use k8s_openapi::{
    api::{authorization::v1::ResourceAttributes, core::v1::ServiceAccount},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, ListParams},
};
use windlass_runtime::{Connection, Identity, api_in, is_allowed};

use crate::{
    action::Survey,
    cluster::Cluster,
    failure::Failure,
    marks::Owner,
    target::{Served, Target},
};

/// How many objects of a kind a survey reads, in each namespace that is watched.
const SAMPLE: u32 = 50;

/// The controller may list any kind, but not get it.
fn named(name: &str) -> ListParams {
    let name = name
        .replace('\\', "\\\\")
        .replace(',', "\\,")
        .replace('=', "\\=");
    ListParams::default().fields(&format!("metadata.name={name}"))
}

/// Says so, if the identity is a service account that doesn't exist.
pub(crate) async fn missing_account(
    connection: &Connection,
    identity: &Identity,
) -> Option<String> {
    let (namespace, name) = identity.as_service_account()?;
    let accounts = Api::<ServiceAccount>::namespaced(connection.client(), namespace);
    let found = accounts.list_metadata(&named(name)).await.ok()?;
    (found.items.is_empty())
        .then(|| format!("the service account {namespace}/{name} is missing: it doesn't exist"))
}

pub(crate) async fn survey(connection: &Connection, kind: &Served) -> Result<Survey, Failure> {
    let (resource, client) = (&kind.resource, connection.client());
    let (mut definition, mut objects) = (None, Vec::new());
    if connection.namespaces().is_all() {
        let definitions = ApiResource::erase::<CustomResourceDefinition>(&());
        let definitions = Api::<DynamicObject>::all_with(client.clone(), &definitions);
        let name = named(&format!("{}.{}", resource.plural, resource.group));
        definition = (definitions.list(&name).await.ok()).and_then(|mut list| list.items.pop());
    }
    for namespace in connection.namespaces().each() {
        let api = api_in(client.clone(), namespace, resource);
        objects.extend(api.list(&ListParams::default().limit(SAMPLE)).await?);
    }
    Ok(Survey {
        definition,
        objects,
    })
}

/// Only an owner whose account may change the object counts, so that nobody else can hold it.
pub(crate) async fn heir(
    cluster: &Cluster,
    owner: &Owner,
    target: &Target,
) -> Result<Option<Owner>, Failure> {
    let (reference, resource) = (target.reference(), &target.served.resource);
    let candidates: Vec<_> = (cluster.adopters.lock().iter())
        .filter(|(other, (_, objects))| *other != owner && objects.contains(&reference))
        .map(|(other, (identity, _))| (other.clone(), identity.clone()))
        .collect();
    let attributes = ResourceAttributes {
        group: Some(resource.group.clone()),
        resource: Some(resource.plural.clone()),
        namespace: reference.namespace,
        name: reference.name,
        verb: Some("patch".into()),
        ..ResourceAttributes::default()
    };
    for (other, identity) in candidates {
        let connection = match identity {
            Some(identity) => cluster.connection.impersonating(&identity).ok(),
            None => Some(cluster.connection.clone()),
        };
        let Some(connection) = connection else {
            continue;
        };
        if is_allowed(&connection, attributes.clone()).await? {
            return Ok(Some(other));
        }
    }
    Ok(None)
}
