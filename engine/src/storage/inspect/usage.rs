//! Counting one part's versions from its footer, dead set and TTL trees.
//!
//! No document is read, except in a segment that a background build has not given its TTL tree yet.

use super::Inspector;
use crate::Result;
use crate::reports::stats::{Amount, Usage};
use crate::storage::bitmap::Bitmap;
use crate::storage::catalog::{CollectionDef, IndexDef};
use crate::storage::memtable::Memtable;
use crate::storage::segment::{DeadSet, Segment};
use crate::storage::time::{Lifetime, UnixMillis};
use crate::storage::view::{Body, Part};
use ebbdb_index::{Direction, Position, decode_date};

impl Inspector {
    /// A next deadline is looked for only `before` the best one known, which spares most segments.
    pub(super) fn usage(
        &self,
        def: &CollectionDef,
        part: &Part,
        before: UnixMillis,
    ) -> Result<Usage> {
        match &part.body {
            Body::Segment { file, dead } => self.segment_usage(def, part, (file, dead), before),
            Body::Memory(memtable) => Ok(self.memtable_usage(def, part, memtable)),
        }
    }

    /// What the footer and the dead set tell by themselves, as if nothing had expired.
    pub(super) fn usage_ignoring_deadlines(&self, part: &Part) -> Usage {
        let Body::Segment { file, dead } = &part.body else { return Usage::default() };
        let (count, bytes) = dead.totals(self.seq);
        let dead = Amount { count: count.into(), bytes };
        Usage {
            live: Amount { count: file.len().into(), bytes: file.document_bytes() } - dead,
            dead,
            segments: 1,
            segment_bytes: file.file_len(),
            index_bytes: file.tree_sizes().map(|(_, bytes)| bytes).sum(),
            ..Usage::default()
        }
    }

    fn segment_usage(
        &self,
        def: &CollectionDef,
        part: &Part,
        (file, dead): (&Segment, &DeadSet),
        before: UnixMillis,
    ) -> Result<Usage> {
        let mut usage = self.usage_ignoring_deadlines(part);
        let mut oldest = part.expiry.since.unwrap_or(UnixMillis::NEVER);
        for (index, ttl) in def.expiring() {
            if let Some(tree) = file.tree(index.id) {
                oldest = oldest.min(ttl.deadline(tree.dates.earliest));
            }
        }
        usage.erasure_lag = self.now.since(oldest);
        if part.is_over_by(def, self.now) {
            usage.backlog = usage.live + usage.dead;
            usage.expired = std::mem::take(&mut usage.live);
            return Ok(usage);
        }

        let mut lapsed = Bitmap::empty(file.len());
        if part.safe_until <= self.now {
            for (index, ttl) in def.expiring() {
                let due = Some(ttl.due_through(self.now));
                part.each_expired(index, due, |position| lapsed.set(position, true))?;
            }
            for position in lapsed.members() {
                let version = Amount { count: 1, bytes: file.document_len(position)? };
                usage.backlog += version;
                if !dead.is_dead(position, self.seq) {
                    usage.expired += version;
                }
            }
            usage.live = usage.live - usage.expired;
        }

        let is_live = |position| !lapsed.contains(position) && !dead.is_dead(position, self.seq);
        let mut next = before;
        for expiring in def.expiring().filter(|_| usage.live.count > 0) {
            next = self.first_deadline(file, expiring, next, is_live)?;
        }
        usage.next_deadline = (next < before).then(|| next.into());
        Ok(usage)
    }

    /// The first deadline that `index` gives a live document, or `before` if that is earlier.
    fn first_deadline(
        &self,
        file: &Segment,
        (index, ttl): (&IndexDef, Lifetime),
        before: UnixMillis,
        is_live: impl Fn(Position) -> bool,
    ) -> Result<UnixMillis> {
        let Some(tree) = file.tree(index.id) else {
            let mut live = (0..file.len()).map(Position).filter(|&position| is_live(position));
            return live.try_fold(before, |first, position| {
                let date = index.date(file.record(position)?.document);
                Ok(date.map_or(first, |date| first.min(ttl.deadline(date))))
            });
        };
        if ttl.deadline(tree.dates.earliest) >= before {
            return Ok(before);
        }
        let ahead = index.date_range(Some(ttl.due_through(self.now)), UnixMillis::NEVER);
        let mut ranks = file.ranks(tree, &ahead)?;
        let direction = index.single_direction().unwrap_or(Direction::Ascending);
        let ascending = direction == Direction::Ascending;
        while let Some(rank) = if ascending { ranks.next() } else { ranks.next_back() } {
            let (key, position) = file.entry(tree, rank)?;
            let date = decode_date(key, direction).map_or(UnixMillis::NEVER, UnixMillis);
            if ttl.deadline(date) >= before || is_live(position) {
                return Ok(before.min(ttl.deadline(date)));
            }
        }
        Ok(before)
    }

    fn memtable_usage(&self, def: &CollectionDef, part: &Part, memtable: &Memtable) -> Usage {
        let mut deadlines = vec![UnixMillis::NEVER; memtable.len() as usize];
        // A lifetime may have grown since, and then only the part knows when its versions expired.
        let swept_at = part.expiry.since.map_or(self.now, |since| since.min(self.now));
        for (index, ttl) in def.expiring() {
            memtable.with_dates(index, |dates| {
                for ((at, deadline), &date) in (0..).map(Position).zip(&mut deadlines).zip(dates) {
                    let own = ttl.deadline(date);
                    let regrown = own > self.now && Some(date) <= part.expiry.through(index.id, at);
                    *deadline = (*deadline).min(if regrown { swept_at } else { own });
                }
            });
        }

        let (mut usage, mut next, mut oldest) = (Usage::default(), UnixMillis::NEVER, None);
        for (position, deadline) in (0..).map(Position).zip(deadlines) {
            let Some(written) = memtable.written(position, self.seq) else { continue };
            let bytes = memtable.record(position).document.as_bytes().len() as u64;
            let (version, lapsed) = (Amount { count: 1, bytes }, self.has_passed(deadline));
            if lapsed {
                usage.backlog += version;
                oldest = Some(deadline.max(written).min(oldest.unwrap_or(UnixMillis::NEVER)));
            }
            if memtable.is_dead(position, self.seq) {
                usage.dead += version;
            } else if lapsed {
                usage.expired += version;
            } else {
                usage.live += version;
                next = next.min(deadline);
            }
        }
        // What an index had swept before it was dropped is dead and has no deadline, but still waits.
        usage.erasure_lag = self.now.since(oldest.unwrap_or(swept_at));
        usage.next_deadline = (next != UnixMillis::NEVER).then(|| next.into());
        usage
    }
}
