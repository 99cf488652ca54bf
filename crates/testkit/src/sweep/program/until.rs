//! What the program must bring about.

use std::{fmt, str::FromStr};

use serde_json::Value;

use super::compare::flatten;
use crate::Error;

/// The state of one object that a [`Program`](crate::Program) must bring about.
///
/// | As text | The object |
/// |---|---|
/// | `widget/first` | exists |
/// | `widget/first=Ready` | has this condition, with the status `True` |
/// | `widget/first=Stalled=False` | has it with that status |
/// | `widget/first=.status.phase=Done` | has that value in this field |
///
/// The kind may be plural, and may have its group, as in `widgets.example.com`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Until {
    pub(super) kind: String,
    pub(super) name: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Test {
    Exists,
    Condition { type_: String, status: String },
    Field { path: String, value: String },
}

impl Until {
    /// What is amiss, if anything.
    pub(super) fn check(&self, object: &Value) -> Result<(), String> {
        match &self.test {
            Test::Exists => Ok(()),
            Test::Condition { type_, status } => {
                let conditions = object["status"]["conditions"].as_array();
                let says = |condition: &Value, field: &str, wanted| {
                    (condition[field].as_str()).is_some_and(|own| own.eq_ignore_ascii_case(wanted))
                };
                match (conditions.into_iter().flatten()).find(|it| says(it, "type", type_)) {
                    Some(condition) if says(condition, "status", status) => Ok(()),
                    Some(condition) => Err(format!("the condition is {condition}")),
                    None => Err(format!("it has no condition {type_}")),
                }
            }
            Test::Field { path, value } => match flatten(object).get(path) {
                Some(own) if own == value => Ok(()),
                Some(own) => Err(format!("{path} is {own:?}")),
                None => Err(format!("it has no {path}")),
            },
        }
    }
}

impl FromStr for Until {
    type Err = Error;

    fn from_str(source: &str) -> Result<Self, Error> {
        let mut parts = source.splitn(3, '=');
        let object = parts.next().and_then(|object| object.split_once('/'));
        let test = match (parts.next(), parts.next()) {
            (None, _) => Some(Test::Exists),
            (Some(""), _) => None,
            (Some(key), value) => match key.strip_prefix('.') {
                Some(path) => value.map(|value| Test::Field {
                    path: path.into(),
                    value: value.into(),
                }),
                None => Some(value.unwrap_or("True"))
                    .filter(|status| {
                        ["true", "false", "unknown"].contains(&&*status.to_lowercase())
                    })
                    .map(|status| Test::Condition {
                        type_: key.into(),
                        status: status.into(),
                    }),
            },
        };
        match object.zip(test) {
            Some(((kind, name), test)) if !kind.is_empty() && !name.is_empty() => Ok(Self {
                kind: kind.into(),
                name: name.into(),
                test,
            }),
            _ => Err(Error::Invalid(
                "expected KIND/NAME, KIND/NAME=CONDITION or KIND/NAME=.FIELD.PATH=VALUE".into(),
            )),
        }
    }
}

impl fmt::Display for Until {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)?;
        match &self.test {
            Test::Exists => Ok(()),
            Test::Condition { type_, status } => write!(f, "={type_}={status}"),
            Test::Field { path, value } => write!(f, "=.{path}={value}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_form_tests_what_it_names() {
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        let object = json!({"status": {"conditions": conditions, "count": 2, "url": "a=b"}});
        for (text, holds) in [
            ("widget/a", true),
            ("widget/a=ready", true),
            ("widget/a=Ready=False", false),
            ("widget/a=Stalled=False", false),
            ("widget/a=.status.count=2", true),
            ("widget/a=.status.url=a=b", true),
            ("widget/a=.status.phase=Done", false),
        ] {
            let until: Until = text.parse().unwrap();
            assert_eq!(until.check(&object).is_ok(), holds, "{text}");
        }
        for text in [
            "widget",
            "/a",
            "w/",
            "w/a=",
            "w/a=.x",
            "w/a=condition=Ready",
        ] {
            assert!(text.parse::<Until>().is_err(), "{text}");
        }
    }
}
