//! The stored form of the leases.
//!
//! Records outlive the program that wrote them. Version 1 must stay readable, and any new field needs
//! a new version, since an older writer would drop it.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use serde::Deserialize;
use serde_json::json;

use super::{Family, Ipam};

const VERSION: u64 = 1;

#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    #[serde(rename = "version")]
    _version: u64,
    leases: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    address: IpAddr,
    owner: String,
}

/// A stored record that can't be trusted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// The text is not a record.
    #[error("the address record is malformed")]
    Malformed(#[from] serde_json::Error),
    /// The record is of a version that this release doesn't know.
    #[error("the address record has version {0}, and this release knows only version {VERSION}")]
    Version(u64),
    /// An address is listed twice, or is its owner's second of one family.
    #[error("the address record's lease of {0} conflicts with an earlier one")]
    Conflict(IpAddr),
}

impl Ipam {
    /// The leases as a versioned JSON record, which every later release will read. The ranges are
    /// configuration, and no part of it.
    pub fn to_record(&self) -> String {
        let leases: Vec<_> = self
            .leases()
            .map(|(address, owner)| json!({"address": address, "owner": owner}))
            .collect();
        format!(r#"{{"version":{VERSION},"leases":{}}}"#, json!(leases))
    }

    /// Replaces the leases with those of a record.
    ///
    /// A lease outside today's ranges stays with its owner until released, so changing the ranges
    /// takes nobody's address away.
    ///
    /// # Errors
    ///
    /// If the record is damaged, or from a newer release. Nothing changes then.
    pub fn restore(&mut self, record: &str) -> Result<(), RecordError> {
        let Header { version } = serde_json::from_str(record)?;
        if version != VERSION {
            return Err(RecordError::Version(version));
        }
        let Record { leases, .. } = serde_json::from_str(record)?;
        let mut owners = BTreeMap::new();
        let mut served = BTreeSet::new();
        for Entry { address, owner } in &leases {
            if !served.insert((owner, Family::of(*address)))
                || owners.insert(*address, owner.clone()).is_some()
            {
                return Err(RecordError::Conflict(*address));
            }
        }
        self.owners = owners;
        Ok(())
    }
}
