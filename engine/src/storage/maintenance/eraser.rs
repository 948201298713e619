//! Erasing in place: the order of steps in which records become zeros.
//!
//! 1. [`Erasure::prepare`] works out which records of a segment are owed or swept.
//! 2. A new view has them as dead and blank. Readers who come later never look at their bytes.
//! 3. A manifest says so, after the log has been synced. No crash can now make them live again, or have
//!    their zeros taken for damage.
//! 4. If somebody still reads an earlier view, the records are copied for them.
//! 5. The zeros are written and synced. Only then are the records no longer owed.
//!
//! After a failure or a crash they are still owed, and all of this is done again.

use super::Dependencies;
use super::checkpointer::Checkpointer;
use super::policy::{Candidate, Obstacles};
use super::sizes::live_bytes;
use crate::storage::bitmap::Bitmap;
use crate::storage::config::Config;
use crate::storage::counters::Counters;
use crate::storage::ids::{CollectionId, FileId, SegmentId, Seq};
use crate::storage::segment::{Blanker, Blanks, DeadSet, Predecessor, Segment, SegmentFile, Spool};
use crate::storage::store_files::{StoreFiles, Wipe};
use crate::storage::system_collections::SystemCollection;
use crate::storage::time::UnixMillis;
use crate::storage::tuning::Pause;
use crate::storage::view::{Body, Mark, Moment, Part};
use crate::storage::write::Committer;
use crate::{Error, Result};
use std::sync::Arc;
use std::time::Duration;

/// Copying more records than this takes longer than waiting for a short reader to end.
const WORTH_WAITING_FROM: u32 = 1000;
const MAX_WAITS: usize = 20;
const WAIT: Duration = Duration::from_millis(1);

pub struct Eraser {
    config: Arc<Config>,
    files: Arc<StoreFiles>,
    counters: Arc<Counters>,
    committer: Arc<Committer>,
    checkpointer: Arc<Checkpointer>,
    spool: Spool,
}

/// What is to be blanked in one segment. It does not hold the segment.
pub struct Erasure {
    collection: CollectionId,
    segment: SegmentId,
    positions: Bitmap,
    /// The segment's blanks afterwards.
    blanks: Blanks,
    /// Those of the positions that were swept and not dead, and their size.
    swept: Bitmap,
    swept_bytes: u64,
    marks: Vec<Mark>,
    now: UnixMillis,
}

/// An erasure that new readers know of.
struct Published {
    segment: Arc<Segment>,
    before: Predecessor,
    positions: Bitmap,
    may_have_begun: bool,
    now: UnixMillis,
}

impl Erasure {
    pub fn prepare(
        Candidate { table, part, file }: Candidate<'_>,
        moment: &Moment,
    ) -> Result<Self> {
        let (dead, mut swept) = (part.dead(moment.seq), Bitmap::empty(file.len()));
        let mut positions = file.owed.begin_blanking(&dead);
        for (index, _) in table.def.expiring() {
            part.each_expired(index, None, |position| swept.set(position, true))?;
        }
        let mut blanks = file.blanks().clone();
        swept.remove_all(&blanks.positions);
        positions.add_all(&swept);
        swept.remove_all(&dead);
        blanks.bytes += file.bytes_of(positions.without(&blanks.positions))?;
        blanks.positions.add_all(&positions);
        Ok(Self {
            collection: table.def.id,
            segment: file.id,
            swept_bytes: file.bytes_of(swept.members())?,
            marks: part.expiry.marks.clone(),
            now: moment.now,
            positions,
            blanks,
            swept,
        })
    }

    pub fn segment(&self) -> SegmentId {
        self.segment
    }

