//! What the compactor does next. Nothing here changes anything.
//!
//! In the order of urgency, it removes the segments in which everything is gone, erases what is owed,
//! makes room under a size limit, frees space, merges, gathers small files, and gives old segments the present format.

use super::rewrite_job::RewriteJob;
use super::rewriter::RewriteKind;
use super::room::Room;
use super::schedule::{Schedule, is_over};
use super::sizes::{is_spent, live_bytes, memory_weight, waste};
use crate::storage::ids::{FileId, SegmentId};
use crate::storage::segment::{MAX_DOCUMENTS, Segment};
use crate::storage::time::UnixMillis;
use crate::storage::tuning::Tuning;
use crate::storage::view::{Moment, Part, Table};
use std::collections::{BTreeMap, BTreeSet};

const MAX_MERGE: usize = 12;
/// About the least that a collection takes in the manifest.
const MANIFEST_BYTES_PER_COLLECTION: u64 = 256;
/// A store should have no more files than so many large collections have segments, large files aside.
const SHARED_BUDGETS: usize = 4;
/// A collection's budget for waste, as a share of the space that it takes.
const MAX_WASTE: f64 = 1.0 / 3.0;
/// On a full disk, a segment is worth rewriting from this share on.
const MAX_WASTE_WHEN_FULL: f64 = 1.0 / 8.0;

/// When room is tight, the average file has more waste than this.
const MIN_WASTE_FOR_ROOM: f64 = 1.0 / 32.0;

pub struct Policy<'a> {
    pub schedule: Schedule,
    pub tuning: &'a Tuning,
    pub moment: &'a Moment,
    pub obstacles: &'a Obstacles,
    pub disk_is_full: bool,
}

/// What the compactor has found out about some files.
#[derive(Default)]
pub struct Obstacles {
    /// Segments that are not read again.
    pub damaged: BTreeSet<SegmentId>,
    /// Files that have a second name or have refused a write, so that all their segments must be rewritten.
    pub unchangeable: BTreeSet<FileId>,
}

/// A segment, and its collection.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub table: &'a Table,
    pub part: &'a Part,
    pub file: &'a Segment,
}

impl<'a> Policy<'a> {
    /// The segments that can be given up unread. Those that are smaller than the manifest, which has to be
    /// written for that, wait a little for others.
    pub fn spent(&self) -> Vec<RewriteJob> {
        let Moment { view, seq, now, .. } = self.moment;
        let spent: Vec<_> =
            self.all().filter(|it| is_spent(&it.table.def, it.part, *seq)).collect();
        let bytes: u64 = spent.iter().map(|it| it.file.disk_bytes()).sum();
        let since = spent.iter().filter_map(|it| self.unerased_since(it)).min();
        let is_time = bytes >= view.tables.size() as u64 * MANIFEST_BYTES_PER_COLLECTION
            || self.disk_is_full
            || since.is_some_and(|since| is_over(self.schedule.grace / 3, since, *now));
        if is_time { self.jobs(spent) } else { Vec::new() }
    }

