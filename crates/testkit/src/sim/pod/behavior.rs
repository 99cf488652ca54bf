use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{api::core::v1::Pod, jiff::SignedDuration};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;

use crate::Result;

const PREFIX: &str = "windlass.dev/sim.";

/// What a pod does on a simulated node, as a set of annotations.
///
/// By default a pod starts once its volumes are there. With `restartPolicy: Always` it then stays
/// ready; with another policy, as in a Job, it succeeds at once. A change to a live pod's
/// annotations takes effect.
///
/// ```
/// use windlass_testkit::PodBehavior;
///
/// let annotations = PodBehavior::new().exit_code(3).annotations();
/// assert_eq!(annotations[PodBehavior::EXIT_CODE], "3");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is an annotation of its own"
)]
pub struct PodBehavior {
    pub(super) start_delay: Option<Duration>,
    pub(super) run_time: Option<RunTime>,
    pub(super) stop_delay: Option<Duration>,
    pub(super) exit_code: Option<i32>,
    pub(super) init_exit_code: Option<i32>,
    pub(super) crash_loop: bool,
    pub(super) image_pull_failure: bool,
    pub(super) never_ready: bool,
    pub(super) stuck_terminating: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RunTime {
    For(Duration),
    Forever,
}

impl PodBehavior {
    /// How long the containers take to start, such as `500ms` or `2s`.
    pub const START_DELAY: &str = "windlass.dev/sim.start-delay";
    /// How long the containers run before they exit, or `forever`.
    pub const RUN_TIME: &str = "windlass.dev/sim.run-time";
    /// How long the containers take to stop on deletion. The grace period cuts it short.
    pub const STOP_DELAY: &str = "windlass.dev/sim.stop-delay";
    /// The containers' exit code. Without a run time they exit at once.
    pub const EXIT_CODE: &str = "windlass.dev/sim.exit-code";
    /// The first init container's exit code.
    pub const INIT_EXIT_CODE: &str = "windlass.dev/sim.init-exit-code";
    /// With `true`, the containers exit with code 1 each time that they start.
    pub const CRASH_LOOP: &str = "windlass.dev/sim.crash-loop";
    /// With `true`, the pod stays pending in `ImagePullBackOff`.
    pub const IMAGE_PULL_FAILURE: &str = "windlass.dev/sim.image-pull-failure";
    /// With `true`, the pod runs but is not ready.
    pub const NEVER_READY: &str = "windlass.dev/sim.never-ready";
    /// With `true`, a deleted pod that has not finished stays, past its grace period.
    pub const STUCK_TERMINATING: &str = "windlass.dev/sim.stuck-terminating";

    /// The default behaviour.
    pub fn new() -> Self {
        Self::default()
    }

    /// See [`START_DELAY`](Self::START_DELAY).
    pub fn start_delay(self, delay: Duration) -> Self {
        Self {
            start_delay: Some(delay),
            ..self
        }
    }

    /// See [`RUN_TIME`](Self::RUN_TIME).
    pub fn run_time(self, time: Duration) -> Self {
        Self {
            run_time: Some(RunTime::For(time)),
            ..self
        }
    }

    /// Keeps the containers running, until the behaviour changes or the pod is deleted.
    pub fn run_forever(self) -> Self {
        Self {
            run_time: Some(RunTime::Forever),
            ..self
        }
    }

    /// See [`STOP_DELAY`](Self::STOP_DELAY).
    pub fn stop_delay(self, delay: Duration) -> Self {
        Self {
            stop_delay: Some(delay),
            ..self
        }
    }

    /// See [`EXIT_CODE`](Self::EXIT_CODE).
    pub fn exit_code(self, code: i32) -> Self {
        Self {
            exit_code: Some(code),
            ..self
        }
    }

    /// See [`INIT_EXIT_CODE`](Self::INIT_EXIT_CODE).
    pub fn init_exit_code(self, code: i32) -> Self {
        Self {
            init_exit_code: Some(code),
            ..self
        }
    }

    /// See [`CRASH_LOOP`](Self::CRASH_LOOP).
    pub fn crash_loop(self) -> Self {
        Self {
            crash_loop: true,
            ..self
        }
    }

    /// See [`IMAGE_PULL_FAILURE`](Self::IMAGE_PULL_FAILURE).
    pub fn image_pull_failure(self) -> Self {
        Self {
            image_pull_failure: true,
            ..self
        }
    }

    /// See [`NEVER_READY`](Self::NEVER_READY).
    pub fn never_ready(self) -> Self {
        Self {
            never_ready: true,
            ..self
        }
    }

    /// See [`STUCK_TERMINATING`](Self::STUCK_TERMINATING).
    pub fn stuck_terminating(self) -> Self {
        Self {
            stuck_terminating: true,
            ..self
        }
    }

