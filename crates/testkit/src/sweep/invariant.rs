use std::fmt::{self, Debug};

use futures::{StreamExt as _, future::BoxFuture};
use kube::{
    Api, Resource,
    api::ListParams,
    runtime::watcher::{self, watcher},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::sleep;

use crate::{report, view::View, wait::RETRY};

/// A rule about all the objects of one kind, checked on every change that a watch shows.
pub struct Invariant(Box<dyn Monitor>);

impl Invariant {
    /// `check` gets the objects, sorted by namespace and name, and says what is wrong with them.
    /// It may keep state, to compare one moment with an earlier one.
    pub fn new<K>(
        api: Api<K>,
        check: impl FnMut(&[K]) -> Result<(), String> + Send + 'static,
    ) -> Self
    where
        K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        Self(Box::new(Watch {
            events: watcher(api.clone(), watcher::Config::default()).boxed(),
            api,
            view: View::default(),
            check: Box::new(check),
            violation: None,
        }))
    }

    pub(super) fn monitor(&mut self) -> &mut dyn Monitor {
        self.0.as_mut()
    }
}

impl Debug for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invariant").finish_non_exhaustive()
    }
}

/// An invariant, whatever its kind.
pub(super) trait Monitor: Send {
    /// Checks the next state. Cancelling it loses none.
    fn check_next(&mut self) -> BoxFuture<'_, Result<(), String>>;

    /// Checks the server's present state, which the watch may not have reached.
    fn check_present(&mut self) -> BoxFuture<'_, Result<(), String>>;
}

type Check<K> = Box<dyn FnMut(&[K]) -> Result<(), String> + Send>;

struct Watch<K> {
    api: Api<K>,
    events: futures::stream::BoxStream<'static, watcher::Result<watcher::Event<K>>>,
    view: View<K>,
    check: Check<K>,
    /// Kept, so that a cancellation while it is being described doesn't lose it.
    violation: Option<String>,
}

impl<K: Resource + Clone + Serialize> Watch<K> {
    async fn check_view(&mut self) -> Result<(), String> {
        if self.violation.is_none() {
            self.violation = (self.check)(&self.view.objects).err();
        }
        let Some(violation) = &self.violation else {
            return Ok(());
        };
        let objects = report::to_json(&self.view.objects);
        let objects = report::describe(self.api.clone().into_client(), objects, None).await;
        Err(format!("{violation}\n{objects}"))
    }
}

impl<K> Monitor for Watch<K>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + Sync,
{
    fn check_next(&mut self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async move {
            while self.violation.is_none() {
                match self.events.next().await {
                    Some(Ok(event)) => {
                        if self.view.update(event) {
                            break;
                        }
                    }
                    _ => sleep(RETRY).await,
                }
            }
            self.check_view().await
        })
    }

    fn check_present(&mut self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async move {
            if self.violation.is_none() {
                let list = self.api.list(&ListParams::default()).await;
                let list = list.map_err(|error| format!("it could not be checked: {error}"))?;
                self.view.replace(list.items);
            }
            self.check_view().await
        })
    }
}