    /// The segments whose erasure cannot wait any longer, oldest first, and others that may as well
    /// come along.
    pub fn to_erase(&self) -> Vec<Candidate<'a>> {
        let (schedule, now) = (self.schedule, self.moment.now);
        let (mut bytes, mut is_pressing) = (0, self.disk_is_full);
        let mut waiting = self.unerased();
        waiting.retain(|(since, it)| {
            bytes += self.erasure_bytes(it);
            let is_due = is_over(schedule.grace_before_writing(bytes), *since, now);
            is_pressing |= is_due;
            // Each round costs two manifests, however many segments it has.
            let ends_whole =
                it.part.is_over_by(&it.table.def, since.plus(schedule.grace - schedule.tick));
            is_due || self.disk_is_full || (is_over(schedule.grace / 3, *since, now) && !ends_whole)
        });
        if is_pressing { waiting.into_iter().map(|(_, it)| it).collect() } else { Vec::new() }
    }

    /// Every segment that has something to erase, and since when, oldest first.
    pub fn unerased(&self) -> Vec<(UnixMillis, Candidate<'a>)> {
        let mut all: Vec<_> =
            self.sound().filter_map(|it| Some((self.unerased_since(&it)?, it))).collect();
        all.sort_by_key(|(since, _)| *since);
        all
    }

    fn unerased_since(&self, it: &Candidate<'_>) -> Option<UnixMillis> {
        Some(it.part.unerased_since()?.minus(self.schedule.head_start(&it.table.def)))
    }

    /// About how much erasing a segment writes. What has expired lies in one run.
    pub fn erasure_bytes(&self, it: &Candidate<'_>) -> u64 {
        let scattered = u64::from(it.file.owed.count()) * self.tuning.block_bytes as u64;
        if it.file.is_format_1() { live_bytes(it.part) } else { scattered.min(live_bytes(it.part)) }
    }

    /// The most urgent rewrites that are not for erasure.
    pub fn to_rewrite(&self) -> (Vec<RewriteJob>, RewriteKind) {
        let files = self.files();
        let crowding = self.to_make_room(&files);
        if !crowding.is_empty() {
            return (self.jobs(crowding), RewriteKind::Compaction);
        }
        let leaving = self.to_leave(&files);
        if !leaving.is_empty() {
            return (self.jobs(leaving), RewriteKind::Gathering);
        }
        for choose in [Self::to_split, Self::to_shrink, Self::to_merge, Self::to_upgrade] {
            let (mut round, mut weight) = (Vec::new(), 0);
            for table in self.moment.view.tables.values() {
                let chosen = choose(self, self.sound_in(table).collect());
                weight += chosen.iter().map(|it| self.weight(it)).sum::<u64>();
                round.extend(self.jobs(chosen));
                if weight >= self.max_weight() || (self.disk_is_full && weight > 0) {
                    break;
                }
            }
            if !round.is_empty() {
                return (round, RewriteKind::Compaction);
            }
        }
        (self.jobs(self.to_gather(&files)), RewriteKind::Gathering)
    }

    /// One job for each collection's share of `chosen`.
    pub fn jobs(&self, mut chosen: Vec<Candidate<'_>>) -> Vec<RewriteJob> {
        chosen.sort_by_key(|it| (it.table.def.id, it.file.id));
        let job = |own: &[Candidate<'_>]| {
            RewriteJob::new(
                own[0].table,
                own.iter().map(|it| it.part.clone()).collect(),
                self.moment,
                self.tuning,
            )
        };
        chosen.chunk_by(|a, b| a.table.def.id == b.table.def.id).map(job).collect()
    }

    /// Cuts `chosen` down to what one round may read.
    pub fn limit(&self, chosen: &mut Vec<Candidate<'_>>) {
        chosen.truncate(if self.disk_is_full { 1 } else { self.fit(chosen).max(1) });
    }

    /// How far a collection's writers have outrun the compactor, from 0 to 1.
    pub fn pressure_on(&self, table: &'a Table) -> f64 {
        let mut most = self.tuning.segments_per_collection;
        if self.has_many_collections() {
            // Each segment takes memory, and so many collections cannot all have that many.
            most = most.min(self.segment_budget(self.sound_in(table)).max(MAX_MERGE));
        }
        let mergeable = self.sound_in(table).filter(|it| self.is_mergeable(it)).count();
        let crowding = mergeable.saturating_sub(most * 3 / 2) as f64 / most as f64;
        // Only deaths count. Holding a writer back does nothing about what expires.
        let since = self.sound_in(table).filter_map(|it| it.file.owed.since()).min();
        let Schedule { erase_within, grace, tick, .. } = self.schedule;
        let overdue = since.map(|since| self.moment.now.since(since.plus(grace + 2 * tick)));
        let lateness = overdue.unwrap_or_default().div_duration_f64(erase_within - grace);
        crowding.max(lateness.min(0.9)).min(1.0)
    }

    /// The segments of the most wasteful files, if the limited collections are short of room.
    fn to_make_room(&self, files: &[Vec<Candidate<'a>>]) -> Vec<Candidate<'a>> {
        let Some(room) = Room::of(&self.moment.view, self.tuning).filter(Room::is_tight) else {
            return Vec::new();
        };
        let waste = |own: &[Candidate<'_>]| room.waste_in(own[0].file.file().id);
        let mut wasteful: Vec<_> =
            files.iter().filter(|own| waste(own) >= MIN_WASTE_FOR_ROOM).collect();
        wasteful.sort_by(|a, b| waste(b).total_cmp(&waste(a)));
        // The others grow cheaper to rewrite while they wait.
        let best = wasteful.first().map_or(0.0, |own| waste(own));
        wasteful.retain(|own| waste(own) >= best / 2.0);
        self.whole_files(wasteful.into_iter(), 1)
    }

    /// A segment that is too large for a size limit which was set later. The reserve has room for the largest.
    fn to_split(&self, own: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let is_too_large = |it: &Candidate<'_>| {
            let most =
                self.budgeted_segment_bytes(it).filter(|_| it.file.len() > 1 && !self.disk_is_full);
            most.is_some_and(|most| it.file.document_bytes() > 2 * most)
        };
        own.into_iter().find(is_too_large).into_iter().collect()
    }

    fn to_shrink(&self, mut own: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let share = |it: &Candidate<'_>| waste(it.part) as f64 / it.file.disk_bytes().max(1) as f64;
        let (count, disk) = (own.len(), own.iter().map(|it| it.file.disk_bytes()).sum::<u64>());
        if self.disk_is_full {
            own.retain(|it| share(it) >= MAX_WASTE_WHEN_FULL);
        } else {
            let soon = self.moment.now.plus(self.schedule.grace);
            own.retain(|it| !it.part.is_over_by(&it.table.def, soon));
            let wasted = own.iter().map(|it| waste(it.part)).sum::<u64>() as f64;
            let budget = disk as f64 * MAX_WASTE + self.tuning.small_segment_bytes as f64;
            own.retain(|it| wasted > budget && share(it) >= MAX_WASTE);
        }
        own.sort_by(|a, b| share(b).total_cmp(&share(a)));
        // A few at a time, since the others grow cheaper to rewrite while they wait.
        own.truncate(count.div_ceil(8));
        self.limit(&mut own);
        own
    }

    /// Of the runs of neighbours in size and deadline, the one that saves the most files for its bytes.
    /// Merging a large segment with small ones would copy much and save little.
    fn to_merge(&self, mut own: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let budget = self.segment_budget(own.iter().copied());
        own.retain(|it| self.is_mergeable(it));
        if own.len() <= budget || self.disk_is_full {
            return Vec::new();
        }
        let bytes = |it: &Candidate<'_>| it.part.not_dead().1;
        let last_deadline = |it: &Candidate<'_>| it.part.last_deadline(&it.table.def);
        own.sort_by_cached_key(|it| ((bytes(it) + 1).ilog(4), last_deadline(it), it.file.id));
        let cost = |run: &[Candidate<'_>]| {
            let largest = run.iter().map(bytes).max().unwrap_or(0) as f64 + 1.0;
            let total = run.iter().map(bytes).sum::<u64>() as f64 + 1.0;
            // A file that would go soon anyway is little to save.
            let left = last_deadline(&run[0]).map(|last| last.since(self.moment.now));
            let saved_for =
                left.unwrap_or_default().clamp(self.schedule.grace, self.schedule.grace * 1000);
            largest / total * (total / saved_for.as_secs_f64()).powf(0.25)
        };
        let runs = (2..=MAX_MERGE).flat_map(|len| own.windows(len));
        let costs = runs.filter(|run| self.fit(run) == run.len()).map(|run| (cost(run), run));
        costs.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default().1.to_vec()
    }

    /// How many segments a collection may keep that could be merged.
    fn segment_budget(&self, own: impl Iterator<Item = Candidate<'a>>) -> usize {
        let by_size =
            own.map(|it| it.part.not_dead().1).sum::<u64>() / self.tuning.small_segment_bytes;
        let least = if self.has_many_collections() { 4 } else { 16 };
        (by_size as usize).max(least).min(self.tuning.segments_per_collection)
    }

    fn has_many_collections(&self) -> bool {
        self.moment.view.tables.size() > SHARED_BUDGETS * self.tuning.segments_per_collection
    }

    /// The segments of format 1, and those that lack the date tree of a TTL index.
    fn to_upgrade(&self, mut own: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
        let lacks_dates = |it: &Candidate<'_>| {
            let mut trees = it.table.def.expiring().filter_map(|(index, _)| it.file.tree(index.id));
            trees.any(|tree| !tree.has_date_tree())
        };
        own.retain(|it| !self.disk_is_full && (it.file.is_format_1() || lacks_dates(it)));
        self.limit(&mut own);
        own
    }

    /// The segments of one file, unless one of them is damaged.
    pub fn in_file(&self, file: FileId) -> Vec<Candidate<'a>> {
        self.files().into_iter().find(|own| own[0].file.file().id == file).unwrap_or_default()
    }

    /// The segments of shared files that are mostly unused.
    fn to_leave(&self, files: &[Vec<Candidate<'a>>]) -> Vec<Candidate<'a>> {
        let is_sparse = |own: &&Vec<Candidate<'_>>| {
            let used: usize = own.iter().map(|it| it.file.place().range.len()).sum();
            let unused = own[0].file.file().len() - used;
            !self.disk_is_full
                && unused > 2 * used
                && unused as u64 > self.tuning.small_segment_bytes
        };
        self.whole_files(files.iter().filter(is_sparse), 1)
    }

    /// The segments of the smallest files, if there are too many.
    fn to_gather(&self, files: &[Vec<Candidate<'a>>]) -> Vec<Candidate<'a>> {
        let len = |own: &Vec<Candidate<'_>>| own[0].file.file().len() as u64;
        let mut small: Vec<_> =
            files.iter().filter(|own| len(own) < self.tuning.max_segment_bytes / 16).collect();
        let budget = SHARED_BUDGETS * self.tuning.segments_per_collection;
        if small.len() <= budget || self.disk_is_full {
            return Vec::new();
        }
        small.sort_by_key(|own| len(own));
        small.truncate(small.len() - budget / 2);
        self.whole_files(small.into_iter(), 2)
    }

    /// The segments of as many of `files` as one round may read, and of `at_least` so many.
    fn whole_files<'f>(
        &self,
        files: impl Iterator<Item = &'f Vec<Candidate<'a>>>,
        at_least: usize,
    ) -> Vec<Candidate<'a>>
    where
        'a: 'f,
    {
        let mut weight = 0;
        let taken = files.enumerate().take_while(|(before, own)| {
            weight += own.iter().map(|it| self.weight(it)).sum::<u64>();
            *before < at_least || weight <= self.max_weight()
        });
        taken.flat_map(|(_, own)| own).copied().collect()
    }

    /// The segments of each file that has no damaged one.
    fn files(&self) -> Vec<Vec<Candidate<'a>>> {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        self.all().for_each(|it| files.entry(it.file.file().id).or_default().push(it));
        files.into_values().filter(|own| own.iter().all(|it| self.is_sound(it))).collect()
    }

    pub fn all(&self) -> impl Iterator<Item = Candidate<'a>> + use<'a> {
        self.moment.view.tables.values().flat_map(|table| candidates(table))
    }

    fn sound(&self) -> impl Iterator<Item = Candidate<'a>> {
        self.all().filter(|it| self.is_sound(it))
    }

    fn sound_in(&self, table: &'a Table) -> impl Iterator<Item = Candidate<'a>> {
        candidates(table).filter(|it| self.is_sound(it))
    }

    fn is_sound(&self, it: &Candidate<'_>) -> bool {
        !self.obstacles.damaged.contains(&it.file.id)
    }

    fn is_mergeable(&self, it: &Candidate<'_>) -> bool {
        self.weight(it) <= self.max_weight() / 2 && it.part.not_dead().0 < MAX_DOCUMENTS / 2
    }

    /// What a segment counts towards [`Policy::max_weight`]. A limited collection reaches that sooner.
    fn weight(&self, it: &Candidate<'_>) -> u64 {
        let Some(most) = self.budgeted_segment_bytes(it) else { return memory_weight(it.part) };
        let bytes = live_bytes(it.part).max(it.part.not_dead().1);
        memory_weight(it.part).max(bytes * self.max_weight() / most)
    }

    fn budgeted_segment_bytes(&self, it: &Candidate<'_>) -> Option<u64> {
        self.moment.view.limits.segment_bytes(&it.table.def, self.tuning)
    }

    /// How many of `chosen`, from the first on, would fit into one segment.
    fn fit(&self, chosen: &[Candidate<'_>]) -> usize {
        let (mut weight, mut documents) = (0, 0);
        let fits = |it: &&Candidate<'_>| {
            (weight, documents) = (weight + self.weight(it), documents + it.part.not_dead().0);
            weight < self.max_weight() && documents < MAX_DOCUMENTS
        };
        chosen.iter().take_while(fits).count()
    }

    /// An erasure may have to wait for a whole round.
    fn max_weight(&self) -> u64 {
        self.tuning.max_segment_bytes.min(2 * self.schedule.spare_bytes)
    }
}

pub fn candidates(table: &Table) -> impl Iterator<Item = Candidate<'_>> {
    table
        .segments()
        .iter()
        .filter_map(move |part| Some(Candidate { table, part, file: part.as_segment()? }))
}
