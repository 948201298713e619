//! Which segments to rewrite, and how finely to cut the output. Nothing here does any I/O.

use super::rewrite_job::RewriteJob;
use super::schedule::{Schedule, is_over};
use super::split_rule::SplitRule;
use super::wheel::Wheel;
use crate::storage::catalog::CollectionDef;
use crate::storage::files::Reserve;
use crate::storage::ids::{SegmentId, Seq};
use crate::storage::segment::MAX_DOCUMENTS;
use crate::storage::time::UnixMillis;
use crate::storage::tuning::Tuning;
use crate::storage::view::{Body, Expired, Moment, Part, Table};
use ebbdb_index::Position;
use std::collections::BTreeSet;

const MAX_MERGE: usize = 12;
/// More segments than the wheel itself leaves beginning in one cell.
const CROWD: usize = 16;
/// Small collections share the segments of this many large ones.
const SHARED_BUDGETS: usize = 4;
/// A collection's budget for gone documents, as a share of its segments.
const MAX_GONE: f64 = 1.0 / 3.0;
/// On a full disk, a segment is worth rewriting from this share on.
const MAX_GONE_WHEN_FULL: f64 = 1.0 / 8.0;

pub struct Policy<'a> {
    schedule: Schedule,
    tuning: &'a Tuning,
    now: UnixMillis,
    collections: usize,
    disk_is_full: bool,
}

impl<'a> Policy<'a> {
    pub fn new(schedule: Schedule, tuning: &'a Tuning, moment: &Moment, reserve: &Reserve) -> Self {
        let (collections, disk_is_full) = (moment.view.tables.len().max(1), reserve.disk_is_full());
        Self { schedule, tuning, now: moment.now, collections, disk_is_full }
    }

    /// The most urgent work, to be published under one manifest. `damaged` segments are not read.
    pub fn next_round(&self, moment: &Moment, damaged: &BTreeSet<SegmentId>) -> Vec<RewriteJob> {
        let tables = || moment.view.tables.values();
        let job = |table: &Table, inputs: Vec<&Part>, split_rule| {
            (!inputs.is_empty()).then(|| {
                RewriteJob::new(table, inputs.into_iter().cloned().collect(), moment, split_rule)
            })
        };
        let unlinks: Vec<_> = tables()
            .filter_map(|table| {
                let spent =
                    table.segments().iter().filter(|part| is_spent(&table.def, part, moment.seq));
                job(table, spent.collect(), self.split_rule(table, u64::MAX, &[]))
            })
            .collect();
        if !unlinks.is_empty() {
            return unlinks;
        }
        // A round is limited in size, so those whose erasure has waited longest come first.
        let mut by_urgency: Vec<_> = tables().collect();
        by_urgency.sort_by_cached_key(|table| {
            table
                .segments()
                .iter()
                .filter_map(|part| part.expiry.since)
                .min()
                .unwrap_or(UnixMillis::NEVER)
        });
        for choose in [Self::to_erase, Self::to_shrink, Self::to_merge] {
            let (mut round, mut weight) = (Vec::new(), 0);
            for table in &by_urgency {
                let sound = |part: &&Part| {
                    part.as_segment().is_some_and(|file| !damaged.contains(&file.id))
                };
                let (inputs, split_rule) =
                    choose(self, table, table.segments().iter().filter(sound).collect());
                weight += inputs.iter().copied().map(memory_weight).sum::<u64>();
                round.extend(job(table, inputs, split_rule));
                if weight >= self.tuning.max_segment_bytes || (self.disk_is_full && weight > 0) {
                    break;
                }
            }
            if !round.is_empty() {
                return round;
            }
        }
        Vec::new()
    }

    pub fn split_rule_of_flush(&self, table: &Table) -> SplitRule {
        let memtables: Vec<_> = table.memtables().iter().collect();
        let memory: u64 = memtables.iter().map(|part| part.not_dead().1).sum();
        self.split_rule(table, self.fair_share(bytes(table.segments()) + memory), &memtables)
    }

    /// For segments that are written again for their own sake. Their time has not come, so they
    /// are cut no finer than their size asks.
    pub fn split_rule_of_copy(&self, table: &Table, parts: &[&Part]) -> SplitRule {
        let written = parts.iter().map(|part| part.written()).min().unwrap_or(self.now);
        SplitRule {
            written,
            ..self.split_rule(table, self.fair_share(bytes(table.segments())), &[])
        }
    }

    /// Whether merging has fallen so far behind that writers should wait for it.
    pub fn is_crowded(&self, table: &Table) -> bool {
        let segments = table.segments().iter().filter(|part| self.is_mergeable(part));
        segments.count() > 2 * self.tuning.segments_per_collection
    }

