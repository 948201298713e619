//! Walking over records from front to back, without the help of an index.

use super::table::Table;
use super::unpack::unpack;
use crate::storage::record::Record;
use std::ops::Range;

/// What lies at one place among the records.
pub enum Frame {
    Record(Record<'static>),
    Table,
    Zeros,
    /// Bytes that are none of those, up to the next intact record or table.
    Damaged,
}

/// Each frame from the offset `at` to the end of `records`, with where it lies.
pub fn frames(records: &[u8], mut at: usize) -> impl Iterator<Item = (Range<usize>, Frame)> {
    std::iter::from_fn(move || {
        let (start, rest) = (at, records.get(at..).filter(|rest| !rest.is_empty())?);
        let frame;
        (at, frame) = match rest.iter().position(|&byte| byte != 0).unwrap_or(rest.len()) {
            // Searching is the last resort, since a document may hold bytes that look like a record.
            0 => intact(records, at).unwrap_or_else(|| {
                let next = (at + 1..records.len()).find(|&at| intact(records, at).is_some());
                (next.unwrap_or(records.len()), Frame::Damaged)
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
