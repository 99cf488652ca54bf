//! Whether a step's object is ready, and whether it stays so.

use k8s_openapi::{
    api::{
        apps::v1::StatefulSet,
        core::v1::{PersistentVolumeClaim, Pod},
    },
    jiff::SignedDuration,
};
use kube::{ResourceExt, api::DynamicObject, core::SelectorExt};
use serde::Deserialize;
use serde_json::json;
use windlass_api::steps::StepStatus;
use windlass_health::{Options, Status, explain_pods, readiness, stuck_pod};

use super::context::{Context, Planned};
use crate::{
    action::Actor,
    failure::{Class, Failure},
    memory::Work,
    observed::Decided,
    outcome::Verdict,
    target::Target,
    wanted::{WantedObject, WantedStep},
    workload::{selector_of, workload_key},
};

/// Long enough for a pod to restart. Until it has passed, nothing is written.
const GRACE: SignedDuration = SignedDuration::from_secs(30);

pub(super) fn judge(
    cx: &mut Context<'_>,
    step: &WantedStep<'_>,
    wanted: &WantedObject,
    target: &Target,
    object: &DynamicObject,
) -> Planned<Result<Verdict, Failure>> {
    cx.paced(Work::Judge, &step.id, |cx| {
        match (&wanted.ready_when, target.is_cached_whole()) {
            (None, false) => Ok(Verdict::Done),
            (None, true) => by_kind(cx, target, object),
            (Some(criterion), true) => Ok(criterion.judge(object, wanted.has_secret)),
            // The watch has only the metadata, which still tells when the object changes.
            (Some(criterion), false) => {
                if let Some((version, verdict)) = cx.memory.judged.get(&step.id)
                    && *version == object.resource_version()
                {
                    return Ok(verdict.clone());
                }
                let Some(live) = cx.observed.live(target, Actor::Account)? else {
                    return Ok(Verdict::Waiting("it is gone".into()));
                };
                let verdict = criterion.judge(&live, wanted.has_secret);
                let judged = (live.resource_version(), verdict.clone());
                cx.memory.judged.insert(step.id.clone(), judged);
                Ok(verdict)
            }
        }
    })
}

/// For an object that has been ready. Keeps `objectReason` saying why it is degraded, and empty
/// while it isn't. Later steps don't wait for it again.
pub(super) fn follow_health(
    cx: &mut Context<'_>,
    step: &WantedStep<'_>,
    target: &Target,
    verdict: &Verdict,
    status: &mut StepStatus,
) {
    if *verdict == Verdict::Done {
        cx.memory.unready_since.remove(&step.id);
        status.object_reason.clear();
        return;
    }
    let since = *cx
        .memory
        .unready_since
        .entry(step.id.clone())
        .or_insert(cx.now);
    // The clock starts again after a restart, but what was degraded stays so.
    if status.object_reason.is_empty() && !cx.is_past(since + GRACE) {
        return;
    }
    status.object_reason = format!("{target}: {}", verdict.text());
    let why = format!("{}: {}", step.id, status.object_reason);
    if step.may_fail {
        cx.notes.warnings.push(why);
    } else {
        cx.notes.degraded.get_or_insert(why);
    }
}

fn by_kind(cx: &mut Context<'_>, target: &Target, object: &DynamicObject) -> Decided<Verdict> {
    let (group, kind) = (&target.served.resource.group, &target.served.resource.kind);
    // Discovery doesn't tell custom kinds from built-in ones, but those always have a status.
    let is_custom =
        (group.contains('.') && !group.ends_with(".k8s.io")) || object.data.get("status").is_none();
    let options = Options::strict(cx.now)
        .kind(group, kind)
        .status_subresource(is_custom && target.served.has_status)
        .waits_for_first_consumer(waits_for_first_consumer(cx, target, object)?);
    let judged = readiness(object, &options)
        .map_err(|error| Failure::new(Class::Refused, error.to_string()))?;
    if let Some(look_again) = judged.look_again {
        cx.is_past(look_again);
    }
    if judged.is_current() {
        return Ok(Verdict::Done);
    }
    let why = match explain(cx, target, object)? {
        Some(cause) => format!("{}; {cause}", judged.reason),
        None => judged.reason.to_string(),
    };
    Ok(match judged.status {
        Status::Failed => Verdict::Failed(why),
        _ => Verdict::Waiting(why),
    })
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
    Ok((stuck.map(|stuck| stuck.to_string())).or_else(|| fault().map(|why| why.to_string())))
}
