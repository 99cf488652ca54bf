//! From text to JSON values, as kubectl reads it.

use serde_json::Value;

use crate::{ReadError, yaml};

/// The documents that aren't empty, each with its first line.
pub(crate) fn documents(text: &str) -> Result<Vec<(u64, Value)>, ReadError> {
    // JSON objects may follow each other without `---`. What only starts like JSON is YAML.
    let mut documents = match json(text) {
        Some(documents) => documents,
        None => yaml::documents(text)?,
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
