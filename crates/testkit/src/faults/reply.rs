//! The replies that the fault layer gives in place of the server.

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body_util::{BodyExt as _, Full, combinators::UnsyncBoxBody};
use kube::core::Status;
use tower::BoxError;

pub(super) type ReplyBody = UnsyncBoxBody<Bytes, BoxError>;

pub(super) type Reply = Result<Response<ReplyBody>, BoxError>;

pub(super) fn injected_status(code: u16) -> Status {
    let reason = match code {
        400 => "BadRequest",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        422 => "Invalid",
        429 => "TooManyRequests",
        500 => "InternalError",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "",
    };
    Status::failure("injected fault", reason).with_code(code)
}

pub(super) fn refusal(code: u16) -> Reply {
    let body = Full::from(serde_json::to_vec(&injected_status(code))?).map_err(BoxError::from);
    let reply = Response::builder()
        .status(StatusCode::from_u16(code)?)
        .header("content-type", "application/json");
    Ok(reply.body(body.boxed_unsync())?)
}
