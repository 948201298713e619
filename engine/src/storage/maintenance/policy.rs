//! Which segments to rewrite, and where to cut the output. Nothing here does any I/O.

use super::rewrite::Job;
use super::schedule::{Schedule, is_over};
use crate::storage::catalog::CollectionDef;
use crate::storage::engine::Engine;
use crate::storage::ids::{SegmentId, Seq};
use crate::storage::part::{Body, Part};
use crate::storage::segment::MAX_DOCUMENTS;
use crate::storage::time::UnixMillis;
use crate::storage::timeline::Moment;
use crate::storage::tuning::Tuning;
use crate::storage::view::Table;
use ebbdb_index::Position;
use std::collections::BTreeSet;
use std::time::Duration;

/// A piece that is not cut for its size reaches this many times as far ahead as it begins.
const REACH: u32 = 8;
const MAX_MERGE: usize = 12;
/// A collection's budget for gone documents, as a share of its segments.
const MAX_GONE: f64 = 1.0 / 3.0;
/// On a full disk, a segment is worth rewriting from this share on.
const MAX_GONE_WHEN_FULL: f64 = 1.0 / 8.0;

pub struct Policy<'a> {
    schedule: Schedule,
    tuning: &'a Tuning,
    now: UnixMillis,
    disk_is_full: bool,
}

/// Where a run of documents in deadline order is cut into segments.
#[derive(Clone, Copy)]
pub struct Cut {
    now: UnixMillis,
    span: Duration,
    /// A piece this large ends as soon as it could no longer die whole.
    enough_bytes: u64,
    max_bytes: u64,
    /// From this size of the whole output on, far deadlines are kept apart from near ones.
    reach_from_bytes: u64,
    by_reach: bool,
}

impl Cut {
    pub fn of_flush(policy: &Policy<'_>, table: &Table) -> Self {
        let memory: u64 = table.memtables().iter().map(|part| part.living().1).sum();
        policy.cut(policy.fair_share(bytes(table.segments()) + memory))
    }

    /// For a segment that is written again for its own sake.
    pub fn of_copy(policy: &Policy<'_>, table: &Table) -> Self {
        policy.cut(policy.fair_share(bytes(table.segments())))
    }

    pub fn for_bytes(self, total: u64) -> Self {
        Self { by_reach: total >= self.reach_from_bytes, ..self }
    }

    /// Whether a piece of `bytes` bytes that begins at deadline `first` ends before `next`.
    pub fn ends(&self, first: UnixMillis, bytes: u64, next: UnixMillis) -> bool {
        let out_of_reach = || next.since(self.now) > first.since(self.now).saturating_mul(REACH);
        bytes >= self.max_bytes
            || next.since(first) > self.span
                && (bytes >= self.enough_bytes || self.by_reach && out_of_reach())
    }
}

impl Engine {
    pub(super) fn policy(&self, now: UnixMillis) -> Policy<'_> {
        let (schedule, tuning) = (self.maintenance.schedule, &self.config.tuning);
        Policy { schedule, tuning, now, disk_is_full: self.reserve.disk_is_full() }
    }
}

