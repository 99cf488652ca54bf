use std::{fmt, time::Duration};

use http::{HeaderValue, Request, Response, header::USER_AGENT};
use kube::{
    Client, Config,
    client::{Body, retry::RetryPolicy},
};
use tokio::{sync::watch, time::Instant};
use tower::{BoxError, Layer, Service, ServiceBuilder, retry::RetryLayer};

use crate::{
    Namespaces,
    metrics::Metrics,
    request_metrics::Requests,
    transport::{self, Transport},
};

const AGENT: &str = concat!("windlass/", env!("CARGO_PKG_VERSION"));

/// One pool of connections to an API server, and the kinds of client that a controller needs.
///
/// A built [`Client`] can't stop retrying or start impersonating, and has no read timeout. Every
/// client made here has a time limit: on the whole exchange, or for a stream (a watch, followed
/// logs) on its start. The User-Agent is `windlass/VERSION`, unless the configuration's headers have one.
///
/// With the feature `rustls-tls`, each new socket saves 40 ms and keeps smaller buffers, unless the
/// configuration has a proxy or an exec plugin. It then asks for no gzip, and if rustls is built with both
/// `ring` and `aws-lc-rs`, you must install one as its default first.
///
/// ```no_run
/// use windlass_runtime::{Connection, Identity};
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let connection = Connection::new(kube::Config::infer().await?)?.confined_to("shop,ci".parse()?);
/// let deployer = connection.impersonating(&Identity::service_account("shop", "deployer"))?;
/// println!("{}", deployer.client().apiserver_version().await?.git_version);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Connection {
    route: Route,
    server: String,
    metrics: Metrics,
    namespaces: Namespaces,
    ordinary: Client,
    no_retry: Client,
}

/// What each attempt passes through.
#[derive(Clone)]
struct Route {
    transport: Client,
    time_limit: Duration,
    identity: Identification,
    /// A leader's deadline, after which no write starts.
    fence: Option<watch::Receiver<Instant>>,
    requests: Requests,
}

#[derive(Clone, Debug)]
enum Identification {
    Own,
    /// The configuration impersonates, underneath anything that we could add.
    Configured,
    Impersonated(HeaderValue),
}

/// Someone to act as.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity(String);

impl Identity {
    /// A service account. The server adds its groups.
    pub fn service_account(namespace: &str, name: &str) -> Self {
        Self(format!("system:serviceaccount:{namespace}:{name}"))
    }

    /// A user, in no group but that of all authenticated users.
    pub fn user(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// The service account's namespace and name, if it is one.
    pub fn as_service_account(&self) -> Option<(&str, &str)> {
        self.0
            .strip_prefix("system:serviceaccount:")?
            .split_once(':')
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Why a [`Connection`] couldn't be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The configuration's TLS, proxy or credentials are unusable.
    #[error("can't build a client from the Kubernetes configuration")]
    Config(#[source] kube::Error),
    /// The name can't be sent in a header.
    #[error("{0:?} isn't a name that can be impersonated")]
    BadIdentity(String),
    /// Two identities would be mixed, and the request would get the groups of both.
    #[error("can't act as {0}: this connection already impersonates someone")]
    AlreadyImpersonating(String),
}

#[derive(Debug, thiserror::Error)]
#[error("no answer within {0:?}")]
struct TimedOut(Duration);

#[derive(Debug, thiserror::Error)]
#[error("the write wasn't sent: this process is no longer the leader")]
struct Deposed;

impl Connection {
    /// The time that a request may take, unless [`with_time_limit`](Self::with_time_limit) says otherwise.
    pub const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30);

    /// Prepares the clients. Nothing is sent. Call it inside a tokio runtime.
    ///
    /// # Errors
    /// If kube can't build a client from `config`.
    pub fn new(config: Config) -> Result<Self, ConnectError> {
        Self::with_layer(config, &tower::layer::util::Identity::new())
    }

    /// Like [`new`](Self::new), with a layer underneath the retries: it sees every attempt.
    ///
    /// # Errors
    /// If kube can't build a client from `config`.
    pub fn with_layer<L, B>(mut config: Config, layer: &L) -> Result<Self, ConnectError>
    where
        L: Layer<Transport>,
        L::Service: Service<Request<Body>, Response = Response<B>> + Send + 'static,
        <L::Service as Service<Request<Body>>>::Future: Send + 'static,
        <L::Service as Service<Request<Body>>>::Error: Into<BoxError>,
        B: http_body::Body<Data = <Body as http_body::Body>::Data> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        config.default_retry = false;
        if config.headers.iter().all(|(name, _)| name != USER_AGENT) {
            config
                .headers
                .push((USER_AGENT, HeaderValue::from_static(AGENT)));
        }
        let server = config.cluster_url.to_string();
        let identity = match config.auth_info.impersonate {
            Some(_) => Identification::Configured,
            None => Identification::Own,
        };
        let builder = transport::builder(config).map_err(ConnectError::Config)?;
        let transport = builder.with_layer(layer).build();
        let metrics = Metrics::default();
        Ok(Self::assemble(
            Route {
                transport,
                time_limit: Self::DEFAULT_TIME_LIMIT,
                identity,
                fence: None,
                requests: Requests::new(&metrics),
            },
            server,
            metrics,
        ))
    }

    /// The same connection, with another time limit for each attempt.
    #[must_use]
    pub fn with_time_limit(&self, limit: Duration) -> Self {
        self.derive(|route| route.time_limit = limit)
    }

    /// The same connection, for a controller that works only in these namespaces.
    ///
    /// A [`Manager`](crate::Manager) or step executor on it watches namespaced kinds only there, and
    /// [`check_access`](crate::check_access) asks only about them, so Roles are enough. Its clients
    /// still send any request: RBAC is what enforces the limit.
    #[must_use]
    pub fn confined_to(&self, namespaces: Namespaces) -> Self {
        Self {
            namespaces,
            ..self.clone()
        }
    }

    /// The namespaces that it is confined to.
    pub fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    /// The same connection, whose clients act as someone else and have only that one's rights.
    ///
    /// # Errors
    /// If the name is malformed, or this connection impersonates already.
    pub fn impersonating(&self, identity: &Identity) -> Result<Self, ConnectError> {
        if !matches!(self.route.identity, Identification::Own) {
            return Err(ConnectError::AlreadyImpersonating(identity.0.clone()));
        }
        // The server ignores an empty header, which would leave the caller's own rights.
        let user = HeaderValue::from_str(&identity.0)
            .ok()
            .filter(|_| !identity.0.trim().is_empty());
        let user = user.ok_or_else(|| ConnectError::BadIdentity(identity.0.clone()))?;
        Ok(self.derive(|route| route.identity = Identification::Impersonated(user)))
    }

    /// A client that tries again a few times when the server is busy (HTTP 429, 503 and 504).
    pub fn client(&self) -> Client {
        self.ordinary.clone()
    }

    /// A client that sends each request once. Evictions need it, since there 429 is an answer.
    pub fn no_retry_client(&self) -> Client {
        self.no_retry.clone()
    }

    /// The server's URL, for messages.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The metrics of its requests, and of what runs on it. Connections derived from it share them.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub(crate) fn fenced(&self, deadline: watch::Receiver<Instant>) -> Self {
        self.derive(|route| route.fence = Some(deadline))
    }

