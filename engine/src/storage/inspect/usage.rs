//! Counting one part's versions from its footer, dead set and TTL trees.
//!
//! No document is read, except in a segment that a background build has not given its TTL tree yet.

use super::Inspector;
use crate::reports::stats::{Amount, Usage};
use crate::storage::bitmap::Bitmap;
use crate::storage::catalog::CollectionDef;
use crate::storage::memtable::Memtable;
use crate::storage::segment::{DeadSet, Segment};
use crate::storage::time::UnixMillis;
use crate::storage::view::{Body, Part};
use crate::{Error, Result};
use ebbdb_index::Position;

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
        let all = Amount { count: file.len().into(), bytes: file.document_bytes() };
        let live = all - Amount { count: count.into(), bytes };
        Usage {
            live,
            dead: part.stored() - live,
            segments: 1,
            segment_bytes: file.disk_bytes(),
            index_bytes: file.trees().iter().map(|tree| tree.span.len() as u64).sum(),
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
        let amount = |positions: &Bitmap| {
            Ok::<_, Error>(Amount {
                count: positions.count().into(),
                bytes: file.bytes_of(positions.members())?,
            })
        };
        let (mut owed, mut oldest) = (Bitmap::empty(file.len()), part.expiry.since);
        if let Some(since) = file.owed.since() {
            owed = file.owed.among(&dead.as_of(self.seq).positions);
            oldest = oldest.into_iter().chain((!owed.is_empty()).then_some(since)).min();
            // Those that are blank count until their zeros are durable.
            let mut unfinished = owed.clone();
            unfinished.keep_only(&file.blanks().positions);
            usage.dead += amount(&unfinished)?;
        }
        let (mut lapsed, is_over) = (Bitmap::empty(file.len()), part.is_over_by(def, self.now));
        for (index, ttl) in def.expiring().filter(|_| part.safe_until <= self.now) {
            let Some(dated) = part.unburied(file, index, Some(ttl.due_through(self.now)))? else {
                continue;
            };
            oldest = oldest
                .into_iter()
                .chain(dated.earliest(|_| true)?.map(|date| ttl.deadline(date)))
                .min();
            if !is_over {
                dated.for_each(|position| lapsed.set(position, true))?;
            }
        }
        usage.erasure_lag = self.now.since(oldest.unwrap_or(self.now).max(part.first_write()));
        if is_over {
            usage.backlog = usage.live + usage.dead;
            usage.expired = std::mem::take(&mut usage.live);
            return Ok(usage);
        }

        lapsed.remove_all(&file.blanks().positions);
        for position in lapsed.members().filter(|&position| !dead.is_dead(position, self.seq)) {
            usage.expired += Amount { count: 1, bytes: file.document_len(position)? };
        }
        usage.live = usage.live - usage.expired;
        owed.add_all(&lapsed);
        usage.backlog = amount(&owed)?;

        let is_live = |position| !lapsed.contains(position) && !dead.is_dead(position, self.seq);
        let mut next = before;
        for (index, ttl) in def.expiring().filter(|_| usage.live.count > 0) {
            let ahead =
                file.dated(index, Some(ttl.due_through(self.now)), ttl.due_through(next))?;
            next = ahead.earliest(is_live)?.map_or(next, |date| next.min(ttl.deadline(date)));
        }
        usage.next_deadline = (next < before).then(|| next.into());
        Ok(usage)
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
            let is_dead = memtable.is_dead(position, self.seq);
            let owed_since = memtable.owed_since(position).filter(|_| is_dead);
            if let Some(since) =
                lapsed.then(|| deadline.max(written)).into_iter().chain(owed_since).min()
            {
                usage.backlog += version;
                oldest = Some(since.min(oldest.unwrap_or(UnixMillis::NEVER)));
            }
            if is_dead {
                usage.dead += version;
            } else if lapsed {
                usage.expired += version;
            } else {
                usage.live += version;
                next = next.min(deadline);
            }
        }
        // The log may also hold the `_id` of a document that was deleted from a segment.
        let oldest = oldest.into_iter().chain(memtable.first_end()).min();
        usage.erasure_lag = self.now.since(oldest.unwrap_or(self.now));
        usage.next_deadline = (next != UnixMillis::NEVER).then(|| next.into());
        usage
    }
}
