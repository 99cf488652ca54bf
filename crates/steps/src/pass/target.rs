//! One object of any kind, and the requests for it.

use std::{fmt, sync::Arc};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, DynamicObject, Preconditions, PropagationPolicy},
    core::{GroupVersionKind, Request},
};
use tokio::sync::OnceCell;
use windlass_runtime::Key;

use super::Pass;
use crate::{
    align,
    failure::{Class, Failure},
    kinds::{Served, Watch, found},
};

pub(crate) struct Target {
    pub(super) served: Served,
    pub(super) key: Key,
    watch: Arc<OnceCell<Watch>>,
}

pub(super) fn gvk_of(reference: &ObjectReference) -> GroupVersionKind {
    let version = reference
        .api_version
        .as_deref()
        .and_then(|text| text.rsplit('/').next());
    GroupVersionKind::gvk(
        align::group(reference),
        version.unwrap_or_default(),
        reference.kind.as_deref().unwrap_or_default(),
    )
}

/// Such as `Deployment shop/web`.
pub(super) fn name_of(reference: &ObjectReference) -> String {
    format!(
        "{} {}",
        reference.kind.as_deref().unwrap_or_default(),
        key_of(reference)
    )
}

pub(super) fn key_of(reference: &ObjectReference) -> Key {
    Key {
        namespace: reference.namespace.clone(),
        name: reference.name.clone().unwrap_or_default(),
    }
}

impl Pass<'_> {
    /// Settles the object's scope, and makes sure that its kind is watched.
    pub(super) async fn target(&self, served: Served, mut key: Key) -> Result<Target, Failure> {
        key.namespace.take_if(|_| !served.is_namespaced);
        if served.is_namespaced && key.namespace.is_none() {
            return Err(Failure::new(Class::Invalid, "the object needs a namespace"));
        }
        self.shared.kinds.check_scope(key.namespace.as_deref())?;
        let gvk = GroupVersionKind::gvk(
            &served.resource.group,
            &served.resource.version,
            &served.resource.kind,
        );
        let watch = self.shared.kinds.slot(&gvk);
        watch
            .get_or_try_init(|| self.shared.kinds.start_watch(&served.resource))
            .await?;
        self.memory
            .lock()
            .watches
            .insert(gvk.clone(), watch.clone());
        self.notes.lock().kinds.insert(gvk);
        Ok(Target { served, key, watch })
    }

    /// Whether the object was only intended, and a confined connection refused to create it.
    pub(super) fn was_out_of_scope(&self, reference: &ObjectReference) -> bool {
        let namespace = reference.namespace.as_deref();
        reference.uid.is_none() && self.shared.kinds.check_scope(namespace).is_err()
    }

    /// The object of a stored reference, unless there can be none.
    pub(super) async fn stored_target(
        &self,
        reference: &ObjectReference,
    ) -> Result<Option<Target>, Failure> {
        if self.was_out_of_scope(reference) {
            return Ok(None);
        }
        match self
            .shared
            .kinds
            .discover_any_version(&gvk_of(reference))
            .await?
        {
            // The others were only intended: their step was refused before any request.
            Some(served)
                if served.is_watchable
                    && (!served.is_namespaced || reference.namespace.is_some()) =>
            {
                self.target(served, key_of(reference)).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Whether it is the kind that the owner delegates to, in the owner's namespace. Making one
    /// lends no right, since its steps act as an account of that namespace too.
    pub(super) fn is_own_delegate(&self, target: &Target) -> bool {
        let resource = &target.served.resource;
        target.key.namespace == self.run.owner.namespace
            && self.run.delegate.as_ref().is_some_and(|(version, kind)| {
                (version, kind) == (&resource.api_version, &resource.kind)
            })
    }

    /// The client for an object that is known to be ours.
    pub(super) fn client_for(&self, target: &Target) -> Result<Client, Failure> {
        if self.is_own_delegate(target) {
            Ok(self.shared.connection.client())
        } else {
            self.account()
        }
    }

    /// Merges a patch into an object of ours, outside of any step, and returns the object.
    #[cfg(feature = "controller")]
    pub(crate) async fn amend(
        &self,
        reference: &ObjectReference,
        patch: Option<serde_json::Value>,
    ) -> Result<Option<Arc<DynamicObject>>, Failure> {
        use kube::api::{Patch, PatchParams};

        let Some(target) = self.stored_target(reference).await? else {
            return Ok(None);
        };
        let Some(object) = target.cached().filter(|object| self.owns(&**object)) else {
            return Ok(None);
        };
        let Some(mut patch) =
            patch.filter(|patch| !super::desired::contains(&serde_json::json!(*object), patch))
        else {
            return Ok(Some(object));
        };
        patch["metadata"]["resourceVersion"] = object.resource_version().into();
        let api = target.api(self.client_for(&target)?);
        let patched = found(
            api.patch(
                &target.key.name,
                &PatchParams::default(),
                &Patch::Merge(patch),
            )
            .await,
        );
        Ok(patched
            .map_err(|error| Failure::of(&error, true))?
            .map(|patched| target.record(patched)))
    }
}

impl Target {
    pub(super) fn api(&self, client: Client) -> Api<DynamicObject> {
        match &self.key.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &self.served.resource),
            None => Api::all_with(client, &self.served.resource),
        }
    }

    pub(super) fn collection(&self) -> Request {
        let namespace = self.key.namespace.as_deref();
        Request::new(DynamicObject::url_path(&self.served.resource, namespace))
    }

    pub(super) fn cached(&self) -> Option<Arc<DynamicObject>> {
        self.watch.get()?.get(&self.key)
    }

    /// Whether the cache has more than the metadata.
    pub(super) fn is_cached_whole(&self) -> bool {
        self.watch.get().is_some_and(Watch::is_whole)
    }

    pub(super) fn record(&self, object: DynamicObject) -> Arc<DynamicObject> {
        match self.watch.get() {
            Some(watch) => watch.record(object),
            None => Arc::new(object),
        }
    }

    /// The whole object, from the server.
    pub(super) async fn read(&self, client: Client) -> kube::Result<Option<Arc<DynamicObject>>> {
        let live = found(self.api(client).get(&self.key.name).await)?;
        Ok(live.map(|live| {
            self.record(live.clone());
            Arc::new(live)
        }))
    }

    /// Deletes this version of the object, and returns whether it is gone already.
    pub(super) async fn delete(
        &self,
        client: Client,
        object: &DynamicObject,
        propagation: PropagationPolicy,
    ) -> kube::Result<bool> {
        let params = DeleteParams {
            propagation_policy: Some(propagation),
            ..DeleteParams::default()
        };
        let params = params.preconditions(Preconditions {
            uid: object.uid(),
            resource_version: object.resource_version(),
        });
        let answer = found(self.api(client).delete(&self.key.name, &params).await)?;
        let lingering = answer
            .and_then(|answer| answer.map_right(drop).left())
            .filter(|o| o.metadata.deletion_timestamp.is_some());
        let is_gone = lingering.is_none();
        match (lingering, self.watch.get()) {
            (Some(lingering), _) => drop(self.record(lingering)),
            (None, Some(watch)) => watch.record_gone(object),
            (None, None) => {}
        }
        Ok(is_gone)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.served.resource.kind, self.key)
    }
}
