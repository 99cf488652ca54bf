//! The requests that carry a manifest, where kube's own would lose something.

use kube::core::Request;
use serde_json::Value;

type Built = kube::Result<http::Request<Vec<u8>>>;

/// Whether a request takes effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Real,
    DryRun,
}

/// A creation that refuses unknown fields, which kube's `PostParams` can't ask for.
pub(crate) fn create(collection: &Request, manifest: &Value, effect: Effect) -> Built {
    let dry_run = if effect == Effect::DryRun {
        "&dryRun=All"
    } else {
        ""
    };
    let path = &collection.url_path;
    http::Request::post(format!("{path}?fieldValidation=Strict{dry_run}"))
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(manifest.to_string().into_bytes())
        .map_err(kube::Error::HttpError)
}
