use std::fmt;

use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{Namespace, ServiceAccount},
};
use kube::{
    Api, Client, Resource, ResourceExt as _,
    api::{DeleteParams, DynamicObject, ObjectMeta, PostParams},
};

use crate::{Result, apply::apply, wait_for, wait_gone};

/// A namespace for one test, from [`Cluster::namespace`](crate::Cluster::namespace).
///
/// It lasts as long as the cluster, unless it is [deleted](Self::delete).
#[derive(Clone)]
pub struct TestNamespace {
    name: String,
    client: Client,
}

impl TestNamespace {
    pub(crate) async fn create(client: Client, prefix: &str) -> Result<Self> {
        let namespace = Namespace {
            metadata: ObjectMeta {
                generate_name: Some(format!("{prefix}-")),
                ..ObjectMeta::default()
            },
            ..Namespace::default()
        };
        let namespaces = Api::all(client.clone());
        let name = namespaces
            .create(&PostParams::default(), &namespace)
            .await?
            .name_any();
        await_service_account(&client, &name).await?;
        Ok(Self { name, client })
    }

    /// The namespace's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The administrator's client. Its default namespace is `default`, not this one.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The administrator's access to one kind in this namespace.
    pub fn api<K>(&self) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType: Default>,
    {
        Api::namespaced(self.client(), &self.name)
    }

    /// Like [`Cluster::apply`](crate::Cluster::apply), but an object that names no namespace goes
    /// into this one.
    ///
    /// # Errors
    ///
    /// If a document is malformed or refused.
    pub async fn apply(&self, yaml: &str) -> Result<Vec<DynamicObject>> {
        apply(&self.client, &self.name, yaml).await
    }

    /// Like [`apply`](Self::apply), for one object that is given as JSON.
    ///
    /// # Errors
    ///
    /// If the object is malformed or refused.
    pub async fn put(&self, object: &serde_json::Value) -> Result<()> {
        self.apply(&object.to_string()).await.map(drop)
    }

    /// Like [`apply`](Self::apply), but as the user of `client`.
    ///
    /// # Errors
    ///
    /// If a document is malformed or refused.
    pub async fn apply_as(&self, client: &Client, yaml: &str) -> Result<Vec<DynamicObject>> {
        apply(client, &self.name, yaml).await
    }

    /// Deletes the namespace and waits until it is gone, which takes Kubernetes at least 5 s.
    ///
    /// # Errors
    ///
    /// If something in it holds up the deletion.
    pub async fn delete(self) -> Result<()> {
        let namespaces = Api::<Namespace>::all(self.client);
        namespaces
            .delete(&self.name, &DeleteParams::default())
            .await?;
        wait_gone(&namespaces, &self.name).await
    }
}

/// Pods are refused until the controller manager has made this account.
pub(crate) async fn await_service_account(client: &Client, namespace: &str) -> Result<()> {
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
    wait_for(&accounts, "default", |_| true).await.map(drop)
}

impl fmt::Debug for TestNamespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TestNamespace").field(&self.name).finish()
    }
}
