use std::{
    future::pending,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::BodyExt as _;
use kube::client::Body;
use tokio::{sync::Mutex, time::sleep};
use tower::{BoxError, Layer, Service, ServiceExt as _};

use super::{
    handle::Faults,
    reply::{Reply, ReplyBody, refusal},
    request::{Outcome, RecordedRequest, Verb},
    rule::Fault,
    state::Handling,
    watch,
};

/// The service that [`Faults`] puts around a client's own.
#[derive(Debug)]
pub struct FaultService<S> {
    faults: Faults,
    // Shared with each response future, since a held request reaches it only later.
    inner: Arc<Mutex<S>>,
}

impl<S> Clone for FaultService<S> {
    fn clone(&self) -> Self {
        Self {
            faults: self.faults.clone(),
            inner: Arc::clone(&self.inner),
        }
    }
}

impl<S> Layer<S> for Faults {
    type Service = FaultService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        FaultService {
            faults: self.clone(),
            inner: Arc::new(Mutex::new(inner)),
        }
    }
}

impl<S, B> Service<Request<Body>> for FaultService<S>
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send>
        + Send
        + 'static,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ReplyBody>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let recorded = RecordedRequest::new(&request);
        let (number, handling) = self.faults.update(|state| state.admit(&recorded));
        let in_flight = matches!(handling, Handling::SendLast);
        let mut exchange = Exchange {
            faults: self.faults.clone(),
            request: recorded,
            number,
            in_flight,
        };
        // Here, since the crash may drop the future before it has run.
        if matches!(handling, Handling::Withhold) {
            exchange.settle(Outcome::Withheld);
        }
        let inner = Arc::clone(&self.inner);
        let send = async move {
            let mut inner = inner.lock().await;
            inner.ready().await.map_err(Into::into)?;
            let reply = inner.call(request);
            drop(inner);
            let reply = reply.await.map_err(Into::into)?;
            Ok(reply.map(|body| body.map_err(Into::into).boxed_unsync()))
        };
        Box::pin(exchange.run(handling, Box::pin(send)))
    }
}

/// One request on its way. Its record is completed even if the caller gives up.
struct Exchange {
    faults: Faults,
    request: RecordedRequest,
    number: Option<usize>,
    in_flight: bool,
}

impl Exchange {
    async fn run(mut self, handling: Handling, send: BoxFuture<'static, Reply>) -> Reply {
        let rule = match handling {
            Handling::Withhold => return self.never(Outcome::Withheld).await,
            Handling::Send | Handling::SendLast => None,
            Handling::Inject(fault, wire) => Some((fault, wire)),
        };
        match &rule {
            Some((Fault::Status(code), wire)) => {
                self.settle(Outcome::Injected(*code));
                wire.trip(&self.request);
                return refusal(*code);
            }
            Some((Fault::Hang, wire)) => {
                self.settle(Outcome::Withheld);
                wire.trip(&self.request);
                return pending().await;
            }
            Some((Fault::Delay(delay), wire)) => {
                wire.trip(&self.request);
                sleep(*delay).await;
            }
            Some((Fault::Hold, wire)) => {
                wire.trip(&self.request);
                wire.released.cancelled().await;
            }
            Some((Fault::LoseReply | Fault::HoldReply, _)) | None => {}
        }
        if !self.depart() {
            return self.never(Outcome::Withheld).await;
        }

        let reply = send.await;
        let code = reply.as_ref().ok().map(|reply| reply.status().as_u16());
        let lost = code.map_or(Outcome::Failed, Outcome::ReplyLost);
        match &rule {
            Some((Fault::LoseReply, wire)) => {
                self.settle(lost);
                wire.trip(&self.request);
                return Err("the connection broke before the reply, by an injected fault".into());
            }
            Some((Fault::HoldReply, wire)) => {
                self.settle(Outcome::Pending);
                wire.trip(&self.request);
                wire.released.cancelled().await;
            }
            _ => {}
        }
        if self.faults.is_stopped() {
            return self.never(lost).await;
        }
        self.settle(code.map_or(Outcome::Failed, Outcome::Answered));
        if self.request.verb == Verb::Watch && code == Some(200) {
            return Ok(
                reply?.map(|body| watch::intercept(&self.faults, self.request.clone(), body))
            );
        }
        reply
    }

    /// Returns whether the request may leave: not if the controller has stopped meanwhile.
    fn depart(&mut self) -> bool {
        self.in_flight
            || self.faults.update(|state| {
                self.in_flight = !state.stopped && self.request.is_write();
                state.writes_in_flight += usize::from(self.in_flight);
                !state.stopped
            })
    }

    fn settle(&mut self, outcome: Outcome) {
        self.request.outcome = outcome;
        let landed = std::mem::take(&mut self.in_flight);
        self.faults.update(|state| {
            state.writes_in_flight -= usize::from(landed);
            if let Some(number) = self.number {
                state.settle(number, outcome);
            }
        });
    }

    async fn never(mut self, outcome: Outcome) -> Reply {
        self.settle(outcome);
        pending().await
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.request.outcome == Outcome::Pending {
            self.settle(Outcome::Failed);
        }
    }
}
