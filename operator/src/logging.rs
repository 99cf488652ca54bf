use std::io::{self, IsTerminal};

use tracing_subscriber::{
    EnvFilter, Layer, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt,
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    /// One object a line
    Json,
}

impl LogFormat {
    pub(crate) fn start(self) {
        // kube logs each failed request. We report the same failures, with their context.
        let default = |_| EnvFilter::new("info,kube_client=off");
        let logger = tracing_subscriber::registry()
            .with(EnvFilter::try_from_default_env().unwrap_or_else(default))
            .with(filter_fn(|line| quotes_no_object(line.target())));
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(io::stderr)
            .with_target(false);
        let lines = match self {
            Self::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
            Self::Json => {
                std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
                lines
                    .json()
                    .flatten_event(true)
                    .with_span_list(false)
                    .boxed()
            }
        };
        logger.with(lines).init();
    }
}

/// kube logs whole answers of the server, and with them Secrets, so `RUST_LOG` can turn on only our
/// own lines and kube's trace of each request's URL.
fn quotes_no_object(target: &str) -> bool {
    target.starts_with("windlass") || target == "kube_client::client::builder"
}
