//! Makes a step's object match its manifest, without touching anyone else's.

use std::sync::Arc;

use kube::{
    Client, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::json;
use windlass_api::steps::{ObjectState, StepStatus};
use windlass_runtime::{ErrorExt, Key, apply_request};

use super::{Pass, desired::contains, target::Target};
use crate::{
    Verdict,
    failure::{self, Class, Failure},
    kinds::{fields_hash, has_rivals},
    managers,
    run::Purpose,
    wanted::{WantedObject, WantedStep},
    wire::Effect,
};

/// How often a conflict leads to a fresh read before it is left to the backoff.
const ROUNDS: usize = 3;

pub(super) enum Applied {
    Yes(Arc<DynamicObject>),
    NotYet(Verdict),
}

impl Pass<'_> {
    pub(super) async fn ensure_object(
        &self,
        step: &WantedStep<'_>,
        wanted: &WantedObject,
        status: &mut StepStatus,
    ) -> Verdict {
        let (state, verdict) = match self.apply_and_judge(step, wanted, status).await {
            Ok(judged) => judged,
            Err(failure) if failure.class == Class::Transient => {
                (ObjectState::Retry, failure.verdict())
            }
            Err(failure) => (ObjectState::Failed, failure.verdict()),
        };
        // The reason of an object that stays complete is about its health.
        if (status.object_state, state) != (ObjectState::Complete, ObjectState::Complete) {
            status.object_reason = verdict.text().into();
        }
        status.object_state = state;
        verdict
    }

    async fn apply_and_judge(
        &self,
        step: &WantedStep<'_>,
        wanted: &WantedObject,
        status: &mut StepStatus,
    ) -> Result<(ObjectState, Verdict), Failure> {
        let target = self
            .paced(&format!("{}: kind", step.id), "", self.find(wanted))
            .await?;
        let reference = status.object_ref.get_or_insert_with(|| wanted.intent());
        reference.namespace.clone_from(&target.key.namespace);

        let (cached, known_uid) = (target.cached(), reference.uid.clone());
        if wanted.is("batch", "Job") {
            return Box::pin(self.run_job_object(step, wanted, &target, status)).await;
        }
        if status.awaits_restore && cached.is_none() {
            let why = format!("waiting for {target} to be restored too; a retry creates it anew");
            return Ok((ObjectState::NotCreated, Verdict::Waiting(why)));
        }
        status.awaits_restore = false;

        let is_unchanged = (cached.as_ref()).is_some_and(|cached| self.has_content(cached, wanted));
        let object = if let Some(object) = cached
            .clone()
            .filter(|cached| self.is_in_sync(cached, wanted, status))
        {
            object
        } else {
            if status.object_spec_hash == wanted.public_hash
                && !status.object_fields_hash.is_empty()
            {
                self.limit_restores(step, &target)?;
            }
            // What was invalid may be fine once the object is deleted or replaced.
            let circumstance = cached
                .as_ref()
                .and_then(|cached| cached.uid())
                .unwrap_or_default();
            let apply = Box::pin(self.apply(&target, wanted, cached, status));
            match self.paced(&step.id, &circumstance, apply).await? {
                Applied::Yes(object) => {
                    self.memory.lock().count_apply(&step.id);
                    object
                }
                Applied::NotYet(verdict) => return Ok((ObjectState::NotCreated, verdict)),
            }
        };
        let mut reference = wanted.intent();
        (reference.namespace, reference.uid) = (target.key.namespace.clone(), object.uid());
        (status.object_ref, status.recreating) = (Some(reference), None);
        status.object_spec_hash.clone_from(&wanted.public_hash);
        status.object_secret_hash.clone_from(&wanted.secret_hash);
        status.object_fields_hash = fields_hash(&*object).unwrap_or_default().into();

        // This very object has been ready, so later steps don't wait for it again. One that was
        // created again hasn't, even if the write that said so was lost.
        if status.object_state == ObjectState::Complete && is_unchanged && object.uid() == known_uid
        {
            self.follow_health(step, wanted, &target, &object, status)
                .await;
            return Ok((ObjectState::Complete, Verdict::Done));
        }
        self.memory.lock().unready_since.remove(&step.id);
        let verdict = self.judge(step, wanted, &target, &object).await?;
        if verdict == Verdict::Done {
            status.object_reason.clear();
        }
        Ok((verdict.object_state(), verdict.about(&target.to_string())))
    }

    /// Two controllers that undo each other would otherwise do so as fast as the server lets them.
    fn limit_restores(&self, step: &WantedStep<'_>, target: &Target) -> Result<(), Failure> {
        let Some(pause) = self.memory.lock().pause_after_applies(&step.id) else {
            return Ok(());
        };
        self.recheck(Some(pause));
        let why = format!(
            "something else keeps changing or deleting {target}; leave its fields to it with ignoreFields"
        );
        Err(Failure::new(Class::Refused, why))
    }

    async fn find(&self, wanted: &WantedObject) -> Result<Target, Failure> {
        let unknown = || {
            format!(
                "the cluster doesn't serve the kind {} in {}",
                wanted.gvk.kind,
                wanted.gvk.api_version()
            )
        };
        let served = self
            .shared
            .kinds
            .discover(&wanted.gvk)
            .await?
            .ok_or_else(|| Failure::new(Class::Transient, unknown()))?;
        if !served.is_watchable {
            let why = format!(
                "the kind {} can't be watched, so no step can manage it",
                wanted.gvk.kind
            );
            return Err(Failure::new(Class::Invalid, why));
        }
        self.target(
            served,
            Key {
                namespace: wanted.namespace.clone(),
                name: wanted.name.clone(),
            },
        )
        .await
    }

    pub(super) fn has_content(&self, object: &DynamicObject, wanted: &WantedObject) -> bool {
        object
            .annotations()
            .get(&self.shared.marks.content_annotation)
            == Some(&wanted.content_hash)
    }

    fn is_in_sync(
        &self,
        cached: &DynamicObject,
        wanted: &WantedObject,
        status: &StepStatus,
    ) -> bool {
        cached.metadata.deletion_timestamp.is_none()
            && self.is_marked(cached)
            && self.has_content(cached, wanted)
            && fields_hash(cached) == Some(&status.object_fields_hash)
    }

    pub(super) async fn apply(
        &self,
        target: &Target,
        wanted: &WantedObject,
        cached: Option<Arc<DynamicObject>>,
        status: &mut StepStatus,
    ) -> Result<Applied, Failure> {
        let has_own_rights = wanted.purpose == Purpose::Delegate && self.is_own_delegate(target);
        let client = if has_own_rights {
            self.shared.connection.client()
        } else {
            self.account()?
        };
        let failed = |error: kube::Error| Failure::of(&error, wanted.has_secret);
        // A status can be forged, so it vouches for nothing that is done with our own rights.
        let known_uid = status
            .object_ref
            .as_ref()
            .and_then(|reference| reference.uid.clone())
            .filter(|_| !has_own_rights);

        // Our cache may only speak of what is ours. Anything else the account must be allowed to read.
        let is_enough = |cached: &Arc<DynamicObject>| {
            self.owns(&**cached)
                && !has_rivals(&**cached)
                && (wanted.ignored.is_empty() || target.is_cached_whole())
        };
        let mut live = match cached {
            Some(cached) if is_enough(&cached) => Some(cached),
            // A new object is created unseen, in one request. The precondition makes that safe.
            None if known_uid.is_none() => None,
            _ => target.read(client.clone()).await.map_err(failed)?,
        };
        for _ in 0..ROUNDS {
            if let Some(live) = &live
                && let Some(pause) =
                    self.check_existing(target, wanted, live, known_uid.as_deref())?
            {
                return Ok(pause);
            }
            // No fingerprint of the Job shows a Secret's change, so the Job is marked as due first.
            if !status.job_spec_hash.is_empty()
                && self.is_secret_changed(wanted, live.as_deref(), status)
            {
                status.job_spec_hash.clear();
                return Ok(Applied::NotYet(
                    self.store_first("recording that the Job is due"),
                ));
            }
            if live.is_none()
                && status.recreating.is_some()
                && let Some(waiting) = self.clear_disowned_pods(target, wanted).await?
            {
                return Ok(Applied::NotYet(waiting));
            }
            match self
                .send(target, wanted, live.clone(), status, &client)
                .await
            {
                Ok(applied) => {
                    if wanted.gvk.kind == "CustomResourceDefinition" {
                        self.shared.kinds.rediscover();
                    }
                    return Ok(Applied::Yes(target.record(applied)));
                }
                Err(error) if error.is_conflict() || is_uid_mismatch(&error) => {
                    live = target.read(client.clone()).await.map_err(failed)?;
                }
                Err(error) if live.is_some() && failure::is_about_fields(&error) => {
                    let recreate = self.recreate(target, wanted, client, failed(error), status);
                    return Box::pin(recreate).await.map(Applied::NotYet);
                }
                Err(error) => {
                    if error.is_not_found() {
                        self.shared.kinds.rediscover();
                    }
                    return Err(failed(error));
                }
            }
        }
        Err(Failure::new(
            Class::Transient,
            format!("{target} keeps changing"),
        ))
    }

    /// The apply, and the writes that must come before it. Each holds only for the version before.
    async fn send(
        &self,
        target: &Target,
        wanted: &WantedObject,
        mut live: Option<Arc<DynamicObject>>,
        status: &StepStatus,
        client: &Client,
    ) -> kube::Result<DynamicObject> {
        let (marks, name) = (&self.shared.marks, &target.key.name);
        if let (None, Some(carried)) = (&live, &status.recreating) {
            live = Some(
                self.create(target, wanted, carried, client.clone(), Effect::Real)
                    .await?,
            );
        }
        if let Some(shared) = &live
            && let Some(entries) = managers::without_rival_claims(&shared.metadata, marks)
        {
            let metadata =
                json!({ "resourceVersion": shared.resource_version(), "managedFields": entries });
            let (api, patch) = (
                target.api(client.clone()),
                Patch::Merge(json!({ "metadata": metadata })),
            );
            live = Some(Arc::new(
                api.patch(name, &PatchParams::default(), &patch).await?,
            ));
        }
        let manifest = self.manifest(target, wanted, live.as_deref());
        let request = apply_request(&target.collection(), name, &marks.field_manager, &manifest)?;
        client.request(request).await
    }

    /// Whether the step has a Secret whose values aren't those that were last applied.
    fn is_secret_changed(
        &self,
        wanted: &WantedObject,
        live: Option<&DynamicObject>,
        status: &StepStatus,
    ) -> bool {
        let content = &self.shared.marks.content_annotation;
        match live {
            _ if !wanted.has_secret => false,
            _ if !wanted.secret_hash.is_empty() && !status.object_secret_hash.is_empty() => {
                wanted.secret_hash != status.object_secret_hash
            }
            Some(live) => {
                live.annotations().contains_key(content) && !self.has_content(live, wanted)
            }
            // With nothing to compare, a new generation counts as a change.
            None => status.object_state == ObjectState::Created,
        }
    }

    /// Says why an existing object isn't to be applied to now, if there is a reason.
    fn check_existing(
        &self,
        target: &Target,
        wanted: &WantedObject,
        live: &DynamicObject,
        known_uid: Option<&str>,
    ) -> Result<Option<Applied>, Failure> {
        if live.metadata.deletion_timestamp.is_some() {
            let why = format!("{target} is being deleted, and is created again once it is gone");
            // Only the end of an object that names us wakes us.
            let is_watched = target.cached().is_some_and(|cached| self.owns(&*cached));
            return if is_watched {
                Ok(Some(Applied::NotYet(Verdict::Waiting(why))))
            } else {
                Err(Failure::new(Class::Transient, why))
            };
        }
        self.check_ownership(target, wanted, live, known_uid)?;

        // Someone took over an ignored field, as they may. That is no reason to write.
        if !wanted.ignored.is_empty()
            && self.has_content(live, wanted)
            && target
                .cached()
                .is_some_and(|cached| fields_hash(&*cached).is_some())
            && contains(
                &json!(live),
                &json!(self.manifest(target, wanted, Some(live))),
            )
        {
            return Ok(target.cached().map(Applied::Yes));
        }
        Ok(None)
    }
}

/// The answer to an apply with the UID of an object that is gone or replaced.
fn is_uid_mismatch(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else {
        return false;
    };
    status
        .details
        .iter()
        .flat_map(|details| &details.causes)
        .any(|cause| cause.field == "metadata.uid")
}
