//! Lists which versions of a kind's objects exist, and decodes nothing that their authors wrote.
//!
//! With kube's `list_metadata`, one object's managed fields could fail the whole list.

use kube::{Client, Resource, api::ListParams, core::Request};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "the API names them")]
pub(super) struct Version {
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) resource_version: String,
}

#[derive(Deserialize)]
struct List {
    /// It is null when there are none.
    items: Option<Vec<Item>>,
}

#[derive(Deserialize)]
struct Item {
    metadata: Version,
}

pub(super) async fn list<K: Resource<DynamicType = ()>>(
    client: Client,
) -> kube::Result<Vec<Version>> {
    let request = Request::new(K::url_path(&(), None))
        .list_metadata(&ListParams::default())
        .map_err(kube::Error::BuildRequest)?;
    let list: List = client.request(request).await?;
    Ok(list
        .items
        .into_iter()
        .flatten()
        .map(|item| item.metadata)
        .collect())
}
