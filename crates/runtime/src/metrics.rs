//! Metrics for Prometheus: those of the runtime, and your own.
//!
//! A label's value is a `&'static str`, so nothing that a user writes can add a series.
//!
//! ```
//! use windlass_runtime::metrics::Metrics;
//!
//! let metrics = Metrics::default(); // or `connection.metrics()`, which has the runtime's too
//! let orders = metrics.counter("shop_orders", "Orders that were handled", ["outcome"]);
//! orders.add(["shipped"], 1);
//! assert!(metrics.encode().contains(r#"shop_orders_total{outcome="shipped"} 1"#));
//! ```

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, MetricEncoder, text},
    metrics::{MetricType, counter, family::Family, gauge::ConstGauge, histogram},
    registry::Registry,
};

/// From a request on loopback to a wait for a slow disk, in seconds.
const BUCKETS: [f64; 15] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0,
];

type Labels = Vec<(&'static str, &'static str)>;
type Counters = Family<Labels, counter::Counter>;
type Histograms = Family<Labels, histogram::Histogram, fn() -> histogram::Histogram>;
type Reading = dyn Fn() -> Vec<(Labels, f64)> + Send + Sync;
type Named<T> = BTreeMap<&'static str, (&'static str, T)>;

/// A set of metrics. Clones share it, and asking for a name again gives the same metric.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Arc<Mutex<Families>>);

#[derive(Clone, Debug, Default)]
struct Families {
    counters: Named<Counters>,
    histograms: Named<Histograms>,
    gauges: Named<Vec<Weak<Reading>>>,
}

/// Counts events, by `N` labels.
#[derive(Clone, Debug)]
pub struct Counter<const N: usize> {
    labels: [&'static str; N],
    family: Counters,
}

/// Counts durations in buckets from 5 ms to 30 min, by `N` labels.
#[derive(Clone, Debug)]
pub struct Histogram<const N: usize> {
    labels: [&'static str; N],
    family: Histograms,
}

/// Keeps a gauge's values in the output. [`Manager::keep`](crate::Manager::keep) can hold it.
#[must_use = "the gauge is reported only while this is kept"]
pub struct Gauge {
    _reading: Arc<Reading>,
}

impl Metrics {
    /// The `Content-Type` of what [`encode`](Self::encode) returns.
    pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    /// A counter. `_total` is added to its name.
    pub fn counter<const N: usize>(
        &self,
        name: &'static str,
        help: &'static str,
        labels: [&'static str; N],
    ) -> Counter<N> {
        let counters = &mut self.0.lock().counters;
        let (_, family) = counters.entry(name).or_insert((help, Counters::default()));
        let family = family.clone();
        Counter { labels, family }
    }

    /// A histogram of durations. Its name should end in `_seconds`.
    pub fn histogram<const N: usize>(
        &self,
        name: &'static str,
        help: &'static str,
        labels: [&'static str; N],
    ) -> Histogram<N> {
        let empty = Histograms::new_with_constructor(|| histogram::Histogram::new(BUCKETS));
        let histograms = &mut self.0.lock().histograms;
        let family = histograms.entry(name).or_insert((help, empty)).1.clone();
        Histogram { labels, family }
    }

    /// A gauge that `read` computes at each scrape. Values with the same labels are added up.
    pub fn gauge<const N: usize, I>(
        &self,
        name: &'static str,
        help: &'static str,
        labels: [&'static str; N],
        read: impl Fn() -> I + Send + Sync + 'static,
    ) -> Gauge
    where
        I: IntoIterator<Item = ([&'static str; N], f64)>,
    {
        let reading: Arc<Reading> = Arc::new(move || {
            let labelled = |(values, amount)| (pair(labels, values), amount);
            read().into_iter().map(labelled).collect()
        });
        let gauges = &mut self.0.lock().gauges;
        let (_, readings) = gauges.entry(name).or_insert((help, Vec::new()));
        readings.retain(|earlier| earlier.strong_count() > 0);
        readings.push(Arc::downgrade(&reading));
        Gauge { _reading: reading }
    }

    /// The present values, in the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut registry = Registry::default();
        // A copy, so that a gauge is read without the lock.
        registry.register_collector(Box::new(self.0.lock().clone()));
        let mut output = String::new();
        // Writing to a string doesn't fail.
        let _ = text::encode(&mut output, &registry);
        output
    }
}

impl<const N: usize> Counter<N> {
    /// Adds to one series. Add 0 at the start, or Prometheus can't see the first increase.
    pub fn add(&self, values: [&'static str; N], count: u64) {
        let labels = pair(self.labels, values);
        self.family.get_or_create(&labels).inc_by(count);
    }
}

impl<const N: usize> Histogram<N> {
    /// Adds a duration to one series.
    pub fn observe(&self, values: [&'static str; N], duration: Duration) {
        let labels = pair(self.labels, values);
        let seconds = duration.as_secs_f64();
        self.family.get_or_create(&labels).observe(seconds);
    }
}

fn pair<const N: usize>(labels: [&'static str; N], values: [&'static str; N]) -> Labels {
    labels.into_iter().zip(values).collect()
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, (help, family)) in &self.counters {
            family.encode(encoder.encode_descriptor(name, help, None, MetricType::Counter)?)?;
        }
        for (name, (help, family)) in &self.histograms {
            family.encode(encoder.encode_descriptor(name, help, None, MetricType::Histogram)?)?;
        }
        for (name, (help, readings)) in &self.gauges {
            let series = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            encode_gauge(readings, series)?;
        }
        Ok(())
    }
}

fn encode_gauge(readings: &[Weak<Reading>], mut encoder: MetricEncoder) -> fmt::Result {
    let mut sums = BTreeMap::<_, f64>::new();
    let kept = readings.iter().filter_map(Weak::upgrade);
    for (labels, amount) in kept.flat_map(|read| read()) {
        *sums.entry(labels).or_default() += amount;
    }
    sums.iter()
        .try_for_each(|(labels, &sum)| ConstGauge::new(sum).encode(encoder.encode_family(labels)?))
}

impl fmt::Debug for Gauge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gauge").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_metric_and_a_dropped_gauge_leaves() {
        let metrics = Metrics::default();
        let gauge = |amount| metrics.gauge("g", "", ["a"], move || [(["b"], amount)]);
        let (first, _second) = (gauge(1.5), gauge(2.0));
        metrics.counter("c", "", ["a"]).add(["b"], 1);
        metrics.counter("c", "", ["a"]).add(["b"], 2);
        let text = metrics.encode();
        assert!(text.contains("c_total{a=\"b\"} 3\n"), "{text}");
        assert!(text.contains("g{a=\"b\"} 3.5\n"), "{text}");
        assert_eq!(text.matches("# TYPE").count(), 2);

        drop(first);
        assert!(metrics.encode().contains("g{a=\"b\"} 2.0\n"));
    }
}
