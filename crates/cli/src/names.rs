//! Objects' names, as people type them.

use anyhow::ensure;

/// A name may come with its kind, as `kubectl get -o name` prints it.
pub(crate) fn bare_name<'a>(word: &'a str, kinds: &[&str]) -> anyhow::Result<&'a str> {
    let is_kind = |kind: &str| {
        let kind = kind.split('.').next().unwrap_or(kind);
        kinds.iter().any(|known| known.eq_ignore_ascii_case(kind))
    };
    let name = match word.split_once('/') {
        Some((kind, name)) if is_kind(kind) => name,
        _ => word,
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_plain),
        "{word:?} isn't the name of a {}",
        kinds[0]
    );
    Ok(name)
}

pub(crate) const NODE_KINDS: &[&str] = &["node", "nodes", "no"];
