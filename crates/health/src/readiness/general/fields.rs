//! Reads the plain fields of a status: its phase, its flags and its errors.

use serde_json::Value;

use super::{
    sections::Section,
    signal::{Signal, Weight},
    words::{Tone, Words},
};
use crate::readiness::{object::is_set, reason::Reason};

/// The last word of a field that holds a state.
const STATES: &str = "compliance compliant health phase result stage state status";

/// The last word of a flag that should be true.
const FLAGS: &str = "accepted applied attached available healthy provisioned ready reconciled \
    succeeded success synced valid";

/// Kinds that run to an end, so that `Running` means "not yet".
const RUNS: &str =
    "backup build execution export import job migration restore run snapshot test workflow";

pub(super) fn signals(section: &Section<'_>, kind: &str) -> Vec<Signal> {
    let kind = Words::of(kind);
    let runs_to_an_end = kind.ends_in(RUNS) && !kind.has("cron scheduled session");
    let most = match section.depth {
        0 => Weight::Summary,
        // Such as `status.health.status`. Anything else describes a part.
        1 if Words::of(&section.path).ends_in(STATES) && !section.path.ends_with(']') => {
            Weight::Detail
        }
        _ => Weight::Hint,
    };
    let signal = |(key, value): (&str, &Value)| {
        let (tone, weight) = meaning(key, value, runs_to_an_end)?;
        // Many a part can't be probed at all.
        if section.depth > 0
            && value
                .as_str()
                .is_some_and(|text| text.eq_ignore_ascii_case("unknown"))
        {
            return None;
        }
        Some(Signal {
            tone,
            weight: weight.min(if key == "health" && section.depth == 1 {
                Weight::Detail
            } else {
                most
            }),
            reason: Reason::field(&format!("{}.{key}", section.path), value, section.json),
        })
    };
    section.fields().filter_map(signal).collect()
}

fn meaning(key: &str, value: &Value, runs_to_an_end: bool) -> Option<(Tone, Weight)> {
    let name = Words::of(key);
    let is_plain = name.len() == 1 || key == "readyToUse";
    let flag = value
        .as_bool()
        .or_else(|| value.as_str()?.to_lowercase().parse().ok());
    if let Some(flag) = flag {
        let is_positive = name.ends_in(FLAGS) || key == "readyToUse";
        let tone = match (name.tone()?, flag) {
            (Tone::Good, true) if is_positive => Tone::Good,
            (Tone::Good, false) if is_positive => Tone::Lacking,
            (tone @ (Tone::Bad | Tone::Lacking), true) => tone,
            _ => return None,
        };
        let weight = match (is_plain, tone) {
            (true, _) => Weight::Major,
            (false, Tone::Good) => Weight::Hint,
            (false, _) => Weight::Detail,
        };
        return Some((tone, weight));
    }
    if name.ends_in(STATES) {
        let state = Words::of(value.as_str()?);
        let Some(tone) = state.tone() else {
            // `stage` names a step of the work, and all but the last are under way.
            return (key == "stage" && state.len() > 0).then_some((Tone::Busy, Weight::Hint));
        };
        let tone = match tone {
            Tone::Good if runs_to_an_end && state.has("active running started") => Tone::Busy,
            tone => tone,
        };
        let weight = match (is_plain, tone) {
            (true, Tone::Good)
                if state.has("complete completed healthy ready succeeded successful") =>
            {
                Weight::Major
            }
            (true, Tone::Good) => Weight::Detail,
            (false, Tone::Good) => Weight::Hint,
            (true, _) => Weight::Summary,
            (false, Tone::Bad) if !name.has("last") => Weight::Major,
            (false, _) => Weight::Detail,
        };
        return Some((tone, weight));
    }
    let names_error = name.ends_in("error errors")
        || (name.has("error failure") && name.ends_in("description message msg reason"));
    // A `lastError` often outlives its cause.
    let weight = if name.has("last") {
        Weight::Detail
    } else {
        Weight::Major
    };
    (names_error && is_set(value) && !value.is_number() && !name.has("count"))
        .then_some((Tone::Bad, weight))
}
