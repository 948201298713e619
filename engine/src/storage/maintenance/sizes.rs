//! Estimates of what a segment holds and what rewriting it would take. No document is read.

use crate::storage::catalog::CollectionDef;
use crate::storage::ids::Seq;
use crate::storage::segment::TreeBuilder;
use crate::storage::view::{Body, Expired, Part};

/// About the length that a segment would have without its dead versions.
pub fn live_bytes(part: &Part) -> u64 {
    let (count, bytes) = part.not_dead();
    part.as_segment().map_or(0, |_| part.share_of_disk(count, bytes))
}

/// The space that rewriting a segment would free.
pub fn waste(part: &Part) -> u64 {
    part.as_segment().map_or(0, |file| file.disk_bytes().saturating_sub(live_bytes(part)))
}

/// What a segment's survivors count towards the limits of the next one: their size, or the memory that
/// sorting their keys takes.
pub fn memory_weight(part: &Part) -> u64 {
    let Some(file) = part.as_segment() else { return 0 };
    let trees = file.trees().iter();
    let keys: f64 = trees
        .map(|it| it.key_bytes as f64 + it.len() as f64 * TreeBuilder::ENTRY_BYTES as f64)
        .sum();
    let (count, bytes) = part.not_dead();
    bytes
        .max((keys * f64::from(count) / f64::from(file.len().max(1))) as u64)
        .min(u64::from(u32::MAX))
}

/// Whether nothing is left in a segment, so that it can be given up unread.
pub fn is_spent(def: &CollectionDef, part: &Part, seq: Seq) -> bool {
    let Body::Segment { file, dead } = &part.body else { return false };
    let swept = || {
        let marked = def.expiring().filter(|_| part.expiry.since.is_some());
        let swept = marked.filter_map(|(index, _)| part.unburied(file, index, None).ok().flatten());
        swept.filter(|dated| !dated.is_costly()).map(|dated| dated.at_most() as u64).sum::<u64>()
    };
    let may_be = || u64::from(dead.totals(seq).0) + swept() >= u64::from(part.len());
    part.last_deadline(def).is_none()
        || may_be() && matches!(part.count(def, seq, Expired::ByLog), Ok(0))
}
