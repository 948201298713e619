//! The zones of the IANA database, which the feature `time-zones` compiles in.
//!
//! The system's copy is not used: every member of a replica set must give the same answer.

pub(super) use database::NamedZone;

#[cfg(feature = "time-zones")]
mod database {
    use super::super::calendar::{CYCLE_DAYS, DAY_SECONDS};
    use crate::Result;
    use jiff::Timestamp;
    use jiff::tz::{TimeZone, TimeZoneDatabase};

    const CYCLE_SECONDS: i64 = CYCLE_DAYS * DAY_SECONDS;

    #[derive(Clone, Debug)]
    pub struct NamedZone(TimeZone);

    impl NamedZone {
        pub fn find(name: &str) -> Result<Option<Self>> {
            let zone = TimeZoneDatabase::bundled().get(name).ok();
            // The library ignores case, and MongoDB does not.
            Ok(zone.filter(|zone| zone.iana_name() == Some(name)).map(Self))
        }

        pub fn offset_at(&self, second: i64) -> i64 {
            // The library ends at the year 9999, long after the rules have begun to repeat.
            let second = if second < 2 * CYCLE_SECONDS {
                second
            } else {
                CYCLE_SECONDS + second % CYCLE_SECONDS
            };
            self.0
                .to_offset(Timestamp::from_second(second).unwrap_or(Timestamp::MIN))
                .seconds()
                .into()
        }
    }
}

#[cfg(not(feature = "time-zones"))]
mod database {
    use crate::{Error, Result};

    #[derive(Clone, Debug)]
    pub enum NamedZone {}

    impl NamedZone {
        pub fn find(name: &str) -> Result<Option<Self>> {
            Err(Error::unsupported(format!(
                "the time zone {name:?} without its cargo feature `time-zones`"
            )))
        }

        pub fn offset_at(&self, _second: i64) -> i64 {
            match *self {}
        }
    }
}
