//! Leases kept in a `ConfigMap`, and changed by compare-and-swap.

use std::{net::IpAddr, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, api::PostParams, core::ObjectMeta};
use tokio::sync::Mutex;

use super::{AddressError, AddressRange, Family, Ipam, RangeError, RecordError};
use crate::ObjectKey;

const DATA_KEY: &str = "ipam.json";
const MAX_ATTEMPTS: u32 = 40;
const MAX_PAUSE: Duration = Duration::from_millis(250);

/// An [`Ipam`] that lives in the cluster, so that no two processes hand out the same address.
///
/// Every call reads the `ConfigMap` afresh. A change is written on the condition that nobody else wrote
/// in between, and is otherwise tried again. The `ConfigMap` is created with the first lease. This
/// needs the rights to get, create and update it.
#[derive(Clone)]
pub struct IpamStore {
    api: Api<ConfigMap>,
    key: ObjectKey,
    empty: Ipam,
    /// Keeps the tasks of one process from losing races to one another.
    turn: Arc<Mutex<()>>,
}

/// Why a call on an [`IpamStore`] failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The address can't be had.
    #[error(transparent)]
    Address(#[from] AddressError),
    /// A request failed. A write may have taken effect all the same, and repeating the call is safe.
    #[error("cannot read or write ConfigMap {0}")]
    Api(ObjectKey, #[source] Box<kube::Error>),
    /// The record can't be trusted, and was left as it is.
    #[error("cannot use ConfigMap {0}")]
    Record(ObjectKey, #[source] RecordError),
    /// The `ConfigMap` holds no record, and was left as it is.
    #[error(
        "ConfigMap {0} has no key {DATA_KEY}, so it belongs to something else: choose another name"
    )]
    Foreign(ObjectKey),
    /// Other writers won every attempt.
    #[error("ConfigMap {0} changed under each of {MAX_ATTEMPTS} attempts to write it")]
    Contended(ObjectKey),
}

impl std::fmt::Debug for IpamStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("IpamStore")
            .field("key", &self.key)
            .finish_non_exhaustive()
    }
}

impl IpamStore {
    /// A store for these ranges, in the `ConfigMap` of this namespace and name.
    ///
    /// # Errors
    ///
    /// If two of the ranges overlap.
    pub fn new(
        client: Client,
        namespace: &str,
        name: &str,
        ranges: impl IntoIterator<Item = AddressRange>,
    ) -> Result<Self, RangeError> {
        Ok(Self {
            api: Api::namespaced(client, namespace),
            key: ObjectKey::new(namespace, name),
            empty: Ipam::new(ranges)?,
            turn: Arc::default(),
        })
    }

    /// The leases as they are now, for counting and listing.
    ///
    /// # Errors
    ///
    /// If the record can't be read.
    pub async fn load(&self) -> Result<Ipam, StoreError> {
        Ok(self.read().await?.1)
    }

    /// [`Ipam::lease`], stored before it returns.
    ///
    /// # Errors
    ///
    /// If no address is free, or the record can't be read or written.
    pub async fn lease(&self, owner: &str, family: Family) -> Result<IpAddr, StoreError> {
        self.update(|ipam| ipam.lease(owner, family)).await
    }

    /// [`Ipam::release`], stored before it returns.
    ///
    /// # Errors
    ///
    /// If the record can't be read or written.
    pub async fn release(&self, owner: &str) -> Result<Vec<IpAddr>, StoreError> {
        self.update(|ipam| Ok(ipam.release(owner))).await
    }

    /// Makes any number of changes as one. `change` runs again after a lost race. Nothing is written
    /// if it fails or changes nothing.
    ///
    /// # Errors
    ///
    /// If `change` fails, or the record can't be read or written.
    pub async fn update<T>(
        &self,
        mut change: impl FnMut(&mut Ipam) -> Result<T, AddressError>,
    ) -> Result<T, StoreError> {
        let _turn = self.turn.lock().await;
        for attempt in 1..=MAX_ATTEMPTS {
            let (stored, before) = self.read().await?;
            let mut after = before.clone();
            let outcome = change(&mut after)?;
            if after == before || self.swap(stored, &after).await? {
                return Ok(outcome);
            }
            let pause = MAX_PAUSE.min(Duration::from_millis(10) * attempt);
            tokio::time::sleep(pause.mul_f64(rand::random())).await;
        }
        Err(StoreError::Contended(self.key.clone()))
    }

    async fn read(&self) -> Result<(Option<ConfigMap>, Ipam), StoreError> {
        let key = || self.key.clone();
        let stored = self
            .api
            .get_opt(self.key.name())
            .await
            .map_err(|error| StoreError::Api(key(), error.into()))?;
        let mut ipam = self.empty.clone();
        if let Some(stored) = &stored {
            let record = stored
                .data
                .as_ref()
                .and_then(|data| data.get(DATA_KEY))
                .ok_or_else(|| StoreError::Foreign(key()))?;
            ipam.restore(record)
                .map_err(|error| StoreError::Record(key(), error))?;
        }
        Ok((stored, ipam))
    }

    /// Returns false if somebody else wrote first.
    async fn swap(&self, stored: Option<ConfigMap>, ipam: &Ipam) -> Result<bool, StoreError> {
        let (name, params) = (self.key.name(), PostParams::default());
        let existed = stored.is_some();
        let mut map = stored.unwrap_or_else(|| ConfigMap {
            metadata: ObjectMeta {
                name: Some(name.to_owned()),
                ..ObjectMeta::default()
            },
            ..ConfigMap::default()
        });
        map.data
            .get_or_insert_default()
            .insert(DATA_KEY.to_owned(), ipam.to_record());
        // The map still has the resourceVersion and UID that were read, which makes the write conditional.
        let written = if existed {
            self.api.replace(name, &params, &map).await
        } else {
            self.api.create(&params, &map).await
        };
        match written {
            Ok(_) => Ok(true),
            Err(kube::Error::Api(status))
                if status.code == 409 || (existed && status.code == 404) =>
            {
                Ok(false)
            }
            Err(error) => Err(StoreError::Api(self.key.clone(), error.into())),
        }
    }
}
