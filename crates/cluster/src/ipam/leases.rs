//! Who holds which address.

use std::{collections::BTreeMap, net::IpAddr};

use super::{AddressRange, Family, RangeError};

/// Ranges of addresses, and who holds which. An owner holds at most one address of each family.
///
/// Memory and time grow with the number of leases, never with the size of the ranges.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ipam {
    ranges: Vec<AddressRange>,
    pub(super) owners: BTreeMap<IpAddr, String>,
}

/// Why an address wasn't leased.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AddressError {
    /// Every address of the family is taken, or no range has any.
    #[error("no {0} address is free")]
    Exhausted(Family),
    /// The address isn't one that is handed out.
    #[error("{0} is not a usable address of any range")]
    OutOfRange(IpAddr),
    /// Somebody else holds the address.
    #[error("{address} is held by {owner}")]
    #[non_exhaustive]
    Taken {
        /// The address.
        address: IpAddr,
        /// Its holder.
        owner: String,
    },
    /// The owner holds this other address of the same family.
    #[error("the owner already holds {0}: release that first")]
    AlreadyHolds(IpAddr),
}

impl Ipam {
    /// Manages these ranges, drawing on them in this order.
    ///
    /// # Errors
    ///
    /// If two of them overlap.
    pub fn new(ranges: impl IntoIterator<Item = AddressRange>) -> Result<Self, RangeError> {
        let ranges = Vec::from_iter(ranges);
        let mut sorted = ranges.clone();
        sorted.sort_by_key(AddressRange::first);
        match sorted
            .windows(2)
            .find(|pair| pair[0].contains(pair[1].first()))
        {
            Some(pair) => Err(RangeError::Overlap(pair[0], pair[1])),
            None => Ok(Self {
                ranges,
                owners: BTreeMap::new(),
            }),
        }
    }

    /// The owner's address of this family: the one that it holds, or else the first that is free.
    ///
    /// # Errors
    ///
    /// If none is free.
    pub fn lease(&mut self, owner: &str, family: Family) -> Result<IpAddr, AddressError> {
        if let Some(held) = self.address_of(owner, family) {
            return Ok(held);
        }
        let free = self
            .ranges_of(family)
            .find_map(|range| range.first_not_among(self.taken_in(range)));
        let address = free.ok_or(AddressError::Exhausted(family))?;
        self.owners.insert(address, owner.to_owned());
        Ok(address)
    }

    /// Leases one particular address. It is no error if the owner holds it already.
    ///
    /// # Errors
    ///
    /// If the address is taken or in no range, or the owner holds another of its family.
    pub fn lease_address(&mut self, owner: &str, address: IpAddr) -> Result<(), AddressError> {
        if self.address_of(owner, Family::of(address)) == Some(address) {
            return Ok(());
        }
        if !self.ranges.iter().any(|range| range.contains(address)) {
            return Err(AddressError::OutOfRange(address));
        }
        if let Some(holder) = self.owners.get(&address) {
            return Err(AddressError::Taken {
                address,
                owner: holder.clone(),
            });
        }
        if let Some(held) = self.address_of(owner, Family::of(address)) {
            return Err(AddressError::AlreadyHolds(held));
        }
        self.owners.insert(address, owner.to_owned());
        Ok(())
    }

    /// Frees the owner's addresses and returns them.
    pub fn release(&mut self, owner: &str) -> Vec<IpAddr> {
        self.owners
            .extract_if(.., |_, holder| holder == owner)
            .map(|(address, _)| address)
            .collect()
    }

    /// The address of this family that the owner holds.
    pub fn address_of(&self, owner: &str, family: Family) -> Option<IpAddr> {
        self.leases()
            .find(|(address, holder)| *holder == owner && Family::of(*address) == family)
            .map(|lease| lease.0)
    }

    /// The leased addresses, in order, with their owners.
    pub fn leases(&self) -> impl Iterator<Item = (IpAddr, &str)> {
        self.owners
            .iter()
            .map(|(address, owner)| (*address, owner.as_str()))
    }

    /// How many addresses of this family are leased.
    pub fn reserved(&self, family: Family) -> usize {
        self.owners
            .keys()
            .filter(|address| Family::of(**address) == family)
            .count()
    }

    /// How many addresses of this family are free.
    pub fn available(&self, family: Family) -> u128 {
        let free = self
            .ranges_of(family)
            .map(|range| range.size() - self.taken_in(range).count() as u128);
        free.fold(0, u128::saturating_add)
    }

    fn ranges_of(&self, family: Family) -> impl Iterator<Item = &AddressRange> {
        self.ranges
            .iter()
            .filter(move |range| range.family() == family)
    }

    fn taken_in(&self, range: &AddressRange) -> impl Iterator<Item = IpAddr> {
        self.owners
            .range(range.first()..=range.last())
            .map(|(address, _)| *address)
    }
}
