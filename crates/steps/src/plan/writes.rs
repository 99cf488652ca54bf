//! Lists what the steps are yet to write, and tells which refusals an earlier write can cure.

use windlass_api::steps::{JobState, Progress, StepState, StepStatus};
use windlass_health::name::is_built_in_group;
use windlass_manifests::Tier;

use super::{
    context::{Context, Planned, each},
    job_template, locate, tasklet,
};
use crate::{
    content::{Content, Pods},
    failure::{Cause, Class, Failure},
    job_status,
    observed::catch,
    reference::name_of,
    run::Purpose,
    target::{Object, Target},
    wanted::{Subject, Timing, WantedJob, WantedObject, WantedSet, WantedStage, WantedStep},
};

pub(super) struct Write<'a> {
    pub(super) step: &'a WantedStep<'a>,
    pub(super) what: What<'a>,
}

pub(super) enum What<'a> {
    Object(ObjectWrite<'a>),
    /// The Job of a `jobTemplate`.
    Job(&'a WantedJob<'a>),
    /// An object of a step of a Task's Tasklet.
    Nested(Box<Content>),
    /// A set whose manifests can't be read.
    Unreadable(&'a WantedSet, &'a Failure),
    /// A `waitFor` writes nothing, but anything may happen during it.
    Wait,
}

pub(super) struct ObjectWrite<'a> {
    pub(super) wanted: &'a WantedObject,
    pub(super) target: Result<Target, Failure>,
    /// As the watch has it.
    pub(super) cached: Option<Object>,
    /// That of the object that was last applied.
    pub(super) known_uid: Option<String>,
    /// Otherwise it has its manifest already, and only drift could differ.
    pub(super) is_due: bool,
}

/// Everything in the order of the steps, with the objects that aren't due.
pub(super) fn list<'a>(
    cx: &Context<'_>,
    stages: &'a [WantedStage<'a>],
    progress: &Progress,
) -> Planned<Vec<Write<'a>>> {
    let steps = stages.iter().flat_map(|stage| {
        stage
            .steps
            .iter()
            .zip(progress.stages.get(stage.name).into_iter().flatten())
    });
    let steps: Vec<_> = steps
        .filter(|(step, _)| step.timing != Timing::Dormant)
        .collect();
    let mut unseen: Vec<_> = steps.iter().flat_map(|(step, _)| step.objects()).collect();
    each(&mut unseen, |object| {
        catch(locate::wanted(cx, object)).map(drop)
    })?;

    let mut writes = Vec::new();
    for (step, status) in steps {
        let mut all = Vec::new();
        for wanted in step.objects() {
            all.push(What::Object(of_object(cx, wanted, step, status)?));
        }
        let has_new_secret = all
            .iter()
            .filter_map(What::object)
            .any(|own| own.is_due && own.wanted.has_secret && own.cached.is_some());
        match &step.subject {
            Subject::Set(set) => {
                all.extend(set.failure.as_ref().map(|why| What::Unreadable(set, why)));
            }
            Subject::Awaited(_) if status.state != StepState::Complete => all.push(What::Wait),
            Subject::Object(own) if own.purpose == Purpose::Tasklet => {
                let is_due = all.pop().is_some_and(|own| own.is_due());
                if is_due && writes.iter().any(|own: &Write<'_>| own.what.is_due()) {
                    all.extend(
                        tasklet::objects(cx)
                            .into_iter()
                            .map(|own| What::Nested(own.into())),
                    );
                }
            }
            _ => {}
        }
        let job = step
            .job
            .as_ref()
            .filter(|job| has_new_secret || job_template::is_due(job, status));
        all.extend(job.map(What::Job));
        writes.extend(all.into_iter().map(|what| Write { step, what }));
    }
    Ok(writes)
}

fn of_object<'a>(
    cx: &Context<'_>,
    wanted: &'a WantedObject,
    step: &WantedStep<'_>,
    status: &StepStatus,
) -> Planned<ObjectWrite<'a>> {
    let target = catch(locate::wanted(cx, wanted))?;
    let cached = target
        .as_ref()
        .ok()
        .and_then(|own| cx.observed.of(own)?.at_first.clone());
    let is_due = if wanted.is_job() {
        let run =
            job_status::of_object(status).filter(|run| run.job_spec_hash == wanted.public_hash);
        run.is_none_or(|run| run.job_state == JobState::NotCreated)
            && !cx.run.already_run.contains(&wanted.public_hash)
    } else {
        !cached
            .as_ref()
            .is_some_and(|own| cx.owns(own) && cx.has_content(own, wanted))
    };
    let own = step
        .set()
        .map_or(Some(status), |_| cx.memory.members.get(&wanted.id));
    let known_uid = own.and_then(|own| own.object_ref.as_ref()?.uid.clone());
    Ok(ObjectWrite {
        wanted,
        target,
        cached,
        known_uid,
        is_due,
    })
}

