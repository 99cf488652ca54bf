use std::{fmt, str::FromStr};

use serde_json::{Map, Value};

/// Names one field of an object.
///
/// It reads the JSON paths that `kubectl wait` takes, and JSON pointers:
///
/// | Text | Field |
/// |---|---|
/// | `{.spec.replicas}`, `.spec.replicas`, `spec.replicas`, `/spec/replicas` | a nested field |
/// | `.metadata.labels.example\.com/tier`, `.metadata.labels['example.com/tier']` | a key with dots |
/// | `.spec.ports[0].port` | an item by position |
/// | `.status.conditions[?(@.type=="Ready")].status` | the first item with that value |
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldPath {
    text: String,
    segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    /// A key, or in a list a position.
    Name(String),
    Where(String, String),
}

/// Text that isn't a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} isn't a path to one field: {problem}")]
pub struct PathError {
    text: String,
    problem: &'static str,
}

impl FieldPath {
    /// The path through these keys, taken literally.
    pub fn of<S: Into<String>>(keys: impl IntoIterator<Item = S>) -> Self {
        let keys: Vec<String> = keys.into_iter().map(Into::into).collect();
        let text = keys
            .iter()
            .flat_map(|key| ["/".to_owned(), key.replace('~', "~0").replace('/', "~1")])
            .collect();
        Self {
            text,
            segments: keys.into_iter().map(Segment::Name).collect(),
        }
    }

    pub(crate) fn get<'a>(&self, root: &'a Map<String, Value>) -> Option<&'a Value> {
        let found = self.trail(root).nth(self.segments.len().checked_sub(1)?);
        found.filter(|value| !value.is_null())
    }

    /// The values on the way to the field, and its own, as far as they exist.
    pub(crate) fn trail<'a>(
        &self,
        root: &'a Map<String, Value>,
    ) -> impl Iterator<Item = &'a Value> {
        let mut segments = self.segments.iter();
        let first = match segments.next() {
            Some(Segment::Name(key)) => root.get(key),
            _ => None,
        };
        std::iter::successors(first, move |value| match (value, segments.next()?) {
            (Value::Object(fields), Segment::Name(key)) => fields.get(key),
            (Value::Array(items), segment) => items.get(segment.position(items)?),
            _ => None,
        })
    }

    /// Like [`put`](Self::put), but an item that the path picks by a key is added if it is missing.
    pub(crate) fn put_or_add(&self, root: &mut Map<String, Value>, new: Option<Value>) {
        if !self.put(root, new.clone())
            && let (Some(item), Some((Segment::Where(..), parent))) =
                (new, self.segments.split_last())
        {
            let list = Self {
                text: String::new(),
                segments: parent.into(),
            };
            let mut items = list
                .get(root)
                .and_then(Value::as_array)
                .cloned()
                .unwrap_or_default();
            items.push(item);
            list.put(root, Some(items.into()));
        }
    }

    /// Sets or removes the field, and returns whether the path leads anywhere. Objects on the way
    /// to a new field are created; list items aren't.
    pub(crate) fn put(&self, root: &mut Map<String, Value>, new: Option<Value>) -> bool {
        let mut whole = Value::Object(std::mem::take(root));
        let is_put = put(&mut whole, &self.segments, new);
        if let Value::Object(fields) = whole {
            *root = fields;
        }
        is_put
    }
}

fn put(value: &mut Value, segments: &[Segment], new: Option<Value>) -> bool {
    let Some((segment, rest)) = segments.split_first() else {
        return false;
    };
    match (value, segment) {
        (Value::Array(items), _) => match (segment.position(items), new) {
            (None, _) => false,
            (Some(position), new) if !rest.is_empty() => put(&mut items[position], rest, new),
            (Some(position), new) => {
                items.splice(position..=position, new);
                true
            }
        },
        (Value::Object(fields), Segment::Name(key)) if rest.is_empty() => {
            match new {
                Some(new) => fields.insert(key.clone(), new),
                None => fields.remove(key),
            };
            true
        }
        (Value::Object(fields), Segment::Name(key)) => {
            match fields.get_mut(key).filter(|child| !child.is_null()) {
                Some(child) => put(child, rest, new),
                None if new.is_none() => true,
                None => {
                    let mut child = Value::Object(Map::new());
                    put(&mut child, rest, new) && {
                        fields.insert(key.clone(), child);
                        true
                    }
                }
            }
        }
        _ => false,
    }
}

