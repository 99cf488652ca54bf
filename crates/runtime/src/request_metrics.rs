use std::time::Duration;

use http::{Method, StatusCode};

use crate::metrics::{Counter, Histogram, Metrics};

/// The codes that tell an operator something. The others are counted by their class.
const CODES: [&str; 11] = [
    "200", "201", "401", "403", "404", "409", "410", "422", "429", "500", "503",
];

/// Counts and times each attempt at a request.
#[derive(Clone)]
pub(crate) struct Requests {
    count: Counter<2>,
    duration: Histogram<1>,
}

impl Requests {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        Self {
            count: metrics.counter(
                "windlass_api_requests",
                "Requests to the API server. The code is none if no answer came",
                ["method", "code"],
            ),
            duration: metrics.histogram(
                "windlass_api_request_duration_seconds",
                "Time to the API server's answer, or to the start of a watch",
                ["method"],
            ),
        }
    }

    pub(crate) fn record(&self, method: &Method, answer: Option<StatusCode>, took: Duration) {
        let method = ["GET", "POST", "PUT", "PATCH", "DELETE"]
            .into_iter()
            .find(|known| method == known)
            .unwrap_or("other");
        self.count.add([method, answer.map_or("none", code)], 1);
        self.duration.observe([method], took);
    }
}

fn code(status: StatusCode) -> &'static str {
    let class = match status.as_u16() {
        200..300 => "2xx",
        400..500 => "4xx",
        500..600 => "5xx",
        _ => "other",
    };
    let exact = CODES.into_iter().find(|code| *code == status.as_str());
    exact.unwrap_or(class)
}