impl Policy<'_> {
    /// The most urgent work, to be published under one manifest. `damaged` segments are not read.
    pub fn next_round(&self, moment: &Moment, damaged: &BTreeSet<SegmentId>) -> Vec<Job> {
        let tables = || moment.view.tables.values();
        let job = |table: &Table, inputs: Vec<&Part>, cut| {
            (!inputs.is_empty())
                .then(|| Job::new(table, inputs.into_iter().cloned().collect(), moment, cut))
        };
        let unlinks: Vec<_> = tables()
            .filter_map(|table| {
                let spent =
                    table.segments().iter().filter(|part| is_spent(&table.def, part, moment.seq));
                job(table, spent.collect(), self.cut(u64::MAX))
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
                let (inputs, cut) =
                    choose(self, table, table.segments().iter().filter(sound).collect());
                weight += inputs.iter().copied().map(memory_weight).sum::<u64>();
                round.extend(job(table, inputs, cut));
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

    /// Whether merging has fallen so far behind that writers should wait for it.
    pub fn is_crowded(&self, table: &Table) -> bool {
        let segments = table.segments().iter().filter(|part| self.is_mergeable(part));
        segments.count() > 2 * self.tuning.segments_per_collection
    }

    fn to_erase<'p>(&self, table: &Table, mut parts: Vec<&'p Part>) -> (Vec<&'p Part>, Cut) {
        parts.retain(|part| {
            part.expiry.since.is_some_and(|since| {
                let dies_whole = part.last_deadline(&table.def) <= since.plus(self.schedule.span);
                let wait =
                    if dies_whole { self.schedule.grace } else { self.schedule.rewrite_after };
                is_over(wait, since, self.now)
            })
        });
        parts.sort_by_key(|part| part.expiry.since);
        self.limit(&mut parts);
        // These deadlines are near, so the pieces are short: this should be their last copy.
        let enough =
            self.fair_share(bytes(table.segments())).min(bytes(parts.iter().copied()) / 16);
        (parts, self.cut(enough.max(self.tuning.small_segment_bytes)))
    }

    fn to_shrink<'p>(&self, table: &Table, mut parts: Vec<&'p Part>) -> (Vec<&'p Part>, Cut) {
        let share = |part: &Part| gone_share(&table.def, part);
        if self.disk_is_full {
            parts.retain(|part| share(part) >= MAX_GONE_WHEN_FULL);
        } else {
            let soon = self.now.plus(self.schedule.span);
            parts.retain(|part| part.last_deadline(&table.def) > soon);
            let gone: f64 = parts.iter().map(|part| share(part) * bytes([*part]) as f64).sum();
            let budget =
                bytes(table.segments()) as f64 * MAX_GONE + self.tuning.small_segment_bytes as f64;
            parts.retain(|part| gone > budget && share(part) >= MAX_GONE);
        }
        parts.sort_by(|a, b| share(b).total_cmp(&share(a)));
        // A few at a time, since the others grow cheaper to rewrite while they wait.
        parts.truncate(table.segments().len().div_ceil(8));
        self.limit(&mut parts);
        (parts, Cut::of_copy(self, table))
    }

    /// Of the runs of neighbours in deadline order, the one that is most even in size. Merging a
    /// large segment with small ones would copy much and save little.
    fn to_merge<'p>(&self, table: &Table, mut parts: Vec<&'p Part>) -> (Vec<&'p Part>, Cut) {
        parts.retain(|part| self.is_mergeable(part));
        let most = self.tuning.segments_per_collection;
        let allowed = (bytes(table.segments()) / self.tuning.small_segment_bytes)
            .clamp(8.min(most as u64), most as u64);
        if parts.len() as u64 <= allowed || self.disk_is_full {
            parts.clear();
        }
        parts.sort_by_key(|part| part.safe_until);
        let distance = |part: &Part| {
            let spans =
                part.safe_until.since(self.now).as_millis() / self.schedule.span.as_millis();
            spans.checked_ilog(REACH.into())
        };
        let runs = parts
            .chunk_by(|a, b| distance(a) == distance(b))
            .flat_map(|level| (2..=MAX_MERGE).flat_map(move |len| level.windows(len)));
        let cost = |run: &[&Part]| {
            let largest = run.iter().map(|part| bytes([*part])).max().unwrap_or(0) as f64;
            let total = bytes(run.iter().copied()) as f64;
            largest / total * total.powf(0.25)
        };
        let best = runs
            .filter(|run| self.fit(run) == run.len())
            .min_by(|a, b| cost(a).total_cmp(&cost(b)));
        let run = best.unwrap_or_default().to_vec();
        // At most half as many come out as go in.
        let enough = bytes(run.iter().copied()) / (run.len() as u64 / 2).max(1) + 1;
        let cut = self.cut(enough.max(2 * self.fair_share(bytes(table.segments()))));
        (run, Cut { reach_from_bytes: u64::MAX, ..cut })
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

    fn cut(&self, enough_bytes: u64) -> Cut {
        Cut {
            now: self.now,
            span: self.schedule.span,
            enough_bytes,
            max_bytes: self.tuning.max_segment_bytes,
            reach_from_bytes: self.tuning.small_segment_bytes / 4,
            by_reach: false,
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
    let dead = 1.0 - part.living().1 as f64 / bytes([part]).max(1) as f64;
    let swept = swept_entries(def, part) as f64 / f64::from(part.len().max(1));
    (dead + swept * (1.0 - dead)).min(1.0)
}

/// Whether nothing is left in a segment, so that it can be unlinked unread.
fn is_spent(def: &CollectionDef, part: &Part, seq: Seq) -> bool {
    let Body::Segment { dead, .. } = &part.body else { return false };
    let may_be =
        || u64::from(dead.totals(seq).0) + swept_entries(def, part) >= u64::from(part.len());
    part.last_deadline(def) == UnixMillis::DAWN
        || may_be() && matches!(part.count(def, seq, UnixMillis::DAWN), Ok(0))
}
