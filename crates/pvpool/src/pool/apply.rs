use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{ResourceExt, api::PropagationPolicy};
use windlass_api::pvpool::Pool;
use windlass_health::meta;
use windlass_runtime::{Key, Written, run_all};

use super::{
    plan::{PoolAction, PoolPlan},
    restore,
};
use crate::{
    error::Error,
    inventory::Inventory,
    lineage, marks,
    refusal::Request,
    replica::{self, Init, PoolReplica},
    source, template,
};

/// The most requests that one pool has under way.
const CONCURRENCY: usize = 32;

/// The most creations, or markings, in one apply, so that a large pool reports progress and notices a change.
const MAX_CREATIONS: usize = 255;

impl PoolPlan {
    /// Writes the status, then carries out the actions.
    ///
    /// Creations go out in batches of 1, 2, 4 and so on, so that what is refused is refused once.
    /// A large pool takes several plans to fill. A pool or a spare that lacks the annotations for a
    /// restore from backup gets them too.
    ///
    /// # Errors
    /// With one of the requests that failed. The others were still made.
    pub async fn apply(&self, inventory: &Inventory) -> Result<(), Error> {
        if let [action @ (PoolAction::AddFinalizer | PoolAction::RemoveFinalizer)] = &*self.actions
        {
            return self.carry_out(action, inventory).await;
        }
        // First, because it records the backoff; and only on this version, because that rules out
        // acting on a spec that has changed since.
        let written = inventory.write_status(
            &inventory.pools,
            &self.pool,
            &self.report.summary,
            self.status(),
        );
        let pool = match written.await? {
            Written::Gone => return Ok(()),
            Written::Updated(updated) => updated,
            _ => self.pool.clone(),
        };
        let adopts = |action: &PoolAction| matches!(action, PoolAction::AdoptSpare(_));
        if self.actions.iter().any(adopts) && !lineage::is_alive(&*pool, &inventory.pools).await? {
            return Ok(());
        }

        let (mut creations, others): (Vec<_>, Vec<_>) =
            self.actions.iter().partition(|action| action.is_creation());
        creations.truncate(MAX_CREATIONS);
        let growing = async {
            let (mut rest, mut size) = (&creations[..], 1);
            while !rest.is_empty() {
                let (batch, later) = rest.split_at(rest.len().min(size));
                self.carry_out_all(batch, inventory).await?;
                (rest, size) = (later, size * 2);
            }
            Ok(())
        };
        let (created, others) = futures::join!(growing, self.carry_out_all(&others, inventory));
        created.and(others)?;
        self.mark_for_restore(&pool, inventory).await
    }

    async fn mark_for_restore(&self, pool: &Pool, inventory: &Inventory) -> Result<(), Error> {
        if !lineage::has_one(pool) && !meta::is_terminating(pool) {
            inventory.pools.patch(pool, restore::mark_pool).await?;
        }
        // Another action may have changed the spare, and then leads to another plan.
        if self.actions.iter().all(PoolAction::is_creation) {
            let writes = self.unmarked.iter().take(MAX_CREATIONS).map(|spare| {
                (inventory.claims).patch(spare, |spare| restore::mark_spare(spare, pool))
            });
            run_all(CONCURRENCY, writes.collect()).await?;
        }
        Ok(())
    }

    async fn carry_out_all(
        &self,
        actions: &[&PoolAction],
        inventory: &Inventory,
    ) -> Result<(), Error> {
        let requests = actions
            .iter()
            .map(|action| self.carry_out(action, inventory));
        run_all(CONCURRENCY, requests.collect()).await
    }

