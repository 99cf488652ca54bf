//! Makes a step's object match its manifest, without touching anyone else's.

use std::sync::Arc;

use kube::{
    Client, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::json;
use windlass_api::steps::{ObjectState, StepStatus};
use windlass_runtime::{ErrorExt, Key};

use super::{Pass, desired::contains, target::Target};
use crate::{
    Verdict,
    failure::{self, Class, Failure},
    kinds::fields_hash,
    run::Purpose,
    wanted::{WantedObject, WantedStep},
};

/// How often a conflict leads to a fresh read before it is left to the backoff.
const ROUNDS: usize = 3;

enum Applied {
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
        (status.object_state, status.object_reason) = (state, verdict.text().into());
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
        let object = match cached
            .clone()
            .filter(|cached| self.is_in_sync(cached, wanted, status))
        {
            // Readiness is a gate that was passed, and not a health check. A restored object
            // hasn't passed it, even if the write that said so was lost.
            Some(object)
                if status.object_state == ObjectState::Complete && object.uid() == known_uid =>
            {
                return Ok((ObjectState::Complete, Verdict::Done));
            }
            Some(object) => object,
            None => {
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
                match self
                    .paced(
                        &step.id,
                        &circumstance,
                        self.apply(&target, wanted, cached, status),
                    )
                    .await?
                {
                    Applied::Yes(object) => {
                        self.memory.lock().count_apply(&step.id);
                        object
                    }
                    Applied::NotYet(verdict) => return Ok((ObjectState::NotCreated, verdict)),
                }
            }
        };
        let mut reference = wanted.intent();
        (reference.namespace, reference.uid) = (target.key.namespace.clone(), object.uid());
        status.object_ref = Some(reference);
        status.object_spec_hash.clone_from(&wanted.public_hash);
        status.object_fields_hash = fields_hash(&*object).into();

        let verdict = self
            .judge(step, wanted, &target, &object)
            .await?
            .about(&target.to_string());
        Ok(match verdict {
            Verdict::Done => (ObjectState::Complete, verdict),
            Verdict::Waiting(_) => (ObjectState::Created, verdict),
            Verdict::Failed(_) => (ObjectState::Failed, verdict),
        })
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

    fn has_content(&self, object: &DynamicObject, wanted: &WantedObject) -> bool {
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
            && self.owns(cached)
            && self.has_content(cached, wanted)
            && fields_hash(cached) == status.object_fields_hash
    }

    async fn apply(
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
            self.owns(&**cached) && (wanted.ignored.is_empty() || target.is_cached_whole())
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
                    self.check_existing(target, wanted, live, known_uid.as_deref(), status)?
            {
                return Ok(pause);
            }
            let manifest = self.manifest(target, wanted, live.as_deref());
            let params = PatchParams::apply(&self.shared.marks.field_manager)
                .force()
                .validation_strict();
            match (
                target
                    .api(client.clone())
                    .patch(&target.key.name, &params, &Patch::Apply(&manifest))
                    .await,
                &live,
            ) {
                (Ok(applied), _) => {
                    if wanted.gvk.kind == "CustomResourceDefinition" {
                        self.shared.kinds.rediscover();
                    }
                    return Ok(Applied::Yes(target.record(applied)));
                }
                (Err(error), _) if error.is_conflict() || is_uid_mismatch(&error) => {
                    live = target.read(client.clone()).await.map_err(failed)?;
                }
                (Err(error), Some(live)) if failure::is_only_immutable(&error) => {
                    return self
                        .recreate(target, wanted, live, client, failed(error))
                        .await;
                }
                (Err(error), _) => {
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

    /// Says why an existing object isn't to be applied to now, if there is a reason.
    fn check_existing(
        &self,
        target: &Target,
        wanted: &WantedObject,
        live: &DynamicObject,
        known_uid: Option<&str>,
        status: &mut StepStatus,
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

        let is_current = self.has_content(live, wanted);
        // No fingerprint in the status shows a Secret's change, so the Job is marked as due first.
        let is_changed = !is_current
            && live
                .annotations()
                .contains_key(&self.shared.marks.content_annotation);
        if wanted.has_secret && is_changed && !status.job_spec_hash.is_empty() {
            status.job_spec_hash.clear();
            return Ok(Some(Applied::NotYet(
                self.store_first("recording that the Job is due"),
            )));
        }
        // Someone took over an ignored field, as they may. That is no reason to write.
        if is_current
            && !wanted.ignored.is_empty()
            && contains(
                &json!(live),
                &json!(self.manifest(target, wanted, Some(live))),
            )
        {
            return Ok(target.cached().map(Applied::Yes));
        }
        Ok(None)
    }

    async fn recreate(
        &self,
        target: &Target,
        wanted: &WantedObject,
        live: &DynamicObject,
        client: Client,
        refusal: Failure,
    ) -> Result<Applied, Failure> {
        let remedy = match (wanted.policy.keep, wanted.policy.recreate) {
            (false, true) => {
                target.delete(client, live).await?;
                return Ok(Applied::NotYet(self.store_first(&format!(
                    "{target} is recreated, since an immutable field changed"
                ))));
            }
            (true, _) => "it is kept, so it is never recreated",
            (false, false) => "with recreate: true it is deleted and created again",
        };
        Err(Failure::new(
            refusal.class,
            format!("{remedy}: {}", refusal.message),
        ))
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
