//! The fault layer's decisions, with no I/O.

use std::{collections::BTreeSet, time::Duration};

use tokio_util::sync::CancellationToken;

use super::{CrashPoint, Fault, Match, Outcome, RecordedRequest, Verb, rule::Tripwire};

pub(super) struct Rule {
    pub(super) requests: Match,
    pub(super) fault: Fault,
    pub(super) wire: Tripwire,
}

pub(super) struct WatchRule {
    pub(super) resource: String,
    /// `None` holds the events until the rule is released.
    pub(super) lag: Option<Duration>,
    pub(super) wire: Tripwire,
}

/// What to do with one request.
pub(super) enum Handling {
    Send,
    Inject(Fault, Tripwire),
    /// Send it, though the controller has stopped: it is the write of an `AfterWrite`.
    SendLast,
    Withhold,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) log: Vec<RecordedRequest>,
    /// How many requests `clear` has removed, so that a request's number stays valid.
    cleared: usize,
    writes: usize,
    pub(super) used: bool,
    pub(super) watched: BTreeSet<String>,
    pub(super) ignored: Vec<Match>,
    pub(super) rules: Vec<Rule>,
    pub(super) watch_rules: Vec<WatchRule>,
    /// By resource. The token is cancelled when the watch closes, or to close it.
    pub(super) watches: Vec<(String, CancellationToken)>,
    pub(super) crash_point: Option<CrashPoint>,
    /// The number of the write whose reply is to be lost.
    pub(super) lost_write: Option<(usize, Tripwire)>,
    pub(super) stopped: bool,
    pub(super) writes_in_flight: usize,
}

impl State {
    /// Records the request and decides on it. The number is `None` if it is ignored.
    pub(super) fn admit(&mut self, request: &RecordedRequest) -> (Option<usize>, Handling) {
        if self.stopped {
            return (None, Handling::Withhold);
        }
        if self.ignored.iter_mut().any(|ignored| ignored.take(request)) {
            return (None, self.rule_for(request));
        }
        self.used = true;
        if request.verb == Verb::Watch {
            self.watched.insert(request.resource.clone());
        }
        let number = Some(self.cleared + self.log.len());
        self.log.push(request.clone());
        if request.is_write() {
            self.writes += 1;
            if let Some((_, wire)) = self.lost_write.take_if(|(nth, _)| *nth == self.writes)
                && wire.is_active()
            {
                return (number, Handling::Inject(Fault::LoseReply, wire));
            }
            let handling = match self.crash_point {
                Some(CrashPoint::BeforeWrite(nth)) if nth <= self.writes => Handling::Withhold,
                Some(CrashPoint::AfterWrite(nth)) if nth <= self.writes => {
                    // Counted here, or the stop would seem complete before the write has left.
                    self.writes_in_flight += 1;
                    Handling::SendLast
                }
                _ => return (number, self.rule_for(request)),
            };
            self.stopped = true;
            return (number, handling);
        }
        (number, self.rule_for(request))
    }

    fn rule_for(&mut self, request: &RecordedRequest) -> Handling {
        self.rules.retain(|rule| rule.wire.is_active());
        let strikes = |rule: &mut Rule| {
            rule.requests
                .take(request)
                .then(|| Handling::Inject(rule.fault, rule.wire.clone()))
        };
        self.rules
            .iter_mut()
            .find_map(strikes)
            .unwrap_or(Handling::Send)
    }

    pub(super) fn settle(&mut self, number: usize, outcome: Outcome) {
        if let Some(request) = number
            .checked_sub(self.cleared)
            .and_then(|index| self.log.get_mut(index))
        {
            request.outcome = outcome;
        }
    }

    pub(super) fn clear(&mut self) {
        self.cleared += std::mem::take(&mut self.log).len();
        self.writes = 0;
    }

    pub(super) fn watch_rule(&self, resource: &str) -> Option<&WatchRule> {
        self.watch_rules
            .iter()
            .rfind(|rule| rule.wire.is_active() && rule.resource == resource)
    }
}
