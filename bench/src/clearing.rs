//! Clears away a turn's leftovers, which would slow the next: the binder visits every volume each
//! 15 s, and a starting operator every resource.

use std::{collections::HashSet, fmt::Debug};

use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolume, PersistentVolumeClaim};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
    core::NamespaceResourceScope,
};
use serde::de::DeserializeOwned;
use serde_json::json;
use windlass_api::{
    paralus::{Task, Tasklet},
    pvpool::{Checkout, Pool},
};

use crate::{Lab, concurrently, observer::Observer, steps::LABEL};

impl Lab {
    /// Call it between turns, when no operator runs.
    pub async fn clear(&self) -> Result<()> {
        let take_in = |names: &mut HashSet<_>, volume: PersistentVolume, exists: bool| {
            names.remove(&volume.name_any());
            names.extend(exists.then(|| volume.name_any()));
        };
        let volumes = Observer::start(Api::all(self.cluster.client()), take_in).await?;
        self.remove::<PersistentVolumeClaim>().await?;
        self.remove::<Checkout>().await?;
        self.remove::<Pool>().await?;
        self.remove::<Tasklet>().await?;
        self.remove::<Task>().await?;
        // The operator lists its ConfigMaps when a step first has one.
        let maps = Api::<ConfigMap>::all(self.cluster.client());
        let maps = maps
            .list_metadata(&ListParams::default().labels(LABEL))
            .await?;
        let namespaces: HashSet<_> = maps.iter().filter_map(ResourceExt::namespace).collect();
        for namespace in namespaces {
            let maps = Api::<ConfigMap>::namespaced(self.cluster.client(), &namespace);
            let ours = ListParams::default().labels(LABEL);
            maps.delete_collection(&DeleteParams::default(), &ours)
                .await?;
        }
        volumes.until("the volumes to go", HashSet::is_empty).await
    }

    async fn remove<K>(&self) -> kube::Result<()>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + Debug + DeserializeOwned,
    {
        let all = Api::<K>::all(self.cluster.client());
        let release = &Patch::Merge(json!({"metadata": {"finalizers": null}}));
        let objects = all.list_metadata(&ListParams::default()).await?;
        concurrently(objects.iter().map(async |object| {
            let (name, namespace) = (object.name_any(), object.namespace().unwrap_or_default());
            let api = Api::<K>::namespaced(self.cluster.client(), &namespace);
            api.delete(&name, &DeleteParams::default()).await?;
            if object.finalizers().is_empty() {
                return Ok(());
            }
            match api.patch(&name, &PatchParams::default(), release).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
                answer => answer.map(drop),
            }
        }))
        .await
    }
}