    fn to_erase<'p>(&self, table: &Table, parts: Vec<&'p Part>) -> (Vec<&'p Part>, SplitRule) {
        let dies_whole = |part: &Part, since: UnixMillis| {
            part.is_over_by(&table.def, since.plus(self.schedule.span))
        };
        let is_pressing = |part: &&Part| {
            part.expiry.since.is_some_and(|since| {
                let Schedule { grace, rewrite_after, .. } = self.schedule;
                is_over(
                    if dies_whole(part, since) { grace } else { rewrite_after },
                    since,
                    self.now,
                )
            })
        };
        let will_press = |part: &Part| part.expiry.since.is_some_and(|at| !dies_whole(part, at));
        let (mut parts, mut others): (Vec<_>, Vec<_>) = parts.into_iter().partition(is_pressing);
        parts.sort_by_key(|part| part.expiry.since);
        // Others that have begun to expire come along, as far as that makes none of these late.
        let mut spare = if parts.is_empty() { 0 } else { self.schedule.spare_bytes };
        others.retain(|part| {
            will_press(part) && spare.checked_sub(bytes([*part])).map(|left| spare = left).is_some()
        });
        parts.append(&mut others);
        self.limit(&mut parts);
        // These deadlines are near, so the pieces are short: this should be their last copy.
        let enough =
            self.fair_share(bytes(table.segments())).min(bytes(parts.iter().copied()) / 16);
        let split_rule =
            self.split_rule(table, enough.max(self.tuning.small_segment_bytes), &parts);
        (parts, split_rule)
    }

    fn to_shrink<'p>(&self, table: &Table, mut parts: Vec<&'p Part>) -> (Vec<&'p Part>, SplitRule) {
        let share = |part: &Part| gone_share(&table.def, part);
        if self.disk_is_full {
            parts.retain(|part| share(part) >= MAX_GONE_WHEN_FULL);
        } else {
            let soon = self.now.plus(self.schedule.span);
            parts.retain(|part| !part.is_over_by(&table.def, soon));
            let gone: f64 = parts.iter().map(|part| share(part) * bytes([*part]) as f64).sum();
            let budget =
                bytes(table.segments()) as f64 * MAX_GONE + self.tuning.small_segment_bytes as f64;
            parts.retain(|part| gone > budget && share(part) >= MAX_GONE);
        }
        parts.sort_by(|a, b| share(b).total_cmp(&share(a)));
        // A few at a time, since the others grow cheaper to rewrite while they wait.
        parts.truncate(table.segments().len().div_ceil(8));
        self.limit(&mut parts);
        let split_rule = self.split_rule_of_copy(table, &parts);
        (parts, split_rule)
    }

    /// Of the runs of neighbours in deadline order, the one that is most even in size. Merging a
    /// large segment with small ones would copy much and save little.
    fn to_merge<'p>(&self, table: &Table, mut parts: Vec<&'p Part>) -> (Vec<&'p Part>, SplitRule) {
        parts.retain(|part| self.is_mergeable(part));
        let (most, wheel) = (self.tuning.segments_per_collection, self.wheel());
        let by_size = bytes(table.segments()) / self.tuning.small_segment_bytes;
        let own_budget = (by_size.min(most as u64) as usize).max(8.min(most));
        if parts.len() <= own_budget || self.disk_is_full {
            parts.clear();
        }
        // Among few collections even a small one can afford the files that keep its deadlines
        // apart. Within that budget only a crowd in one cell is merged, which blurs nothing.
        let budget = own_budget.max((SHARED_BUDGETS * most / self.collections).min(most));
        parts.sort_by_key(|part| part.safe_until);
        let groups: Vec<_> = if parts.len() > budget {
            parts
                .chunk_by(|a, b| wheel.cell_width(a.safe_until) == wheel.cell_width(b.safe_until))
                .collect()
        } else {
            let cells =
                parts.chunk_by(|a, b| wheel.cell_end(a.safe_until) == wheel.cell_end(b.safe_until));
            cells.filter(|cell| cell.len() >= CROWD).collect()
        };
        let in_one_cell = |run: &[&Part]| {
            wheel.cell_end(run[0].safe_until) == wheel.cell_end(run[run.len() - 1].safe_until)
        };
        let runs =
            groups.iter().flat_map(|group| (2..=MAX_MERGE).flat_map(|len| group.windows(len)));
        let cost = |run: &[&Part]| {
            let largest = run.iter().map(|part| bytes([*part])).max().unwrap_or(0) as f64;
            let total = bytes(run.iter().copied()) as f64;
            // A file that would go soon anyway is little to save.
            let saved_for = run[0].safe_until.since(self.now).max(wheel.span).as_secs_f64();
            let blurs = if in_one_cell(run) { 1.0 } else { 2.0 };
            blurs * largest / total * (total / saved_for).powf(0.25)
        };
        let costs = runs.filter(|run| self.fit(run) == run.len()).map(|run| (cost(run), run));
        let run = costs.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default().1.to_vec();
        // About a quarter as many come out as go in.
        let enough = bytes(run.iter().copied()) / (run.len() as u64 / 4).max(1) + 1;
        let copy = self.split_rule_of_copy(table, &run);
        let enough_bytes = enough.max(2 * copy.enough_bytes);
        (run, SplitRule { enough_bytes, by_time_from_bytes: u64::MAX, ..copy })
    }

    fn is_mergeable(&self, part: &Part) -> bool {
        memory_weight(part) <= self.tuning.max_segment_bytes / 2 && part.len() <= MAX_DOCUMENTS / 2
    }

    /// Cuts `parts` down to what one job may read.
    fn limit(&self, parts: &mut Vec<&Part>) {
        parts.truncate(if self.disk_is_full { 1 } else { self.fit(parts).max(1) });
    }

    /// How many of `parts`, from the first on, would fit into one segment.
    fn fit(&self, parts: &[&Part]) -> usize {
        let (mut weight, mut documents) = (0, 0);
        let fits = |part: &&&Part| {
            (weight, documents) = (weight + memory_weight(part), documents + part.len());
            weight <= self.tuning.max_segment_bytes && documents <= MAX_DOCUMENTS
        };
        parts.iter().take_while(fits).count()
    }

    /// The size of a segment in a collection of `bytes` bytes that has as many as it should.
    fn fair_share(&self, bytes: u64) -> u64 {
        (bytes / self.tuning.segments_per_collection as u64).max(self.tuning.small_segment_bytes)
    }

    fn wheel(&self) -> Wheel {
        Wheel { now: self.now, span: self.schedule.span }
    }

    /// Cuts at the wheel's cells as far ahead as any of `due` has waited for.
    fn split_rule(&self, table: &Table, enough_bytes: u64, due: &[&Part]) -> SplitRule {
        let (wheel, small) = (self.wheel(), self.tuning.small_segment_bytes);
        let horizon =
            |part: &&Part| Some(wheel.horizon(part.written()).min(part.last_deadline(&table.def)?));
        let sharing = self.collections.div_ceil(SHARED_BUDGETS) as u64;
        SplitRule {
            wheel,
            enough_bytes,
            max_bytes: self.tuning.max_segment_bytes,
            horizon: due.iter().filter_map(horizon).max().unwrap_or(UnixMillis::MIN),
            by_time_from_bytes: (small / 32 * sharing).min(small / 4),
            written: self.now,
        }
    }
}

