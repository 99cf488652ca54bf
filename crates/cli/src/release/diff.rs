//! Shows what a release would change. No I/O.

use std::fmt;

use serde_json::Value;
use similar::TextDiff;
use windlass_steps::{Change, Effect};

use crate::output::one_line;

/// What applying some manifests would create, change, run and prune. It shows no Secret's value.
pub struct Diff(pub Vec<Change>);

impl Diff {
    /// Whether nothing would happen.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn yaml(object: &Value) -> String {
    let mut object = object.clone();
    object.sort_all_objects();
    match object {
        Value::Null => String::new(),
        _ => serde_saphyr::to_string(&object).unwrap_or_else(|_| format!("{object:#}\n")),
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = Vec::<(&str, usize)>::new();
        for change in &self.0 {
            let (verb, note, versions) = match &change.effect {
                Effect::Create(after) => ("create", "", Some((&Value::Null, after))),
                Effect::Update(before, after) => ("change", "", Some((before, after))),
                Effect::Estimate(before, after) => (
                    "change",
                    "an estimate, since the server can't try it yet",
                    Some((before, after)),
                ),
                Effect::Recreate(before, after) => ("recreate", "", Some((before, after))),
                Effect::Adopt => ("adopt", "", None),
                Effect::Run(_) => ("run", "", None),
                Effect::Prune => ("prune", "", None),
                Effect::Keep => (
                    "keep",
                    "it leaves the release, and stays in the cluster",
                    None,
                ),
                Effect::Refuse(why) => ("refuse", why.as_str(), None),
                _ => ("change", "", None),
            };
            let name = one_line(&change.object);
            let colon = if note.is_empty() { "" } else { ": " };
            writeln!(f, "{verb} {name}{colon}{}", one_line(note))?;
            if let Some((before, after)) = versions {
                let (before, after) = (yaml(before), yaml(after));
                let diff = TextDiff::configure()
                    .timeout(std::time::Duration::from_secs(1))
                    .diff_lines(&before, &after);
                let unified = diff
                    .unified_diff()
                    .header(&format!("{name} (live)"), &name)
                    .to_string();
                unified
                    .lines()
                    .try_for_each(|line| writeln!(f, "{}", one_line(line)))?;
            }
            match counts.iter_mut().find(|(own, _)| *own == verb) {
                Some((_, count)) => *count += 1,
                None => counts.push((verb, 1)),
            }
        }
        let counts: Vec<_> = counts
            .iter()
            .map(|(verb, count)| format!("{verb} {count}"))
            .collect();
        if counts.is_empty() {
            writeln!(f, "No changes.")
        } else {
            writeln!(f, "Would {}.", counts.join(", "))
        }
    }
}
