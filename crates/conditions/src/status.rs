use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The value of a condition's `status` field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// The condition holds.
    True,
    /// The condition doesn't hold.
    False,
    /// It isn't known yet whether the condition holds.
    #[default]
    Unknown,
    /// The condition tracks a stage of work, which has come this far.
    Stage(Phase),
}

/// How far a stage of work has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// Not started.
    Pending,
    /// Being carried out.
    InProgress,
    /// Everything is sent, and the stage waits for it to take effect.
    Configured,
    /// Done.
    Complete,
    /// Stopped by a failure.
    Failed,
}

impl Phase {
    /// Every phase, in the order that work passes through them.
    pub const ALL: [Self; 5] = [
        Self::Pending,
        Self::InProgress,
        Self::Configured,
        Self::Complete,
        Self::Failed,
    ];

    /// The spelling on the wire.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "Pending",
            Self::InProgress => "InProgress",
            Self::Configured => "Configured",
            Self::Complete => "Complete",
            Self::Failed => "Failed",
        }
    }
}

impl Status {
    /// The spelling on the wire.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::True => "True",
            Self::False => "False",
            Self::Unknown => "Unknown",
            Self::Stage(phase) => phase.as_str(),
        }
    }

    /// Reads the spelling on the wire. Text that isn't a known status is [`Status::Unknown`].
    pub fn from_wire(text: &str) -> Self {
        let mut known = [Self::True, Self::False]
            .into_iter()
            .chain(Phase::ALL.map(Self::Stage));
        known
            .find(|status| status.as_str() == text)
            .unwrap_or_default()
    }

    pub(crate) fn has_succeeded(self) -> bool {
        matches!(self, Self::True | Self::Stage(Phase::Complete))
    }

    pub(crate) fn has_failed(self) -> bool {
        matches!(self, Self::False | Self::Stage(Phase::Failed))
    }
}

impl From<bool> for Status {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl From<Phase> for Status {
    fn from(phase: Phase) -> Self {
        Self::Stage(phase)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Status {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self::from_wire(&text))
    }
}
