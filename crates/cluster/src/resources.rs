//! Amounts of the things that nodes have and pods request.

use std::{collections::BTreeMap, fmt, ops, sync::Arc};

use k8s_openapi::apimachinery::pkg::api::resource;
use serde::{Serialize, Serializer};

use crate::{Quantity, QuantityError};

pub(crate) type ResourceList = BTreeMap<String, resource::Quantity>;

/// Something that a node has a limited amount of. It displays as its Kubernetes name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Resource {
    /// `cpu`.
    Cpu,
    /// `memory`.
    Memory,
    /// `ephemeral-storage`: the node's own disk.
    Storage,
    /// `pods`: each pod takes one slot.
    Pods,
    /// Any other, such as `nvidia.com/gpu` or `hugepages-2Mi`. Make it with [`From`].
    #[non_exhaustive]
    Extended {
        /// The resource's name.
        name: Arc<str>,
    },
}

impl From<&str> for Resource {
    fn from(name: &str) -> Self {
        match name {
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            "ephemeral-storage" => Self::Storage,
            "pods" => Self::Pods,
            _ => Self::Extended { name: name.into() },
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Storage => "ephemeral-storage",
            Self::Pods => "pods",
            Self::Extended { name } => name,
        })
    }
}

impl Serialize for Resource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// An amount of each resource. One that isn't listed is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    /// Sorted and without zeros, so that equal amounts compare equal.
    amounts: Vec<(Resource, Quantity)>,
}

impl Resources {
    /// The amount of one resource.
    pub fn get(&self, resource: &Resource) -> Quantity {
        self.iter()
            .find(|(listed, _)| *listed == resource)
            .map_or(Quantity::ZERO, |(_, amount)| amount)
    }

    /// The resources whose amount isn't zero.
    pub fn iter(&self) -> impl Iterator<Item = (&Resource, Quantity)> {
        self.amounts
            .iter()
            .map(|(resource, amount)| (resource, *amount))
    }

    pub(crate) fn parse(list: Option<&ResourceList>) -> Result<Self, QuantityError> {
        let mut resources = Self::default();
        for (name, amount) in list.into_iter().flatten() {
            resources.set(&name.as_str().into(), Quantity::amount(amount)?);
        }
        Ok(resources)
    }

    pub(crate) fn set(&mut self, resource: &Resource, amount: Quantity) {
        match self
            .amounts
            .binary_search_by(|(listed, _)| listed.cmp(resource))
        {
            Ok(index) if amount == Quantity::ZERO => drop(self.amounts.remove(index)),
            Ok(index) => self.amounts[index].1 = amount,
            Err(_) if amount == Quantity::ZERO => {}
            Err(index) => self.amounts.insert(index, (resource.clone(), amount)),
        }
    }

    /// Raises each amount to at least the one in `other`.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        self.combine(other, Ord::max);
    }

    /// The scheduler counts CPU in thousandths and everything else in whole units.
    pub(crate) fn rounded(mut self) -> Self {
        for (resource, amount) in &mut self.amounts {
            *amount = match resource {
                Resource::Cpu => amount.rounded_to_millis(),
                _ => amount.rounded_to_units(),
            };
        }
        self
    }

    fn combine(&mut self, other: &Self, operation: fn(Quantity, Quantity) -> Quantity) {
        for (resource, amount) in other.iter() {
            self.set(resource, operation(self.get(resource), amount));
        }
    }
}

impl ops::AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, ops::Add::add);
    }
}

impl ops::SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, ops::Sub::sub);
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
