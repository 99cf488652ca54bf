//! The times that a cron expression names in a time zone.

use std::{cmp::Ordering, time::Duration};

use croner::{
    CivilDate, CivilDateTime, CivilTime, Cron, CronDateTime, CronError, Resolution, Weekday,
    parser::{CronParser, Seconds, Year},
};
use k8s_openapi::jiff::{
    SignedDuration, Timestamp, Zoned,
    civil::DateTime,
    tz::{AmbiguousOffset, TimeZone},
};

use crate::{status::on_the_wire, window::time_zone};

pub(super) struct Times {
    cron: Cron,
    zone: TimeZone,
}

/// What is wrong with a schedule.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum BadSchedule {
    #[error("spec.timeZone: {0:?} isn't in the IANA time zone database")]
    Zone(String),
    #[error("spec.schedule isn't a cron expression: {0}")]
    Cron(String),
    #[error("spec.schedule names no date that exists")]
    Never,
}

impl Times {
    pub(super) fn new(expression: &str, zone: &str) -> Result<Self, BadSchedule> {
        // As a CronJob does, it takes `5/15` for "every 15, from 5".
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .build();
        Ok(Self {
            cron: (parser.parse(expression))
                .map_err(|error| BadSchedule::Cron(error.to_string()))?,
            zone: time_zone(zone).ok_or_else(|| BadSchedule::Zone(zone.into()))?,
        })
    }

    /// The first one after `now`.
    pub(super) fn next(&self, now: Timestamp) -> Result<Timestamp, BadSchedule> {
        let next = self.cron.find_next_occurrence(&self.moment(now), false);
        next.map(|at| at.0.timestamp())
            .map_err(|_| BadSchedule::Never)
    }

    /// The last one from `earliest` to `now`.
    pub(super) fn latest(&self, earliest: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let previous = self
            .cron
            .find_previous_occurrence(&self.moment(now), true)
            .ok();
        // A time that daylight saving has moved is found only by a search forwards.
        let first = self
            .next(earliest.checked_sub(Duration::from_secs(1)).ok()?)
            .ok();
        (previous.map(|at| at.0.timestamp()).into_iter().chain(first))
            .filter(|at| (earliest..=now).contains(at))
            .max()
    }

    fn moment(&self, at: Timestamp) -> Moment {
        Moment(on_the_wire(at).0.to_zoned(self.zone.clone()))
    }
}

/// croner's own adapter is for a later jiff than the one in Kubernetes' types.
#[derive(Clone)]
struct Moment(Zoned);

impl CronDateTime for Moment {
    fn to_civil(&self) -> CivilDateTime {
        let (at, part) = (&self.0, |number: i8| u32::from(number.unsigned_abs()));
        CivilDateTime::new(
            CivilDate::from_parts_unchecked(at.year().into(), part(at.month()), part(at.day())),
            CivilTime::from_parts_unchecked(part(at.hour()), part(at.minute()), part(at.second())),
        )
    }

    fn civil_weekday(&self) -> Weekday {
        let days = self.0.weekday().to_sunday_zero_offset();
        Weekday::from_days_from_sunday(days.unsigned_abs().into())
    }

    fn resolve_civil(&self, at: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let resolve = || {
            let [month, day, hour, minute, second] =
                [at.month(), at.day(), at.hour(), at.minute(), at.second()]
                    .map(|part| i8::try_from(part).unwrap_or(-1));
            let civil = DateTime::new(
                at.year().try_into().ok()?,
                month,
                day,
                hour,
                minute,
                second,
                0,
            )
            .ok()?;
            let zoned = self.0.time_zone().to_ambiguous_zoned(civil);
            Some(match zoned.offset() {
                AmbiguousOffset::Unambiguous { .. } => {
                    Resolution::Single(Self(zoned.earlier().ok()?))
                }
                AmbiguousOffset::Gap { .. } => Resolution::Gap,
                AmbiguousOffset::Fold { .. } => Resolution::Ambiguous(
                    Self(zoned.clone().earlier().ok()?),
                    Self(zoned.later().ok()?),
                ),
            })
        };
        resolve().ok_or(CronError::InvalidDate)
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0
            .checked_add(SignedDuration::from_secs(seconds))
            .ok()
            .map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2026-{time}:00Z").parse().unwrap()
    }

    #[test]
    fn it_reads_cron_as_a_cron_job_does_and_fires_once_across_daylight_saving() {
        // 9 January is a Friday. Berlin's clocks go forward on 29 March, and back on 25 October.
        for (expression, now, expected) in [
            ("0 2 * * *", "01-09T01:00", "01-10T01:00"),
            (" 0  2 * * sun\n", "01-09T00:00", "01-11T01:00"),
            ("0 2 * * 0", "01-09T00:00", "01-11T01:00"),
            ("0 2 * * 1-5", "01-09T02:00", "01-12T01:00"),
            ("0 2 20 * Sat", "01-09T00:00", "01-10T01:00"),
            ("5/15 * ? * *", "01-09T00:06", "01-09T00:20"),
            ("@daily", "01-09T00:00", "01-09T23:00"),
            ("30 2 * * *", "03-28T12:00", "03-29T01:00"),
            ("30 2 * * *", "10-24T12:00", "10-25T00:30"),
            ("30 2 * * *", "10-25T00:30", "10-26T01:30"),
        ] {
            let (times, expected) = (
                Times::new(expression, "Europe/Berlin").unwrap(),
                at(expected),
            );
            assert_eq!(times.next(at(now)), Ok(expected), "{expression} at {now}");
            let soon = expected + Duration::from_millis(1500);
            assert_eq!(
                times.latest(expected, soon),
                Some(expected),
                "{expression} at {now}"
            );
        }
    }

    #[test]
    fn what_names_no_time_is_refused() {
        let next = |expression, zone| Times::new(expression, zone)?.next(at("01-01T00:00"));
        assert!(matches!(
            next("0 24 * * *", "UTC"),
            Err(BadSchedule::Cron(_))
        ));
        assert!(matches!(
            next("*/0 * * * *", "UTC"),
            Err(BadSchedule::Cron(_))
        ));
        assert_eq!(next("0 0 30 2 *", "UTC"), Err(BadSchedule::Never));
        assert_eq!(
            next("@daily", "Mars"),
            Err(BadSchedule::Zone("Mars".into()))
        );
    }
}
