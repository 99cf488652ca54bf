//! Reads manifests from files, folders and standard input, as `kubectl apply -f` does.

mod scalar;
mod syntax;
mod yaml;

use std::{
    fmt, fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde_json::Value;

/// The size limit of a file. The server takes no object of more than 3 MiB.
pub(crate) const MAX_BYTES: u64 = 64 << 20;

/// A file is past [`MAX_BYTES`].
#[derive(Debug)]
pub(crate) struct TooLarge;

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the input is larger than the limit of {} MiB",
            MAX_BYTES >> 20
        )
    }
}

/// One object of a file.
pub(crate) struct Manifest {
    pub(crate) place: Place,
    pub(crate) object: Value,
}

/// Where in its file an object is.
#[derive(Clone, serde::Serialize)]
pub(crate) struct Place {
    /// From 1. Empty documents don't count.
    document: usize,
    /// Where the document's content starts.
    line: u64,
    /// The path to it within a List, such as `items[2]`.
    #[serde(skip_serializing_if = "String::is_empty")]
    item: String,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "document {} at line {}", self.document, self.line)?;
        if !self.item.is_empty() {
            write!(f, ", {}", self.item)?;
        }
        Ok(())
    }
}

/// The path itself, or for a folder the manifests in it, by name.
pub(crate) fn files(path: &Path, is_recursive: bool) -> anyhow::Result<Vec<PathBuf>> {
    if path == "-" || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut entries = fs::read_dir(path)
        .and_then(Iterator::collect::<io::Result<Vec<_>>>)
        .with_context(|| format!("can't list {}", path.display()))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    let is_manifest =
        |ending: &std::ffi::OsStr| ["json", "yaml", "yml"].iter().any(|e| ending == *e);
    let mut found = Vec::new();
    for entry in entries {
        let path = entry.path();
        if !path.is_dir() {
            found.extend(path.extension().is_some_and(is_manifest).then_some(path));
        // A link to a folder isn't followed: it could lead in a circle.
        } else if is_recursive && !path.is_symlink() {
            found.extend(files(&path, true)?);
        }
    }
    Ok(found)
}

/// The objects of a file, or of standard input for `-`, with Lists unpacked.
pub(crate) fn read(path: &Path) -> anyhow::Result<Vec<Manifest>> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, TooLarge);
    // Like kubectl, this follows a byte-order mark, and replaces bytes that are no text.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut manifests = Vec::new();
    for (document, (line, object)) in (1..).zip(syntax::documents(&text)?) {
        let place = Place {
            document,
            line,
            item: String::new(),
        };
        unpack(place, object, &mut manifests);
    }
    Ok(manifests)
}

/// To kubectl, whatever has a kind and `items` is a list.
fn unpack(place: Place, object: Value, manifests: &mut Vec<Manifest>) {
    let items = match object.get("items") {
        Some(Value::Array(items)) => Some(&items[..]),
        Some(Value::Null) => Some(&[][..]),
        _ => None,
    };
    let (Some(items), Some(kind)) = (items, object["kind"].as_str()) else {
        return manifests.push(Manifest { place, object });
    };
    for (index, mut item) in items.iter().cloned().enumerate() {
        // The items of a typed list, such as a PoolList, needn't repeat their type.
        if item.is_object() && item["kind"].is_null() && item["apiVersion"].is_null() {
            item["kind"] = kind.trim_end_matches("List").into();
            item["apiVersion"] = object["apiVersion"].clone();
        }
        let mut place = place.clone();
        let dot = if place.item.is_empty() { "" } else { "." };
        place.item = format!("{}{dot}items[{index}]", place.item);
        unpack(place, item, manifests);
    }
}
