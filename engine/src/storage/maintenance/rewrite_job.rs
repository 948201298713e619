//! Copying the survivors of some parts into new segments, and putting those in their place.
//!
//! Flushes, merges, index builds and backups all copy in this way. Writers go on meanwhile, so
//! installing the copy must carry over what it has missed. For example:
//!
//! 1. At commit 10, a segment holds `a`, `b` and `c`, and `b` is dead. [`RewriteJob::copy`] writes
//!    `c` and `a`, in the order of their deadlines, and notes where each went.
//! 2. Meanwhile commit 11 deletes `a`, in the old segment's dead set. Commit 12 is an `Expire`,
//!    which leaves a mark on the old segment.
//! 3. Under the writer lock, [`Copied::install`] marks `a` dead and owed at its new position, copies
//!    the mark, and puts the new segment in the old one's place.

use super::destination::Destination;
use crate::reports::stats::Amount;
use crate::storage::bitmap::Bitmap;
use crate::storage::catalog::CollectionDef;
use crate::storage::ids::{IndexId, Order, Seq};
use crate::storage::invariant;
use crate::storage::segment::{Dead, Segment, Written};
use crate::storage::time::UnixMillis;
use crate::storage::tuning::Tuning;
use crate::storage::view::{Body, Expired, ExpiryMarks, Mark, Moment, Part, Table};
use crate::{Error, Result};
use ebbdb_index::Position;
use ebbdb_wal::Access;
use std::sync::Arc;

/// Some parts of one collection, as of one commit. It keeps no other part's file mapped.
pub struct RewriteJob {
    pub def: Arc<CollectionDef>,
    pub inputs: Vec<Part>,
    seq: Seq,
    now: UnixMillis,
    /// Under a size limit, no output has more bytes of documents than this, unless it has only one.
    budgeted_bytes: u64,
}

/// A job whose segments are written.
pub struct Copied {
    pub(super) job: RewriteJob,
    /// One for each input.
    trails: Vec<Trail>,
    pub outputs: Vec<Written>,
}

/// What became of the versions of one input.
struct Trail {
    left_behind: Bitmap,
    /// Where each of the others went, by its old position. It is empty if there were none.
    moved: Vec<Option<Moved>>,
    /// Those left behind that were owed or swept.
    backlog: Amount,
}

#[derive(Clone, Copy)]
struct Moved {
    output: u32,
    position: Position,
    bytes: u32,
}

struct Survivor {
    deadline: UnixMillis,
    order: Order,
    input: u32,
    position: Position,
}

impl RewriteJob {
    pub fn new(table: &Table, inputs: Vec<Part>, moment: &Moment, tuning: &Tuning) -> Self {
        let budgeted_bytes =
            moment.view.limits.segment_bytes(&table.def, tuning).unwrap_or(u64::MAX);
        Self {
            def: Arc::clone(&table.def),
            inputs,
            seq: moment.seq,
            now: moment.now,
            budgeted_bytes,
        }
    }

