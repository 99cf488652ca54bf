//! Compares how many replicas are ready with how many are wanted.

use serde_json::Value;

use super::{
    sections::Section,
    signal::{Signal, Weight},
    words::{Tone, Words},
};
use crate::readiness::reason::{PodCount, Reason};

/// What a kind may call its replicas.
const UNITS: [&str; 6] = ["Replicas", "Instances", "Members", "Nodes", "Pods", ""];

const STAGES: [(&str, PodCount); 4] = [
    ("updated", PodCount::Updated),
    ("upToDate", PodCount::Updated),
    ("ready", PodCount::Ready),
    ("available", PodCount::Available),
];

pub(super) fn signals(section: &Section<'_>, spec: &Value) -> Vec<Signal> {
    let status = section.json;
    let spec = if section.depth == 0 {
        spec
    } else {
        &Value::Null
    };
    let mut counts: Vec<_> = UNITS
        .iter()
        .flat_map(|unit| count(status, spec, unit))
        .collect();
    // As on a DaemonSet.
    if let Some(want) = number(&status["desiredNumberScheduled"]) {
        counts.push((
            PodCount::Ready,
            number(&status["numberReady"]).unwrap_or(0),
            want,
        ));
        let updated = number(&status["updatedNumberScheduled"]);
        counts.extend(updated.map(|have| (PodCount::Updated, have, want)));
    }
    for (key, value) in section.fields() {
        if let Some((have, want)) = fraction(value)
            && Words::of(key).has("available ready replicas")
        {
            counts.push((PodCount::Ready, have, want));
        }
    }
    if is_partitioned(spec) {
        counts.retain(|(stage, ..)| *stage != PodCount::Updated);
    }
    let signal = |(count, have, want)| Signal {
        tone: if have < want {
            Tone::Lacking
        } else {
            Tone::Good
        },
        weight: if have < want && section.depth == 0 {
            Weight::Major
        } else {
            Weight::Hint
        },
        reason: Reason::TooFewPods { count, have, want },
    };
    counts.into_iter().map(signal).collect()
}

/// For each stage that the status counts in this unit, how many have reached it and how many must.
fn count(status: &Value, spec: &Value, unit: &str) -> Vec<(PodCount, i32, i32)> {
    let of = |stage: &str| number(&status[format!("{stage}{unit}")]);
    let plain = if unit.is_empty() {
        "size".to_owned()
    } else {
        unit.to_lowercase()
    };
    // Where an autoscaler overrules the spec, the status says what is wanted.
    let want = (of("desired").or(of("expected")).or(number(&spec[&plain])))
        .or(of("total"))
        .or(number(&status[&plain]));
    let Some(want) = want else {
        return Vec::new();
    };
    let mut counts: Vec<_> = (STAGES.iter())
        .filter_map(|&(stage, count)| Some((count, of(stage)?, want)))
        .collect();
    // Go leaves out a count of zero.
    if let Some(lacking) = of("unavailable") {
        counts.push((
            PodCount::Available,
            want.saturating_sub(lacking).max(0),
            want,
        ));
    } else if unit == "Replicas" && matches!(counts[..], [(PodCount::Updated, ..)]) {
        counts.push((PodCount::Ready, 0, want));
    }
    counts
}

/// Whether some replicas are meant to stay on the old template.
fn is_partitioned(spec: &Value) -> bool {
    let strategy = &spec["updateStrategy"];
    let partitions = [
        &strategy["partition"],
        &strategy["rollingUpdate"]["partition"],
    ];
    strategy["type"] == "OnDelete" || partitions.iter().any(|at| !at.is_null() && **at != 0)
}

fn number(value: &Value) -> Option<i32> {
    value.as_i64()?.try_into().ok()
}

/// A count that was written for a printer column, such as `2/3`.
fn fraction(value: &Value) -> Option<(i32, i32)> {
    let (have, want) = value.as_str()?.split_once('/')?;
    have.trim().parse().ok().zip(want.trim().parse().ok())
}
