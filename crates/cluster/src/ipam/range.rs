//! Ranges of addresses, held as their two ends.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use ipnet::IpNet;

/// IPv4 or IPv6.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    /// IPv4.
    V4,
    /// IPv6.
    V6,
}

impl Family {
    /// The family of an address.
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() {
            Self::V4
        } else {
            Self::V6
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        })
    }
}

/// Consecutive addresses that may be handed out. It parses from three spellings:
///
/// - a network, `192.0.2.0/24`, less its network address and, in IPv4, its broadcast address. A
///   network of one or two addresses has neither;
/// - two ends, `192.0.2.10-192.0.2.20`, both included;
/// - one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AddressRange {
    first: IpAddr,
    last: IpAddr,
}

/// A range that can't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RangeError {
    /// The text is in none of the spellings.
    #[error(
        "{0:?} is not an address range: expected 192.0.2.0/24, 192.0.2.10-192.0.2.20 or one address"
    )]
    Malformed(String),
    /// The text has a prefix length, but doesn't begin at the start of a network.
    #[error(
        "{0:?} is not the start of a network: clear its host bits, or give the range by its two ends"
    )]
    HostBits(String),
    /// The ends are in the wrong order, or of different families.
    #[error("{0} to {1} is not a range: the ends must be of one family, the lower first")]
    Ends(IpAddr, IpAddr),
    /// Two ranges share an address.
    #[error("the ranges {0} and {1} overlap")]
    Overlap(AddressRange, AddressRange),
}

impl AddressRange {
    /// The addresses from `first` to `last`, both included.
    ///
    /// # Errors
    ///
    /// If the ends are in the wrong order, or of different families.
    pub fn new(first: IpAddr, last: IpAddr) -> Result<Self, RangeError> {
        if Family::of(first) == Family::of(last) && first <= last {
            Ok(Self { first, last })
        } else {
            Err(RangeError::Ends(first, last))
        }
    }

    /// The lowest address.
    pub fn first(&self) -> IpAddr {
        self.first
    }

    /// The highest address.
    pub fn last(&self) -> IpAddr {
        self.last
    }

    /// The family of the addresses.
    pub fn family(&self) -> Family {
        Family::of(self.first)
    }

    /// The number of addresses, or `u128::MAX` for all of IPv6.
    pub fn size(&self) -> u128 {
        (number(self.last) - number(self.first)).saturating_add(1)
    }

    /// Whether the address is one of these.
    pub fn contains(&self, address: IpAddr) -> bool {
        (self.first..=self.last).contains(&address)
    }

    /// `taken` must be ascending, and within the range.
    pub(super) fn first_not_among(&self, taken: impl Iterator<Item = IpAddr>) -> Option<IpAddr> {
        let mut candidate = self.first;
        for address in taken {
            if address != candidate {
                break;
            }
            if candidate == self.last {
                return None;
            }
            candidate = successor(candidate);
        }
        Some(candidate)
    }

    fn hosts_of(network: IpNet) -> Self {
        let (first, last) = (network.network(), network.broadcast());
        match last {
            _ if network.max_prefix_len() - network.prefix_len() < 2 => Self { first, last },
            IpAddr::V4(broadcast) => Self {
                first: successor(first),
                last: Ipv4Addr::from_bits(broadcast.to_bits() - 1).into(),
            },
            IpAddr::V6(_) => Self {
                first: successor(first),
                last,
            },
        }
    }
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn successor(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(address) => Ipv4Addr::from_bits(address.to_bits().saturating_add(1)).into(),
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits().saturating_add(1)).into(),
    }
}

impl FromStr for AddressRange {
    type Err = RangeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let malformed = || RangeError::Malformed(text.to_owned());
        // Addresses go through std's parser, which refuses the leading zeros that some tools read as octal.
        let address = |part: &str| part.trim().parse::<IpAddr>().map_err(|_| malformed());
        let Some((start, prefix)) = text.split_once('/') else {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            return Self::new(address(first)?, address(last)?);
        };
        let start = address(start)?;
        let network = prefix
            .trim()
            .parse()
            .ok()
            .and_then(|prefix| IpNet::new(start, prefix).ok())
            .ok_or_else(malformed)?;
        if network.network() == start {
            Ok(Self::hosts_of(network))
        } else {
            Err(RangeError::HostBits(text.to_owned()))
        }
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}
