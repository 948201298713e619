//! Operators on dates.
//!
//! An instant is milliseconds since the Unix epoch, and may be any long. So the calendar is
//! computed here, and the time zone library is asked only for offsets.

mod calendar;
mod format;
mod free_text;
mod named_zone;
mod parts;
mod reading;
mod spans;
mod strings;
mod unit;
mod zone;

pub(super) use format::Format;
pub(super) use parts::{Part, TO_PARTS, from_parts, parse_from_parts, parse_part, part, to_parts};
pub(super) use spans::{
    Bins, DIFFERENCE, SHIFT, TRUNCATE, difference, prepare_bins, prepare_span, shift, truncate,
};
pub(super) use strings::{
    FROM_STRING, TO_STRING, from_string, from_text, iso_text, prepare_reading, prepare_writing,
    to_string,
};
pub(super) use unit::Unit;
pub(super) use zone::{Zone, prepare_zone};

use super::call::Call;
use crate::query::value::Datum;
use crate::{Code, Result};
use bson::spec::ElementType;
use bson::{Bson, DateTime};
use ebbdb_index::Value;

const NOT_A_DATE: Code = Code(16006);

/// The time in a date, a timestamp or an ObjectId.
#[inline]
pub(super) fn instant_of(value: Value) -> Option<i64> {
    if !matches!(value.kind(), ElementType::ObjectId | ElementType::Timestamp) {
        return value.as_date();
    }
    match value.to_bson() {
        Bson::ObjectId(id) => Some(id.timestamp().timestamp_millis()),
        Bson::Timestamp(stamp) => Some(i64::from(stamp.time) * 1_000),
        _ => None,
    }
}

#[inline]
fn instant(call: Call, value: Value, code: Code) -> Result<i64> {
    instant_of(value).ok_or_else(|| call.wrong_type(code, "a date", Some(value)))
}

fn date<'a>(instant: i64) -> Datum<'a> {
    Datum::new(DateTime::from_millis(instant))
}