    /// Whether copying the rest of the segment would write less.
    pub fn costs_more_than_rewriting(&self, it: Candidate<'_>, block_bytes: usize) -> Result<bool> {
        // In a shared file the old segment would have to be wiped as well.
        if it.file.shares_file() {
            return Ok(false);
        }
        let kept = 1.0 - f64::from(self.swept.count()) / f64::from(it.part.not_dead().0.max(1));
        let blanking = it.file.blocks_to_blank(&self.positions, block_bytes)? * block_bytes as u64;
        Ok(blanking as f64 > live_bytes(it.part) as f64 * kept)
    }

    /// Changes `part` under the writer lock. Also gives how many expired versions it has made dead.
    fn publish(self, part: &mut Part, highest: UnixMillis) -> Result<Option<(Published, u64)>> {
        let Body::Segment { file, dead } = &mut part.body else { return Ok(None) };
        let mut all = dead.as_of(Seq::LATEST);
        let mut died_since = self.swept.clone();
        died_since.keep_only(&all.positions);
        all.bytes += self.swept_bytes.saturating_sub(file.bytes_of(died_since.members())?);
        all.positions.add_all(&self.swept);
        if !self.swept.is_empty() {
            *dead = Arc::new(DeadSet::new(&all));
        }
        // The clock may have stepped back since.
        let now = self.now.min(highest);
        let since = part.expiry.since.unwrap_or(now);
        file.owed.join_blanking(&self.positions, since, &all.positions);
        let may_have_begun = self.positions.members().any(|position| file.is_blank(position));
        let (next, before) = file.with_blanks(self.blanks);
        *file = Arc::new(next);
        let (segment, positions) = (Arc::clone(file), self.positions);
        part.expiry.bury(&self.marks, now);
        let expired = u64::from(self.swept.count() - died_since.count());
        Ok(Some((Published { segment, before, positions, may_have_begun, now }, expired)))
    }
}

impl Eraser {
    pub fn new(below: &Dependencies<'_>, checkpointer: &Arc<Checkpointer>) -> Self {
        Self {
            config: Arc::clone(below.config),
            files: Arc::clone(below.files),
            counters: Arc::clone(below.counters),
            committer: Arc::clone(below.committer),
            checkpointer: Arc::clone(checkpointer),
            spool: Spool::default(),
        }
    }

    /// Carries out `erasures`. The caller holds the compactor's lock, and no view.
    pub fn blank(&self, erasures: Vec<Erasure>, obstacles: &mut Obstacles) -> Result<()> {
        self.config.tuning.pause_at(Pause::Prepared);
        let mut published = self.publish(erasures)?;
        self.files.live().note_stale_manifest();
        self.checkpointer.checkpoint()?;
        self.wait_for_short_readers(&published);
        published.sort_by_key(|it| it.segment.file().id);
        let mut outcome = Ok(());
        for in_one_file in published.chunk_by(|a, b| a.segment.file().id == b.segment.file().id) {
            self.config.tuning.pause_at(Pause::Blanking);
            let work = |blanker: &mut Blanker<'_>| self.blank_in_one_file(blanker, in_one_file);
            outcome = outcome.and(self.change(in_one_file[0].segment.file(), obstacles, work));
        }
        self.files.live().note_stale_manifest();
        outcome
    }

