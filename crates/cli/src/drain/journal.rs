//! Turns the steps of a drain into lines, each of which is news. No I/O.

use std::collections::{HashMap, HashSet};

use windlass_rollout::{
    direct::Step,
    drain::{Outcome, PodRef, Progress, Wait},
    marks::AWAITING_DRAIN,
};
use windlass_runtime::describe;

pub(super) struct Journal {
    /// The nodes whose turn hasn't come.
    queue: Vec<String>,
    current: Option<Turn>,
}

#[derive(Default)]
struct Turn {
    node: String,
    progress: Option<Progress>,
    /// What was last said of each pod.
    said: HashMap<PodRef, String>,
    ailing: HashSet<String>,
}

impl Journal {
    pub(super) fn new(nodes: impl Iterator<Item = String>) -> Self {
        Self {
            queue: nodes.collect(),
            current: None,
        }
    }

    pub(super) fn note(&mut self, node: &str, step: Step<'_>) -> Vec<String> {
        let lines = match (step, &mut self.current) {
            (Step::Cordoned, current) => {
                self.queue.retain(|waiting| waiting != node);
                *current = Some(Turn {
                    node: node.into(),
                    ..Turn::default()
                });
                vec!["cordoned".into()]
            }
            (Step::Draining(progress), Some(turn)) => turn.follow(progress),
            (Step::Recovering(ailing), Some(turn)) => {
                let news = ailing.iter().filter(|one| !turn.ailing.contains(*one));
                let lines = news.map(|one| format!("waiting for {one}")).collect();
                turn.ailing = ailing.iter().cloned().collect();
                lines
            }
            (Step::Done, current) => {
                let has_waited = current.take().is_some_and(|turn| !turn.ailing.is_empty());
                vec![
                    if has_waited {
                        "drained, and its workloads have recovered"
                    } else {
                        "drained"
                    }
                    .into(),
                ]
            }
            (Step::StillTainted(error), _) => {
                vec![format!(
                    "the taint {AWAITING_DRAIN} may be left on it: {}",
                    describe(error)
                )]
            }
            _ => Vec::new(),
        };
        lines.iter().map(|line| format!("{node}: {line}")).collect()
    }

    /// Where the unfinished nodes stand. `is_undone` says that the surges are known to be undone.
    pub(super) fn standing(&self, is_undone: bool) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(Turn { node, progress, .. }) = &self.current {
            let state = match progress {
                None => "no pod was evicted in this run".into(),
                Some(progress) if progress.outcome == Outcome::Drained => {
                    "it is drained, but its workloads haven't recovered".into()
                }
                Some(progress) => {
                    let fate = if is_undone {
                        "is back in its ReplicaSet"
                    } else {
                        "may be outside its ReplicaSet"
                    };
                    let is_surged = |wait: &Wait| matches!(wait, Wait::Replacing(_));
                    let surged = progress.waiting.iter().filter(|(_, wait)| is_surged(wait));
                    lines.extend(surged.map(|(pod, _)| format!("{node}: {pod} {fate}")));
                    format!(
                        "{} of {} pods are gone",
                        progress.drained.len(),
                        total(progress)
                    )
                }
            };
            lines.push(format!(
                "{node} stays cordoned, and {state}. Run this again to go on, or: kubectl uncordon {node}"
            ));
        }
        if !self.queue.is_empty() {
            lines.push(format!("not started: {}", self.queue.join(", ")));
        }
        lines
    }
}

fn total(progress: &Progress) -> usize {
    progress.drained.len() + progress.waiting.len() + progress.refused.len()
}

impl Turn {
    fn follow(&mut self, progress: &Progress) -> Vec<String> {
        // After a refusal nothing is evicted, so the others wait for nothing.
        let waiting = (progress.waiting.iter())
            .filter(|(_, wait)| *wait != Wait::Due && progress.refused.is_empty())
            .map(|(pod, wait)| (pod, wait.to_string()));
        let ignored = progress
            .ignored
            .iter()
            .map(|(pod, why)| (pod, format!("ignored, as {why}")));
        let refused = progress
            .refused
            .iter()
            .map(|(pod, why)| (pod, format!("refused, as {why}")));
        let gone = progress.drained.iter().map(|pod| (pod, GONE.to_owned()));
        let mut count = self.said.values().filter(|state| *state == GONE).count();
        let mut lines = Vec::new();
        for (pod, state) in ignored.chain(refused).chain(waiting).chain(gone) {
            if self.said.insert(pod.clone(), state.clone()).as_ref() == Some(&state) {
                continue;
            }
            count += usize::from(state == GONE);
            lines.push(match &*state {
                GONE => format!("{pod}: {state} ({count} of {})", total(progress)),
                _ => format!("{pod}: {state}"),
            });
        }
        self.progress = Some(progress.clone());
        lines
    }
}

const GONE: &str = "gone";
