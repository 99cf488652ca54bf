//! kube's stack of layers, on sockets that send at once.
//!
//! kube's own connector leaves Nagle's algorithm on, which holds the first request of each connection
//! back for 40 ms. kube has no setting for that, and puts its layers only on its own connector.

use http::Response;
use http_body_util::BodyExt;
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{ClientBuilder, ConfigExt, DynBody},
};
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::stack::Transport;

/// A connection keeps the largest buffer that it has needed, which hyper lets grow to 400 KiB.
const BUFFER_BYTES: usize = 32 * 1024;

/// For a configuration without a proxy or an exec plugin.
pub(super) fn builder(config: &Config) -> kube::Result<ClientBuilder<Transport>> {
    let mut sockets = HttpConnector::new();
    sockets.enforce_http(false);
    sockets.set_nodelay(true);
    let mut connector =
        TimeoutConnector::new(config.rustls_https_connector_with_connector(sockets)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    connector.set_reset_reader_on_write(config.reset_reader_on_write);
    let pool = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(BUFFER_BYTES)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool)
        .map_response(|response| {
            Response::map(response, |body| {
                Box::new(body.map_err(BoxError::from)) as Box<DynBody>
            })
        });
    Ok(ClientBuilder::new(
        service.boxed(),
        &config.default_namespace,
    ))
}
