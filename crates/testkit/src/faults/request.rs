use std::fmt;

use bytes::Bytes;
use futures::FutureExt as _;
use http::Method;
use kube::client::Body;
use serde_json::Value;

/// What a request asks for, in the words of RBAC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verb {
    /// Read one object, or a path that is no resource, such as discovery.
    Get,
    /// Read a collection.
    List,
    /// Follow changes.
    Watch,
    /// `POST`.
    Create,
    /// `PUT`.
    Update,
    /// `PATCH`, which includes server-side apply.
    Patch,
    /// Delete one object.
    Delete,
    /// Delete a collection.
    DeleteCollection,
}

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It has no answer yet.
    Pending,
    /// The server answered with this HTTP status.
    Answered(u16),
    /// The fault layer answered with this HTTP status, and the server never saw it.
    Injected(u16),
    /// The server answered with this HTTP status, but the caller never learnt of it.
    ReplyLost(u16),
    /// It was never sent, and never answered.
    Withheld,
    /// The connection failed, or the caller gave up. The server may have applied it.
    Failed,
}

/// A request that passed through [`Faults`](crate::Faults).
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordedRequest {
    /// The HTTP method.
    pub method: Method,
    /// The path, without the query.
    pub path: String,
    /// What it asks for.
    pub verb: Verb,
    /// The API group, which is empty for the core group.
    pub group: String,
    /// The plural resource name, such as `pods`. It is empty for discovery and the like.
    pub resource: String,
    /// The subresource, such as `status`.
    pub subresource: Option<String>,
    /// The namespace in the path.
    pub namespace: Option<String>,
    /// The object's name, from the path or else from the body.
    pub name: Option<String>,
    /// Whether it is a dry run.
    pub dry_run: bool,
    /// What it sent. `Debug` and `Display` leave this out, since it may be a Secret.
    pub body: Bytes,
    /// What became of it.
    pub outcome: Outcome,
}

impl RecordedRequest {
    pub(super) fn new(request: &http::Request<Body>) -> Self {
        let path = request.uri().path();
        // Beneath kube's own layers, the path may start with a proxy's prefix.
        let segments: Vec<_> = path
            .split('/')
            .skip_while(|part| !matches!(*part, "api" | "apis"))
            .collect();
        let (group, rest) = match segments.as_slice() {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => ("", &[][..]),
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] => (None, rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            _ => (None, rest),
        };
        let part = |index: usize| {
            rest.get(index)
                .filter(|part| !part.is_empty())
                .map(|part| (*part).to_owned())
        };
        let parameter = |wanted: &str| {
            let mut pairs =
                form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
            pairs.any(|(key, value)| key == wanted && !matches!(&*value, "false" | "0"))
        };
        let collection = part(0).is_some() && part(1).is_none();
        let verb = match *request.method() {
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE if collection => Verb::DeleteCollection,
            Method::DELETE => Verb::Delete,
            _ if parameter("watch") => Verb::Watch,
            _ if collection => Verb::List,
            _ => Verb::Get,
        };
        let body = request
            .body()
            .try_clone()
            .and_then(|body| body.collect_bytes().now_or_never()?.ok());
        let body = body.unwrap_or_default();
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        Self {
            method: request.method().clone(),
            path: path.to_owned(),
            verb,
            group: group.to_owned(),
            resource: part(0).unwrap_or_default(),
            subresource: part(2),
            namespace: namespace.map(str::to_owned),
            name: part(1).or_else(|| json["metadata"]["name"].as_str().map(str::to_owned)),
            // A deletion carries its options in the body.
            dry_run: parameter("dryRun")
                || (request.method() == Method::DELETE && json["dryRun"][0].is_string()),
            body,
            outcome: Outcome::Pending,
        }
    }

    /// Whether it could change the cluster. Dry runs and access reviews can't.
    pub fn is_write(&self) -> bool {
        let review = matches!(
            self.group.as_str(),
            "authentication.k8s.io" | "authorization.k8s.io"
        );
        !(matches!(self.verb, Verb::Get | Verb::List | Verb::Watch) || self.dry_run || review)
    }

    /// The HTTP status, whoever gave it and whether or not it arrived.
    pub fn status(&self) -> Option<u16> {
        match self.outcome {
            Outcome::Answered(code) | Outcome::Injected(code) | Outcome::ReplyLost(code) => {
                Some(code)
            }
            Outcome::Pending | Outcome::Withheld | Outcome::Failed => None,
        }
    }
}

impl fmt::Display for RecordedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.verb, self.path)?;
        if let (Verb::Create, None, Some(name)) = (self.verb, &self.subresource, &self.name) {
            write!(f, " {name}")?;
        }
        match self.outcome {
            Outcome::Pending => write!(f, ": no answer yet"),
            Outcome::Answered(code) => write!(f, ": {code}"),
            Outcome::Injected(code) => write!(f, ": {code}, injected"),
            Outcome::ReplyLost(code) => write!(f, ": {code}, reply lost"),
            Outcome::Withheld => write!(f, ": never sent"),
            Outcome::Failed => write!(f, ": failed or given up"),
        }
    }
}

impl fmt::Debug for RecordedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_read_as_the_server_reads_it() {
        for (method, uri, body, expected) in [
            ("GET", "/version", "", "Get - - - - read"),
            ("GET", "/apis/apps/v1", "", "Get - - - - read"),
            (
                "GET",
                "/api/v1/namespaces?",
                "",
                "List namespaces - - - read",
            ),
            (
                "GET",
                "/api/v1/pods?&watch=true",
                "",
                "Watch pods - - - read",
            ),
            (
                "DELETE",
                "/api/v1/namespaces/a",
                "",
                "Delete namespaces - a - write",
            ),
            (
                "PUT",
                "/api/v1/namespaces/a/finalize",
                "",
                "Update namespaces - a finalize write",
            ),
            (
                "DELETE",
                "/api/v1/namespaces/a/pods",
                "",
                "DeleteCollection pods a - - write",
            ),
            (
                "DELETE",
                "/api/v1/nodes/n",
                r#"{"dryRun":["All"]}"#,
                "Delete nodes - n - read",
            ),
            (
                "POST",
                "/api/v1/nodes",
                r#"{"metadata":{"name":"n"}}"#,
                "Create nodes - n - write",
            ),
            (
                "PATCH",
                "/api/v1/nodes/n?dryRun=All",
                "",
                "Patch nodes - n - read",
            ),
            (
                "POST",
                "/apis/authorization.k8s.io/v1/reviews",
                "",
                "Create reviews - - - read",
            ),
            (
                "PATCH",
                "/proxy/apis/x.io/v1/namespaces/a/namespaces/b/status",
                "",
                "Patch namespaces a b status write",
            ),
        ] {
            let request = http::Request::builder()
                .method(method)
                .uri(uri)
                .body(body.as_bytes().to_vec().into());
            let seen = RecordedRequest::new(&request.unwrap());
            let resource = Some(seen.resource.clone()).filter(|resource| !resource.is_empty());
            let parts = [&resource, &seen.namespace, &seen.name, &seen.subresource];
            let parts = parts.map(|part| part.as_deref().unwrap_or("-")).join(" ");
            let effect = if seen.is_write() { "write" } else { "read" };
            assert_eq!(
                format!("{:?} {parts} {effect}", seen.verb),
                expected,
                "{uri}"
            );
        }
    }
}
