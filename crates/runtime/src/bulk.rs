//! Many objects, read or written with a bounded number in hand.

use std::fmt::Debug;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use kube::{Api, api::ListParams};
use serde::de::DeserializeOwned;

/// The objects of a list, read in pages of the size that `params` gives as its limit.
///
/// ```no_run
/// use futures::TryStreamExt;
/// use k8s_openapi::api::core::v1::Node;
/// use kube::{Api, api::ListParams};
///
/// # async fn example(nodes: Api<Node>) -> kube::Result<()> {
/// let all: Vec<_> = windlass_runtime::paged(&nodes, ListParams::default().limit(500)).try_collect().await?;
/// # Ok(()) }
/// ```
pub fn paged<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    params: ListParams,
) -> impl Stream<Item = kube::Result<K>> {
    let pages = stream::try_unfold(Some(params), move |params| async move {
        let Some(params) = params else {
            return Ok::<_, kube::Error>(None);
        };
        let page = api.list(&params).await?;
        let token = page.metadata.continue_.filter(|token| !token.is_empty());
        let next = token.map(|token| params.continue_token(&token));
        Ok(Some((
            stream::iter(page.items).map(Ok::<_, kube::Error>),
            next,
        )))
    });
    pages.try_flatten()
}

/// Makes all the requests, `limit` at a time. A failure doesn't stop the others.
///
/// # Errors
/// The first failure, if there was one.
pub async fn run_all<T, E>(
    limit: usize,
    requests: Vec<impl Future<Output = Result<T, E>>>,
) -> Result<(), E> {
    let results = stream::iter(requests).buffer_unordered(limit);
    let results: Vec<_> = results.collect().await;
    results.into_iter().try_for_each(|result| result.map(drop))
}
