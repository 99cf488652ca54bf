//! Exact Kubernetes quantities.

use std::{fmt, ops, str::FromStr};

use k8s_openapi::apimachinery::pkg::api::resource;
use serde::{Serialize, Serializer};

const UNIT: i128 = 1_000_000_000;
const MILLI: i128 = 1_000_000;
const CAP: i128 = i64::MAX as i128 * UNIT;
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// An amount such as `500m`, `1.5Gi` or `12e6`, held as a whole number of billionths.
///
/// As in Kubernetes, anything finer is rounded away from zero, and a parsed value is capped at
/// 2⁶³ − 1. Sums may go beyond that.
///
/// ```
/// use windlass_cluster::Quantity;
///
/// let sum = "1.5Gi".parse::<Quantity>()? + "512Mi".parse()?;
/// assert_eq!(sum, Quantity::from_units(2 << 30));
/// assert_eq!(sum.to_string(), "2Gi");
/// # Ok::<(), windlass_cluster::QuantityError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity {
    nanos: i128,
}

/// A quantity that can't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum QuantityError {
    /// The text is not a quantity.
    #[error(
        "{0:?} is not a quantity: expected a number with an optional suffix, such as 500m, 2Gi or 1e6"
    )]
    Malformed(String),
    /// An amount of a resource is below zero.
    #[error("the amount {0} is negative")]
    Negative(Quantity),
}

impl Quantity {
    /// Nothing.
    pub const ZERO: Self = Self { nanos: 0 };

    /// Whole cores, bytes or items.
    pub const fn from_units(units: i64) -> Self {
        Self {
            nanos: units as i128 * UNIT,
        }
    }

    /// Thousandths, such as millicores.
    pub const fn from_millis(millis: i64) -> Self {
        Self {
            nanos: millis as i128 * MILLI,
        }
    }

    /// The exact value, in billionths.
    pub const fn nanos(self) -> i128 {
        self.nanos
    }

    /// The value in thousandths, rounded away from zero.
    pub const fn millis(self) -> i128 {
        self.in_steps_of(MILLI)
    }

    /// The value in whole units, rounded away from zero.
    pub const fn units(self) -> i128 {
        self.in_steps_of(UNIT)
    }

    const fn in_steps_of(self, step: i128) -> i128 {
        self.nanos / step + (self.nanos % step).signum()
    }

    pub(crate) fn rounded_to_millis(self) -> Self {
        Self {
            nanos: self.millis().saturating_mul(MILLI),
        }
    }

    pub(crate) fn rounded_to_units(self) -> Self {
        Self {
            nanos: self.units().saturating_mul(UNIT),
        }
    }

    /// Parses an amount of a resource, which can't be negative.
    pub(crate) fn amount(quantity: &resource::Quantity) -> Result<Self, QuantityError> {
        Self::try_from(quantity)?.non_negative()
    }

    pub(crate) fn non_negative(self) -> Result<Self, QuantityError> {
        if self < Self::ZERO {
            Err(QuantityError::Negative(self))
        } else {
            Ok(self)
        }
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The API server trims, too. It also reads a number without digits, such as ".", as zero.
        let trimmed = text.trim();
        let unsigned = trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let (kibis, exponent) = scale(suffix)
            .filter(|_| !trimmed.is_empty())
            .ok_or_else(|| QuantityError::Malformed(text.to_owned()))?;

        // Long multiplication, because the digits may outnumber any integer type's.
        let mut digits: Vec<u32> = whole
            .bytes()
            .chain(fraction.bytes())
            .rev()
            .map(|b| u32::from(b - b'0'))
            .collect();
        for _ in 0..kibis {
            multiply(&mut digits, 1024);
        }
        let places = i64::try_from(fraction.len()).unwrap_or(i64::MAX);
        let nanos = shift_rounding_up(&digits, exponent.saturating_add(9).saturating_sub(places));
        Ok(Self {
            nanos: if trimmed.starts_with('-') {
                -nanos
            } else {
                nanos
            },
        })
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    )
}

/// A suffix as a power of 1024 and a power of 10.
fn scale(suffix: &str) -> Option<(usize, i64)> {
    if let Some(index) = BINARY_SUFFIXES.iter().position(|binary| *binary == suffix) {
        return Some((index + 1, 0));
    }
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    match (-3..).zip(decimal).find(|(_, decimal)| *decimal == suffix) {
        Some((thousands, _)) => Some((0, 3 * thousands)),
        None => Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

/// The digits are decimal, least significant first.
fn multiply(digits: &mut Vec<u32>, factor: u32) {
    let mut carry = 0;
    for digit in digits.iter_mut() {
        let product = *digit * factor + carry;
        (*digit, carry) = (product % 10, product / 10);
    }
    while carry > 0 {
        digits.push(carry % 10);
        carry /= 10;
    }
}

fn shift_rounding_up(digits: &[u32], exponent: i64) -> i128 {
    let to_drop = usize::try_from(exponent.min(0).unsigned_abs()).unwrap_or(usize::MAX);
    let (dropped, kept) = digits.split_at(to_drop.min(digits.len()));
    let value = kept.iter().rev().fold(0, |value: i128, digit| {
        (value * 10 + i128::from(*digit)).min(CAP)
    });
    let factor = 10_i128.saturating_pow(u32::try_from(exponent.max(0)).unwrap_or(u32::MAX));
    let remainder = dropped.iter().any(|digit| *digit != 0);
    (value + i128::from(remainder))
        .saturating_mul(factor)
        .min(CAP)
}

impl TryFrom<&resource::Quantity> for Quantity {
    type Error = QuantityError;

    fn try_from(quantity: &resource::Quantity) -> Result<Self, Self::Error> {
        quantity.0.parse()
    }
}

/// Writes the value exactly, with the largest of `n`, `u`, `m` and the binary suffixes that allows it.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut spelling = (self.nanos, "n");
        let larger = ["u", "m", ""].map(|suffix| (1000, suffix)).into_iter();
        for (factor, suffix) in larger.chain(BINARY_SUFFIXES.map(|suffix| (1024, suffix))) {
            if spelling.0 % factor != 0 || spelling == (0, "") {
                break;
            }
            spelling = (spelling.0 / factor, suffix);
        }
        f.pad(&format!("{}{}", spelling.0, spelling.1))
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl ops::Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            nanos: self.nanos.saturating_add(other.nanos),
        }
    }
}

impl ops::Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            nanos: self.nanos.saturating_sub(other.nanos),
        }
    }
}
