//! Copying the survivors of some parts into new segments, and putting those in their place.
//!
//! Flushes, erasure, merges and index builds are all this. Writers go on meanwhile, so publishing
//! carries over every death and `Expire` that the copy has missed.

use super::cut::Cut;
use crate::storage::bitmap::Bitmap;
use crate::storage::catalog::CollectionDef;
use crate::storage::engine::Engine;
use crate::storage::files::Directory;
use crate::storage::ids::{IndexId, SegmentId, Seq};
use crate::storage::part::{Body, Expiry, Mark, Part};
use crate::storage::segment::{Dead, Record, Segment, SegmentWriter};
use crate::storage::time::UnixMillis;
use crate::storage::timeline::Moment;
use crate::storage::tuning::Pause;
use crate::storage::view::Table;
use crate::{Error, Result};
use ebbdb_index::Position;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// Some parts of one collection, as of one commit. It keeps no other part's file mapped.
pub struct Job {
    pub def: Arc<CollectionDef>,
    pub inputs: Vec<Part>,
    seq: Seq,
    now: UnixMillis,
    cut: Cut,
}

/// A job whose segments are written.
pub struct Copied {
    job: Job,
    /// For each input, what was left behind, and where the rest went.
    trails: Vec<(Bitmap, Vec<Option<Moved>>)>,
    pub outputs: Vec<Arc<Segment>>,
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

impl Job {
    pub fn new(table: &Table, inputs: Vec<Part>, moment: &Moment, cut: Cut) -> Self {
        Self { def: Arc::clone(&table.def), inputs, seq: moment.seq, now: moment.now, cut }
    }

    /// Writes the versions that are not dead, swept or `due` into segments that `name` numbers.
    pub fn copy(
        self,
        due: UnixMillis,
        dir: &Directory,
        mut name: impl FnMut() -> Result<SegmentId>,
        refusals: &mut Vec<(IndexId, Error)>,
    ) -> Result<Copied> {
        let (mut trails, mut survivors) = (Vec::new(), Vec::new());
        for (input, part) in (0..).zip(&self.inputs) {
            let (gone, len) = part.gone(&self.def, self.seq, due)?;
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
            trails.push((gone, vec![None; if survivors.len() > first { len as usize } else { 0 }]));
        }
        survivors.sort_by_key(|survivor| (survivor.deadline, survivor.record.order));

        let size = |survivor: &Survivor<'_>| survivor.record.document.as_bytes().len() as u64;
        let total = survivors.iter().map(size).sum();
        let (mut outputs, mut rest) = (Vec::new(), survivors.iter().peekable());
        while let Some(first) = rest.peek().map(|survivor| survivor.deadline) {
            let mut writer = SegmentWriter::create(dir, name()?, &self.def)?;
            let (mut count, mut piece) = (0, self.cut.begin(first, total));
            while let Some(survivor) = rest.next_if(|next| {
                count == 0 || !(piece.ends_before(next.deadline) || writer.is_full())
            }) {
                writer.add(survivor.record)?;
                let moved = Moved {
                    output: outputs.len() as u32,
                    position: Position(count),
                    bytes: size(survivor) as u32,
                };
                trails[survivor.input as usize].1[survivor.position.index()] = Some(moved);
                piece.add(survivor.deadline, size(survivor));
                count += 1;
            }
            refusals.append(&mut writer.refusals);
            outputs.push(Arc::new(writer.finish()?));
        }
        Ok(Copied { job: self, trails, outputs })
    }
}

impl Engine {
    /// Carries out `jobs` and publishes them together. The manifest is not written yet.
    ///
    /// Gives the indexes that got no tree because they refused a document.
    pub(super) fn rewrite(
        &self,
        jobs: Vec<Job>,
        ends_flush: bool,
    ) -> Result<Vec<(IndexId, Error)>> {
        let (mut created, mut refusals) = (Vec::new(), Vec::new());
        let mut name = || {
            self.check_log()?;
            let id = SegmentId(self.maintenance.next_segment.fetch_add(1, SeqCst));
            created.push(id);
            Ok(id)
        };
        // By the marks and not the clock: only what the log has expired may be dropped.
        let copy = |job: Job| job.copy(UnixMillis::DAWN, &self.dir, &mut name, &mut refusals);
        let copies: Result<Vec<_>> = jobs.into_iter().map(copy).collect();
        let published = copies.and_then(|copies| {
            self.config.tuning.at(Pause::Written);
            self.publish(&copies, ends_flush)
        });
        if let Err(error) = published {
            self.discard(&created);
            return Err(error);
        }
        self.config.tuning.at(Pause::Published);
        Ok(refusals)
    }

