//! Copying the survivors of some parts into new segments, and putting those in their place.
//!
//! Flushes, erasure, merges, index builds and backups all copy in this way. Writers go on meanwhile,
//! so installing the copy must carry over what it has missed. For example:
//!
//! 1. At commit 10, a segment holds `a`, `b` and `c`, and `b` is dead. [`RewriteJob::copy`] writes
//!    `c` and `a`, in the order of their deadlines, and notes where each went.
//! 2. Meanwhile commit 11 deletes `a`, in the old segment's dead set. Commit 12 is an `Expire`,
//!    which leaves a mark on the old segment.
//! 3. Under the writer lock, [`Copied::install`] marks `a` dead at its new position, copies the
//!    mark, and puts the new segment in the old one's place.

use super::split_rule::SplitRule;
use crate::storage::bitmap::Bitmap;
use crate::storage::catalog::CollectionDef;
use crate::storage::files::Directory;
use crate::storage::ids::{IndexId, SegmentId, Seq};
use crate::storage::invariant;
use crate::storage::record::Record;
use crate::storage::segment::{Dead, Segment, SegmentWriter};
use crate::storage::time::UnixMillis;
use crate::storage::view::{Body, Expired, ExpiryMarks, Mark, Moment, Part, Table};
use crate::{Error, Result};
use ebbdb_index::Position;
use std::sync::Arc;

/// Some parts of one collection, as of one commit. It keeps no other part's file mapped.
pub struct RewriteJob {
    pub def: Arc<CollectionDef>,
    pub inputs: Vec<Part>,
    seq: Seq,
    now: UnixMillis,
    split_rule: SplitRule,
}

/// A job whose segments are written.
pub struct Copied {
    pub(super) job: RewriteJob,
    /// One for each input.
    trails: Vec<Trail>,
    pub outputs: Vec<Arc<Segment>>,
}

/// What became of the versions of one input.
struct Trail {
    left_behind: Bitmap,
    /// Where each of the others went, by its old position. It is empty if there were none.
    moved: Vec<Option<Moved>>,
}

#[derive(Clone, Copy)]
struct Moved {
    output: u32,
    position: Position,
    bytes: u32,
}

struct Survivor<'a> {
    deadline: UnixMillis,
    record: Record<'a>,
    input: u32,
    position: Position,
}

impl RewriteJob {
    pub fn new(table: &Table, inputs: Vec<Part>, moment: &Moment, split_rule: SplitRule) -> Self {
        Self { def: Arc::clone(&table.def), inputs, seq: moment.seq, now: moment.now, split_rule }
    }

    /// Writes the versions that are neither dead nor `expired` into segments that `name` numbers.
    pub fn copy(
        self,
        expired: Expired,
        dir: &Directory,
        mut name: impl FnMut() -> Result<SegmentId>,
        refusals: &mut Vec<(IndexId, Error)>,
    ) -> Result<Copied> {
        let (mut trails, mut survivors) = (Vec::new(), Vec::new());
        for (input, part) in (0..).zip(&self.inputs) {
            let (gone, len) = part.gone(&self.def, self.seq, expired)?;
            let first = survivors.len();
            for position in Bitmap::full(len).without(&gone) {
                let record = part.record(position)?;
                survivors.push(Survivor {
                    deadline: self.def.deadline(record.document),
                    record,
                    input,
                    position,
                });
            }
            let moved = vec![None; if survivors.len() > first { len as usize } else { 0 }];
            trails.push(Trail { left_behind: gone, moved });
        }
        survivors.sort_by_key(|survivor| (survivor.deadline, survivor.record.order));

        let size = |survivor: &Survivor<'_>| survivor.record.document.as_bytes().len() as u64;
        let total = survivors.iter().map(size).sum();
        let (mut outputs, mut rest) = (Vec::new(), survivors.iter().peekable());
        while let Some(first) = rest.peek().map(|survivor| survivor.deadline) {
            let mut writer = SegmentWriter::create(dir, name()?, &self.def)?;
            let (mut count, mut piece) = (0, self.split_rule.begin(first, total));
            while let Some(survivor) = rest.next_if(|next| {
                count == 0 || !(piece.ends_before(next.deadline) || writer.is_full())
            }) {
                writer.add(survivor.record)?;
                let moved = Moved {
                    output: outputs.len() as u32,
                    position: Position(count),
                    bytes: size(survivor) as u32,
                };
                trails[survivor.input as usize].moved[survivor.position.index()] = Some(moved);
                piece.add(survivor.deadline, size(survivor));
                count += 1;
            }
            refusals.append(&mut writer.refusals);
            outputs.push(Arc::new(writer.finish()?));
        }
        let written = outputs.iter().map(|file| file.len() as usize).sum::<usize>();
        invariant::check(written == survivors.len(), "a rewrite writes every survivor once");
        let copied = Copied { job: self, trails, outputs };
        invariant::check_in_tests(|| copied.places_each_once(), "each survivor has its own place");
        Ok(copied)
    }
}

