//! Reads manifests from files, folders and standard input, as `kubectl apply -f` does.

use std::{
    fmt, fs,
    io::{self, Read},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{MAX_BYTES, ReadError, syntax};

/// One object of a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Manifest {
    /// Where it was found.
    pub place: Place,
    /// The object as kubectl would send it.
    pub object: Value,
}

/// Where in its file an object is.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Place {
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
///
/// # Errors
/// If a folder can't be listed.
pub fn files(path: &Path, is_recursive: bool) -> Result<Vec<PathBuf>, ReadError> {
    if path == "-" || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut entries = fs::read_dir(path)
        .and_then(Iterator::collect::<io::Result<Vec<_>>>)
        .map_err(|error| ReadError::Folder(path.into(), error))?;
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

/// The objects of a file, or of standard input for `-`.
///
/// # Errors
/// As [`parse`], or if the file can't be opened.
pub fn read(path: &Path) -> Result<Vec<Manifest>, ReadError> {
    if path == "-" {
        parse(io::stdin())
    } else {
        parse(fs::File::open(path)?)
    }
}

/// The objects of a stream of YAML or JSON, with Lists unpacked.
///
/// # Errors
/// If the stream can't be read, is malformed, or passes a limit.
pub fn parse(source: impl Read) -> Result<Vec<Manifest>, ReadError> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(ReadError::TooLarge);
    }
    let mut manifests = Vec::new();
    parse_each(&bytes, u64::MAX, |manifest| {
        manifests.push(manifest);
        ControlFlow::Continue(())
    })?;
    Ok(manifests)
}

/// Passes the objects to `visit` until it breaks, and holds only one document at a time. Decoded,
/// a value takes up to 200 bytes, so `max_values` limits how many a document may have.
///
/// # Errors
/// If the text is malformed, or passes a limit. Objects before that place have been passed on.
pub fn parse_each(
    bytes: &[u8],
    max_values: u64,
    mut visit: impl FnMut(Manifest) -> ControlFlow<()>,
) -> Result<(), ReadError> {
    // Like kubectl, this follows a byte-order mark, and replaces bytes that are no text.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut document = 0;
    syntax::documents(&text, max_values, &mut |line, object| {
        document += 1;
        let place = Place {
            document,
            line,
            item: String::new(),
        };
        unpack(place, object, &mut visit)
    })
}

/// To kubectl, whatever has a kind and `items` is a list.
fn unpack(
    place: Place,
    mut object: Value,
    visit: &mut dyn FnMut(Manifest) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let kind = object["kind"].as_str().map(String::from);
    let (kind, items) = match (kind, object.get_mut("items")) {
        (Some(kind), Some(Value::Array(items))) => (kind, std::mem::take(items)),
        (Some(kind), Some(Value::Null)) => (kind, Vec::new()),
        _ => return visit(Manifest { place, object }),
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // The items of a typed list, such as a PoolList, needn't repeat their type.
        if item.is_object() && item["kind"].is_null() && item["apiVersion"].is_null() {
            item["kind"] = kind.trim_end_matches("List").into();
            item["apiVersion"] = object["apiVersion"].clone();
        }
        let mut place = place.clone();
        let dot = if place.item.is_empty() { "" } else { "." };
        place.item = format!("{}{dot}items[{index}]", place.item);
        unpack(place, item, visit)?;
    }
    ControlFlow::Continue(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "---\napiVersion: v1\nkind: Pod\n";

    /// A document whose last alias stands for 9 to the power of `levels` copies of `leaf`.
    fn aliases(levels: usize, leaf: &str) -> String {
        let level = |n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
        format!("{HEAD}a0: &a0 {leaf}\n") + &(1..=levels).map(level).collect::<String>()
    }

    #[test]
    fn a_large_chart_passes_however_many_aliases_its_documents_have_together() {
        // Together 2,000 documents, with 1.5 million values behind their aliases.
        let chart = aliases(3, "a").repeat(1700) + &HEAD.repeat(300);
        assert_eq!(parse(chart.as_bytes()).unwrap().len(), 2000);
    }

    #[test]
    fn the_limit_on_values_holds_for_each_document_and_counts_no_text() {
        let count = |text: &str| {
            let mut count = 0;
            let parsed = parse_each(text.as_bytes(), 10, |_| {
                count += 1;
                ControlFlow::Continue(())
            });
            parsed.map(|()| count).map_err(|error| error.to_string())
        };
        assert_eq!(count(&HEAD.repeat(5)), Ok(5));
        assert_eq!(count(&r#"{"a": ",,,,,,,,,,,,"}"#.repeat(2)), Ok(2));
        for text in ["{}\n{\"a\": [1,1,1,1,1,1,1,1]}", "#\na: [1,1,1,1,1,1,1,1]"] {
            let error = count(text).unwrap_err();
            assert!(error.starts_with("line 2") && error.ends_with("more than 10 values"));
        }
    }

    #[test]
    fn each_limit_is_named_when_it_is_passed() {
        let too_large = "the input is larger than the limit of 64 MiB";
        assert_eq!(parse(io::repeat(0)).unwrap_err().to_string(), too_large);
        let too_deep = "the document is nested more than 128 levels deep";
        let too_many =
            "line 11, column 10: the aliases of this document stand for more than 1000000 values";
        let chain = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1));
        for (input, expected) in [
            (aliases(3, &"a".repeat(1000)).repeat(100), too_large),
            (aliases(11, "a"), too_many),
            (
                format!("{HEAD}a: {}{}", "[".repeat(200), "]".repeat(200)),
                too_deep,
            ),
            (aliases(0, "a") + &chain.collect::<String>(), too_deep),
        ] {
            let text = parse(input.as_bytes()).map(drop).unwrap_err().to_string();
            assert!(text.contains(expected), "{text}");
        }
    }
}
