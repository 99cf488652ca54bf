//! What carries a connection's requests.

#[cfg(feature = "rustls-tls")]
mod direct;
mod renewal;
mod stack;

use kube::{Config, client::ClientBuilder};

pub(crate) use self::stack::Transport;

pub(crate) fn builder(config: Config) -> kube::Result<ClientBuilder<Transport>> {
    if config.auth_info.exec.is_some() {
        return renewal::builder(config);
    }
    #[cfg(feature = "rustls-tls")]
    if config.proxy_url.is_none() {
        return direct::builder(&config);
    }
    ClientBuilder::try_from(config)
}