    /// Opens `file` for `work`. One that takes no zeros is left to be rewritten.
    fn change(
        &self,
        file: &SegmentFile,
        obstacles: &mut Obstacles,
        work: impl FnOnce(&mut Blanker<'_>) -> Result<()>,
    ) -> Result<()> {
        self.files.check_writable()?;
        let outcome =
            Blanker::open(file, self.config.tuning.block_bytes).and_then(|mut blanker| {
                work(&mut blanker).map(|()| self.counters.zero_bytes.add(blanker.written))
            });
        // A flush, or a collection that was dropped, may have taken the file away meanwhile.
        if !self.files.live().has_file(file.id) {
            return Ok(());
        }
        if let Err(Error::Io { .. }) = outcome {
            obstacles.unchangeable.insert(file.id);
        }
        outcome
    }

    fn publish(&self, mut erasures: Vec<Erasure>) -> Result<Vec<Published>> {
        let (mut published, mut expired) = (Vec::new(), 0);
        erasures.sort_by_key(|erasure| erasure.collection);
        let mut erasures = erasures.into_iter().peekable();
        self.committer.replace_view(|view| {
            let highest = view.highest.get();
            while let Some(id) = erasures.peek().map(|erasure| erasure.collection) {
                let own: Vec<_> =
                    std::iter::from_fn(|| erasures.next_if(|it| it.collection == id)).collect();
                if !view.tables.contains_key(&id) {
                    continue;
                }
                view.edit(id, |table| {
                    own.into_iter().try_for_each(|erasure| {
                        let is_own = |part: &&mut Part| {
                            part.as_segment().is_some_and(|it| it.id == erasure.segment)
                        };
                        let part = table.parts.iter_mut().find(is_own);
                        if let Some((it, count)) =
                            part.map_or(Ok(None), |part| erasure.publish(part, highest))?
                        {
                            published.push(it);
                            expired += if SystemCollection::is(&table.def) { 0 } else { count };
                        }
                        Ok::<_, Error>(())
                    })
                })??;
            }
            Ok(())
        })?;
        self.counters.expired_and_gone.add(expired);
        Ok(published)
    }

    fn wait_for_short_readers(&self, published: &[Published]) {
        let held =
            || published.iter().filter(|it| it.before.is_held()).map(|it| it.positions.count());
        for _ in (0..MAX_WAITS).take_while(|_| held().sum::<u32>() >= WORTH_WAITING_FROM) {
            std::thread::sleep(WAIT);
        }
    }

    fn blank_in_one_file(&self, blanker: &mut Blanker<'_>, all: &[Published]) -> Result<()> {
        let mut freed = Vec::new();
        for Published { segment, before, positions, may_have_begun, .. } in all {
            self.spool.keep(segment, before, positions)?;
            freed.push(blanker.blank(segment, positions, *may_have_begun)?);
        }
        blanker.sync()?;
        for (Published { segment, positions, now, .. }, freed) in all.iter().zip(freed) {
            segment.owed.end_blanking(positions, *now);
            segment.note_freed(freed);
            self.counters.versions_blanked.add(positions.count().into());
            tracing::debug!(file = segment.file().name(), versions = positions.count(), "blanked");
        }
        Ok(())
    }

    /// Wipes the segments that no manifest names any more, in files that other segments still need.
    /// The caller holds the compactor's lock.
    pub fn wipe_replaced(&self, obstacles: &mut Obstacles) -> Result<()> {
        let mut outcome = Ok(());
        for (file, wipes) in self.files.live().wipes() {
            let wiped = match file.has_other_names() {
                Ok(false) => self.change(&file, obstacles, |it| self.wipe(it, file.id, wipes)),
                Ok(true) => {
                    obstacles.unchangeable.insert(file.id);
                    Ok(())
                }
                Err(_) if !self.files.live().has_file(file.id) => Ok(()),
                Err(error) => Err(error),
            };
            outcome = outcome.and(wiped);
        }
        outcome
    }

    fn wipe(&self, blanker: &mut Blanker<'_>, file: FileId, wipes: Vec<Wipe>) -> Result<()> {
        let (mut wiped, mut blanked) = (Vec::new(), Vec::new());
        for Wipe { range, extent } in wipes {
            match extent {
                Some(extent) if self.spool.keep_all(&extent)? => {
                    blanker.blank_all(&extent)?;
                    blanked.push(range);
                }
                _ => wiped.push(range),
            }
        }
        for run in wiped.chunk_by(|a, b| a.end == b.start) {
            blanker.wipe(run[0].start..run[run.len() - 1].end)?;
        }
        blanker.sync()?;
        self.files.live().note_wiped(file, &wiped, &blanked);
        Ok(())
    }
}
