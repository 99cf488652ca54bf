//! Requests whose answers go straight into the cache.

use std::sync::Arc;

use kube::{
    api::{DeleteParams, GetParams, Preconditions, PropagationPolicy},
    core::{Request, Status},
};
use serde::Serialize;
use serde_json::Value;

use super::handle::{Cache, Cacheable};
use crate::{
    ErrorExt, Key, create_request,
    request::{self, Secrecy},
};

impl<K: Cacheable> Cache<K> {
    /// Creates the object under `key` from `manifest`, which may be typed or raw JSON.
    ///
    /// An unknown field is refused, not dropped.
    ///
    /// # Errors
    /// If the request fails. Where the object may exist all the same, [`settle`](Self::settle)
    /// finds out.
    pub async fn create(&self, key: &Key, manifest: &impl Serialize) -> kube::Result<Arc<K>> {
        let manifest = request::to_json(manifest)?;
        let request = create_request(&self.collection(key)?, &manifest)?;
        let result = request::send(&self.client, Ok(request), Secrecy::of(&manifest)).await;
        if result
            .as_ref()
            .is_err_and(|error| error.is_ambiguous() || error.is_conflict())
        {
            self.shared.in_doubt.lock().insert(key.clone());
        }
        result.map(|created| self.record(created))
    }

    /// Looks up the objects in that namespace whose creation had no clear outcome.
    ///
    /// Call it before counting, or a lost reply makes you create one too many. Normally there is
    /// nothing to look up, and it sends nothing.
    ///
    /// # Errors
    /// If a request fails. The doubt then remains.
    pub async fn settle(&self, namespace: Option<&str>) -> kube::Result<()> {
        let in_namespace = |key: &&Key| key.namespace.as_deref() == namespace;
        let doubts: Vec<_> = self
            .shared
            .in_doubt
            .lock()
            .iter()
            .filter(in_namespace)
            .cloned()
            .collect();
        for key in doubts {
            self.refresh(&key).await?;
            self.shared.in_doubt.lock().remove(&key);
        }
        Ok(())
    }

    /// Reads the object from the server. Do so before anything destructive that rests on an absence.
    ///
    /// A name that no object can have, as in a forged reference, gives `None`.
    ///
    /// # Errors
    /// If the request fails.
    pub async fn refresh(&self, key: &Key) -> kube::Result<Option<Arc<K>>> {
        let known = self.get(key);
        let request = if K::metadata_api() {
            self.collection(key)?
                .get_metadata(&key.name, &GetParams::default())
        } else {
            self.collection(key)?.get(&key.name, &GetParams::default())
        };
        if matches!(request, Err(kube::core::request::Error::Validation(_))) {
            return Ok(None);
        }
        self.send(request, known.as_deref(), Secrecy::Open).await
    }

    /// Edits exactly this version of the object, sending only the difference, if there is one.
    ///
    /// Lists are sent whole, so don't edit a list that is trimmed. Returns `None` if the object is
    /// gone.
    ///
    /// # Errors
    /// If the request fails. It is a conflict if the object changed meanwhile.
    pub async fn patch(&self, object: &K, edit: impl FnOnce(&mut K)) -> kube::Result<Option<Arc<K>>>
    where
        K: Serialize,
    {
        let mut edited = object.clone();
        edit(&mut edited);
        let (before, after) = (request::to_json(object)?, request::to_json(&edited)?);
        let secrecy = Secrecy::of(&before).max(Secrecy::of(&after));
        let Some(patch) = request::merge_patch(&before, after) else {
            return Ok(Some(Arc::new(edited)));
        };
        // Or every patch that waits for the server would hold two more copies of its object.
        drop((edited, before));
        self.check_scope(&Key::of(object))?;
        let request = request::guarded_patch(&self.shared.kind, object, None, patch);
        self.send(request, Some(object), secrecy).await
    }

    /// Like [`patch`](Self::patch), but after a conflict it reads the object and edits it again.
    ///
    /// Returns `None` if the object is gone, even if another has taken its name.
    ///
    /// # Errors
    /// If a request fails, or after eight conflicts.
    pub async fn update(&self, object: &K, edit: impl Fn(&mut K)) -> kube::Result<Option<Arc<K>>>
    where
        K: Serialize,
    {
        let mut result = self.patch(object, &edit).await;
        for _ in 0..8 {
            if !result.as_ref().is_err_and(ErrorExt::is_conflict) {
                break;
            }
            let live = self.refresh(&Key::of(object)).await?;
            result = match live.filter(|live| live.meta().uid == object.meta().uid) {
                Some(live) => self.patch(&live, &edit).await,
                None => Ok(None),
            };
        }
        result
    }

    /// Deletes exactly this version of the object. One that is gone already is no error.
    ///
    /// # Errors
    /// If the request fails. It is a conflict if the object changed meanwhile.
    pub async fn delete(&self, object: &K, propagation: PropagationPolicy) -> kube::Result<()> {
        let (key, meta) = (Key::of(object), object.meta());
        let params = DeleteParams {
            propagation_policy: Some(propagation),
            preconditions: Some(Preconditions {
                uid: meta.uid.clone(),
                resource_version: meta.resource_version.clone(),
            }),
            ..DeleteParams::default()
        };
        let request = self.collection(&key)?.delete(&key.name, &params);
        let secrecy = match &*K::kind(&self.shared.kind) {
            "Secret" => Secrecy::Secret,
            _ => Secrecy::Open,
        };
        let returned = match request::exchange(&self.client, request, secrecy).await {
            Ok(body) if request::decode::<Value>(&body)?["kind"] == "Status" => None,
            Ok(body) => Some(request::decode::<K>(&body)?),
            Err(error) if error.is_not_found() => None,
            Err(error) => return Err(error),
        };
        match returned.filter(|returned| returned.meta().deletion_timestamp.is_some()) {
            Some(lingering) => drop(self.record(lingering)),
            None => self.record_gone(object),
        }
        Ok(())
    }

    async fn send(
        &self,
        request: request::Built,
        known: Option<&K>,
        secrecy: Secrecy,
    ) -> kube::Result<Option<Arc<K>>> {
        match request::send(&self.client, request, secrecy).await {
            Ok(object) => Ok(Some(self.record(object))),
            Err(error) if error.is_not_found() => {
                if let Some(known) = known {
                    self.record_gone(known);
                }
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn collection(&self, key: &Key) -> kube::Result<Request> {
        self.check_scope(key)?;
        Ok(request::collection::<K>(
            &self.shared.kind,
            key.namespace.as_deref(),
        ))
    }

    /// No watch would report on an object outside the namespaces, so it would seem not to exist.
    fn check_scope(&self, key: &Key) -> kube::Result<()> {
        let (watched, namespace) = (
            self.namespaces(),
            key.namespace.as_deref().unwrap_or_default(),
        );
        if watched.contains(namespace) {
            return Ok(());
        }
        let message =
            format!("namespace {namespace} isn't watched: the controller is confined to {watched}");
        Err(kube::Error::Api(
            Status::failure(&message, "Forbidden")
                .with_code(403)
                .boxed(),
        ))
    }
}
