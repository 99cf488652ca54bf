use http::{Request, Response};
use kube::client::{Body, DynBody};
use tower::{BoxError, util::BoxService};

/// The type of kube's own stack of layers, which it doesn't export.
pub(crate) type Transport = BoxService<Request<Body>, Response<Box<DynBody>>, BoxError>;