/// The size of the documents in these segments.
fn bytes<'p>(parts: impl IntoIterator<Item = &'p Part>) -> u64 {
    parts.into_iter().filter_map(Part::as_segment).map(|file| file.document_bytes()).sum()
}

/// A segment's size, and the memory that sorting its entries takes.
fn memory_weight(part: &Part) -> u64 {
    let entries = |file: &crate::storage::segment::Segment| {
        file.trees().iter().map(|t| t.entries.len() as u64).sum::<u64>()
    };
    part.as_segment().map_or(0, |file| file.file_len() + 32 * entries(file))
}

/// At least as many as the versions that are swept, found without visiting them.
fn swept_entries(def: &CollectionDef, part: &Part) -> u64 {
    let Some(file) = part.as_segment().filter(|_| part.expiry.since.is_some()) else { return 0 };
    let swept = def.expiring().filter_map(|(index, _)| {
        let range = index.date_range(None, part.expiry.through(index.id, Position(0))?);
        Some(file.ranks(file.tree(index.id)?, &range).ok()?.len() as u64)
    });
    swept.sum()
}

/// Roughly the share of a segment that is dead or swept.
fn gone_share(def: &CollectionDef, part: &Part) -> f64 {
    let dead = 1.0 - part.not_dead().1 as f64 / bytes([part]).max(1) as f64;
    let swept = swept_entries(def, part) as f64 / f64::from(part.len().max(1));
    (dead + swept * (1.0 - dead)).min(1.0)
}

/// Whether nothing is left in a segment, so that it can be unlinked unread.
fn is_spent(def: &CollectionDef, part: &Part, seq: Seq) -> bool {
    let Body::Segment { dead, .. } = &part.body else { return false };
    let may_be =
        || u64::from(dead.totals(seq).0) + swept_entries(def, part) >= u64::from(part.len());
    part.last_deadline(def).is_none()
        || may_be() && matches!(part.count(def, seq, Expired::ByLog), Ok(0))
}
