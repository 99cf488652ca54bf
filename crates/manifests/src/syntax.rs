//! From text to JSON values, as kubectl reads it.

use std::ops::{ControlFlow, Range};

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{ReadError, yaml};

/// Passes on the documents that aren't empty, each with its first line. None may have more than
/// `max_values` values.
pub(crate) fn documents(
    text: &str,
    max_values: u64,
    visit: &mut dyn FnMut(u64, Value) -> ControlFlow<()>,
) -> Result<(), ReadError> {
    let mut visit = |line, mut document: Value| {
        if document.is_null() {
            return ControlFlow::Continue(());
        }
        round_whole_numbers(&mut document);
        visit(line, document)
    };
    // JSON objects may follow each other without `---`. What only starts like JSON is YAML.
    let Some(ranges) = json_ranges(text) else {
        return yaml::documents(text, max_values, &mut visit);
    };
    let (mut line, mut counted) = (1, 0);
    for range in ranges {
        line += text[counted..range.start].matches('\n').count();
        counted = range.start;
        let json = &text[range];
        // No more values than this can follow these signs, wherever they stand.
        let at_most = json.bytes().filter(|byte| b"[{,:".contains(byte)).count() as u64;
        let document = (at_most < max_values).then(|| serde_json::from_str(json).ok());
        let mut flow = ControlFlow::Continue(());
        match document.flatten() {
            Some(document) => flow = visit(line as u64, document),
            // JSON is YAML too, whose reader counts exactly and names the limit that is passed.
            None => yaml::documents(json, max_values, &mut |_, document| {
                flow = visit(line as u64, document);
                flow
            })
            .map_err(|error| error.below(line - 1))?,
        }
        if flow.is_break() {
            break;
        }
    }
    Ok(())
}

/// Where the documents are, if the whole text is JSON.
fn json_ranges(text: &str) -> Option<Vec<Range<usize>>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut ranges = Vec::new();
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        match stream.next() {
            Some(document) => ranges.push(document.ok().map(|_| start..stream.byte_offset())?),
            None => return Some(ranges),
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
