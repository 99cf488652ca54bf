use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const TIME_OF_DAY: &str = "^([01][0-9]|2[0-3]):[0-5][0-9]$";

/// The hours in which nodes may start, by the clock of one time zone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct Window {
    /// The days on which it opens. The default is every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7))]
    #[builder(default, into)]
    pub days: Vec<Day>,

    /// When it opens, such as "22:00".
    #[schemars(length(max = 5), pattern(TIME_OF_DAY))]
    pub start: String,

    /// When it closes. If that isn't after `start`, it is on the next day.
    #[schemars(length(max = 5), pattern(TIME_OF_DAY))]
    pub end: String,

    /// A name from the IANA database, such as Europe/Berlin.
    #[serde(default = "utc")]
    #[schemars(length(min = 1, max = 64))]
    #[builder(default = utc())]
    pub time_zone: String,
}

pub(super) fn utc() -> String {
    "UTC".into()
}

/// A day of the week.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    /// Monday.
    Mon,
    /// Tuesday.
    Tue,
    /// Wednesday.
    Wed,
    /// Thursday.
    Thu,
    /// Friday.
    Fri,
    /// Saturday.
    Sat,
    /// Sunday.
    Sun,
}
