//! Medians, ratios and targets, as a Markdown table or as JSON.

use std::{fmt, fs, num::NonZero, thread};

use serde::Serialize;
use windlass_bench::{Requests, Sample};

#[derive(Serialize)]
pub(crate) struct Report {
    processor: String,
    cores: usize,
    helm: String,
    rows: Vec<Row>,
}

#[derive(Serialize)]
pub(crate) struct Row {
    work: String,
    windlass: Figure,
    compared_with: &'static str,
    other: Option<Figure>,
    targets: Vec<Target>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Figure {
    unit: Unit,
    pub(crate) median: f64,
    /// Those of the sample that made the median number of them.
    pub(crate) requests: Option<Requests>,
    samples: Vec<f64>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Unit {
    Seconds,
    Mebibytes,
    Requests,
    Times,
}

#[derive(Serialize)]
struct Target {
    what: &'static str,
    value: f64,
    limit: Limit,
    is_met: bool,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Limit {
    AtMost(f64),
    AtLeast(f64),
}

#[expect(clippy::cast_precision_loss, reason = "counts are far below 2^52")]
pub(crate) fn number(count: u64) -> f64 {
    count as f64
}

impl Figure {
    pub(crate) fn of(samples: impl IntoIterator<Item = Sample>) -> Self {
        let (times, requests): (Vec<_>, Vec<_>) = samples
            .into_iter()
            .map(|sample| (sample.time.as_secs_f64(), sample.requests))
            .unzip();
        let mut requests: Vec<_> = requests.into_iter().flatten().collect();
        requests.sort_by_key(|requests| requests.total());
        Self {
            requests: requests.get(requests.len() / 2).copied(),
            ..Self::new(Unit::Seconds, times)
        }
    }

    pub(crate) fn new(unit: Unit, samples: Vec<f64>) -> Self {
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        let at = |index: usize| sorted.get(index / 2).copied().unwrap_or(f64::NAN);
        Self {
            unit,
            median: at(sorted.len()).midpoint(at(sorted.len().saturating_sub(1))),
            requests: None,
            samples,
        }
    }

    pub(crate) fn slowest(&self) -> f64 {
        self.samples.iter().copied().fold(f64::NAN, f64::max)
    }

    pub(crate) fn writes(&self) -> f64 {
        self.requests.map_or(f64::NAN, |sent| number(sent.writes))
    }

    pub(crate) fn all_requests(&self) -> f64 {
        self.requests.map_or(f64::NAN, |sent| number(sent.total()))
    }
}

impl Row {
    pub(crate) fn new(work: impl Into<String>, windlass: &Figure) -> Self {
        Self {
            work: work.into(),
            windlass: windlass.clone(),
            compared_with: "",
            other: None,
            targets: Vec::new(),
        }
    }

    pub(crate) fn against(mut self, name: &'static str, other: &Figure) -> Self {
        (self.compared_with, self.other) = (name, Some(other.clone()));
        self
    }

    pub(crate) fn ratio_at_most(self, limit: f64) -> Self {
        let other = self.other.as_ref().map_or(f64::NAN, |other| other.median);
        let ratio = self.windlass.median / other;
        self.target("ratio", ratio, Limit::AtMost(limit))
    }

    pub(crate) fn target(mut self, what: &'static str, value: f64, limit: Limit) -> Self {
        self.targets.push(Target {
            what,
            value,
            limit,
            is_met: match limit {
                Limit::AtMost(limit) => value <= limit,
                Limit::AtLeast(limit) => value >= limit,
            },
        });
        self
    }
}

impl Report {
    pub(crate) fn new(helm: String, rows: Vec<Row>) -> Self {
        let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = processors
            .lines()
            .find(|line| line.starts_with("model name"));
        let model = model.and_then(|line| line.split(": ").nth(1));
        Self {
            processor: model.unwrap_or("an unknown processor").into(),
            cores: thread::available_parallelism().map_or(1, NonZero::get),
            helm,
            rows,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cores, processor, helm) = (self.cores, &self.processor, &self.helm);
        writeln!(f, "{cores} cores of {processor}; Helm {helm}\n")?;
        writeln!(
            f,
            "| Work | Samples | Windlass | Compared with | Result (target) |"
        )?;
        writeln!(f, "|---|---|---|---|---|")?;
        self.rows.iter().try_for_each(|row| writeln!(f, "{row}"))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let other = self.other.as_ref();
        let other = other.map(|other| format!("{}: {other}", self.compared_with));
        let targets: Vec<_> = self.targets.iter().map(Target::to_string).collect();
        let (work, ours, count) = (&self.work, &self.windlass, self.windlass.samples.len());
        let (other, targets) = (other.unwrap_or_default(), targets.join("; "));
        write!(f, "| {work} | {count} | {ours} | {other} | {targets} |")
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.unit {
            Unit::Seconds if self.median < 1.0 => write!(f, "{} ms", brief(self.median * 1000.0)),
            Unit::Seconds => write!(f, "{} s", brief(self.median)),
            Unit::Mebibytes => write!(f, "{} MiB", brief(self.median)),
            Unit::Times => write!(f, "{} times", brief(self.median)),
            Unit::Requests => write!(f, "{} requests", self.median),
        }?;
        match self.requests {
            Some(Requests { reads, writes }) => write!(f, " ({writes} w, {reads} r)"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, limit) = match self.limit {
            Limit::AtMost(limit) => ('≤', limit),
            Limit::AtLeast(limit) => ('≥', limit),
        };
        let verdict = if self.is_met { "" } else { " **missed**" };
        let (what, value, limit) = (self.what, brief(self.value), brief(limit));
        write!(f, "{what} {value} ({sign} {limit}){verdict}")
    }
}

/// About three significant digits.
fn brief(value: f64) -> String {
    let decimals = [100.0, 10.0, 0.1]
        .into_iter()
        .take_while(|&step| value < step);
    let text = format!("{value:.*}", decimals.count());
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.').into()
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_shows_medians_and_which_targets_it_misses() {
        let ours = Figure::new(Unit::Seconds, vec![0.9, 0.01, 0.05, 0.04]);
        let floor = Figure::new(Unit::Seconds, vec![0.02, 3.0, 0.001]);
        let row = Row::new("Work", &ours)
            .against("floor", &floor)
            .ratio_at_most(2.0)
            .target("slowest", ours.slowest(), Limit::AtLeast(0.5))
            .target("writes", ours.writes(), Limit::AtMost(100.0));
        assert_eq!(
            row.to_string(),
            "| Work | 4 | 45 ms | floor: 20 ms | ratio 2.25 (≤ 2) **missed**; slowest 0.9 (≥ 0.5); writes NaN (≤ 100) **missed** |"
        );
    }
}
