//! The annotation from which an owner resumes after a restore from backup. No I/O.
//!
//! A restored owner has a new UID and no status. The annotation names the UIDs that its objects may
//! still bear, and holds the part of the progress that can't be observed again.

use std::io::{Read, Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass_api::steps::{JobState, Progress, StepState, StepStatus};

use crate::{
    inventory::{self, PARTLY_APPLIED},
    job_status,
    marks::{Marks, Owner},
    reference::{self, has_state},
    run::Run,
};

/// Far more than the largest status, which etcd limits to 1.5 MiB.
const MAX_UNPACKED_BYTES: u64 = 4 << 20;

/// Objects are marked with the new UID soon after a restore, so older ones soon stop mattering.
const MAX_FORMER_UIDS: usize = 8;

/// The annotation's JSON. It is a stored format.
#[derive(Serialize, Deserialize)]
struct Annotation {
    #[serde(flatten)]
    owner: Owner,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former: Vec<String>,
    /// A [`Progress`] as JSON, gzipped and in base64. All annotations together may have 256 KiB.
    progress: String,
}

/// An owner, and who it was before any restores.
pub(crate) struct Lineage {
    owner: Owner,
    /// From the newest.
    former: Vec<String>,
    packed: Option<String>,
}

impl Lineage {
    /// An annotation that names another resource was copied from there, and counts for nothing.
    pub(crate) fn new(owner: Owner, annotation: Option<&String>) -> Self {
        let annotation = annotation
            .and_then(|text| serde_json::from_str::<Annotation>(text).ok())
            .filter(|annotation| annotation.owner.is_namesake_of(&owner));
        let (mut former, mut packed) = (Vec::new(), None);
        if let Some(annotation) = annotation {
            let uids = std::iter::once(annotation.owner.uid).chain(annotation.former);
            former.extend(uids.filter(|uid| *uid != owner.uid).take(MAX_FORMER_UIDS));
            packed = Some(annotation.progress);
        }
        Self {
            owner,
            former,
            packed,
        }
    }

    pub(crate) fn of(run: &Run<'_>, marks: &Marks) -> Self {
        let annotation = run.owner_annotations.0.get(&marks.resume_annotation);
        Self::new(run.owner.clone(), annotation)
    }

    /// Whether an object that names this owner is ours. A former UID counts only under our own
    /// name, so a forged one can't be that of any resource that exists.
    pub(crate) fn includes(&self, owner: &Owner) -> bool {
        owner.uid == self.owner.uid
            || (self.former.contains(&owner.uid) && owner.is_namesake_of(&self.owner))
    }

    /// The progress to resume from, if the owner is restored and has stored none since.
    pub(crate) fn resume(
        &self,
        run: &Run<'_>,
        stored: &Progress,
    ) -> std::io::Result<Option<Progress>> {
        let is_restored = !self.former.is_empty() && *stored == Progress::default();
        let Some(packed) = self.packed.as_ref().filter(|_| is_restored) else {
            return Ok(None);
        };
        let mut progress = essence(run, &unpack(packed)?);
        progress.record.attempt = run.first_attempt();
        progress.record.resumed = run.first_attempt();
        Ok(Some(progress))
    }

    /// The annotation for this progress, unless the owner has it already.
    pub(crate) fn annotation(
        &self,
        run: &Run<'_>,
        marks: &Marks,
        progress: &Progress,
    ) -> Option<String> {
        // That of a restored owner must stay until it has been resumed from.
        if *progress == Progress::default() {
            return None;
        }
        let mut essence = essence(run, progress);
        if let Some(tasklet) = stage_about_to_apply(run, progress) {
            let statuses = essence.stages.get_mut(tasklet).into_iter().flatten();
            statuses.for_each(|status| status.awaits_restore = true);
        }
        let unchanged = |packed: &&String| unpack(packed).is_ok_and(|known| known == essence);
        let packed = self.packed.as_ref().filter(unchanged).cloned();
        let annotation = json!(Annotation {
            owner: self.owner.clone(),
            former: self.former.clone(),
            progress: packed.or_else(|| pack(&essence).ok())?,
        });
        Some(annotation.to_string())
            .filter(|text| run.owner_annotations.0.get(&marks.resume_annotation) != Some(text))
    }
}

/// The stage of a Task's Tasklet, if no step comes before it. The Tasklet may then be applied at any
/// moment, so it counts as applied, as a Job that has a name counts as started.
fn stage_about_to_apply<'a>(run: &'a Run<'_>, progress: &Progress) -> Option<&'a str> {
    let stage = run.tasklet_stage()?.name.as_str();
    let is_next = progress.stages.keys().eq([stage])
        && (progress.stages[stage].iter()).all(|own| own.state == StepState::NotExecuted);
    is_next.then_some(stage)
}

fn pack(progress: &Progress) -> std::io::Result<String> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&serde_json::to_vec(progress)?)?;
    Ok(STANDARD.encode(encoder.finish()?))
}

