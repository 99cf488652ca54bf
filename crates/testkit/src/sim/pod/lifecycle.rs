//! The life of a pod's containers, with no I/O and no clock. They all move in step.

use std::time::Duration;

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};

use super::behavior::{PodBehavior, RunTime};

const SIGKILL: i32 = 137;
const SIGTERM: i32 = 143;
const LOST_IN_REBOOT: i32 = 255;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Exit {
    pub(super) code: i32,
    pub(super) started: Timestamp,
    pub(super) finished: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    Creating,
    PullFailing,
    Running { since: Timestamp },
    BackingOff { until: Timestamp },
    Ended(Exit),
}

pub(super) struct Lifecycle {
    pub(super) behavior: PodBehavior,
    pub(super) stage: Stage,
    pub(super) accepted: Timestamp,
    /// When the init containers finished. Until then, `stage` and `restarts` are the first one's.
    pub(super) initialized: Option<Timestamp>,
    pub(super) restarts: i32,
    pub(super) last_exit: Option<Exit>,
    pub(super) deadline_exceeded: bool,
    unblocked: Option<Timestamp>,
    stopping: Option<Timestamp>,
}

/// What `Lifecycle::step` found.
enum Step {
    Moved,
    RestsUntil(Option<Timestamp>),
}

impl Lifecycle {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            behavior: PodBehavior::new(),
            stage: Stage::Creating,
            accepted: now,
            initialized: None,
            restarts: 0,
            last_exit: None,
            deadline_exceeded: false,
            unblocked: None,
            stopping: None,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Ended(_))
    }

    /// Whether the pod has had what it needs to start.
    pub(super) fn has_sandbox(&self) -> bool {
        self.unblocked.is_some()
    }

    pub(super) fn set_behavior(&mut self, behavior: PodBehavior, now: Timestamp) {
        // A test that mends a crashing pod shouldn't have to wait out the back-off.
        if behavior != self.behavior && matches!(self.stage, Stage::BackingOff { .. }) {
            self.stage = Stage::BackingOff { until: now };
        }
        self.behavior = behavior;
    }

    pub(super) fn reboot(&mut self, pod: &Pod, now: Timestamp) {
        if let Stage::Running { since } = self.stage {
            self.exit(
                pod,
                Exit {
                    code: LOST_IN_REBOOT,
                    started: since,
                    finished: now,
                },
            );
        }
    }

    /// Catches up with `now`, and returns when there is more to do.
    pub(super) fn advance(
        &mut self,
        pod: &Pod,
        may_start: bool,
        now: Timestamp,
    ) -> Option<Timestamp> {
        if self.has_ended() {
            return None;
        }
        if pod.metadata.deletion_timestamp.is_some() {
            return self.stop(pod, now);
        }
        let limit = pod
            .spec
            .as_ref()
            .and_then(|spec| spec.active_deadline_seconds);
        let deadline =
            limit.map(|limit| after(self.accepted, Duration::from_secs(limit.unsigned_abs())));
        if deadline.is_some_and(|deadline| deadline <= now) {
            self.deadline_exceeded = true;
            self.end(SIGTERM, now);
            return None;
        }
        if may_start {
            self.unblocked.get_or_insert(now);
        }
        loop {
            if let Step::RestsUntil(next) = self.step(pod, now) {
                return next.into_iter().chain(deadline).min();
            }
        }
    }

    fn step(&mut self, pod: &Pod, now: Timestamp) -> Step {
        let due = match self.stage {
            Stage::Creating | Stage::PullFailing => self
                .unblocked
                .map(|since| after(since, self.behavior.start_delay.unwrap_or_default())),
            Stage::Running { since } => self.run_time(pod).map(|time| after(since, time)),
            Stage::BackingOff { until } => Some(until),
            Stage::Ended(_) => None,
        };
        if due.is_none_or(|due| now < due) {
            return Step::RestsUntil(due);
        }
        match self.stage {
            Stage::Creating | Stage::PullFailing if self.behavior.image_pull_failure => {
                self.stage = Stage::PullFailing;
                return Step::RestsUntil(None);
            }
            Stage::Running { since } => {
                let code = self
                    .behavior
                    .exit_code
                    .unwrap_or(i32::from(self.behavior.crash_loop));
                self.exit(
                    pod,
                    Exit {
                        code,
                        started: since,
                        finished: now,
                    },
                );
            }
            Stage::BackingOff { .. } => {
                self.restarts += 1;
                self.start(pod, now);
            }
            _ => self.start(pod, now),
        }
        Step::Moved
    }

    fn start(&mut self, pod: &Pod, now: Timestamp) {
        if self.initialized.is_none() {
            let has_init = pod
                .spec
                .iter()
                .flat_map(|spec| &spec.init_containers)
                .any(|list| !list.is_empty());
            if let Some(code) = self
                .behavior
                .init_exit_code
                .filter(|code| has_init && *code != 0)
            {
                return self.exit(
                    pod,
                    Exit {
                        code,
                        started: now,
                        finished: now,
                    },
                );
            }
            (self.initialized, self.restarts, self.last_exit) = (Some(now), 0, None);
        }
        self.stage = Stage::Running { since: now };
    }

    fn exit(&mut self, pod: &Pod, exit: Exit) {
        let restarts = match restart_policy(pod) {
            "Never" => false,
            "OnFailure" => exit.code != 0,
            _ => true,
        };
        self.stage = if restarts {
            self.last_exit = Some(exit);
            // A kubelet starts at 10 s, which is long for a test.
            Stage::BackingOff {
                until: after(
                    exit.finished,
                    Duration::from_secs(1 << self.restarts.min(8)),
                ),
            }
        } else {
            Stage::Ended(exit)
        };
    }

    fn run_time(&self, pod: &Pod) -> Option<Duration> {
        let exits = self.behavior.crash_loop
            || self.behavior.exit_code.is_some()
            || restart_policy(pod) != "Always";
        match self.behavior.run_time {
            Some(RunTime::For(time)) => Some(time),
            Some(RunTime::Forever) => None,
            None => exits.then_some(Duration::ZERO),
        }
    }

    fn stop(&mut self, pod: &Pod, now: Timestamp) -> Option<Timestamp> {
        let since = *self.stopping.get_or_insert(now);
        if self.behavior.stuck_terminating {
            return None;
        }
        let grace = Duration::from_secs(
            pod.metadata
                .deletion_grace_period_seconds
                .unwrap_or(0)
                .unsigned_abs(),
        );
        let delay = self.behavior.stop_delay.unwrap_or_default();
        let due = after(since, delay.min(grace));
        if now < due {
            return Some(due);
        }
        // A server shuts down cleanly, but interrupted work must not count as done.
        let serving =
            matches!(self.stage, Stage::Running { .. }) && restart_policy(pod) == "Always";
        let code = match (delay > grace, serving) {
            (true, _) => SIGKILL,
            (false, true) => 0,
            (false, false) => SIGTERM,
        };
        self.end(code, now);
        None
    }

    fn end(&mut self, code: i32, now: Timestamp) {
        let started = if let Stage::Running { since } = self.stage {
            since
        } else {
            now
        };
        self.stage = Stage::Ended(Exit {
            code,
            started,
            finished: now,
        });
    }
}

fn restart_policy(pod: &Pod) -> &str {
    pod.spec
        .as_ref()
        .and_then(|spec| spec.restart_policy.as_deref())
        .unwrap_or("Always")
}

fn after(time: Timestamp, delay: Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}
