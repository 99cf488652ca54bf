//! Builds JSON values from the events of a YAML parser, as kubectl does, and within limits.
//!
//! No message quotes the text, which could put a Secret's value into a CI log.

use std::{collections::HashMap, ops::ControlFlow};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{
    Event, Marker, Options, Parser, ScalarStyle, ScanError, StrInput, Tag,
};

use crate::{MAX_BYTES, ReadError, scalar};

/// As for JSON. Real objects have less than half of it.
const MAX_DEPTH: usize = 128;

/// How many values the aliases of one document may stand for.
const MAX_ALIASED_VALUES: u64 = 1_000_000;

/// What a value counts towards the size of a file, beside its text.
const BYTES_PER_VALUE: u64 = 8;

fn error_at(at: Marker, why: String) -> ReadError {
    let (line, column) = (at.line(), at.col() + 1);
    ReadError::Syntax { line, column, why }
}

fn malformed(error: &ScanError) -> ReadError {
    error_at(
        *error.marker(),
        format!("this isn't valid YAML: {}", error.info()),
    )
}

#[derive(Clone)]
struct Node {
    value: Value,
    size: Size,
}

#[derive(Clone, Copy)]
struct Size {
    values: u64,
    text_bytes: u64,
    depth: usize,
}

impl Size {
    const LEAF: Self = Self {
        values: 1,
        text_bytes: 0,
        depth: 0,
    };

    fn include(&mut self, child: Self) {
        self.values += child.values;
        self.text_bytes += child.text_bytes;
        self.depth = self.depth.max(child.depth + 1);
    }
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    /// Where the latest event starts.
    at: Marker,
    /// Those of the present document.
    anchors: HashMap<usize, Node>,
    /// In the present document.
    aliased_values: u64,
    /// In the present document, with those that aliases stand for.
    values: u64,
    max_values: u64,
    /// What anchors and aliases have copied in the whole file.
    copied_bytes: u64,
}

