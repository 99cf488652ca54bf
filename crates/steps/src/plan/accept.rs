//! Checks the steps, and matches the statuses to them.

use std::collections::HashSet;

use serde_json::json;
use windlass_api::steps::Progress;

use super::{
    context::{Context, Planned},
    remedy, sources, tasklet,
};
use crate::{
    align::{self, News},
    compile::{self, Compiler},
    run::{Run, Stage},
    size,
    wanted::{WantedStage, WantedStep},
};

/// Reads the stages' sources, and checks the steps. `revision` is the last that has succeeded.
pub(super) fn compile<'a>(
    cx: &mut Context<'_>,
    stages: &'a [Stage<'a>],
    revision: &str,
) -> Planned<Result<Vec<WantedStage<'a>>, String>> {
    let sources = sources::read(cx, stages, revision)?;
    let mut compiler = Compiler {
        run: cx.run,
        marks: cx.marks,
        revision,
        sources: &sources,
        expressions: &mut cx.memory.expressions,
    };
    Ok(compiler.stages(stages))
}

/// If the steps are invalid, it says why and leaves the progress as it is.
pub(super) fn accept<'a>(
    cx: &mut Context<'_>,
    run: &'a Run<'a>,
    progress: &mut Progress,
) -> Planned<Result<(Vec<WantedStage<'a>>, News), String>> {
    let revision = run.revision_done(&progress.record).to_owned();
    Ok(compile(cx, &run.stages, &revision)?.and_then(|stages| {
        let mut aligned = progress.clone();
        aligned.record.revision = revision;
        let news = align::align(&mut aligned, &stages);
        let steps = || stages.iter().flat_map(|stage| &stage.steps);
        let jobs = steps()
            .filter_map(WantedStep::set)
            .map(|set| set.jobs)
            .sum();
        let extra = json!(aligned.record).to_string().len() + size::of_sets(&aligned, jobs);
        size::check(run.owner_bytes, run.steps(), extra)?;
        let later = run.pre_delete.iter().flat_map(|stage| stage.steps.iter());
        compile::check_expressions(later, &mut cx.memory.expressions)?;
        tasklet::check(cx)?;
        align::begin_attempt(
            &mut aligned,
            run,
            news.has_manifests || cx.notes.has_new_manifests,
        );
        *progress = aligned;

        let objects = || steps().flat_map(WantedStep::objects);
        // Pruning skips remembered members, so forget those that no step wants. A hook's members can
        // become unwanted without a change of the spec.
        if cx.memory.began.is_none() || !progress.record.retired.is_empty() {
            let ids: HashSet<_> = objects().map(|object| &object.id).collect();
            cx.memory.members.retain(|id, _| ids.contains(id));
        }
        if cx.memory.began.is_none() {
            let adopted = objects().filter(|object| object.policy.adopt);
            cx.memory.adopting = Some(adopted.map(|object| object.intent()).collect());
            cx.memory.curable = remedy::curable_causes(objects());
            cx.memory.began = Some(cx.now);
        }
        Ok((stages, news))
    }))
}
