//! A loopback server that passes a program's requests through a fault layer.
//!
//! It speaks TLS and asks for a token, or every user of the machine would be the cluster's
//! administrator. Clients send a token only over TLS.

use std::{fs, net::Ipv4Addr, path::Path, sync::Arc};

use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header};
use http_body_util::BodyExt as _;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use kube::{Client, client::Body};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject as _},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tower::BoxError;

use crate::crypto;

/// Serves until the runtime ends, with the certificate in the cluster's folder. Returns a kubeconfig.
pub(super) async fn start(dir: &Path, upstream: Client) -> Result<Value, BoxError> {
    let tls = ServerConfig::builder_with_provider(crypto::provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_file(dir.join("server.crt"))?],
            PrivateKeyDer::from_pem_file(dir.join("server.key"))?,
        )?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let token = crypto::hex(&rand::random::<[u8; 16]>());
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sweep",
        "contexts": [{"name": "sweep", "context": {"cluster": "sweep", "user": "sweep", "namespace": "default"}}],
        "clusters": [{"name": "sweep", "cluster": {
            "server": format!("https://{}", listener.local_addr()?),
            "certificate-authority-data": ByteString(fs::read(dir.join("ca.crt"))?),
        }}],
        "users": [{"name": "sweep", "user": {"token": token}}],
    });
    let relay = Arc::new(Relay {
        upstream,
        authorization: format!("Bearer {token}").try_into()?,
    });
    let acceptor = TlsAcceptor::from(Arc::new(tls));
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (acceptor, relay) = (acceptor.clone(), relay.clone());
            tokio::spawn(async move {
                socket.set_nodelay(true)?;
                let stream = TokioIo::new(acceptor.accept(socket).await?);
                let service = service_fn(|request| relay.clone().pass(request));
                let served = http1::Builder::new().serve_connection(stream, service);
                served.await.map_err(BoxError::from)
            });
        }
    });
    Ok(kubeconfig)
}

struct Relay {
    upstream: Client,
    authorization: HeaderValue,
}

impl Relay {
    /// An error breaks the program's connection, which is how a reply is lost.
    async fn pass(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, BoxError> {
        let (mut head, body) = request.into_parts();
        if head.headers.remove(header::AUTHORIZATION).as_ref() != Some(&self.authorization) {
            let refusal = Response::builder().status(StatusCode::UNAUTHORIZED);
            return Ok(refusal.body(Vec::new().into())?);
        }
        ask_for_plain_json(&mut head.headers)?;
        for name in [header::HOST, header::CONNECTION, header::TRANSFER_ENCODING] {
            head.headers.remove(name);
        }
        let body = body.collect().await?.to_bytes().into();
        Ok(self.upstream.send(Request::from_parts(head, body)).await?)
    }
}

/// The fault layer delays a watch line by line. Clients that prefer a binary form read JSON too.
fn ask_for_plain_json(headers: &mut HeaderMap) -> Result<(), BoxError> {
    headers.remove(header::ACCEPT_ENCODING);
    if let Some(accept) = headers.get_mut(header::ACCEPT) {
        *accept = (accept.to_str()?)
            .replace("application/vnd.kubernetes.protobuf", "application/json")
            .replace("application/cbor-seq", "application/json")
            .replace("application/cbor", "application/json")
            .try_into()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_go_client_gets_json_of_the_shape_that_it_asked_for() {
        let accept = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata, */*";
        let mut headers = HeaderMap::new();
        headers.insert(header::ACCEPT, HeaderValue::from_static(accept));
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        ask_for_plain_json(&mut headers).unwrap();
        let values: Vec<_> = headers.values().collect();
        assert_eq!(values, ["application/json;as=PartialObjectMetadata, */*"]);
    }
}
