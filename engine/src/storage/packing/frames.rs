//! Walking over records from front to back, without the help of an index.

use super::table::Table;
use super::unpack::{frame as frame_of, unpack};
use crate::storage::record::Record;
use std::ops::Range;

/// What lies at one place among the records.
pub enum Frame {
    Record(Record<'static>),
    Table,
    Zeros,
    /// Bytes that are none of those, up to the next intact record or table.
    Damaged {
        /// Whether they are known to be exactly one record.
        is_one_record: bool,
    },
}

impl Frame {
    /// The damage that begins at `at`, and where it ends. `claimed_end` is what its own length says.
    ///
    /// The search for an intact frame begins behind that, since a document may hold bytes that look like
    /// a record, such as another store's file.
    pub fn after_damage(
        records: &[u8],
        at: usize,
        claimed_end: Option<usize>,
        is_intact: impl Fn(usize) -> bool,
    ) -> (usize, Self) {
        let next = (claimed_end.unwrap_or(at + 1)..records.len()).find(|&at| is_intact(at));
        (
            next.unwrap_or(records.len()),
            Self::Damaged { is_one_record: next.is_some() && next == claimed_end },
        )
    }
}

/// Each frame from the offset `at` to the end of `records`, with where it lies.
pub fn frames(records: &[u8], mut at: usize) -> impl Iterator<Item = (Range<usize>, Frame)> {
    std::iter::from_fn(move || {
        let (start, rest) = (at, records.get(at..).filter(|rest| !rest.is_empty())?);
        let frame;
        (at, frame) = match rest.iter().position(|&byte| byte != 0).unwrap_or(rest.len()) {
            0 => intact(records, at).unwrap_or_else(|| {
                let claimed_end = frame_of(records, at).map(|(.., rest)| rest.end);
                Frame::after_damage(records, at, claimed_end, |at| intact(records, at).is_some())
            }),
            zeros => (at + zeros, Frame::Zeros),
        };
        Some((start..at, frame))
    })
}

/// The record or table at `at`, and where it ends.
fn intact(records: &[u8], at: usize) -> Option<(usize, Frame)> {
    if let Some(table) = Table::checked(&records[at..]) {
        return Some((at + table.byte_len(), Frame::Table));
    }
    let mut document = Vec::new();
    let unpacked = unpack(records, at, &mut document)?;
    Some((unpacked.end, Frame::Record(Record::owning(document, unpacked.order)?)))
}
