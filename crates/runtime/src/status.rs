use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::{Client, Resource, api::GetParams, core::object::HasStatus};
use serde::Serialize;
use serde_json::json;
use windlass_conditions::{EventType, StandardStatus, Summary};

use crate::{
    Cache, Cacheable, ErrorExt, Events,
    request::{self, Secrecy},
};

/// How often [`StatusWriter::update`] reads again and retries before it reports the conflict.
const CONFLICT_RETRIES: usize = 4;

/// Writes the status of objects of one kind.
///
/// You edit the status in a closure. Only the difference is sent, and only to the very version of
/// the object that the closure saw. So nothing is sent when nothing changed, other writers' fields
/// and conditions survive, and a newer object of the same name is never written to.
///
/// The error of a refused write names the fields at fault, and quotes no value: the server may echo
/// the whole object, and with it a Secret that is inline.
///
/// ```
/// use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
/// use windlass_conditions::{Update, set};
/// use windlass_runtime::StatusWriter;
///
/// #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize)]
/// #[kube(group = "example.com", version = "v1", kind = "App", status = "AppStatus", schema = "disabled")]
/// struct AppSpec {}
///
/// #[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
/// struct AppStatus {
///     conditions: Vec<Condition>,
/// }
///
/// async fn mark_ready(writer: &StatusWriter<App>, app: &App) -> kube::Result<()> {
///     let ready = Update::ready(true, "Serving").observed_generation(app.metadata.generation);
///     let edit = |status: &mut AppStatus| {
///         set(&mut status.conditions, ready.clone(), Timestamp::now());
///     };
///     writer.update(app, edit).await.map(drop)
/// }
/// ```
pub struct StatusWriter<K: Resource> {
    client: Client,
    cache: Option<Cache<K>>,
}

/// What a status write did.
#[derive(Debug)]
#[non_exhaustive]
pub enum Written<K> {
    /// The status was right already, so nothing was written.
    Unchanged,
    /// The status was written. This is the object as it now is.
    Updated(Arc<K>),
    /// The object is deleted. Another may have its name.
    Gone,
}

impl<K> StatusWriter<K>
where
    K: Cacheable<DynamicType = ()> + HasStatus,
    K::Status: Clone + Default + Serialize,
{
    /// A writer that uses this client.
    pub fn new(client: Client) -> Self {
        Self {
            client,
            cache: None,
        }
    }

    /// A writer whose writes show in `cache` at once.
    pub fn for_cache(cache: &Cache<K>) -> Self {
        Self {
            client: cache.client().clone(),
            cache: Some(cache.clone()),
        }
    }

    /// Edits the status. If the object changed meanwhile, reads it and runs `edit` on that instead.
    ///
    /// # Errors
    /// If a request fails, or the object keeps changing.
    pub async fn update(
        &self,
        object: &K,
        edit: impl Fn(&mut K::Status),
    ) -> kube::Result<Written<K>> {
        let mut result = self.compare_and_swap(object, &edit).await;
        for _ in 0..CONFLICT_RETRIES {
            if !result.as_ref().is_err_and(ErrorExt::is_conflict) {
                break;
            }
            let Some(live) = self.read_again(object).await? else {
                return Ok(self.gone(object));
            };
            result = self.compare_and_swap(&live, &edit).await;
        }
        result
    }

    /// Edits the status of exactly this version of the object.
    ///
    /// Use it when the status records a decision, which must not be applied to a newer object.
    ///
    /// # Errors
    /// If the request fails. It is a conflict if the object changed, or a namesake replaced it.
    pub async fn compare_and_swap(
        &self,
        object: &K,
        edit: impl FnOnce(&mut K::Status),
    ) -> kube::Result<Written<K>> {
        let before = object.status().cloned();
        let mut after = before.clone().unwrap_or_default();
        edit(&mut after);
        let Some(change) = request::difference(&before, &Some(after))? else {
            return Ok(Written::Unchanged);
        };
        let request =
            request::guarded_patch(&(), object, Some("status"), json!({ "status": change }));
        match request::send::<K>(&self.client, request, Secrecy::Secret).await {
            Ok(updated) => Ok(Written::Updated(match &self.cache {
                Some(cache) => cache.record(updated),
                None => Arc::new(updated),
            })),
            // A kind without the status subresource answers 404 too, and that must not pass silently.
            Err(error) if error.is_not_found() => match self.read_again(object).await? {
                Some(_) => Err(error),
                None => Ok(self.gone(object)),
            },
            Err(error) => Err(error),
        }
    }

    /// Like [`compare_and_swap`](Self::compare_and_swap), and after `edit` it writes `summary` and
    /// `observedGeneration`. Once that is stored, it records the Event that the change deserves.
    ///
    /// # Errors
    /// As `compare_and_swap`. No Event is recorded then.
    pub async fn report(
        &self,
        object: &K,
        summary: &Summary,
        events: &Events,
        edit: impl FnOnce(&mut K::Status),
    ) -> kube::Result<Written<K>>
    where
        K::Status: StandardStatus,
    {
        let (generation, mut event) = (object.meta().generation, None);
        let writing = self.compare_and_swap(object, |status| {
            event = summary.event_after(status.conditions_mut(), generation);
            edit(status);
            summary.write_status(status, generation, Timestamp::now());
        });
        let written = writing.await?;
        if let (Written::Updated(_), Some(event)) = (&written, event) {
            match event {
                EventType::Normal => events.normal(object, &summary.reason, &summary.message),
                EventType::Warning => events.warning(object, &summary.reason, &summary.message),
            }
        }
        Ok(written)
    }

    async fn read_again(&self, object: &K) -> kube::Result<Option<K>> {
        let meta = object.meta();
        let request = request::collection::<K>(&(), meta.namespace.as_deref()).get(
            meta.name.as_deref().unwrap_or_default(),
            &GetParams::default(),
        );
        match request::send::<K>(&self.client, request, Secrecy::Secret).await {
            Ok(live) => Ok((live.meta().uid == meta.uid).then_some(live)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn gone(&self, object: &K) -> Written<K> {
        if let Some(cache) = &self.cache {
            cache.record_gone(object);
        }
        Written::Gone
    }
}

impl<K: Resource> Clone for StatusWriter<K> {
    fn clone(&self) -> Self {
        Self {
            client: self.client.clone(),
            cache: self.cache.clone(),
        }
    }
}
