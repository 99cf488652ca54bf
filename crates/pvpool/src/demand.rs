//! What was asked of a pool lately, and how long its spares took to fill.

use std::{collections::VecDeque, time::Duration};

use k8s_openapi::jiff::Timestamp;

use crate::deadline::time_left;

/// No pool has more spares than this, so more requests would change no size.
const MAX_REQUESTS: usize = 10_000;
const MAX_FILLS: usize = 16;

/// Added to the fill time, for the moment that passes before a spare's replacement is begun.
const MARGIN: Duration = Duration::from_secs(1);

/// The history that sizes a pool with `maxReplicas`.
///
/// It is plain data without a clock. Losing it in a restart does no harm: the pool's status holds the
/// peak until that is due to end.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// From the earliest.
    requests: VecDeque<Timestamp>,
    fills: VecDeque<Duration>,
}

impl Demand {
    /// Records that a waiter was served, which had asked at that time.
    pub fn record_request(&mut self, asked: Timestamp) {
        let position = self.requests.partition_point(|&other| other <= asked);
        self.requests.insert(position, asked);
        if self.requests.len() > MAX_REQUESTS {
            self.requests.pop_front();
        }
    }

    /// Records how long a spare took from its creation until it was available.
    pub fn record_fill(&mut self, time: Duration) {
        self.fills.push_front(time);
        self.fills.truncate(MAX_FILLS);
    }

    /// The mean of the last 16 fills.
    pub fn fill_time(&self) -> Option<Duration> {
        let count = u32::try_from(self.fills.len()).ok()?;
        self.fills.iter().sum::<Duration>().checked_div(count)
    }

    /// The most requests within one fill time during the last `period`, and when that last happened.
    ///
    /// A pool of that many spares, each replaced as it is taken, would have kept nobody waiting.
    pub(crate) fn peak(&self, period: Duration, now: Timestamp) -> Option<(usize, Timestamp)> {
        let window = self.fill_time().unwrap_or_default() + MARGIN;
        let is_over = |start, length, end| time_left(start, length, end).is_zero();
        let mut first = self
            .requests
            .partition_point(|&asked| is_over(asked, period, now));
        (first..self.requests.len())
            .map(|last| {
                while is_over(self.requests[first], window, self.requests[last]) {
                    first += 1;
                }
                (last + 1 - first, self.requests[last])
            })
            .max()
    }
}
