use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const RULE: &str = "must be a number from 1, or a percentage from 1% to 100%";

/// A number of nodes, or a share of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "IntOrString", into = "IntOrString")]
pub enum MaxUnavailable {
    /// That many nodes.
    Count(u32),
    /// That many in a hundred.
    Percent(u8),
}

impl MaxUnavailable {
    /// How many of `total` nodes that is. A share is rounded down, but never to nothing.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count as usize,
            Self::Percent(percent) => total * usize::from(percent) / 100,
        }
        .max(1)
    }
}

impl Default for MaxUnavailable {
    fn default() -> Self {
        Self::Count(1)
    }
}

impl TryFrom<IntOrString> for MaxUnavailable {
    type Error = String;

    fn try_from(value: IntOrString) -> Result<Self, String> {
        match value {
            IntOrString::Int(count) => (count > 0).then(|| Self::Count(count.unsigned_abs())),
            IntOrString::String(text) => text
                .strip_suffix('%')
                .and_then(|digits| digits.parse().ok())
                .filter(|percent| (1..=100).contains(percent))
                .map(Self::Percent),
        }
        .ok_or_else(|| format!("maxUnavailable {RULE}"))
    }
}

impl From<MaxUnavailable> for IntOrString {
    fn from(limit: MaxUnavailable) -> Self {
        match limit {
            MaxUnavailable::Count(count) => Self::Int(count.try_into().unwrap_or(i32::MAX)),
            MaxUnavailable::Percent(percent) => Self::String(format!("{percent}%")),
        }
    }
}

impl JsonSchema for MaxUnavailable {
    fn schema_name() -> Cow<'static, str> {
        "MaxUnavailable".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "maxLength": 16,
            "x-kubernetes-validations": [{
                "rule": "type(self) == int ? self >= 1 && self <= 2147483647 : self.matches('^(100|[1-9][0-9]?)%$')",
                "message": RULE,
            }],
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_count_is_any_number_above_zero(count in prop_oneof![-2..3, any::<i32>()]) {
            let limit = MaxUnavailable::try_from(IntOrString::Int(count)).ok();
            prop_assert_eq!(limit.map(IntOrString::from), (count > 0).then_some(IntOrString::Int(count)));
        }

        #[test]
        fn a_share_is_from_1_to_100_and_is_never_rounded_up(percent in 0..400usize, total in 0..10_000usize) {
            let limit = MaxUnavailable::try_from(IntOrString::String(format!("{percent}%")));
            prop_assert_eq!(limit.is_ok(), (1..=100).contains(&percent));
            if let Ok(nodes) = limit.map(|limit| limit.of(total)) {
                prop_assert!(nodes == 1 || (nodes > 1 && nodes * 100 <= total * percent));
                prop_assert!((nodes + 1) * 100 > total * percent);
            }
        }

        #[test]
        fn other_text_is_refused(text in r"\PC{0,4}[^%]|\PC{0,3}[^0-9]%") {
            prop_assert!(MaxUnavailable::try_from(IntOrString::String(text)).is_err());
        }
    }
}
