use std::{ffi::OsString, path::PathBuf, time::Duration};

use windlass_cli::{Format, conventions};
use windlass_testkit::{Trial, Until};

/// Crash an operator before and after each of its writes, lose its replies and lag its watches.
///
/// It runs on a local control plane, and must find that through KUBECONFIG. Each run must converge and go quiet, end with
/// the same objects as a clean run, create no more Jobs, and leave nothing behind after deletion.
#[derive(clap::Parser)]
#[command(
    name = "windlass sweep",
    bin_name = "windlass sweep",
    version,
    after_help = "Exits with 3 if a run fails, and with 1 if the sweep can't be made.\n\n\
        Example: windlass sweep --setup crds.yaml --apply widget.yaml --until widget/first=Ready -- ./operator"
)]
pub(crate) struct Args {
    /// A file or folder of manifests to apply once, such as CRDs. Can be repeated
    #[arg(long, value_name = "PATH")]
    pub(crate) setup: Vec<PathBuf>,

    /// A file or folder of manifests that each run applies, and later deletes. Can be repeated
    #[arg(long, value_name = "PATH", required = true)]
    pub(crate) apply: Vec<PathBuf>,

    /// What the operator must bring about: KIND/NAME, KIND/NAME=CONDITION or KIND/NAME=.FIELD.PATH=VALUE. Can be repeated
    #[arg(long, value_name = "STATE", required = true)]
    pub(crate) until: Vec<Until>,

    /// A field that may differ from the clean run's, such as status.attempts. Can be repeated
    #[arg(long, value_name = "FIELD")]
    pub(crate) ignore: Vec<String>,

    /// A kind whose objects may stay after the deletion. Can be repeated
    #[arg(long, value_name = "KIND")]
    pub(crate) may_keep: Vec<String>,

    /// After the clean runs, make only this one, such as after-write-3
    #[arg(long, value_name = "RUN")]
    pub(crate) replay: Option<Trial>,

    /// After the clean runs, make only this many, evenly spread
    #[arg(long, value_name = "COUNT", conflicts_with = "replay")]
    pub(crate) sample: Option<usize>,

    /// How long the operator has to start, and to reach each state
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    pub(crate) timeout: Duration,

    /// How long without a request counts as quiet
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = duration)]
    pub(crate) quiet: Duration,

    /// How far a stale watch lags
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = duration)]
    pub(crate) lag: Duration,

    /// How many simulated nodes the cluster has
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u16).range(..=1000))]
    pub(crate) nodes: u16,

    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub(crate) output: Format,

    /// The operator and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    pub(crate) command: Vec<OsString>,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    (conventions::duration(text).ok())
        .filter(|time| !time.is_zero() && *time < Duration::from_hours(24))
        .ok_or("expected a duration below a day, such as 500ms, 90s or 5m")
}
