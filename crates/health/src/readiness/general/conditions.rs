//! Reads a condition by the words of its type.

use super::{
    signal::{Signal, Weight},
    words::{Tone, Words},
};
use crate::readiness::{
    object::{Condition, Object, is_set},
    reason::Reason,
};

/// Types that say that the object works.
const WORKS: &str = "available complete completed healthy succeeded success successful";

/// Types that must hold, even of an object that still works as its earlier spec asked.
const REQUIRED: &str = "accepted admitted applied available established healthy installed \
    programmed reconciled succeeded synced synchronized valid validated";

/// Types that a sound object may have either way.
const OPTIONAL: &str = "active deprecated disabled enabled hibernated leading limited monitoring \
    paused pressure scaling stopped suspended updated upgradable upgradeable";

/// Lists whose entries each report on a part that the object needs.
const PARTS: [&str; 4] = ["ancestors", "ingress", "listeners", "parents"];

pub(super) fn signals(object: Object<'_>, kind: &str) -> Vec<Signal> {
    let own: Vec<_> = object.conditions().collect();
    let mut signals: Vec<_> = (own.iter())
        .filter_map(|&condition| read(condition, kind, object.generation()))
        .collect();
    if signals.is_empty() && are_awaited(object) {
        signals.push(Signal {
            tone: Tone::Busy,
            weight: Weight::Hint,
            reason: Reason::Unreported("a condition that says how it went".into()),
        });
    }
    // Some controllers leave the generation of an unchanged condition alone, but not that of all.
    if let Some(generation) = object.generation()
        && own
            .iter()
            .any(|condition| condition.is_outdated(generation))
        && !own.iter().any(|condition| condition.is_about(generation))
    {
        signals.push(Signal {
            tone: Tone::Busy,
            weight: Weight::Major,
            reason: Reason::GenerationNotObserved { generation },
        });
    }
    for (field, part) in object.parts() {
        let is_needed = PARTS.contains(&field);
        for signal in part
            .conditions()
            .filter_map(|c| read(c, "", object.generation()))
        {
            let counts = is_needed && signal.tone != Tone::Good;
            signals.push(Signal {
                tone: signal.tone,
                weight: if counts { signal.weight } else { Weight::Hint },
                reason: part.blame(field, signal.reason),
            });
        }
    }
    signals
}

/// Whether the controller reports by conditions, and has yet to write one that says how it went.
fn are_awaited(object: Object<'_>) -> bool {
    let Some(all) = object.status["conditions"].as_array() else {
        return false;
    };
    if all.is_empty() {
        // A controller that lists only problems would at least have written something else.
        let mut fields = object.status.as_object().into_iter().flatten();
        return fields.all(|(_, value)| !is_set(value) || *value == 0);
    }
    let says_nothing = |condition: Condition<'_>| {
        let words = Words::of(condition.type_());
        condition.is_true() && !words.ends_in(OPTIONAL) && !words.has("warning warnings")
    };
    object.conditions().next().is_some() && object.conditions().all(says_nothing)
}

fn read(condition: Condition<'_>, kind: &str, generation: Option<i64>) -> Option<Signal> {
    let (tone, weight) = meaning(condition, kind)?;
    let is_summary = weight == Weight::Summary;
    Some(match generation {
        Some(generation) if is_summary && condition.is_outdated(generation) => Signal {
            tone: Tone::Busy,
            weight,
            reason: Reason::GenerationNotObserved { generation },
        },
        _ => Signal {
            tone,
            weight,
            reason: condition.as_reason(),
        },
    })
}

fn meaning(condition: Condition<'_>, kind: &str) -> Option<(Tone, Weight)> {
    // `example.com/Ready` is Ready, and so is `ClusterReady` on a Cluster.
    let name = condition.type_().rsplit('/').next()?;
    let words = Words::of(name.strip_prefix(kind).unwrap_or(name));
    let is = |list| words.len() == 1 && words.has(list);
    let reason = Words::of(condition.reason().unwrap_or_default());

    if is("ready") {
        let tone = if condition.is_true() {
            Tone::Good
        } else {
            Tone::Lacking
        };
        return Some((tone, Weight::Summary));
    }
    if words.ends_in("progressing") {
        let weight = if words.len() == 1 {
            Weight::Major
        } else {
            Weight::Detail
        };
        return Some((progress(condition, &reason)?, weight));
    }
    if words.ends_in(OPTIONAL) || condition.is_informational() {
        return None;
    }
    // Operators built on Ansible are `Running` all the time, and for that reason while they work.
    let is_about_reconciling =
        Words::of(condition.message().unwrap_or_default()).has("reconciliation reconciling");
    if is("running") && condition.is_true() && reason.has("running") && is_about_reconciling {
        return Some((Tone::Busy, Weight::Detail));
    }
    let is_achievement = words.is_achievement() || (condition.is_true() && reason.is_achievement());
    let tone = words.tone().or(is_achievement.then_some(Tone::Good));
    let is_about_all = words.len() == 1 || words.has("reconcile reconciliation spec sync terminal");
    match (tone, condition.is_true()) {
        (None, _) => (reason.tone() == Some(Tone::Bad)).then_some((Tone::Bad, Weight::Detail)),
        (Some(Tone::Good), true)
            if words.has("complete completed finished") && reason.tone() == Some(Tone::Bad) =>
        {
            Some((Tone::Bad, Weight::Major))
        }
        (Some(Tone::Good), true) => Some((
            Tone::Good,
            if is(WORKS) {
                Weight::Major
            } else {
                Weight::Hint
            },
        )),
        (Some(Tone::Good), false) if is(REQUIRED) => {
            Some(match (condition.is_false(), reason.tone()) {
                (true, Some(Tone::Bad)) => (Tone::Bad, Weight::Summary),
                (true, _) => (Tone::Lacking, Weight::Summary),
                (false, _) => (Tone::Lacking, Weight::Major),
            })
        }
        (Some(Tone::Good), false) if reason.is_switched_off() => None,
        // A word that we only take for an achievement may as well be `Throttled`.
        (Some(Tone::Good), false) if words.tone().is_none() => {
            (reason.tone() != Some(Tone::Good)).then_some((Tone::Lacking, Weight::Hint))
        }
        (Some(Tone::Good), false) => Some((Tone::Lacking, Weight::Detail)),
        (Some(_), false) => None,
        (Some(Tone::Busy), true) if reason.tone() == Some(Tone::Good) => None,
        (Some(Tone::Busy), true) if words.len() == 1 => Some((Tone::Busy, Weight::Major)),
        (Some(Tone::Busy), true) => Some((Tone::Busy, Weight::Detail)),
        (Some(tone), true) => Some((
            tone,
            if is_about_all {
                Weight::Summary
            } else {
                Weight::Major
            },
        )),
    }
}

/// As on a Deployment, `Progressing` may stay true once the work is done, and turn false on a failure.
fn progress(condition: Condition<'_>, reason: &Words) -> Option<Tone> {
    match reason.tone() {
        tone if condition.is_false() => tone.filter(|&tone| tone == Tone::Bad),
        Some(Tone::Good) if !reason.ends_in("created started updated") => None,
        _ => Some(Tone::Busy),
    }
}
