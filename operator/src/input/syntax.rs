//! From text to JSON values, by kubectl's dialect of YAML: that of version 1.1, where `yes` is a
//! boolean and `010` is 8.

use serde_json::Value;
use serde_saphyr::{Spanned, options::DuplicateKeyPolicy};

/// The documents that aren't empty, each with its first line.
pub(super) fn documents(text: &str) -> anyhow::Result<Vec<(u64, Value)>> {
    // JSON objects may follow each other without `---`. What only starts like JSON is YAML.
    let mut documents = match json(text) {
        Some(documents) => documents,
        None => yaml(text)?,
    };
    documents.retain(|(_, document)| !document.is_null());
    for (_, document) in &mut documents {
        round_whole_numbers(document);
    }
    Ok(documents)
}

fn json(text: &str) -> Option<Vec<(u64, Value)>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count() as u64;
        counted = start;
        match stream.next() {
            Some(document) => documents.push((line, document.ok()?)),
            None => return Some(documents),
        }
    }
}

fn yaml(text: &str) -> anyhow::Result<Vec<(u64, Value)>> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        emit_comments: false,
        // An excerpt could put a Secret's value into a CI log.
        with_snippet: false,
        // A rendered chart passes the default sizes. Depth and the expansion of aliases stay limited.
        budget: serde_saphyr::budget! {
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    };
    let documents: Vec<Spanned<Value>> = serde_saphyr::from_multiple_with_options(text, options)?;
    let located = |document: Spanned<Value>| (document.referenced.line(), document.value);
    Ok(documents.into_iter().map(located).collect())
}

/// kubectl sends `3.0` and `1e3` as integers.
fn round_whole_numbers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            let plain = number.as_f64().map(|float| float.to_string());
            if let Some(whole) = plain.and_then(|plain| plain.parse::<i64>().ok()) {
                *value = whole.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(round_whole_numbers),
        Value::Object(fields) => fields.values_mut().for_each(round_whole_numbers),
        _ => {}
    }
}