impl Segment {
    fn position(&self, items: &[Value]) -> Option<usize> {
        match self {
            Self::Name(digits) => digits
                .parse()
                .ok()
                .filter(|&position| position < items.len()),
            Self::Where(key, wanted) => items
                .iter()
                .position(|item| item.get(key).is_some_and(|v| as_text(v) == *wanted)),
        }
    }
}

/// A value as kubectl prints it: a string without its quotes.
pub(crate) fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

impl FromStr for FieldPath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        match parse(text.trim()) {
            Ok(segments) => Ok(Self {
                text: text.into(),
                segments,
            }),
            Err(problem) => Err(PathError {
                text: text.into(),
                problem,
            }),
        }
    }
}

/// Deeper than any object, and it bounds the recursion of `put`.
const MAX_SEGMENTS: usize = 64;

fn parse(text: &str) -> Result<Vec<Segment>, &'static str> {
    let mut segments = Vec::new();
    if let Some(pointer) = text.strip_prefix('/') {
        segments.extend(
            pointer
                .split('/')
                .map(|key| Segment::Name(key.replace("~1", "/").replace("~0", "~"))),
        );
    } else {
        let bare = text
            .strip_prefix('{')
            .and_then(|text| text.strip_suffix('}'))
            .unwrap_or(text)
            .trim();
        let mut rest = bare.strip_prefix('$').unwrap_or(bare);
        while !rest.is_empty() {
            let segment;
            (segment, rest) = match (rest.strip_prefix('['), rest.strip_prefix('.')) {
                (Some(inside), _) => bracket(inside)?,
                (_, Some(after_dot)) => name(after_dot)?,
                _ if segments.is_empty() => name(rest)?,
                _ => return Err("a dot is missing"),
            };
            segments.push(segment);
        }
    }
    match segments.len() {
        0 => Err("it is empty"),
        1..=MAX_SEGMENTS => Ok(segments),
        _ => Err("it is too deep"),
    }
}

fn name(text: &str) -> Result<(Segment, &str), &'static str> {
    let (mut key, mut chars) = (String::new(), text.chars());
    let mut rest = text;
    while let Some(c) = chars.next().filter(|c| !".[".contains(*c)) {
        match c {
            '\\' => key.push(chars.next().ok_or("it ends in a backslash")?),
            '*' => return Err("wildcards aren't supported"),
            '{' | '}' | ']' | '=' | ' ' => {
                return Err("a name has a bracket, a space or an equals sign");
            }
            _ => key.push(c),
        }
        rest = chars.as_str();
    }
    if key.is_empty() {
        Err("a name is empty")
    } else {
        Ok((Segment::Name(key), rest))
    }
}

fn bracket(text: &str) -> Result<(Segment, &str), &'static str> {
    const EXPECTED: &str = "expected [0], ['key'] or [?(@.key==\"value\")]";
    if let Some(filter) = text.strip_prefix("?(@.") {
        let (key, value) = filter.split_once("==").ok_or(EXPECTED)?;
        let value = value.trim_start();
        let unquoted = || {
            value
                .find(')')
                .map(|end| (value[..end].trim(), &value[end..]))
        };
        let (value, rest) = quoted(value).or_else(unquoted).ok_or(EXPECTED)?;
        let rest = rest
            .trim_start()
            .strip_prefix(")]")
            .filter(|_| !key.contains('.'))
            .ok_or(EXPECTED)?;
        return Ok((Segment::Where(key.trim().into(), value.into()), rest));
    }
    let digits = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let (key, rest) = quoted(text)
        .or(Some(digits).filter(|(digits, _)| !digits.is_empty()))
        .ok_or(EXPECTED)?;
    Ok((
        Segment::Name(key.replace("\\.", ".")),
        rest.strip_prefix(']').ok_or(EXPECTED)?,
    ))
}

fn quoted(text: &str) -> Option<(&str, &str)> {
    ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.split_once(quote))
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