/// Passes on every document, each with its first line.
pub(crate) fn documents(
    text: &str,
    max_values: u64,
    visit: &mut dyn FnMut(u64, Value) -> ControlFlow<()>,
) -> Result<(), ReadError> {
    let mut options = Options::default();
    options.emit_comments = false;
    let mut reader = Reader {
        events: Parser::new_from_str_with_options(text, options),
        at: Marker::default(),
        anchors: HashMap::new(),
        aliased_values: 0,
        values: 0,
        max_values,
        copied_bytes: 0,
    };
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(()),
            Event::StreamStart | Event::DocumentEnd => {}
            Event::DocumentStart(..) => {
                reader.anchors.clear();
                (reader.aliased_values, reader.values) = (0, 0);
            }
            first => {
                if visit(reader.at.line() as u64, reader.node(first, 0)?.value).is_break() {
                    return Ok(());
                }
            }
        }
    }
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Event<'a>, ReadError> {
        let next = self.events.next().transpose();
        let Some((event, span)) = next.map_err(|error| malformed(&error))? else {
            return Ok(Event::StreamEnd);
        };
        self.at = span.start;
        Ok(event)
    }

    fn error(&self, why: impl Into<String>) -> ReadError {
        error_at(self.at, why.into())
    }

    /// The value that begins with `first`, within `depth` lists and maps.
    fn node(&mut self, first: Event<'a>, depth: usize) -> Result<Node, ReadError> {
        self.check_depth(depth)?;
        self.count_values(1)?;
        let (anchor, node) = match first {
            Event::Alias(anchor) => return self.alias(anchor, depth),
            Event::Scalar(text, style, anchor, tag) => {
                (anchor, self.scalar(&text, style, tag.as_deref())?)
            }
            Event::SequenceStart(_, anchor, _) => (anchor, self.list(depth)?),
            Event::MappingStart(_, anchor, _) => (anchor, self.map(depth)?),
            _ => return Err(self.error("a value is missing")),
        };
        // The parser numbers anchors from 1.
        if anchor != 0 {
            self.count_copy(node.size)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Node, ReadError> {
        let value = match tag {
            Some(tag) => scalar::tagged(
                text,
                &tag.suffix_in_namespace("tag:yaml.org,2002:")
                    .unwrap_or_default(),
            ),
            None if style == ScalarStyle::Plain => scalar::plain(text),
            None => Ok(text.into()),
        };
        Ok(Node {
            value: value.map_err(|why| self.error(why))?,
            size: Size {
                text_bytes: text.len() as u64,
                ..Size::LEAF
            },
        })
    }

    fn list(&mut self, depth: usize) -> Result<Node, ReadError> {
        let (mut items, mut size) = (Vec::new(), Size::LEAF);
        loop {
            let item = match self.next()? {
                Event::SequenceEnd => break,
                first => self.node(first, depth + 1)?,
            };
            size.include(item.size);
            items.push(item.value);
        }
        let value = items.into();
        Ok(Node { value, size })
    }

    /// Of two values for one key the later wins, also if it is merged in.
    fn map(&mut self, depth: usize) -> Result<Node, ReadError> {
        let (mut fields, mut size) = (Map::new(), Size::LEAF);
        loop {
            let (is_merge, key) = match self.next()? {
                Event::MappingEnd => break,
                first => (is_merge_key(&first), self.node(first, depth + 1)?),
            };
            let name = match key.value {
                Value::String(name) => name,
                Value::Bool(_) | Value::Number(_) => key.value.to_string(),
                _ => return Err(self.error("a key must be a string")),
            };
            let first = self.next()?;
            let field = self.node(first, depth + 1)?;
            size.include(key.size);
            size.include(field.size);
            if is_merge {
                self.merge(field.value, &mut fields)?;
            } else {
                fields.insert(name, field.value);
            }
        }
        let value = fields.into();
        Ok(Node { value, size })
    }

    fn merge(&self, source: Value, fields: &mut Map<String, Value>) -> Result<(), ReadError> {
        let maps = match source {
            Value::Array(maps) => maps,
            map => vec![map],
        };
        // In a list, the first one wins.
        for map in maps.into_iter().rev() {
            let Value::Object(map) = map else {
                return Err(self.error("the key << takes a map, or a list of maps"));
            };
            fields.extend(map);
        }
        Ok(())
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Node, ReadError> {
        let Some(size) = self.anchors.get(&anchor).map(|node| node.size) else {
            return Err(self.error("an alias must follow its anchor's value, in the same document"));
        };
        self.aliased_values += size.values;
        if self.aliased_values > MAX_ALIASED_VALUES {
            return Err(self.error(format!(
                "the aliases of this document stand for more than {MAX_ALIASED_VALUES} values"
            )));
        }
        self.check_depth(depth + size.depth)?;
        self.count_values(size.values)?;
        self.count_copy(size)?;
        Ok(self.anchors[&anchor].clone())
    }

    fn count_values(&mut self, values: u64) -> Result<(), ReadError> {
        self.values += values;
        if self.values > self.max_values {
            let limit = self.max_values;
            return Err(self.error(format!("the document has more than {limit} values")));
        }
        Ok(())
    }

    fn count_copy(&mut self, size: Size) -> Result<(), ReadError> {
        self.copied_bytes += size.values * BYTES_PER_VALUE + size.text_bytes;
        if self.copied_bytes > MAX_BYTES {
            return Err(self.error(format!(
                "with its aliases written out, {}",
                ReadError::TooLarge
            )));
        }
        Ok(())
    }

    fn check_depth(&self, depth: usize) -> Result<(), ReadError> {
        if depth > MAX_DEPTH {
            return Err(self.error(format!(
                "the document is nested more than {MAX_DEPTH} levels deep"
            )));
        }
        Ok(())
    }
}

fn is_merge_key(event: &Event<'_>) -> bool {
    matches!(event, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<")
}