    /// Writes the versions that are neither dead nor `expired`. They go in the order of their deadlines,
    /// so that those which expire together can later be blanked as one run. Equal deadlines go by age,
    /// which makes it the order of eviction too.
    pub fn copy(
        self,
        expired: Expired,
        to: &mut Destination<'_>,
        refusals: &mut Vec<(IndexId, Error)>,
    ) -> Result<Copied> {
        let (mut trails, mut survivors, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (input, part) in (0..).zip(&self.inputs) {
            let (gone, len) = part.gone(&self.def, self.seq, expired)?;
            let (first, mut kept) = (survivors.len(), Bitmap::full(len));
            kept.remove_all(&gone);
            let has_orders = self.def.cap.is_none() && part.last_order() > Order::default();
            part.each_deadline(&self.def, &kept, |position, deadline| {
                let order = if has_orders { part.order_at(position) } else { Order::default() };
                survivors.push(Survivor { deadline, order, input, position });
            })?;
            let (count, (not_dead, not_dead_bytes)) = (survivors.len() - first, part.not_dead());
            bytes += count as u64 * not_dead_bytes / u64::from(not_dead.max(1));
            let moved = vec![None; if count > 0 { len as usize } else { 0 }];
            let backlog = part.backlog_among(&gone, self.seq);
            trails.push(Trail { left_behind: gone, moved, backlog });
        }
        survivors.sort_by_key(|survivor| (survivor.deadline, survivor.order));
        // The pieces get files of their own, so that each can be rewritten by itself.
        let shares_file = bytes <= self.budgeted_bytes && to.shares_file(bytes);

        let (mut outputs, mut rest, buffer) = (Vec::new(), &survivors[..], &mut Vec::new());
        while !rest.is_empty() {
            let output = outputs.len() as u32;
            outputs.push(to.write(&self.def, shares_file, |writer, max_bytes| {
                let mut taken = 0;
                for position in (0..).map(Position) {
                    let Some((survivor, later)) = rest.split_first() else { break };
                    let input = survivor.input as usize;
                    let record =
                        self.inputs[input].record_in(survivor.position, Access::Scan, buffer)?;
                    taken += record.bytes() as u64;
                    if taken > self.budgeted_bytes && position > Position(0) {
                        break;
                    }
                    rest = later;
                    writer.add(&record)?;
                    let moved = Moved { output, position, bytes: record.bytes() as u32 };
                    trails[input].moved[survivor.position.index()] = Some(moved);
                    if writer.is_full(max_bytes) {
                        break;
                    }
                }
                refusals.append(&mut writer.refusals);
                Ok(())
            })?);
        }
        let written = outputs.iter().map(|output| output.documents as usize).sum::<usize>();
        invariant::check(written == survivors.len(), "a rewrite writes every survivor once");
        let copied = Copied { job: self, trails, outputs };
        invariant::check_in_tests(|| copied.places_each_once(), "each survivor has its own place");
        Ok(copied)
    }
}

impl Copied {
    /// Puts the `outputs`, which have been opened, in the place of the inputs. The caller holds the
    /// writer lock.
    ///
    /// Gives the number of documents that were left behind because they had expired.
    pub(super) fn install(
        &self,
        outputs: &[Arc<Segment>],
        table: &mut Table,
        highest: UnixMillis,
    ) -> u64 {
        // The clock may have stepped back since.
        let began = self.job.now.min(highest);
        let mut dead: Vec<_> = outputs.iter().map(|file| Dead::none(file.len())).collect();
        let mut inputs = Vec::new();
        // Lifetimes may have changed, and then no dead version may linger.
        let if_redefined = (!Arc::ptr_eq(&table.def, &self.job.def)).then_some(began);
        for (then, trail) in self.job.inputs.iter().zip(&self.trails) {
            let at = table.parts.iter().position(|part| part.is(then));
            let now =
                table.parts.remove(at.unwrap_or_else(|| {
                    invariant::broken("a part is replaced by one rewrite alone")
                }));
            let mut carry = |position: Position, owed_since: Option<UnixMillis>| {
                if let Some(Some(moved)) = trail.moved.get(position.index()) {
                    let output = moved.output as usize;
                    dead[output].positions.set(moved.position, true);
                    dead[output].bytes += u64::from(moved.bytes);
                    owed_since
                        .into_iter()
                        .for_each(|since| outputs[output].owed.add(moved.position, since));
                }
            };
            match &now.body {
                // All are owed, even those that could linger. A flush may be looking for one of them
                // at this moment, and would tell only the old segment.
                Body::Segment { dead, .. } => (dead.as_of(Seq::LATEST).positions)
                    .without(&trail.left_behind)
                    .for_each(|position| carry(position, Some(began))),
                Body::Memory(memtable) => {
                    (memtable.deaths_after(self.job.seq)).for_each(|position| {
                        carry(position, memtable.owed_since(position).or(if_redefined))
                    })
                }
            }
            inputs.push(now);
        }

        let parts = outputs.iter().zip(&dead).map(|(file, dead)| {
            let expiry = Self::expiry_of(file, &inputs, &table.def, began);
            Part::segment(Arc::clone(file), dead, expiry).copied_from(&inputs, began)
        });
        let (parts, end) = (parts.collect::<Vec<_>>(), table.segments().len());
        let not_dead =
            |parts: &[Part]| parts.iter().map(|p| u64::from(p.not_dead().0)).sum::<u64>();
        let expired = not_dead(&inputs).saturating_sub(not_dead(&parts));
        table.parts.splice(end..end, parts);
        expired
    }

    /// Each input, with the versions in it that must be erased.
    pub(super) fn backlogs(&self) -> impl Iterator<Item = (&Part, Amount)> {
        self.job.inputs.iter().zip(self.trails.iter().map(|trail| trail.backlog))
    }

    /// Whether the trails lead to each position of the outputs exactly once.
    fn places_each_once(&self) -> bool {
        let moves = self.trails.iter().flat_map(|trail| trail.moved.iter().flatten());
        let mut places: Vec<_> = moves.map(|moved| (moved.output, moved.position.0)).collect();
        places.sort_unstable();
        let outputs = (0..).zip(&self.outputs);
        places.into_iter().eq(outputs.flat_map(|(n, it)| (0..it.documents).map(move |at| (n, at))))
    }

    /// The marks that `output` takes over from the `inputs` as they are now.
    fn expiry_of(
        output: &Segment,
        inputs: &[Part],
        def: &CollectionDef,
        began: UnixMillis,
    ) -> ExpiryMarks {
        let mut expiry = ExpiryMarks::default();
        for (index, ttl) in def.expiring() {
            // An `Expire` since the copy began has marked every input, so the lowest of their marks
            // covers it. A higher mark that only some inputs have is older. The copy has left out
            // what that covered, and it must not reach the documents of the other inputs.
            let last = |part: &Part| Position(part.len().saturating_sub(1));
            let marks = inputs.iter().map(|part| part.expiry.through(index.id, last(part)));
            let Some(through) = marks.min().flatten() else { continue };
            expiry.add(Mark::over_all(index.id, through));
            let earliest = output.dates(index.id).map_or(through, |dates| dates.earliest);
            if earliest <= through {
                expiry.note_swept(ttl.deadline(earliest).min(began));
            }
        }
        expiry
    }
}
