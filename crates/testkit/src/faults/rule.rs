//! What can go wrong, and for which requests.

use std::{fmt, sync::Arc, time::Duration};

use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::request::{RecordedRequest, Verb};
use crate::{Error, Result, wait::DEFAULT_LIMIT};

type Test = Arc<dyn Fn(&RecordedRequest) -> bool + Send + Sync>;

/// A choice of requests. Each method narrows it.
#[derive(Clone)]
#[must_use]
pub struct Match {
    tests: Vec<Test>,
    skip: usize,
    times: usize,
}

impl Match {
    /// Every request.
    pub fn any() -> Self {
        Self {
            tests: Vec::new(),
            skip: 0,
            times: usize::MAX,
        }
    }

    /// Every [write](RecordedRequest::is_write).
    pub fn writes() -> Self {
        Self::any().when(RecordedRequest::is_write)
    }

    /// Only those with this verb.
    pub fn verb(self, verb: Verb) -> Self {
        self.when(move |request| request.verb == verb)
    }

    /// Only those for a resource and its subresources (`pods`), or for one subresource (`pods/status`).
    pub fn resource(self, resource: impl Into<String>) -> Self {
        let wanted = resource.into();
        self.when(move |request| match wanted.split_once('/') {
            Some((resource, part)) => {
                request.resource == resource && request.subresource.as_deref() == Some(part)
            }
            None => request.resource == wanted,
        })
    }

    /// Only those in this namespace.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        let wanted = Some(namespace.into());
        self.when(move |request| request.namespace == wanted)
    }

    /// Only those for an object of this name.
    pub fn name(self, name: impl Into<String>) -> Self {
        let wanted = Some(name.into());
        self.when(move |request| request.name == wanted)
    }

    /// Only those that pass `test`, which must not call into [`Faults`](crate::Faults).
    pub fn when(mut self, test: impl Fn(&RecordedRequest) -> bool + Send + Sync + 'static) -> Self {
        self.tests.push(Arc::new(test));
        self
    }

    /// Not the first `count` that would match.
    pub fn skip(self, count: usize) -> Self {
        Self {
            skip: count,
            ..self
        }
    }

    /// No more than `count`.
    pub fn times(self, count: usize) -> Self {
        Self {
            times: count,
            ..self
        }
    }

    /// No more than one.
    pub fn once(self) -> Self {
        self.times(1)
    }

    /// Whether `request` is chosen, which counts towards `skip` and `times`.
    pub(super) fn take(&mut self, request: &RecordedRequest) -> bool {
        if self.times == 0 || !self.tests.iter().all(|test| test(request)) {
            return false;
        }
        let chosen = self.skip == 0;
        *if chosen {
            &mut self.times
        } else {
            &mut self.skip
        } -= 1;
        chosen
    }
}

impl fmt::Debug for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Match").finish_non_exhaustive()
    }
}

/// What happens to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It is not sent, and is answered with this HTTP status, such as 409, 429 or 500.
    Status(u16),
    /// It is neither sent nor ever answered.
    Hang,
    /// The server applies it, and then the connection breaks.
    LoseReply,
    /// It is sent this much later.
    Delay(Duration),
    /// It is sent only once the [`Injection`] is released.
    Hold,
    /// The server applies it, but the reply arrives only once the [`Injection`] is released.
    HoldReply,
}

/// A point at which a controller dies. Writes count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CrashPoint {
    /// This write is never sent.
    BeforeWrite(usize),
    /// The server handles this write, but the controller never sees the reply.
    AfterWrite(usize),
}

/// The layer's end of an [`Injection`].
#[derive(Clone)]
pub(super) struct Tripwire {
    hits: watch::Sender<Vec<RecordedRequest>>,
    pub(super) released: CancellationToken,
}

impl Tripwire {
    pub(super) fn new() -> (Self, Injection) {
        let wire = Self {
            hits: watch::Sender::default(),
            released: CancellationToken::new(),
        };
        let injection = Injection {
            hits: wire.hits.clone(),
            _active: wire.released.clone().drop_guard(),
        };
        (wire, injection)
    }

    pub(super) fn is_active(&self) -> bool {
        !self.released.is_cancelled()
    }

    pub(super) fn trip(&self, request: &RecordedRequest) {
        self.hits.send_modify(|hits| hits.push(request.clone()));
    }
}

/// A fault that is in force until this is released or dropped.
#[derive(Debug)]
#[must_use = "dropping an injection ends it"]
pub struct Injection {
    hits: watch::Sender<Vec<RecordedRequest>>,
    _active: DropGuard,
}

impl Injection {
    /// How many requests, or watch events, it has struck.
    pub fn hits(&self) -> usize {
        self.hits.borrow().len()
    }

    /// Waits until it has struck, and returns the first request. For a fault on the reply, the
    /// server has answered by then.
    ///
    /// # Errors
    ///
    /// After 60 s.
    pub async fn hit(&self) -> Result<RecordedRequest> {
        let mut hits = self.hits.subscribe();
        match tokio::time::timeout(DEFAULT_LIMIT, hits.wait_for(|hits| !hits.is_empty())).await {
            Ok(Ok(hits)) => Ok(hits[0].clone()),
            _ => Err(Error::Timeout {
                what: "a fault to strike".to_owned(),
                after: DEFAULT_LIMIT,
                report: "nothing matched it".to_owned(),
            }),
        }
    }

    /// Ends the fault, and lets go of whatever it holds.
    pub fn release(self) {}
}
