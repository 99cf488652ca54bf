//! Label selectors, as kubectl takes them.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use kube::core::{Expression, Selector};

/// Reads a selector such as `tier=web,zone in (a, b),!canary`.
///
/// # Errors
/// If it is malformed. An empty one is refused too: an unset variable must not select everything.
pub fn parse_selector(text: &str) -> anyhow::Result<Selector> {
    ensure!(
        !text.trim().is_empty(),
        "it is empty, and would select everything"
    );
    let mut is_in_set = false;
    let terms = text.split(|c| {
        is_in_set = c == '(' || (is_in_set && c != ')');
        c == ',' && !is_in_set
    });
    let read = |term: &str| {
        expression(term.trim()).with_context(|| {
            format!("{term:?} is none of key=value, key!=value, key in (a, b), key notin (a, b), key and !key")
        })
    };
    terms.map(read).collect()
}

fn expression(term: &str) -> Option<Expression> {
    if let Some((head, list)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        let values = list
            .split(',')
            .map(value)
            .collect::<Option<BTreeSet<_>>>()?;
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "in"] => Some(Expression::In(key(name)?, values)),
            [name, "notin"] => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    Some(if let Some((name, text)) = term.split_once("!=") {
        Expression::NotEqual(key(name)?, value(text)?)
    } else if let Some((name, text)) = term.split_once("==").or_else(|| term.split_once('=')) {
        Expression::Equal(key(name)?, value(text)?)
    } else if let Some(name) = term.strip_prefix('!') {
        Expression::DoesNotExist(key(name)?)
    } else {
        Expression::Exists(key(term)?)
    })
}

fn key(text: &str) -> Option<String> {
    let text = text.trim();
    let is_part = |part: &str| !part.is_empty() && is_plain(part);
    text.splitn(2, '/').all(is_part).then(|| text.into())
}

fn value(text: &str) -> Option<String> {
    is_plain(text.trim()).then(|| text.trim().into())
}

fn is_plain(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_what_kubectl_does_and_refuses_the_rest() {
        for (text, expected) in [
            ("a=b", "a=b"),
            (" a == b , x.io/c != d ", "a=b,x.io/c!=d"),
            ("role=", "role="),
            (
                "zone in (b, a),!canary,gpu,t notin(x)",
                "zone in (a,b),!canary,gpu,t notin (x)",
            ),
        ] {
            assert_eq!(parse_selector(text).unwrap().to_string(), expected);
        }
        for text in [
            "", " ", "a=b,", "=b", "a=b=c", "a b", "a in (b", "a of (b)", "!", "a=b&c", "a/b/c",
        ] {
            assert!(parse_selector(text).is_err(), "{text}");
        }
    }
}
