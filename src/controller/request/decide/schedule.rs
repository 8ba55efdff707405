//! The times of a cron expression in a time zone.
//!
//! A time is found on the wall clock, and then stands for one instant. So when the clocks go back, a time that comes twice
//! counts the first time, and when they go forward, one that is skipped counts just after the change. As in cron, a
//! schedule for every hour also goes on through the hour that comes twice.

use std::cmp::Ordering;

use croner::parser::{CronParser, Seconds, Year};
use croner::{CivilDate, CivilDateTime, CivilTime, Cron, CronDateTime, CronError, Resolution, Weekday};
use jiff::civil::DateTime;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

/// No zone moves its clocks by more than this.
const LARGEST_CHANGE: SignedDuration = SignedDuration::from_hours(2);

pub(super) struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    /// The error names the field that is wrong, and says why.
    pub fn parse(expression: &str, zone: Option<&str>) -> Result<Self, (&'static str, String)> {
        let name = zone.unwrap_or("UTC").trim();
        let zone = TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown());
        let unknown = || ("timeZone", format!("{name:?} is no time zone. Use a name such as Europe/Berlin or UTC"));
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let cron = parser.parse(expression).map_err(|error| {
            let advice = "Use five fields (minute, hour, day, month, weekday), such as \"0 2 * * *\"";
            ("schedule", format!("{expression:?} is no cron expression ({error}). {advice}"))
        })?;
        Ok(Self { cron, zone: zone.ok_or_else(unknown)? })
    }

    /// The first time after `after`. None if there never is one, as on 30 February.
    pub fn next(&self, after: Timestamp) -> Option<Timestamp> {
        // A time that was skipped a moment ago, or that is about to come again, can still lie ahead.
        let around = [after.checked_sub(LARGEST_CHANGE).ok()?, after, after.checked_add(LARGEST_CHANGE).ok()?];
        let offset = around.into_iter().map(|time| self.zone.to_offset(time)).min()?;
        let is_for_every_hour = (0..24).all(|hour| self.cron.pattern.hour_match(hour).unwrap_or(false));
        let following = |time: &WallClock| self.cron.find_next_occurrence(time, false).ok();
        let times = std::iter::successors(following(&WallClock(offset.to_datetime(after))), following);
        let mut next = None::<Timestamp>;
        for WallClock(time) in times {
            let instant = self.zone.to_timestamp(time).ok()?;
            let again = self.zone.to_ambiguous_timestamp(time).later().ok().filter(|_| is_for_every_hour);
            next = [next, Some(instant), again].into_iter().flatten().filter(|instant| *instant > after).min();
            // A skipped or repeated time lands among later ones, so those have to be looked at too.
            if instant > after && self.zone.to_datetime(instant) == time {
                break;
            }
        }
        next
    }
}

/// A time without a zone, for croner, which has its own support only for another version of jiff.
#[derive(Clone)]
struct WallClock(DateTime);

impl CronDateTime for WallClock {
    fn to_civil(&self) -> CivilDateTime {
        let [month, day, hour, minute, second] =
            [self.0.month(), self.0.day(), self.0.hour(), self.0.minute(), self.0.second()].map(|it| it as u32);
        let date = CivilDate::from_parts_unchecked(self.0.year().into(), month, day);
        CivilDateTime::new(date, CivilTime::from_parts_unchecked(hour, minute, second))
    }

    fn civil_weekday(&self) -> Weekday {
        Weekday::from_days_from_sunday(self.0.weekday().to_sunday_zero_offset() as u32)
    }

    fn resolve_civil(&self, it: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let [month, day, hour, minute, second] =
            [it.month(), it.day(), it.hour(), it.minute(), it.second()].map(|part| part as i8);
        let time = DateTime::new(it.year() as i16, month, day, hour, minute, second, 0);
        time.map(|time| Resolution::Single(Self(time))).map_err(|_| CronError::InvalidDate)
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_secs(seconds)).ok().map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_time_comes_once_when_the_clocks_change() {
        // Berlin's clocks go forward at 01:00 UTC on 29 March 2026, and back at 01:00 UTC on 25 October.
        for (case, expression, from, want) in [
            ("an ordinary night", "30 2 * * *", "01-10T12:00", "01-11T01:30 01-12T01:30"),
            ("a skipped time", "30 2 * * *", "03-28T12:00", "03-29T01:30 03-30T00:30"),
            ("asked just after the change", "30 2 * * *", "03-29T01:10", "03-29T01:30 03-30T00:30"),
            (
                "a real time before a skipped one",
                "10,45 2,3 * * *",
                "03-29T00:50",
                "03-29T01:10 03-29T01:45 03-30T00:10",
            ),
            ("a time that comes twice", "30 2 * * *", "10-24T12:00", "10-25T00:30 10-26T01:30"),
            ("asked in its second hour", "30 2 * * *", "10-25T01:10", "10-26T01:30"),
            (
                "every half hour, in spring",
                "*/30 * * * *",
                "03-29T00:10",
                "03-29T00:30 03-29T01:00 03-29T01:30 03-29T02:00",
            ),
            (
                "every half hour, in autumn",
                "*/30 * * * *",
                "10-25T00:10",
                "10-25T00:30 10-25T01:00 10-25T01:30 10-25T02:00",
            ),
            ("as people type it", " 0 9 * * mon\r\n", "01-10T12:00", "01-12T08:00"),
            ("a nickname", "@daily", "01-10T12:00", "01-10T23:00"),
        ] {
            let time = |text: &str| format!("2026-{text}:00Z").parse::<Timestamp>().unwrap();
            let schedule = Schedule::parse(expression, Some("europe/berlin ")).unwrap();
            let want: Vec<_> = want.split(' ').map(time).collect();
            let times = std::iter::successors(schedule.next(time(from)), |last| schedule.next(*last));
            assert_eq!(times.take(want.len()).collect::<Vec<_>>(), want, "{case}");
        }
    }

    #[test]
    fn a_mistake_is_told_by_its_field() {
        for (expression, zone, field) in [
            ("0 2 * *", "UTC", "schedule"),
            ("* * * * * *", "UTC", "schedule"),
            ("61 * * * *", "UTC", "schedule"),
            ("@reboot", "UTC", "schedule"),
            ("CRON_TZ=UTC 0 2 * * *", "UTC", "schedule"),
            ("0 2 * * *", "Berlin", "timeZone"),
            ("0 2 * * *", "../etc/passwd", "timeZone"),
        ] {
            assert_eq!(Schedule::parse(expression, Some(zone)).err().unwrap().0, field, "{expression} in {zone}");
        }
        assert_eq!(Schedule::parse("0 0 30 2 *", None).unwrap().next(Timestamp::UNIX_EPOCH), None);
    }
}
