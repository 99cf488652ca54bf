//! Whether a step's object is ready, and whether it stays so.

use k8s_openapi::{
    api::{
        apps::v1::{DaemonSet, StatefulSet},
        core::v1::{PersistentVolumeClaim, Pod},
    },
    jiff::SignedDuration,
};
use kube::{ResourceExt, api::DynamicObject, core::SelectorExt};
use serde::Deserialize;
use serde_json::json;
use windlass_api::steps::{ObjectState, StepStatus};
use windlass_health::{
    Basis, Options, Reason, Status, explain_pods, name::is_built_in_group, readiness, stuck_pod,
};

use super::{context::Context, job::creation_fault, silence::is_silent};
use crate::{
    action::Actor,
    criterion::Criteria,
    failure::{Class, Failure},
    meter::MAX_COST,
    observed::Decided,
    outcome::Verdict,
    target::Target,
    wanted::WantedObject,
    workload::{selector_of, workload_key},
};

/// Long enough for a pod to restart. Until it has passed, nothing is written.
const GRACE: SignedDuration = SignedDuration::from_secs(30);

pub(super) const GUESS: &str = "a guess, since no rule knows this kind; readyWhen overrules it";

/// An object to judge.
pub(super) struct Examinee<'a> {
    /// Its key in the memory.
    pub(super) id: &'a str,
    pub(super) criteria: &'a Criteria,
    pub(super) is_secret: bool,
    pub(super) target: &'a Target,
    pub(super) object: &'a DynamicObject,
    /// Otherwise `object` has only the metadata, which still tells when it changes.
    pub(super) is_whole: bool,
}

pub(super) struct Judged {
    verdict: Verdict,
    is_guess: bool,
}

impl From<Verdict> for Judged {
    fn from(verdict: Verdict) -> Self {
        Self {
            verdict,
            is_guess: false,
        }
    }
}

impl<'a> Examinee<'a> {
    /// For an object as the watch of its kind has it.
    pub(super) fn of(
        wanted: &'a WantedObject,
        target: &'a Target,
        object: &'a DynamicObject,
    ) -> Self {
        Self {
            id: &wanted.id,
            criteria: &wanted.criteria,
            is_secret: wanted.has_secret,
            is_whole: target.is_cached_whole(),
            target,
            object,
        }
    }
}

pub(super) fn judge(cx: &mut Context<'_>, examinee: &Examinee<'_>) -> Decided<Judged> {
    match by_criteria(cx, examinee)? {
        Some(verdict) => Ok(verdict.into()),
        None if examinee.target.is_cached_whole() => by_kind(cx, examinee.target, examinee.object),
        None => Ok(Verdict::Done.into()),
    }
}

/// What `readyWhen` and `failedWhen` say, if anything. Each version of an object is judged once.
pub(super) fn by_criteria(
    cx: &mut Context<'_>,
    examinee: &Examinee<'_>,
) -> Decided<Option<Verdict>> {
    let &Examinee {
        id,
        criteria,
        mut object,
        ..
    } = examinee;
    match cx.memory.judged.get(id) {
        _ if criteria.is_empty() => return Ok(None),
        Some((version, verdict)) if *version == object.resource_version() => {
            return Ok(verdict.clone());
        }
        _ if cx.notes.cost > MAX_COST => return Ok(Some(cx.store_first("it is yet to be judged"))),
        _ => {}
    }
    let live;
    if !examinee.is_whole {
        live = cx.observed.live(examinee.target, Actor::Account)?;
        let Some(live) = &live else {
            return Ok(Some(Verdict::Waiting("it is gone".into())));
        };
        object = live;
    }
    let verdict = criteria.judge(object, examinee.is_secret, &mut cx.notes.cost);
    let judged = (object.resource_version(), verdict.clone());
    cx.memory.judged.insert(id.into(), judged);
    Ok(verdict)
}

/// The step's state, given its object's readiness. Later steps don't wait again for one that
/// has been ready: `objectReason` then says why it is degraded, and is empty while it isn't.
pub(super) fn conclude(
    cx: &mut Context<'_>,
    id: &str,
    name: &str,
    judged: Result<Judged, Failure>,
    has_been_ready: bool,
    status: &mut StepStatus,
) -> Result<(ObjectState, Verdict), Failure> {
    let Judged { verdict, is_guess } = match judged {
        Err(failure) if has_been_ready => failure.verdict().into(),
        judged => judged?,
    };
    if verdict == Verdict::Done || !has_been_ready {
        cx.memory.unready_since.remove(id);
        status.object_reason.clear();
        status.guessed = is_guess && verdict == Verdict::Done;
        return Ok((verdict.object_state(), verdict.about(name)));
    }
    let since = *cx.memory.unready_since.entry(id.into()).or_insert(cx.now);
    // The clock starts again after a restart, but what was degraded stays so.
    if !status.object_reason.is_empty() || cx.is_past(since + GRACE) {
        status.object_reason = format!("{name}: {}", verdict.text());
    }
    Ok((ObjectState::Complete, Verdict::Done))
}