impl Copied {
    /// Puts the outputs in the place of the inputs. The caller holds the writer lock.
    ///
    /// Gives the number of documents that were left behind because they had expired.
    pub(super) fn install(&self, table: &mut Table) -> u64 {
        let mut dead: Vec<_> = self.outputs.iter().map(|file| Dead::none(file.len())).collect();
        let mut inputs = Vec::new();
        for (then, trail) in self.job.inputs.iter().zip(&self.trails) {
            let at = table.parts.iter().position(|part| part.is(then));
            let now =
                table.parts.remove(at.unwrap_or_else(|| {
                    invariant::broken("a part is replaced by one rewrite alone")
                }));
            let mut carry = |position: Position| {
                if let Some(Some(moved)) = trail.moved.get(position.index()) {
                    let dead = &mut dead[moved.output as usize];
                    dead.positions.set(moved.position, true);
                    dead.bytes += u64::from(moved.bytes);
                }
            };
            match &now.body {
                Body::Segment { dead, .. } => {
                    dead.as_of(Seq::LATEST).positions.without(&trail.left_behind).for_each(carry)
                }
                Body::Memory(memtable) => memtable.deaths_after(self.job.seq).for_each(&mut carry),
            }
            inputs.push(now);
        }
        let parts = self.outputs.iter().zip(&dead).map(|(file, dead)| {
            let expiry = self.expiry_of(file, dead, &inputs, &table.def);
            Part::segment(Arc::clone(file), dead, expiry).written_at(self.job.split_rule.written)
        });
        let (parts, end) = (parts.collect::<Vec<_>>(), table.segments().len());
        let not_dead =
            |parts: &[Part]| parts.iter().map(|p| u64::from(p.not_dead().0)).sum::<u64>();
        let expired = not_dead(&inputs).saturating_sub(not_dead(&parts));
        table.parts.splice(end..end, parts);
        expired
    }

    /// Whether the trails lead to each position of the outputs exactly once.
    fn places_each_once(&self) -> bool {
        let moves = self.trails.iter().flat_map(|trail| trail.moved.iter().flatten());
        let mut places: Vec<_> = moves.map(|moved| (moved.output, moved.position.0)).collect();
        places.sort_unstable();
        let outputs = (0..).zip(&self.outputs);
        places.into_iter().eq(outputs.flat_map(|(n, file)| (0..file.len()).map(move |at| (n, at))))
    }

    /// The marks that `output` takes over from the `inputs` as they are now.
    fn expiry_of(
        &self,
        output: &Segment,
        dead: &Dead,
        inputs: &[Part],
        def: &Arc<CollectionDef>,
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
            let earliest = output.tree(index.id).map_or(through, |tree| tree.dates.earliest);
            if earliest <= through {
                expiry.note_swept(ttl.deadline(earliest).min(self.job.now));
            }
        }
        // If a TTL index was dropped meanwhile, what it had swept has become deaths. Those bytes
        // must be erased as promptly as if they were still marked.
        if dead.bytes > 0 && !Arc::ptr_eq(def, &self.job.def) {
            expiry.note_swept(self.job.now);
        }
        expiry
    }
}