    async fn carry_out(&self, action: &PoolAction, inventory: &Inventory) -> Result<(), Error> {
        let Inventory {
            pools,
            claims,
            jobs,
            ..
        } = inventory;
        let stamp = |claim: &mut PersistentVolumeClaim| {
            claim
                .annotations_mut()
                .entry(marks::REVISION.into())
                .or_insert_with(|| template::revision(&self.pool));
            restore::mark_spare(claim, &self.pool);
        };
        match action {
            PoolAction::AddFinalizer => {
                pools
                    .patch(&self.pool, |pool| {
                        meta::set_finalizer(pool, Pool::FINALIZER, true);
                        restore::mark_pool(pool);
                    })
                    .await?;
            }
            PoolAction::RemoveFinalizer => {
                pools
                    .patch(&self.pool, |pool| {
                        meta::set_finalizer(pool, Pool::FINALIZER, false);
                    })
                    .await?;
            }
            PoolAction::CreateSpare {
                name,
                made_for,
                node,
            } => {
                let attempt = (self.report.backoff.as_ref()).map_or(0, |backoff| backoff.failures);
                let mut spare = template::spare(&self.pool, name, attempt);
                template::steer(&mut spare, made_for.as_deref(), node.as_deref());
                self.create(&spare, inventory).await?;
            }
            PoolAction::Reschedule { claim, spare } => reschedule(claim, spare, inventory).await?,
            PoolAction::StartJob(spare) => {
                if still_awaits_its_job(spare, inventory).await? {
                    self.start_job(spare, inventory).await?;
                }
            }
            PoolAction::RecordResult(spare, result) => {
                let record = |spare: &mut PersistentVolumeClaim| {
                    replica::record_result(spare, result);
                    restore::mark_spare(spare, &self.pool);
                };
                claims.patch(spare, record).await?;
            }
            PoolAction::ReleaseJob(job) => {
                windlass_jobs::release(jobs, job, marks::JOB_FINALIZER).await?;
            }
            PoolAction::RemoveJob(job) => {
                windlass_jobs::remove(jobs, job, marks::JOB_FINALIZER).await?;
            }
            PoolAction::MarkAvailable(spare) => {
                let offer = |spare: &mut PersistentVolumeClaim| {
                    marks::set(spare, marks::PHASE, marks::AVAILABLE);
                    stamp(spare);
                    if self.pool.spec.max_age_seconds.is_some() {
                        marks::set(spare, marks::AVAILABLE_SINCE, self.report.now.to_string());
                    }
                };
                claims.patch(spare, offer).await?;
            }
            PoolAction::Stamp(spare) => drop(claims.patch(spare, stamp).await?),
            PoolAction::MarkStranded(spare) => {
                let now = self.report.now.to_string();
                claims
                    .patch(spare, |spare| marks::set(spare, marks::STRANDED_SINCE, now))
                    .await?;
            }
            PoolAction::UnmarkStranded(spare) => {
                claims
                    .patch(spare, |spare| marks::remove(spare, marks::STRANDED_SINCE))
                    .await?;
            }
            PoolAction::AdoptSpare(spare) => {
                let adopt = |spare: &mut _| lineage::adopt(spare, &*self.pool);
                claims.patch(spare, adopt).await?;
            }
            PoolAction::DeleteSpare(spare) => {
                claims.delete(spare, PropagationPolicy::Background).await?;
            }
        }
        Ok(())
    }

    async fn create(
        &self,
        spare: &PersistentVolumeClaim,
        inventory: &Inventory,
    ) -> Result<(), Error> {
        let created = inventory.claims.create(&Key::of(spare), spare).await;
        let created =
            created.map_err(|error| self.failed(Request::CreateClaim, &spare.name_any(), error))?;
        if self.pool.spec.init_job.is_some() {
            self.start_job(&created, inventory).await?;
        }
        Ok(())
    }

    async fn start_job(
        &self,
        spare: &PersistentVolumeClaim,
        inventory: &Inventory,
    ) -> Result<(), Error> {
        let job = template::job(&self.pool, spare, &self.default_init_image);
        let created = job.start(&inventory.jobs).await;
        created
            .map(drop)
            .map_err(|error| self.failed(Request::CreateJob, &spare.name_any(), error))
    }

    fn failed(&self, request: Request, name: &str, error: kube::Error) -> Error {
        let mut error = request.failed(error);
        // Each attempt has a new name, which would make the same refusal a new status.
        if let Error::Refused { refusal, .. } = &mut error {
            refusal.message = refusal
                .message
                .replace(name, &format!("{}-*", self.pool.name_any()));
        }
        error
    }
}

async fn reschedule(
    claim: &PersistentVolumeClaim,
    spare: &str,
    inventory: &Inventory,
) -> kube::Result<()> {
    let edit = |claim: &mut PersistentVolumeClaim| {
        source::reschedule(claim);
        marks::set(claim, marks::RESCHEDULED_AFTER, spare);
    };
    inventory.claims.patch(claim, edit).await?;
    if let Some(events) = &inventory.events {
        let node = source::selected_node(claim).unwrap_or_default();
        let message = format!(
            "spare {spare} couldn't be filled for node {node}; the scheduler is asked to choose again"
        );
        events.warning(claim, "Rescheduled", &message);
    }
    Ok(())
}

/// Another operator may have run and removed the Job since our view of the spare, and a second run
/// would write to a volume that is on offer.
async fn still_awaits_its_job(
    spare: &PersistentVolumeClaim,
    inventory: &Inventory,
) -> kube::Result<bool> {
    let live = inventory.claims.refresh(&Key::of(spare)).await?;
    Ok(live.is_some_and(|live| {
        live.metadata.uid == spare.metadata.uid
            && !meta::is_terminating(&*live)
            && PoolReplica::new(live).init() == Init::NotStarted
    }))
}
