//! The requests that carry a manifest, where kube's own would lose something.

use std::fmt::Write;

use kube::{
    api::{Patch, PatchParams},
    core::Request,
};
use serde_json::Value;

type Built = kube::Result<http::Request<Vec<u8>>>;

/// A forced server-side apply that refuses unknown fields.
pub(crate) fn apply(collection: &Request, name: &str, manager: &str, manifest: &Value) -> Built {
    let params = PatchParams::apply(manager).force().validation_strict();
    let request = collection
        .patch(name, &params, &Patch::Apply(()))
        .map_err(kube::Error::BuildRequest)?;
    Ok(request.map(|_| as_yaml(manifest).into_bytes()))
}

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

/// JSON that means the same to the YAML parser with which the server reads an apply.
///
/// YAML takes some characters for line breaks and forbids others, unless they are escaped. It has no
/// surrogate pairs, so everything else stays as it is.
fn as_yaml(manifest: &Value) -> String {
    let json = manifest.to_string();
    let mut yaml = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                // Writing to a string can't fail.
                let _ = write!(yaml, "\\u{:04x}", u32::from(c));
            }
            _ => yaml.push(c),
        }
    }
    yaml
}