    fn derive(&self, edit: impl FnOnce(&mut Route)) -> Self {
        let mut route = self.route.clone();
        edit(&mut route);
        Self {
            namespaces: self.namespaces.clone(),
            ..Self::assemble(route, self.server.clone(), self.metrics.clone())
        }
    }

    fn assemble(route: Route, server: String, metrics: Metrics) -> Self {
        let shared = route.clone();
        let attempt = tower::service_fn(move |request| shared.clone().attempt(request));
        // kube's own policy waits for up to 1,000 s. A reconciler is better off failing and returning.
        let policy = RetryPolicy::new(Duration::from_millis(50), Duration::from_secs(2), 4, true);
        let retrying = ServiceBuilder::new().layer(RetryLayer::new(policy.unwrap_or_default()));
        let namespace = route.transport.default_namespace();
        Self {
            ordinary: Client::new(retrying.service(attempt.clone()), namespace),
            no_retry: Client::new(attempt, namespace),
            route,
            server,
            metrics,
            namespaces: Namespaces::all(),
        }
    }
}

impl Route {
    async fn attempt(self, mut request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let is_deposed = self
            .fence
            .is_some_and(|deadline| Instant::now() >= *deadline.borrow());
        if is_deposed && !request.method().is_safe() {
            return Err(Deposed.into());
        }
        if let Identification::Impersonated(user) = self.identity {
            request.headers_mut().insert("impersonate-user", user);
        }
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let start = Instant::now();
        let exchange = tokio::time::timeout(self.time_limit, exchange(self.transport, request));
        let answer = exchange
            .await
            .unwrap_or_else(|_| Err(TimedOut(self.time_limit).into()));
        let status = answer.as_ref().ok().map(Response::status);
        if status.is_some() {
            crate::pulse::note_answer();
        }
        tracing::debug!(%method, %uri, ?status, "sent a request");
        self.requests.record(&method, status, start.elapsed());
        answer
    }
}

/// Sends the request and, unless it asks for a stream, reads the whole answer.
async fn exchange(transport: Client, request: Request<Body>) -> Result<Response<Body>, BoxError> {
    let mut query = request.uri().query().unwrap_or_default().split('&');
    let is_stream = query.any(|pair| matches!(pair, "watch=true" | "watch=1" | "follow=true"));
    let response = transport.send(request).await?;
    if is_stream {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(
        head,
        body.collect_bytes().await?.into(),
    ))
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("server", &self.server)
            .field("identity", &self.route.identity)
            .finish_non_exhaustive()
    }
}
