//! Tells whether an owner was deleted with `--cascade=orphan`, even if nobody saw it happen.
//!
//! The garbage collector takes the finalizer `orphan` off at once, but first it takes the owner
//! reference off every dependent. So each owner has one dependent, its witness: an empty
//! ControllerRevision, which nothing else acts on and which the role `edit` can't change.

use k8s_openapi::{
    api::apps::v1::ControllerRevision,
    apimachinery::pkg::{apis::meta::v1::OwnerReference, runtime::RawExtension},
};
use kube::{
    ResourceExt,
    api::{ObjectMeta, PropagationPolicy},
};
use serde_json::json;
use windlass_api::{child_name, fingerprint};
use windlass_runtime::{ErrorExt, Key};

use super::Pass;
use crate::{
    Verdict,
    executor::OnDemand,
    failure::{Class, Failure},
};

impl Pass<'_> {
    /// The name has no UID in it, so a witness that is restored from a backup is used again.
    fn witness_key(&self) -> Key {
        let (owner, client) = (&self.run.owner, self.shared.connection.client());
        let group = &self.run.owner_resource.group;
        let id = fingerprint(json!([group, owner.kind, owner.name]));
        Key::namespaced(
            owner
                .namespace
                .as_deref()
                .unwrap_or(client.default_namespace()),
            child_name(&owner.name, &id[..10]),
        )
    }

    fn depends_on_owner(&self, witness: &ControllerRevision) -> bool {
        let mut references = witness.owner_references().iter();
        references.any(|reference| reference.uid == self.run.owner.uid)
    }

    /// Steps wait for the witness while an error may pass. A refusal only gives a warning.
    pub(super) async fn ensure_witness(&self) -> Verdict {
        let Some(witnesses) = &self.shared.witnesses else {
            return Verdict::Done;
        };
        match self
            .paced("witness", "", self.make_witness(witnesses))
            .await
        {
            Ok(()) => Verdict::Done,
            Err(failure) if failure.class == Class::Transient => failure.verdict(),
            Err(failure) => {
                let warning = format!("--cascade=orphan can go unnoticed: {}", failure.message);
                self.notes.lock().warnings.push(warning);
                Verdict::Done
            }
        }
    }

    async fn make_witness(&self, witnesses: &OnDemand<ControllerRevision>) -> Result<(), Failure> {
        let (key, owner) = (self.witness_key(), &self.run.owner);
        let witnesses = (witnesses.filled(&self.shared.kinds).await)
            .map_err(|failure| Failure::new(Class::Refused, failure.message))?;
        let adopt = |witness: &mut ControllerRevision| {
            self.shared.marks.stamp(&mut witness.metadata, owner);
            witness.metadata.owner_references = Some(vec![OwnerReference {
                api_version: owner.api_version.clone(),
                kind: owner.kind.clone(),
                name: owner.name.clone(),
                uid: owner.uid.clone(),
                controller: Some(true),
                block_owner_deletion: None,
            }]);
        };
        let existing = if let Some(cached) = witnesses.get(&key) {
            cached
        } else {
            let mut new = ControllerRevision {
                metadata: ObjectMeta {
                    name: Some(key.name.clone()),
                    ..ObjectMeta::default()
                },
                data: Some(RawExtension(json!({}))),
                ..ControllerRevision::default()
            };
            adopt(&mut new);
            match witnesses.create(&key, &new).await {
                Err(error) if error.is_conflict() => witnesses.refresh(&key).await?.ok_or(error)?,
                created => created?,
            }
        };
        if self.is_marked(&*existing) && !self.depends_on_owner(&existing) {
            // The owner may be deleted without our cache showing it. Then this is the evidence.
            self.confirm_owner().await?;
        }
        Ok(witnesses.patch(&existing, adopt).await.map(drop)?)
    }

    /// Whether the deleted owner's objects are to stay. It asks the server, since a cache may lag.
    pub(crate) async fn is_orphaning(&self) -> kube::Result<bool> {
        let Some(witnesses) = self
            .shared
            .witnesses
            .as_ref()
            .filter(|_| !self.run.is_orphaning)
        else {
            return Ok(self.run.is_orphaning);
        };
        match witnesses.unfilled().refresh(&self.witness_key()).await {
            // A controller without the right has never made one.
            Err(error) if error.is_refusal() => Ok(false),
            read => Ok(read?.is_some_and(|witness| {
                self.is_marked(&*witness) && !self.depends_on_owner(&witness)
            })),
        }
    }

    /// Deletes the witness, which the garbage collector no longer would. `is_stored` says that the
    /// stored progress lists no object any more, so that nothing rests on the witness.
    pub(super) async fn dismiss_witness(&self, is_stored: bool) -> Verdict {
        let Some(witnesses) = &self.shared.witnesses else {
            return Verdict::Done;
        };
        if !is_stored {
            return self.store_first("leaving the objects in place");
        }
        let delete = async {
            let witnesses = witnesses.unfilled();
            let witness = witnesses.refresh(&self.witness_key()).await?;
            if let Some(witness) = witness.filter(|witness| self.owns(&**witness)) {
                witnesses
                    .delete(&witness, PropagationPolicy::Background)
                    .await?;
            }
            Ok(())
        };
        match self.paced("dismiss the witness", "", delete).await {
            Err(failure) if failure.class == Class::Transient => failure.verdict(),
            _ => Verdict::Done,
        }
    }
}
