//! `trustClock` and `testClock`, which MongoDB lacks.

use super::Request;
use super::reply::Reply;
use crate::operations::refuse_inside_transaction;
use crate::operations::values::wrong_type;
use crate::{Code, Error, Result};
use bson::DateTime;
use std::ops::Range;

/// The times that all drivers can read. Each handshake has the clock's, so any other would lock them out.
const READABLE_TIMES: Range<i64> = -62_135_596_800_000..253_402_300_800_000;

pub(super) fn trust(request: &Request) -> Result<Reply> {
    let engine = request.store.engine();
    refuse_inside_transaction(engine)?;
    engine.maintenance.clock_keeper.trust().map(|()| Reply::new())
}

/// Sets or advances a manual clock, and tells its time.
pub(super) fn test(request: &Request) -> Result<Reply> {
    let engine = request.store.engine();
    let Some(clock) = engine.clock().as_manual() else {
        let message = "the store goes by the real clock. To move its time in a test, start it with \
                       `ebb serve --test-clock`, or open it with a `ManualClock`";
        return Err(Error::refused(Code::ILLEGAL_OPERATION, message));
    };
    let date = request.arguments.get("set");
    let date = date.map(|it| it.as_date().ok_or_else(|| wrong_type("set", "a date", it)));
    let time = match (date.transpose()?, request.arguments.count("advanceMillis")?) {
        (Some(_), Some(_)) => {
            return Err(Error::refused(
                Code::INVALID_OPTIONS,
                "give `set` or `advanceMillis`, not both",
            ));
        }
        (Some(date), None) => Some(date),
        (None, millis) => {
            millis.map(|it| clock.now().timestamp_millis().saturating_add_unsigned(it))
        }
    };
    if time.is_some_and(|time| !READABLE_TIMES.contains(&time)) {
        return Err(Error::refused(
            Code::BAD_VALUE,
            "a test clock must stay within the years 1 to 9999",
        ));
    }
    time.into_iter().for_each(|time| clock.set(DateTime::from_millis(time)));
    // A test then finds the deliveries and the events of what has expired, without waiting for them.
    if !engine.is_read_only() {
        refuse_inside_transaction(engine)?;
        engine.maintenance.sweep_and_reclaim()?;
    }
    Ok(Reply::new().with("now", clock.now()))
}
