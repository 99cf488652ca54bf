use windlass_api::{
    paralus::{Namespace, NamespaceStage, StageCondition, Task, TaskStage, Tasklet, TaskletStage},
    steps::{Step, StepRecord, StepState, StepStatus},
};
use windlass_conditions::{Phase, Role, Stage};
use windlass_manifests::Kind;
use windlass_runtime::Key;

use super::{
    snapshot::Snapshot,
    tree::{State, Tree},
};

pub(super) fn tasklet(tasklet: &Tasklet) -> Tree {
    let (spec, status) = (&tasklet.spec, tasklet.status.clone().unwrap_or_default());
    let stages = [
        (TaskletStage::Init, "init", &spec.init, &status.init),
        (
            TaskletStage::Install,
            "install",
            &spec.install,
            &status.install,
        ),
        (
            TaskletStage::PostInstall,
            "postInstall",
            &spec.post_install,
            &status.post_install,
        ),
        (
            TaskletStage::PreDelete,
            "preDelete",
            &spec.pre_delete,
            &status.pre_delete,
        ),
    ];
    staged(tasklet, stages, &status.conditions, status.record.as_ref())
}

pub(super) fn task(task: &Task, snapshot: &Snapshot) -> Tree {
    let (spec, status) = (&task.spec, task.status.clone().unwrap_or_default());
    let conditions = &status.conditions;
    let own_tasklet = status.tasklet_ref.as_ref().and_then(|reference| {
        let key = Key::namespaced(reference.namespace.as_ref()?, reference.name.as_ref()?);
        let found = snapshot.get(Kind::Tasklet, &key)?;
        (found.metadata.uid == reference.uid).then(|| Tree::decoded(found, self::tasklet))
    });
    let creation = || {
        stage(
            TaskStage::TaskletCreate,
            "tasklet",
            &[],
            &status.tasklet_create,
            conditions,
        )
    };
    Tree::resource(task)
        .with(stage(
            TaskStage::Init,
            "init",
            &spec.init,
            &status.init,
            conditions,
        ))
        .with(own_tasklet.or_else(creation))
        .with(stage(
            TaskStage::PreDelete,
            "preDelete",
            &spec.pre_delete,
            &status.pre_delete,
            conditions,
        ))
        .with(removal(status.record.as_ref()))
}

pub(super) fn namespace(namespace: &Namespace) -> Tree {
    let (spec, status) = (
        &namespace.spec,
        namespace.status.clone().unwrap_or_default(),
    );
    let stages = [
        (NamespaceStage::Init, "init", &spec.init, &status.init),
        (
            NamespaceStage::Create,
            "namespace",
            &Vec::new(),
            &status.namespace_create,
        ),
        (
            NamespaceStage::PostCreate,
            "postCreate",
            &spec.post_create,
            &status.post_create,
        ),
        (
            NamespaceStage::PreDelete,
            "preDelete",
            &spec.pre_delete,
            &status.pre_delete,
        ),
    ];
    staged(
        namespace,
        stages,
        &status.conditions,
        status.record.as_ref(),
    )
}

/// A resource with its stages, and what it is removing.
fn staged<S: Stage>(
    object: &(impl kube::Resource<DynamicType = ()> + serde::Serialize),
    stages: [(S, &str, &Vec<Step>, &Vec<StepStatus>); 4],
    conditions: &[StageCondition],
    record: Option<&StepRecord>,
) -> Tree {
    let stages =
        stages.map(|(id, name, steps, statuses)| stage(id, name, steps, statuses, conditions));
    Tree::resource(object)
        .with(stages.into_iter().flatten())
        .with(removal(record))
}

/// A stage that has steps. Those that the operator adds itself are only in the status.
fn stage(
    id: impl Stage,
    name: &str,
    steps: &[Step],
    statuses: &[StepStatus],
    conditions: &[StageCondition],
) -> Option<Tree> {
    let of_spec = |wanted: &Step| {
        let status = statuses.iter().find(|status| status.name == wanted.name);
        status.map_or_else(|| Tree::part("Step", &wanted.name, State::Pending), step)
    };
    let steps: Vec<_> = if steps.is_empty() {
        statuses.iter().map(step).collect()
    } else {
        steps.iter().map(of_spec).collect()
    };
    let state = match id.phase(conditions) {
        None | Some(Phase::Pending) => State::Pending,
        Some(Phase::InProgress | Phase::Configured) => State::InProgress,
        Some(Phase::Complete) => State::Complete,
        Some(Phase::Failed) => State::Failed,
    };
    let summary = if id.role() == Role::Teardown && state == State::Pending {
        "runs on deletion".into()
    } else {
        let complete = steps
            .iter()
            .filter(|step| step.state == State::Complete)
            .count();
        format!("{complete} of {} steps complete", steps.len())
    };
    (!steps.is_empty()).then(|| {
        Tree::part("Stage", name, state)
            .summary(summary)
            .with(steps)
    })
}

fn step(status: &StepStatus) -> Tree {
    let part = |state| Tree::part("Step", &status.name, state);
    match status.state {
        // The reason of a complete step's object says why it is no longer ready.
        StepState::Complete if !status.object_reason.is_empty() => {
            part(State::InProgress).message(&status.object_reason)
        }
        StepState::Complete if status.guessed => part(State::Complete).message(&status.reason),
        StepState::Complete => part(State::Complete),
        StepState::NotExecuted => part(State::Pending),
        StepState::Failed => part(State::Failed).message(&status.reason),
        _ => part(State::InProgress).message(&status.reason),
    }
}

/// What is being pruned or torn down, in the order in which it goes.
fn removal(record: Option<&StepRecord>) -> Option<Tree> {
    let retired = Some(&record?.retired).filter(|retired| !retired.is_empty())?;
    let steps = retired
        .iter()
        .rev()
        .map(|step| Tree::part("Step", &step.name, State::Terminating).message(&step.reason));
    let summary = format!("{} left", retired.len());
    Some(
        Tree::part("Stage", "removal", State::InProgress)
            .summary(summary)
            .with(steps),
    )
}