fn unpack(packed: &str) -> std::io::Result<Progress> {
    let zipped = STANDARD.decode(packed).map_err(std::io::Error::other)?;
    let mut json = Vec::new();
    GzDecoder::new(&zipped[..])
        .take(MAX_UNPACKED_BYTES)
        .read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

/// What still holds in a restored cluster. Each change of it is a write of the owner, so it has
/// nothing that an ordinary edit of an object changes.
fn essence(run: &Run<'_>, progress: &Progress) -> Progress {
    let mut essence = Progress::default();
    for (name, statuses) in &progress.stages {
        let steps = run.stages.iter().filter(|stage| stage.name == *name);
        let ignoring: Vec<_> = steps
            .flat_map(|stage| stage.steps.iter())
            .filter(|step| !step.ignore_fields.is_empty())
            .map(|step| &step.name)
            .collect();
        let statuses = statuses
            .iter()
            .map(|status| essence_of_step(status, ignoring.contains(&&status.name)));
        essence.stages.insert(name.clone(), statuses.collect());
    }
    let (record, retired) = (&mut essence.record, progress.record.retired.iter());
    record.retired = retired.map(|old| essence_of_step(old, false)).collect();
    record.kept.clone_from(&progress.record.kept);
    record.revision.clone_from(&progress.record.revision);
    record.job_count = progress.record.job_count;
    essence
}

fn essence_of_step(status: &StepStatus, ignores_fields: bool) -> StepStatus {
    let mut essence = essence_of_job(status);
    essence.name.clone_from(&status.name);
    essence.keep = status.keep;
    essence.object_ref.clone_from(&status.object_ref);
    essence
        .object_secret_hash
        .clone_from(&status.object_secret_hash);
    essence.recreating.clone_from(&status.recreating);
    if let Some(job) = job_status::of_object(status) {
        job_status::set_of_object(&mut essence, essence_of_job(&job));
        essence.object_spec_hash = job.job_spec_hash;
    } else if let Some(object) = &mut essence.object_ref {
        let (group, kind) = (reference::group(object), object.kind.as_deref());
        let has_state = has_state(
            group,
            kind.unwrap_or_default(),
            status.keep || ignores_fields,
        );
        let was_applied = object.uid.take().is_some() && status.recreating.is_none();
        essence.awaits_restore = status.awaits_restore || (was_applied && has_state);
    }
    essence.inventory.clone_from(&status.inventory);
    for group in essence
        .inventory
        .iter_mut()
        .filter(|own| !own.fields_hash.is_empty())
    {
        let sample = inventory::reference(group, "");
        group.fields_hash.clear();
        if has_state(
            reference::group(&sample),
            &group.kind,
            group.keep || ignores_fields,
        ) {
            (group.fields_hash, essence.awaits_restore) = (PARTLY_APPLIED.into(), true);
        }
    }
    essence
}

/// A Job that has a name may be started at any moment, so it counts as started.
fn essence_of_job(status: &StepStatus) -> StepStatus {
    let mut essence = StepStatus::default();
    let Some(mut job) = status.job_ref.clone() else {
        return essence;
    };
    if job_status::has_ended(status) || status.job_state == JobState::Complete {
        essence.job_state = status.job_state;
        essence.job_reason = match status.job_state {
            JobState::Failed => "the Job had failed before the backup was made".into(),
            _ => String::new(),
        };
    } else {
        (essence.job_state, job.uid) = (JobState::Created, None);
    }
    essence.job_ref = Some(job);
    essence.job_spec_hash.clone_from(&status.job_spec_hash);
    essence
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::{Value, from_value};

    use super::*;
    use crate::run::{Purpose, Stage};

    fn marks() -> Marks {
        Marks::new("example.com", "us")
    }

    fn run(name: &str, uid: &str, annotation: Option<&str>) -> Run<'static> {
        let annotations = annotation.map(|text| json!({ "example.com/resume": text }));
        let metadata =
            json!({ "namespace": "shop", "name": name, "uid": uid, "annotations": annotations });
        Run::new(&from_value::<ConfigMap>(json!({ "metadata": metadata })).unwrap())
    }

    fn annotation(run: &Run<'_>, progress: &Progress) -> Option<String> {
        Lineage::of(run, &marks()).annotation(run, &marks(), progress)
    }

    fn resumed(run: &Run<'_>) -> std::io::Result<Option<Progress>> {
        Lineage::of(run, &marks()).resume(run, &Progress::default())
    }

    fn progress(steps: &Value) -> Progress {
        from_value(json!({ "stages": { "main": steps } })).unwrap()
    }

    fn object(api_version: &str, kind: &str, uid: Option<&str>) -> Value {
        json!({ "objectRef": { "apiVersion": api_version, "kind": kind, "name": "o", "uid": uid } })
    }

    #[test]
    fn only_a_namesake_with_the_annotation_resumes_and_owns_the_objects() {
        let (first, before) = (run("app", "1", None), progress(&json!([{ "name": "a" }])));
        let backup = annotation(&first, &before);
        for (later, is_restored) in [
            (run("app", "2", backup.as_deref()), true),
            (run("app", "2", None), false),
            (run("copy", "2", backup.as_deref()), false),
        ] {
            let lineage = Lineage::of(&later, &marks());
            assert_eq!(lineage.includes(&first.owner), is_restored);
            assert_eq!(resumed(&later).unwrap().is_some(), is_restored);
            assert_eq!(lineage.resume(&later, &before).unwrap(), None);
        }
        assert_eq!(resumed(&run("app", "1", backup.as_deref())).unwrap(), None);

        let forged = backup.unwrap().replace("\"app\"", "\"thief\"");
        let thief = Lineage::of(&run("thief", "2", Some(&forged)), &marks());
        assert!(!thief.includes(&first.owner));
    }

    #[test]
    fn a_second_restore_still_knows_the_first_uid() {
        let (first, steps) = (run("app", "1", None), progress(&json!([{ "name": "a" }])));
        let second = run("app", "2", annotation(&first, &steps).as_deref());
        assert_eq!(annotation(&second, &Progress::default()), None);
        let third = run("app", "3", annotation(&second, &steps).as_deref());
        let lineage = Lineage::of(&third, &marks());
        assert!(lineage.includes(&first.owner) && lineage.includes(&second.owner));
    }

    #[test]
    fn jobs_keep_their_results_and_objects_with_state_are_waited_for() {
        let job = |state: &str, uid: Option<&str>| json!({ "jobState": state, "jobRef": { "name": "j", "uid": uid } });
        let before = progress(&json!([
            job("StepJobComplete", Some("j")),
            job("StepJobFailed", Some("j")),
            job("StepJobCreated", Some("j")),
            job("StepJobNotCreated", None),
            object("v1", "PersistentVolumeClaim", Some("o")),
            object("example.com/v1", "Database", Some("o")),
            object("v1", "PersistentVolumeClaim", None),
            object("apps/v1", "Deployment", Some("o")),
        ]));
        let backup = annotation(&run("app", "1", None), &before);
        let after = resumed(&run("app", "2", backup.as_deref()))
            .unwrap()
            .unwrap();
        let (jobs, objects) = after.stages["main"].split_at(4);
        let states = jobs
            .iter()
            .map(|job| (job.job_state, job_status::is_lost(job)));
        let lost = (JobState::Created, true);
        assert!(states.eq([
            (JobState::Complete, false),
            (JobState::Failed, false),
            lost,
            lost
        ]));
        let awaited = objects.iter().map(|object| object.awaits_restore);
        assert!(awaited.eq([true, true, false, false]));
    }

    #[test]
    fn a_tasklet_is_waited_for_as_soon_as_nothing_comes_before_it() {
        let task = |uid, annotation: Option<&str>| {
            let mut stage = Stage::new("main", Vec::new());
            stage.purpose = Purpose::Tasklet;
            run("app", uid, annotation).stage(stage)
        };
        let named = object("cluster.paralus.dev/v2", "Tasklet", None);
        let mut refused = named.clone();
        refused["state"] = "StepFailed".into();
        for (stages, is_awaited) in [
            (json!({ "main": [named] }), true),
            (json!({ "main": [refused] }), false),
            (json!({ "init": [{}], "main": [named] }), false),
        ] {
            let before = from_value(json!({ "stages": stages })).unwrap();
            let backup = annotation(&task("1", None), &before);
            let after = resumed(&task("2", backup.as_deref())).unwrap().unwrap();
            assert_eq!(
                after.stages["main"][0].awaits_restore, is_awaited,
                "{stages}"
            );
        }
    }

    #[test]
    fn an_edit_of_an_object_needs_no_new_annotation() {
        let mut step = object("apps/v1", "Deployment", None);
        let text = annotation(&run("app", "1", None), &progress(&json!([step])));
        step["objectRef"]["uid"] = "o".into();
        step["objectSpecHash"] = "edited".into();
        let annotated = run("app", "1", text.as_deref());
        assert_eq!(annotation(&annotated, &progress(&json!([step]))), None);
    }

    #[test]
    fn progress_that_is_damaged_or_unpacks_to_too_much_is_an_error() {
        let huge = progress(&json!([{ "name": "n".repeat(5 << 20) }]));
        for packed in ["not base64".into(), pack(&huge).unwrap()] {
            let mut text = json!(run("app", "1", None).owner);
            text["progress"] = packed.into();
            assert!(resumed(&run("app", "2", Some(&text.to_string()))).is_err());
        }
    }
}
