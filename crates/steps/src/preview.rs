//! Says what steps would do, or what is wrong with them, and changes nothing.

use std::sync::Arc;

use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::{ResourceExt, api::DynamicObject};
use serde::Deserialize;
use serde_json::json;
use windlass_api::steps::Progress;
use windlass_runtime::Connection;

use crate::{
    action::{Action, Answer, Verb},
    cached::note_fields,
    change::Change,
    cluster::{Cluster, Watches},
    compile::{Compiler, Sources},
    expression::Expressions,
    failure::{Class, Failure},
    marks::Marks,
    memory::Memory,
    observed::Observed,
    outcome::Verdict,
    perform::{Performer, perform_all},
    plan::{Goal, Plan, Planner, Settings},
    run::Run,
    size,
};

/// Checks a run's steps as an [`Executor`](crate::Executor) does, as far as that needs no cluster.
///
/// # Errors
/// With what is wrong, such as two steps on one object.
pub fn check(run: &Run<'_>, marks: &Marks) -> Result<(), String> {
    let mut compiler = Compiler {
        run,
        marks,
        revision: "",
        sources: &Sources::new(),
        expressions: &mut Expressions::default(),
    };
    compiler.stages(&run.stages)?;
    compiler.stages(run.pre_delete.as_slice())?;
    size::check(run.owner_bytes, run.steps(), 0)
}

/// What an [`Executor`](crate::Executor) would create, change, run and prune, from dry runs.
///
/// It starts no watch. `secrets` stand in for sources of `manifestsFrom` that have their names.
///
/// # Errors
/// With what is wrong, if the steps are invalid.
pub async fn preview(
    connection: &Connection,
    marks: &Marks,
    run: &Run<'_>,
    stored: &Progress,
    secrets: &[Secret],
) -> Result<Vec<Change>, String> {
    let settings = Settings {
        marks: marks.clone(),
        namespaces: connection.namespaces().clone(),
        witness_namespace: None,
    };
    let cluster = Cluster::new(connection.clone(), marks.clone(), None, None);
    let watches = Watches::default();
    let mut performer = Performer::new(&cluster, run, &watches);
    performer.keeps_dry_runs = true;
    let mut planner = Planner::new(&settings, run, stored, Goal::Preview, Timestamp::now());
    let (mut observed, mut memory) = (Observed::default(), Memory::default());
    loop {
        let actions = match planner.next(&observed, &mut memory) {
            Plan::Perform(actions) => actions,
            Plan::Finish(outcome) => {
                return match outcome.verdict {
                    Verdict::Done => Ok(outcome.changes),
                    Verdict::Waiting(why) | Verdict::Failed(why) => Err(why),
                };
            }
        };
        let perform = |action| read_only(&performer, action, secrets, marks);
        perform_all(actions, &mut observed, perform).await;
    }
}

/// Asks the server in place of a watch.
async fn read_only(
    performer: &Performer<'_>,
    action: Action,
    secrets: &[Secret],
    marks: &Marks,
) -> Answer {
    match action {
        Action::Look(target) => {
            let as_cached = |whole: Arc<DynamicObject>| {
                let mut object = Arc::unwrap_or_clone(whole);
                note_fields(&mut object.metadata, marks);
                object
                    .labels()
                    .contains_key(&marks.owner_label)
                    .then(|| object.into())
            };
            let object = performer.get(&target).await;
            Answer::Cached(target, object.map(|object| object.and_then(as_cached)))
        }
        Action::Peek(target) => Answer::Peeked(target, Ok(None)),
        Action::Load(name, allowed) => {
            let given =
                (secrets.iter()).find(|own| name.is_secret && own.name_any() == name.key.name);
            let Some(holder) = given.and_then(|own| DynamicObject::deserialize(json!(own)).ok())
            else {
                return performer.perform(Action::Load(name, allowed)).await;
            };
            let source = performer.parse(holder.into(), &name, allowed).await;
            Answer::Loaded(name, source)
        }
        Action::Send(request) if request.verb != Verb::Get && !request.verb.is_dry_run() => {
            let failure = Failure::new(Class::Invalid, "a preview writes nothing");
            Answer::Reply(request, Err(failure))
        }
        other => performer.perform(other).await,
    }
}