    /// The annotations for a pod or a pod template.
    pub fn annotations(&self) -> BTreeMap<String, String> {
        self.entries()
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?)))
            .collect()
    }

    /// Replaces a live pod's behaviour. The default one lets a held Job pod succeed, and a stuck
    /// pod go.
    ///
    /// # Errors
    ///
    /// If the pod can't be patched.
    pub async fn apply_to(&self, pods: &Api<Pod>, name: &str) -> Result<()> {
        let patch = json!({"metadata": {"annotations": BTreeMap::from(self.entries())}});
        pods.patch(name, &PatchParams::default(), &Patch::Merge(patch))
            .await?;
        Ok(())
    }

    fn entries(&self) -> [(&'static str, Option<String>); 9] {
        let time = |time: Duration| format!("{:#}", time.try_into().unwrap_or(SignedDuration::MAX));
        let flag = |on: bool| on.then(|| "true".to_owned());
        let run_time = self.run_time.map(|run_time| match run_time {
            RunTime::For(duration) => time(duration),
            RunTime::Forever => "forever".to_owned(),
        });
        [
            (Self::START_DELAY, self.start_delay.map(time)),
            (Self::RUN_TIME, run_time),
            (Self::STOP_DELAY, self.stop_delay.map(time)),
            (Self::EXIT_CODE, self.exit_code.map(|code| code.to_string())),
            (
                Self::INIT_EXIT_CODE,
                self.init_exit_code.map(|code| code.to_string()),
            ),
            (Self::CRASH_LOOP, flag(self.crash_loop)),
            (Self::IMAGE_PULL_FAILURE, flag(self.image_pull_failure)),
            (Self::NEVER_READY, flag(self.never_ready)),
            (Self::STUCK_TERMINATING, flag(self.stuck_terminating)),
        ]
    }

    /// A misspelt annotation is an error, or a test of a failure would quietly test a success.
    pub(super) fn parse(annotations: &BTreeMap<String, String>) -> Result<Self, String> {
        let mut behavior = Self::new();
        for (key, value) in annotations
            .iter()
            .filter(|(key, _)| key.starts_with(PREFIX))
        {
            let expected = |what| format!("annotation {key} is {value:?}, but must be {what}");
            let time = || {
                let time = value
                    .parse::<SignedDuration>()
                    .ok()
                    .and_then(|time| time.try_into().ok());
                time.ok_or_else(|| expected("a duration such as 500ms"))
            };
            let code = || value.parse().map_err(|_| expected("a whole number"));
            let flag = || value.parse().map_err(|_| expected("true or false"));
            match key.as_str() {
                Self::START_DELAY => behavior.start_delay = Some(time()?),
                Self::RUN_TIME if value == "forever" => behavior.run_time = Some(RunTime::Forever),
                Self::RUN_TIME => behavior.run_time = Some(RunTime::For(time()?)),
                Self::STOP_DELAY => behavior.stop_delay = Some(time()?),
                Self::EXIT_CODE => behavior.exit_code = Some(code()?),
                Self::INIT_EXIT_CODE => behavior.init_exit_code = Some(code()?),
                Self::CRASH_LOOP => behavior.crash_loop = flag()?,
                Self::IMAGE_PULL_FAILURE => behavior.image_pull_failure = flag()?,
                Self::NEVER_READY => behavior.never_ready = flag()?,
                Self::STUCK_TERMINATING => behavior.stuck_terminating = flag()?,
                _ => {
                    return Err(format!(
                        "annotation {key} is not one that simulated nodes know"
                    ));
                }
            }
        }
        Ok(behavior)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_setting_survives_as_annotations() {
        let all = PodBehavior::new()
            .start_delay(Duration::from_millis(1500))
            .run_time(Duration::from_hours(2))
            .stop_delay(Duration::ZERO)
            .exit_code(3)
            .init_exit_code(4)
            .crash_loop()
            .image_pull_failure()
            .never_ready()
            .stuck_terminating();
        for behavior in [all, PodBehavior::new().run_forever(), PodBehavior::new()] {
            assert_eq!(PodBehavior::parse(&behavior.annotations()), Ok(behavior));
        }
    }

    #[test]
    fn a_bad_annotation_is_named() {
        for (key, value) in [
            (PodBehavior::RUN_TIME, "-1s"),
            (PodBehavior::START_DELAY, "5"),
            (PodBehavior::EXIT_CODE, "one"),
            (PodBehavior::NEVER_READY, "yes"),
            ("windlass.dev/sim.exitcode", "1"),
        ] {
            let error =
                PodBehavior::parse(&[(key.to_owned(), value.to_owned())].into()).unwrap_err();
            assert!(error.contains(key), "{error}");
        }
    }

    proptest! {
        #[test]
        fn any_duration_survives_as_an_annotation(seconds: u32, nanos in 0..1_000_000_000u32) {
            let behavior = PodBehavior::new().run_time(Duration::new(seconds.into(), nanos));
            prop_assert_eq!(PodBehavior::parse(&behavior.annotations()), Ok(behavior));
        }
    }
}
