//! Metrics for Prometheus: those of the runtime, and your own.
//!
//! A label's value is a `&'static str`, so nothing that a user writes can add a series. Only
//! [`Metrics::by_object`] names objects, and no more than [`MAX_OBJECTS`] of them.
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
    borrow::Cow,
    collections::{BTreeMap, HashSet},
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::{
        MetricType,
        counter::{self, ConstCounter},
        family::Family,
        gauge::ConstGauge,
        histogram,
    },
    registry::Registry,
};

use crate::Key;

/// The most objects that one call of [`Metrics::by_object`] reports.
pub const MAX_OBJECTS: usize = 500;

/// From a request on loopback to a wait for a slow disk, in seconds.
const BUCKETS: [f64; 15] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0,
];

type Labels = Vec<(&'static str, Cow<'static, str>)>;
type Counters = Family<Labels, counter::Counter>;
type Histograms = Family<Labels, histogram::Histogram, fn() -> histogram::Histogram>;
type Reading = dyn Fn() -> Values + Send + Sync;
type Named<T> = BTreeMap<&'static str, (&'static str, T)>;

/// A set of metrics. Clones share it, and asking for a name again gives the same metric.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Arc<Mutex<Families>>);

#[derive(Clone, Debug, Default)]
struct Families {
    counters: Named<Counters>,
    histograms: Named<Histograms>,
    computed: Named<(Trend, Vec<Weak<Reading>>)>,
}

/// How the values of a metric move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trend {
    /// Up and down: a gauge.
    Varying,
    /// Only up: a counter. `_total` is added to its name.
    Rising,
}

struct Values {
    series: Vec<(Labels, f64)>,
    /// How many objects were left out, if the series are by object.
    omitted: Option<usize>,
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
        self.compute(name, help, Trend::Varying, move || {
            let labelled = |(values, amount)| (pair(labels, values), amount);
            Values {
                series: read().into_iter().map(labelled).collect(),
                omitted: None,
            }
        })
    }

    /// A metric that `read` computes at each scrape, with the further labels `namespace` and `name`.
    ///
    /// Only the first [`MAX_OBJECTS`] objects are reported, so give them in a stable order, from the
    /// most important. The gauge `windlass_omitted_objects` counts the others.
    ///
    /// ```
    /// use windlass_runtime::{Key, metrics::{Metrics, Trend}};
    ///
    /// let metrics = Metrics::default();
    /// let read = || [(Key::namespaced("shop", "front"), [], 3.0)];
    /// let _kept = metrics.by_object("shop_carts", "Open carts", Trend::Varying, [], read);
    /// assert!(metrics.encode().contains(r#"shop_carts{namespace="shop",name="front"} 3.0"#));
    /// ```
    pub fn by_object<const N: usize, I>(
        &self,
        name: &'static str,
        help: &'static str,
        trend: Trend,
        labels: [&'static str; N],
        read: impl Fn() -> I + Send + Sync + 'static,
    ) -> Gauge
    where
        I: IntoIterator<Item = (Key, [&'static str; N], f64)>,
    {
        self.compute(name, help, trend, move || {
            let (mut series, mut reported, mut omitted) =
                (Vec::new(), HashSet::new(), HashSet::new());
            for (key, values, amount) in read() {
                if reported.len() == MAX_OBJECTS && !reported.contains(&key) {
                    omitted.insert(key);
                    continue;
                }
                reported.insert(key.clone());
                let mut all = vec![
                    ("namespace", key.namespace.unwrap_or_default().into()),
                    ("name", key.name.into()),
                ];
                all.extend(pair(labels, values));
                series.push((all, amount));
            }
            Values {
                series,
                omitted: Some(omitted.len()),
            }
        })
    }

    fn compute(
        &self,
        name: &'static str,
        help: &'static str,
        trend: Trend,
        read: impl Fn() -> Values + Send + Sync + 'static,
    ) -> Gauge {
        let reading: Arc<Reading> = Arc::new(read);
        let computed = &mut self.0.lock().computed;
        let (_, (_, readings)) = computed.entry(name).or_insert((help, (trend, Vec::new())));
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
    labels.into_iter().zip(values.map(Cow::from)).collect()
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, (help, family)) in &self.counters {
            family.encode(encoder.encode_descriptor(name, help, None, MetricType::Counter)?)?;
        }
        for (name, (help, family)) in &self.histograms {
            family.encode(encoder.encode_descriptor(name, help, None, MetricType::Histogram)?)?;
        }
        let mut omissions = Vec::new();
        for (&name, (help, (trend, readings))) in &self.computed {
            let mut series = Vec::new();
            for read in readings.iter().filter_map(Weak::upgrade) {
                let values = read();
                series.extend(values.series);
                omissions.extend(values.omitted.map(|count| {
                    let count = u32::try_from(count).unwrap_or(u32::MAX);
                    (pair(["metric"], [name]), f64::from(count))
                }));
            }
            encode_sums(&mut encoder, name, help, *trend, series)?;
        }
        if omissions.is_empty() {
            return Ok(());
        }
        let (name, help) = (
            "windlass_omitted_objects",
            "Objects that a metric leaves out",
        );
        encode_sums(&mut encoder, name, help, Trend::Varying, omissions)
    }
}

fn encode_sums(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    trend: Trend,
    series: Vec<(Labels, f64)>,
) -> fmt::Result {
    let mut sums = BTreeMap::<_, f64>::new();
    for (labels, amount) in series {
        *sums.entry(labels).or_default() += amount;
    }
    let type_ = match trend {
        Trend::Varying => MetricType::Gauge,
        Trend::Rising => MetricType::Counter,
    };
    let mut encoder = encoder.encode_descriptor(name, help, None, type_)?;
    sums.iter().try_for_each(|(labels, &sum)| {
        let family = encoder.encode_family(labels)?;
        match trend {
            Trend::Varying => ConstGauge::new(sum).encode(family),
            Trend::Rising => ConstCounter::new(sum).encode(family),
        }
    })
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

    #[test]
    fn objects_past_the_cap_are_counted_and_a_name_stays_text() {
        let metrics = Metrics::default();
        let read = || {
            let keys = (0..MAX_OBJECTS + 3).map(|n| Key::namespaced("n", format!("\"{n}\n")));
            keys.flat_map(|key| ["a", "b"].map(|value| (key.clone(), [value], 1.0)))
        };
        let _kept = metrics.by_object("c", "", Trend::Rising, ["l"], read);
        let text = metrics.encode();
        assert_eq!(text.matches("c_total{").count(), 2 * MAX_OBJECTS);
        for line in [
            r#"c_total{namespace="n",name="\"499\n",l="b"} 1.0"#,
            r#"windlass_omitted_objects{metric="c"} 3.0"#,
        ] {
            assert!(text.lines().any(|other| other == line), "{line}");
        }
    }
}
