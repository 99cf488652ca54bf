//! An application as the operator's users install it.

use std::collections::HashMap;

use anyhow::Result;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use windlass_api::paralus::Task;
use windlass_conditions::{READY, is_true};
use windlass_testkit::TestNamespace;

use super::{App, app};
use crate::{concurrently, create, observer::Observer};

pub(crate) struct Tasks {
    api: Api<Task>,
    /// The latest generation in which each was ready.
    ready: Observer<HashMap<String, i64>>,
}

impl Tasks {
    pub(crate) async fn new(client: &Client, namespace: &TestNamespace) -> Result<Self> {
        let take_in = |ready: &mut HashMap<_, _>, task: Task, _| {
            let generation = task
                .status
                .as_ref()
                .map(|status| status.observed_generation);
            let generation = generation.filter(|_| is_true(task.conditions(), READY));
            ready.extend(generation.map(|generation| (task.name_any(), generation)));
        };
        Ok(Self {
            api: Api::namespaced(client.clone(), namespace.name()),
            ready: Observer::start(namespace.api(), take_in).await?,
        })
    }

    pub(crate) async fn install(&self, app: App, copies: usize) -> Result<()> {
        concurrently((0..copies).map(|copy| create(&self.api, app.task(copy)))).await?;
        (self.ready.until("the Tasks", |ready| ready.len() == copies)).await
    }

    pub(super) async fn change(&self) -> Result<()> {
        let name = &app::task_name(0);
        let path = "/spec/tasklet/spec/install/0/object/data/value";
        let edit = json!([{"op": "replace", "path": path, "value": app::CHANGED}]);
        let edit = Patch::Json::<()>(serde_json::from_value(edit)?);
        let changed = self.api.patch(name, &PatchParams::default(), &edit).await?;
        let is_ready =
            |ready: &HashMap<_, i64>| ready.get(name).copied() == changed.metadata.generation;
        self.ready.until("the changed Task", is_ready).await
    }
}
