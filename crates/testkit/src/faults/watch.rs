//! Faults on the events of an open watch.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use futures::stream;
use http_body::Frame;
use http_body_util::{BodyExt as _, StreamBody};
use serde_json::json;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};
use tower::BoxError;

use super::{
    Faults, RecordedRequest,
    reply::{ReplyBody, injected_status},
};

pub(super) fn intercept(faults: &Faults, request: RecordedRequest, body: ReplyBody) -> ReplyBody {
    let expired = CancellationToken::new();
    faults.update(|state| {
        state.watches.retain(|(_, closed)| !closed.is_cancelled());
        state
            .watches
            .push((request.resource.clone(), expired.clone()));
    });
    let relay = Relay {
        faults: faults.clone(),
        request,
        body: Some(body),
        partial: BytesMut::new(),
        queue: VecDeque::new(),
        expired: expired.drop_guard(),
    };
    let frames = stream::unfold(Some(relay), |relay| async {
        let mut relay = relay?;
        let expired = relay.expired.token().clone();
        tokio::select! {
            biased;
            () = expired.cancelled() => {
                let event = json!({"type": "ERROR", "object": injected_status(410)});
                Some((Ok(Frame::data(format!("{event}\n").into())), None))
            }
            event = relay.next() => Some((event?.map(Frame::data), Some(relay))),
        }
    });
    StreamBody::new(frames).boxed_unsync()
}

/// Passes on whole lines only, so that an injected event never lands inside another.
struct Relay {
    faults: Faults,
    request: RecordedRequest,
    body: Option<ReplyBody>,
    partial: BytesMut,
    queue: VecDeque<(Instant, Result<Bytes, BoxError>)>,
    expired: DropGuard,
}

impl Relay {
    async fn next(&mut self) -> Option<Result<Bytes, BoxError>> {
        let mut states = self.faults.0.subscribe();
        loop {
            if self.queue.is_empty() && self.body.is_none() {
                return None;
            }
            let (due, released) = {
                let state = states.borrow_and_update();
                let rule = state.watch_rule(&self.request.resource);
                let due =
                    self.queue.front().filter(|_| !state.stopped).and_then(
                        |(arrived, _)| match rule {
                            Some(rule) => arrived.checked_add(rule.lag?),
                            None => Some(*arrived),
                        },
                    );
                (
                    due,
                    rule.map(|rule| rule.wire.released.clone())
                        .unwrap_or_default(),
                )
            };
            if due.is_some_and(|due| due <= Instant::now()) {
                return self.queue.pop_front().map(|(_, event)| event);
            }
            let reading = self.body.is_some();
            tokio::select! {
                () = self.read(), if reading => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
                () = released.cancelled() => {}
                _ = states.changed() => {}
            }
        }
    }

    async fn read(&mut self) {
        let Some(body) = &mut self.body else { return };
        match body.frame().await {
            Some(Ok(frame)) => self
                .partial
                .extend_from_slice(&frame.into_data().unwrap_or_default()),
            Some(Err(error)) => {
                self.queue.push_back((Instant::now(), Err(error)));
                self.body = None;
            }
            None => self.body = None,
        }
        while let Some(end) = self.partial.iter().position(|byte| *byte == b'\n') {
            self.queue
                .push_back((Instant::now(), Ok(self.partial.split_to(end + 1).freeze())));
            if let Some(rule) = self.faults.0.borrow().watch_rule(&self.request.resource) {
                rule.wire.trip(&self.request);
            }
        }
    }
}
