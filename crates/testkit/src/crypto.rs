use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use std::fmt::Write as _;

/// The process's TLS provider, which becomes ring unless one was chosen before.
///
/// kube panics if none was chosen and a test's other dependencies bring a second one.
pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring is kube's default too")]
    let ring = rustls::crypto::ring::default_provider();
    let _ = ring.clone().install_default();
    CryptoProvider::get_default().map_or_else(|| Arc::new(ring), Arc::clone)
}

pub(crate) fn hex(digest: &[u8]) -> String {
    digest.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
