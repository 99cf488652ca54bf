use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    /// One object a line
    Json,
}

impl LogFormat {
    pub(crate) fn start(self) {
        // kube logs each failed request as a debug dump. We report the same failures, with their context.
        let default = |_| EnvFilter::new("info,kube_client=off,kube_runtime=error");
        let logger = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(default))
            .with_writer(io::stderr)
            .with_target(false);
        match self {
            Self::Text => logger.with_ansi(io::stderr().is_terminal()).init(),
            Self::Json => {
                let logger = logger.json().flatten_event(true);
                logger.with_span_list(false).init();
                std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
            }
        }
    }
}
