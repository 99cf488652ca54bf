//! Writes that refuse unknown fields, with values that arrive as they were written.

use std::fmt::Write;

use kube::{
    api::{Patch, PatchParams},
    core::Request,
};
use serde_json::Value;

/// A forced server-side apply that refuses unknown fields. Send it with [`send_unlogged`](crate::send_unlogged).
///
/// kube's own apply sends plain JSON, in which the server changes or refuses some characters.
///
/// # Errors
/// If the name or the manager isn't valid.
pub fn apply_request(
    collection: &Request,
    name: &str,
    manager: &str,
    manifest: &Value,
) -> kube::Result<http::Request<Vec<u8>>> {
    let params = PatchParams::apply(manager).force().validation_strict();
    let request = collection
        .patch(name, &params, &Patch::Apply(()))
        .map_err(kube::Error::BuildRequest)?;
    Ok(request.map(|_| as_yaml(manifest).into_bytes()))
}

/// A creation that refuses unknown fields, which kube's `PostParams` can't ask for.
///
/// # Errors
/// If the collection's path isn't valid in a URL.
pub fn create_request(
    collection: &Request,
    manifest: &Value,
) -> kube::Result<http::Request<Vec<u8>>> {
    http::Request::post(format!("{}?fieldValidation=Strict", collection.url_path))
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
