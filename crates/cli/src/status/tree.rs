//! What `status` says, as data and as text.

use std::{collections::HashSet, fmt::Write};

use kube::{
    Resource,
    api::{DynamicObject, ObjectMeta},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use windlass_api::current_summary;

use super::snapshot::decode;
use crate::output::one_line;

/// An object or a part of one, with its parts. This is also the format of `-o json`.
#[derive(Clone, PartialEq, Serialize)]
pub(super) struct Tree {
    kind: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    /// Only objects have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) uid: Option<String>,
    pub(super) state: State,
    /// How far it has come.
    #[serde(skip_serializing_if = "String::is_empty")]
    summary: String,
    /// What it waits for, or why it failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    children: Vec<Self>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) enum State {
    Ready,
    Complete,
    Pending,
    InProgress,
    Terminating,
    Deleted,
    Failed,
    Stalled,
    Unknown,
}

pub(super) struct Style {
    /// The namespace that goes without saying.
    pub(super) namespace: Option<String>,
    pub(super) has_colour: bool,
}

impl Tree {
    pub(super) fn part(kind: &str, name: &str, state: State) -> Self {
        Self {
            kind: kind.into(),
            name: name.into(),
            namespace: None,
            uid: None,
            state,
            summary: String::new(),
            message: String::new(),
            children: Vec::new(),
        }
    }

    pub(super) fn object(kind: &str, metadata: &ObjectMeta, state: State) -> Self {
        Self {
            namespace: metadata.namespace.clone(),
            uid: metadata.uid.clone(),
            ..Self::part(kind, metadata.name.as_deref().unwrap_or_default(), state)
        }
    }

    /// The tree that `show` makes of an object, or a line that says why it doesn't decode.
    pub(super) fn decoded<K>(object: &DynamicObject, show: impl FnOnce(&K) -> Self) -> Self
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        match decode(object) {
            Ok(typed) => show(&typed),
            Err(error) => {
                Self::object(&K::kind(&()), &object.metadata, State::Unknown).message(format!(
                    "doesn't decode, so the operator ignores it: {}",
                    windlass_runtime::describe(&error)
                ))
            }
        }
    }

    /// One of our resources, judged by its standard conditions.
    pub(super) fn resource<K: Resource<DynamicType = ()> + Serialize>(object: &K) -> Self {
        let metadata = object.meta();
        let tree = |state| Self::object(&K::kind(&()), metadata, state);
        let Some(summary) = current_summary(metadata, &json!(object)) else {
            return tree(State::Pending).message(
                "the operator hasn't seen this generation yet. If that lasts, check that it runs",
            );
        };
        let state = if summary.is_stalled() {
            State::Stalled
        } else if metadata.deletion_timestamp.is_some() {
            State::Terminating
        } else if summary.is_ready() {
            State::Ready
        } else {
            State::InProgress
        };
        tree(state).message(summary.message)
    }

    pub(super) fn summary(mut self, summary: impl Into<String>) -> Self {
        self.summary = summary.into();
        self
    }

    pub(super) fn message(mut self, message: impl Into<String>) -> Self {
        self.message = message.into();
        self
    }

    pub(super) fn with(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    pub(super) fn deleted(&self) -> Self {
        Self {
            namespace: self.namespace.clone(),
            uid: self.uid.clone(),
            ..Self::part(&self.kind, &self.name, State::Deleted)
        }
    }

    pub(super) fn note_uids(&self, uids: &mut HashSet<Option<String>>) {
        uids.insert(self.uid.clone());
        for child in &self.children {
            child.note_uids(uids);
        }
    }

    pub(super) fn render(&self, style: &Style) -> String {
        let mut text = String::new();
        self.draw(&mut text, style, style.namespace.as_deref(), "");
        text
    }

    fn draw(&self, text: &mut String, style: &Style, implied: Option<&str>, indent: &str) {
        let separator = if self.uid.is_some() { '/' } else { ' ' };
        let mut title = format!("{}{separator}{}", self.kind.to_lowercase(), self.name);
        let namespace = self.namespace.as_deref().or(implied);
        if let Some(namespace) = namespace.filter(|_| namespace != implied) {
            let _ = write!(title, " in {namespace}");
        }
        let state = match self.state.colour().filter(|_| style.has_colour) {
            Some(colour) => format!("\x1b[{colour}m{:?}\x1b[0m", self.state),
            None => format!("{:?}", self.state),
        };
        let _ = write!(text, "{}  {state}", one_line(&title));
        let details = [&self.summary, &self.message]
            .into_iter()
            .filter(|detail| !detail.is_empty());
        for (detail, lead) in details.zip(["  ", ": "]) {
            let _ = write!(text, "{lead}{}", one_line(detail));
        }
        text.push('\n');
        for (count, child) in (1..).zip(&self.children) {
            let (branch, trunk) = if count == self.children.len() {
                ("└─ ", "   ")
            } else {
                ("├─ ", "│  ")
            };
            let _ = write!(text, "{indent}{branch}");
            child.draw(text, style, namespace, &format!("{indent}{trunk}"));
        }
    }
}

impl State {
    fn colour(self) -> Option<u8> {
        match self {
            Self::Failed | Self::Stalled | Self::Unknown => Some(31),
            Self::Ready | Self::Complete => Some(32),
            Self::InProgress | Self::Terminating => Some(33),
            Self::Pending | Self::Deleted => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_state_gets_colour_and_no_message_can_steer_the_terminal() {
        let tree = Tree::part("Step", "a", State::Failed).message("one\ntwo\x1b[2J");
        let style = Style {
            namespace: None,
            has_colour: true,
        };
        assert_eq!(
            tree.render(&style),
            "step a  \x1b[31mFailed\x1b[0m  one two [2J\n"
        );
    }
}
