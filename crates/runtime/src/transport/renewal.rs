//! Renews the client certificate of an exec plugin. kube renews only tokens by itself.

use std::sync::Arc;

use http_body_util::BodyExt;
use k8s_openapi::jiff::Timestamp;
use kube::{
    Client, Config,
    client::{ClientBuilder, DynBody},
};
use tokio::sync::Mutex;
use tower::{BoxError, util::BoxService};

use super::stack::Transport;

/// Its connections are made anew when the certificate has expired.
pub(super) fn builder(config: Config) -> kube::Result<ClientBuilder<Transport>> {
    let namespace = config.default_namespace.clone();
    let shared = Arc::new((Mutex::new(Client::try_from(config.clone())?), config));
    let send = move |request| {
        let shared = shared.clone();
        async move {
            let response = current(&shared.0, &shared.1).await?.send(request).await?;
            Ok(response.map(|body| Box::new(body.map_err(BoxError::from)) as Box<DynBody>))
        }
    };
    Ok(ClientBuilder::new(
        BoxService::new(tower::service_fn(send)),
        namespace,
    ))
}

/// Like kubectl, it asks again only once the certificate has expired: plugins cache theirs until then.
async fn current(client: &Mutex<Client>, config: &Config) -> Result<Client, BoxError> {
    let mut client = client.lock().await;
    if client
        .valid_until()
        .is_some_and(|end| end <= Timestamp::now())
    {
        let config = config.clone();
        *client = tokio::task::spawn_blocking(|| Client::try_from(config)).await??;
    }
    Ok(client.clone())
}