    fn publish(&self, copies: &[Copied], ends_flush: bool) -> Result<()> {
        let mut expired = 0;
        self.rearrange(|view, _| {
            for copied in copies {
                // If the collection is gone, the next checkpoint removes the outputs.
                if view.tables.contains_key(&copied.job.def.id) {
                    expired += view.edit(copied.job.def.id, |table| copied.install(table))?;
                    self.note_waiting(&copied.job, view.log_start.file);
                }
            }
            if let Some(start) = view.frozen.take_if(|_| ends_flush) {
                view.log_start = start;
            }
            Ok(())
        })?;
        self.maintenance.counters.expired_and_gone.add(expired);
        self.maintenance.counters.flushes.add(ends_flush.into());
        copies.iter().for_each(|copied| self.account(&copied.job, &copied.outputs, ends_flush));
        self.adopt(copies.iter().flat_map(|copied| &copied.outputs));
        self.note_crowding();
        Ok(())
    }
}

impl Copied {
    /// Gives the number of documents that were left behind because they had expired.
    fn install(&self, table: &mut Table) -> u64 {
        let mut dead: Vec<_> = self.outputs.iter().map(|file| Dead::none(file.len())).collect();
        let mut inputs = Vec::new();
        for (then, (gone, trail)) in self.job.inputs.iter().zip(&self.trails) {
            let at = table.parts.iter().position(|part| part.is(then));
            let now =
                table.parts.remove(at.unwrap_or_else(|| unreachable!("a part has one rewriter")));
            let mut carry = |position: Position| {
                if let Some(Some(moved)) = trail.get(position.index()) {
                    let dead = &mut dead[moved.output as usize];
                    dead.positions.set(moved.position, true);
                    dead.bytes += u64::from(moved.bytes);
                }
            };
            match &now.body {
                Body::Segment { dead, .. } => {
                    dead.as_of(Seq::LATEST).positions.without(gone).for_each(carry)
                }
                Body::Memory(memtable) => memtable.deaths_after(self.job.seq).for_each(&mut carry),
            }
            inputs.push(now);
        }
        let parts = self.outputs.iter().zip(&dead).map(|(file, dead)| {
            let expiry = self.expiry_of(file, dead, &inputs, &table.def);
            Part::segment(Arc::clone(file), dead, expiry).written_at(self.job.cut.written)
        });
        let (parts, end) = (parts.collect::<Vec<_>>(), table.segments().len());
        let living = |parts: &[Part]| parts.iter().map(|p| u64::from(p.living().0)).sum::<u64>();
        let expired = living(&inputs).saturating_sub(living(&parts));
        table.parts.splice(end..end, parts);
        expired
    }

    fn expiry_of(
        &self,
        output: &Segment,
        dead: &Dead,
        inputs: &[Part],
        def: &Arc<CollectionDef>,
    ) -> Expiry {
        let mut expiry = Expiry::default();
        for (index, ttl) in def.expiring() {
            // An `Expire` since the snapshot has marked every input. A higher mark that only some
            // have is older: it has done its work, and must not touch the others' documents.
            let last = |part: &Part| Position(part.len().saturating_sub(1));
            let marks = inputs.iter().map(|part| part.expiry.through(index.id, last(part)));
            let Some(through) = marks.min().flatten() else { continue };
            expiry.add(Mark::over_all(index.id, through));
            let earliest = output.tree(index.id).map_or(through, |tree| tree.dates.earliest);
            if earliest <= through {
                expiry.note_swept(ttl.deadline(earliest).min(self.job.now));
            }
        }
        // The deaths may be what a TTL index had swept before it was dropped.
        if dead.bytes > 0 && !Arc::ptr_eq(def, &self.job.def) {
            expiry.note_swept(self.job.now);
        }
        expiry
    }
}
