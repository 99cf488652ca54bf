//! `/healthz`, `/readyz` and `/metrics`.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    str::FromStr,
};

use anyhow::Context;
use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tokio::{net::TcpListener, sync::watch};
use windlass_runtime::metrics::Metrics;

pub(crate) const DEFAULT_PORT: u16 = 8080;

/// How far the operator has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Starting,
    Standby,
    FillingCaches,
    Working,
    Stopping,
}

impl Phase {
    /// A standby is ready: a rolling update and the disruption budget both count on it.
    fn readiness(self) -> (StatusCode, &'static str) {
        match self {
            Self::Starting => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
            Self::Standby => (StatusCode::OK, "standing by\n"),
            Self::FillingCaches => (StatusCode::SERVICE_UNAVAILABLE, "filling the caches\n"),
            Self::Working => (StatusCode::OK, "working\n"),
            Self::Stopping => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        }
    }
}

/// Where to listen: the first of these that can be bound. None turns the endpoints off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ListenAddress(Vec<SocketAddr>);

impl ListenAddress {
    /// IPv6 takes IPv4 connections too, where the host has it.
    fn everywhere(port: u16) -> Self {
        Self(vec![([0; 16], port).into(), ([0; 4], port).into()])
    }
}

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let hint = "expected HOST:PORT, :PORT, or 0 for none";
        if text == "0" {
            Ok(Self(Vec::new()))
        } else if let Some(port) = text.strip_prefix(':') {
            let port = port.parse().map_err(|_| hint)?;
            Ok(Self::everywhere(port))
        } else {
            let addresses = text.to_socket_addrs();
            let addresses = addresses.map_err(|error| format!("{error}; {hint}"))?;
            Ok(Self(addresses.collect()))
        }
    }
}

/// Binds the address that was asked for. The default one is given up if another program has it.
pub(crate) async fn listen(asked: Option<&ListenAddress>) -> anyhow::Result<Option<TcpListener>> {
    let default = ListenAddress::everywhere(DEFAULT_PORT);
    let ListenAddress(addresses) = asked.unwrap_or(&default);
    let Some(last) = addresses.last() else {
        return Ok(None);
    };
    match TcpListener::bind(&**addresses).await {
        Err(error) if asked.is_none() => {
            tracing::warn!(%error, "not serving metrics or probes on {last}: set --metrics-addr");
            Ok(None)
        }
        bound => bound
            .map(Some)
            .with_context(|| format!("can't listen on {last}")),
    }
}

pub(crate) async fn serve(listener: TcpListener, metrics: Metrics, phase: watch::Receiver<Phase>) {
    let now = phase.clone();
    let _leader = metrics.gauge(
        "windlass_leader",
        "1 for the copy that works",
        [],
        move || {
            let leads = matches!(*now.borrow(), Phase::FillingCaches | Phase::Working);
            [([], f64::from(leads))]
        },
    );
    let _version = metrics.gauge("windlass_build_info", "The version", ["version"], || {
        [([env!("CARGO_PKG_VERSION")], 1.0)]
    });
    let scrape = async move || ([(CONTENT_TYPE, Metrics::CONTENT_TYPE)], metrics.encode());
    let routes = Router::new()
        // Not tied to the API server: restarting every copy wouldn't mend an outage.
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(async move || phase.borrow().readiness()))
        .route("/metrics", get(scrape));
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "no longer serving metrics or probes");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_spelled_as_in_go() {
        let parse = |text: &str| {
            text.parse::<ListenAddress>()
                .map(|list| format!("{:?}", list.0))
        };
        assert_eq!(parse(":8080").unwrap(), "[[::]:8080, 0.0.0.0:8080]");
        assert_eq!(parse("127.0.0.1:9").unwrap(), "[127.0.0.1:9]");
        assert_eq!(parse("[::1]:9").unwrap(), "[[::1]:9]");
        assert_eq!(parse("0").unwrap(), "[]");
        for bad in ["", "8080", ":", ":65536", ":http", "127.0.0.1"] {
            assert!(parse(bad).unwrap_err().contains("HOST:PORT"), "{bad}");
        }
    }
}