impl ObjectWrite<'_> {
    /// Such as `Deployment shop/web`.
    pub(super) fn name(&self) -> String {
        (self.target.as_ref()).map_or_else(|_| name_of(&self.wanted.intent()), Target::to_string)
    }
}

impl<'a> What<'a> {
    pub(super) fn object(&self) -> Option<&ObjectWrite<'a>> {
        match self {
            Self::Object(object) => Some(object),
            _ => None,
        }
    }

    pub(super) fn is_due(&self) -> bool {
        self.object().is_none_or(|own| own.is_due)
    }

    pub(super) fn is_job(&self) -> bool {
        matches!(self, Self::Job(_)) || self.object().is_some_and(|own| own.wanted.is_job())
    }

    /// Whether it runs a Job, or may change something that exists.
    pub(super) fn has_risk(&self) -> bool {
        let may_exist = |own: &ObjectWrite<'_>| {
            own.cached.is_some() || own.wanted.policy.adopt || own.wanted.purpose == Purpose::Shared
        };
        self.is_job() || self.object().is_some_and(may_exist)
    }

    pub(super) fn weight(&self) -> usize {
        self.object().map_or(0, |own| own.wanted.weight())
    }

    /// Whether this, once it is done, may make the server accept what it now refuses.
    fn may_cure(&self, refused: &Self, failure: &Failure) -> bool {
        let object = self.object().map(|own| own.wanted);
        let is = |test: &dyn Fn(&WantedObject) -> bool| object.is_some_and(test);
        let is_custom = is(&|own| !is_built_in_group(&own.gvk.group));
        let pods = match self {
            Self::Job(job) => Pods::of(job.template.spec.get("template")),
            _ => object.map_or(Pods::None, |own| own.pods),
        };
        if matches!(self, Self::Wait) {
            return failure.class != Class::Invalid && failure.cause != Cause::Foreign;
        }
        if let Self::Unreadable(set, _) = refused {
            let is_source =
                |own: &WantedObject| set.sources.iter().any(|source| source.key == own.key());
            return is_custom || pods == Pods::WithAccount || is(&is_source);
        }
        match (failure.class, failure.cause) {
            (_, Cause::Foreign) => false,
            (_, Cause::Forbidden) => {
                is_custom
                    || is(&|own| {
                        own.tier <= Tier::Rules || own.gvk.group == "rbac.authorization.k8s.io"
                    })
            }
            (_, Cause::Schema) => {
                let group = refused.object().map_or("", |own| &own.wanted.gvk.group);
                let defines = |own: &WantedObject| {
                    own.name
                        .split_once('.')
                        .is_some_and(|(_, own)| own == group)
                };
                pods == Pods::WithAccount
                    || is(&|own| own.tier == Tier::Interceptors || defines(own))
            }
            (Class::Refused, Cause::Fields) if failure.may_be_freed() => {
                is(&|own| own.is("", "Service"))
            }
            // Only a mutating webhook changes what a built-in kind's validation sees.
            (Class::Invalid, _) => is(&|own| {
                own.is(
                    "admissionregistration.k8s.io",
                    "MutatingWebhookConfiguration",
                )
            }),
            // A policy or a webhook may look at any object.
            _ => object.is_some() && !self.is_job(),
        }
    }
}

/// Whether the write at `index`, which got `failure` from a dry run, may succeed in its turn.
pub(super) fn is_curable(writes: &[Write<'_>], index: usize, failure: &Failure) -> bool {
    let refused = &writes[index];
    if failure.class == Class::Transient {
        // No CRD can have a group without a dot, so such a kind is misspelt.
        let is_misspelt = |own: &ObjectWrite<'_>| !own.wanted.gvk.group.contains('.');
        return !(failure.cause == Cause::Unserved
            && refused.what.object().is_some_and(is_misspelt));
    }
    // The objects of one set are tried until all are applied, so each may come first.
    let is_beside =
        |other: &&Write<'_>| std::ptr::eq(other.step, refused.step) && !other.what.is_job();
    let mut earlier = writes[..index]
        .iter()
        .chain(writes[index + 1..].iter().take_while(is_beside));
    earlier.any(|other| other.what.is_due() && other.what.may_cure(&refused.what, failure))
}
