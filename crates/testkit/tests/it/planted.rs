//! A small controller, right or with one planted bug, that gives each order exactly one receipt.
//! Both are config maps.

use std::{future::ready, sync::Arc, time::Duration};

use futures::StreamExt as _;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt as _,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
    runtime::{Controller, controller::Action, reflector::Store, watcher},
};
use serde_json::json;

pub(crate) const ORDER: &str = "order";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Bug {
    /// Remembers a receipt only after making it, under a random name.
    RepeatsAfterCrash,
    /// Marks the order as served before making the receipt.
    ForgetsAfterCrash,
    /// Trusts its cache to say whether there is a receipt.
    StaleRead,
    /// Writes a new value each time, and so wakes itself.
    HotLoop,
}

struct Context {
    maps: Api<ConfigMap>,
    cache: Store<ConfigMap>,
    bug: Option<Bug>,
}

pub(crate) fn is_receipt(map: &ConfigMap) -> bool {
    map.labels().contains_key("receipt")
}

pub(crate) fn is_served(order: &ConfigMap) -> bool {
    order.annotations().contains_key("served")
}

pub(crate) async fn run(maps: Api<ConfigMap>, bug: Option<Bug>) {
    let controller = Controller::new(maps.clone(), watcher::Config::default());
    let context = Arc::new(Context {
        maps,
        cache: controller.store(),
        bug,
    });
    let retry = |_, _: &kube::Error, _| Action::requeue(Duration::from_millis(100));
    controller
        .run(reconcile, retry, context)
        .for_each(|_| ready(()))
        .await;
}

async fn reconcile(order: Arc<ConfigMap>, context: Arc<Context>) -> kube::Result<Action> {
    if order.name_any() != ORDER {
        return Ok(Action::await_change());
    }
    match context.bug {
        None if is_served(&order) => {}
        None => {
            context.issue(Some("receipt")).await?;
            context.mark_served("yes").await?;
        }
        Some(Bug::RepeatsAfterCrash) => {
            if !is_served(&context.maps.get(ORDER).await?) {
                context.issue(None).await?;
                context.mark_served("yes").await?;
            }
        }
        Some(Bug::ForgetsAfterCrash) => {
            if !is_served(&order) {
                context.mark_served("yes").await?;
                context.issue(Some("receipt")).await?;
            }
        }
        Some(Bug::StaleRead) => return context.issue_unless_cached().await,
        Some(Bug::HotLoop) => {
            context.issue(Some("receipt")).await?;
            context
                .mark_served(&order.resource_version().unwrap())
                .await?;
        }
    }
    Ok(Action::await_change())
}

impl Context {
    async fn issue(&self, name: Option<&str>) -> kube::Result<()> {
        let metadata = ObjectMeta {
            name: name.map(str::to_owned),
            generate_name: Some("receipt-".to_owned()),
            labels: Some([("receipt".to_owned(), String::new())].into()),
            ..ObjectMeta::default()
        };
        match self
            .maps
            .create(
                &PostParams::default(),
                &ConfigMap {
                    metadata,
                    ..ConfigMap::default()
                },
            )
            .await
        {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn mark_served(&self, value: &str) -> kube::Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {"served": value}}}));
        self.maps
            .patch(ORDER, &PatchParams::default(), &patch)
            .await
            .map(drop)
    }

    /// Right as long as the cache catches up within the requeue's delay.
    async fn issue_unless_cached(&self) -> kube::Result<Action> {
        if self.cache.find(is_receipt).is_none() {
            self.issue(None).await?;
            return Ok(Action::requeue(Duration::from_millis(200)));
        }
        self.mark_served("yes").await?;
        Ok(Action::await_change())
    }
}