/// Writes the object's state into the status, and returns what it means for the step.
pub(super) fn record(
    status: &mut StepStatus,
    judged: Result<(ObjectState, Verdict), Failure>,
) -> Verdict {
    let (state, verdict) = match judged {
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

fn by_kind(cx: &mut Context<'_>, target: &Target, object: &DynamicObject) -> Decided<Judged> {
    let (group, kind) = (&target.served.resource.group, &target.served.resource.kind);
    // An object of a built-in kind has a status from the start, if it ever gets one.
    let is_custom = !is_built_in_group(group) || object.data.get("status").is_none();
    let options = Options::strict(cx.now)
        .kind(group, kind)
        .status_subresource(is_custom && target.served.has_status)
        .waits_for_first_consumer(waits_for_first_consumer(cx, target, object)?);
    let judged = readiness(object, &options)
        .map_err(|error| Failure::new(Class::Refused, error.to_string()))?;
    if let Some(look_again) = judged.look_again {
        cx.is_past(look_again);
    }
    let is_guess = judged.basis != Basis::KnownRule;
    let lacks_status = is_guess && matches!(judged.reason, Reason::NoStatus);
    if judged.is_current() || (lacks_status && is_silent(cx, &target.served)?) {
        return Ok(Judged {
            verdict: Verdict::Done,
            is_guess,
        });
    }
    let why = match explain(cx, target, object)? {
        Some(cause) => format!("{}; {cause}", judged.reason),
        None if is_guess => format!("{} ({GUESS})", judged.reason),
        None => judged.reason.to_string(),
    };
    let verdict = match judged.status {
        Status::Failed => Verdict::Failed(why),
        _ => Verdict::Waiting(why),
    };
    Ok(Judged { verdict, is_guess })
}

/// Whether the object is a claim whose class binds it only once a pod uses it.
fn waits_for_first_consumer(
    cx: &Context<'_>,
    target: &Target,
    object: &DynamicObject,
) -> Decided<bool> {
    let name = object.data["spec"]["storageClassName"].as_str();
    let Some(name) = name.filter(|name| !name.is_empty() && target.is::<PersistentVolumeClaim>())
    else {
        return Ok(false);
    };
    // A confined executor can't read the class, and waiting for such a claim would never end.
    if !cx.namespaces.is_all() {
        return Ok(true);
    }
    match cx.observed.storage_class(name)? {
        Some(class) => Ok(class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer")),
        None if object.data["status"]["phase"] == "Bound" => Ok(false),
        None => {
            let why = format!("{target}: storage class {name} doesn't exist");
            Err(Failure::new(Class::Transient, why).into())
        }
    }
}

/// What is wrong with a workload's pods.
fn explain(cx: &Context<'_>, target: &Target, object: &DynamicObject) -> Decided<Option<String>> {
    let is_workload = target.served.resource.group == "apps";
    let Some(selector) = selector_of(&object.data["spec"]).filter(|_| is_workload) else {
        return Ok(None);
    };
    let all = cx.observed.pods(workload_key(&target.key))?;
    let pods =
        || (all.iter().map(|pod| &**pod)).filter(|pod: &&Pod| selector.matches(pod.labels()));
    let set = target
        .is::<StatefulSet>()
        .then(|| StatefulSet::deserialize(json!(object)).ok());
    let stuck = set.flatten().and_then(|set| stuck_pod(&set, pods()));
    let fault = || explain_pods(pods()).filter(|why| why.problem.is_fault());
    match (stuck.map(|stuck| stuck.to_string())).or_else(|| fault().map(|why| why.to_string())) {
        // The other workloads say in a condition why they can't create pods.
        None if target.is::<StatefulSet>() || target.is::<DaemonSet>() => Ok(creation_fault(
            cx,
            &target.key,
            object.metadata.uid.as_deref(),
            pods(),
        )?),
        cause => Ok(cause),
    }
}
