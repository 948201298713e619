//! The compactor: does one round after another of what [`Policy`] chooses.

use super::Dependencies;
use super::checkpointer::Checkpointer;
use super::eraser::{Eraser, Erasure};
use super::policy::{Candidate, Obstacles, Policy, candidates};
use super::rewrite_job::RewriteJob;
use super::rewriter::{IndexRefusals, RewriteKind, Rewriter};
use super::schedule::Schedule;
use super::sizes::waste;
use super::throttle::Pressures;
use crate::Result;
use crate::reports::Progress;
use crate::storage::config::Config;
use crate::storage::health::Health;
use crate::storage::ids::{CollectionId, IndexId, SegmentId, Seq};
use crate::storage::store_files::StoreFiles;
use crate::storage::view::Timeline;
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeSet;
use std::sync::Arc;

/// `Store::compact` rewrites a segment if that frees this share of it.
const WORTH_COMPACTING: f64 = 1.0 / 4.0;

pub struct Compactor {
    config: Arc<Config>,
    health: Arc<Health>,
    files: Arc<StoreFiles>,
    timeline: Arc<Timeline>,
    rewriter: Arc<Rewriter>,
    eraser: Eraser,
    checkpointer: Arc<Checkpointer>,
    pressures: Arc<Pressures>,
    /// Held while segments are rewritten or blanked, so that each has one job at a time.
    rewriting: Mutex<Obstacles>,
    /// The view's generation, the commit and whether the disk was full, when there was last nothing to
    /// rewrite. It spares an idle store a look at all its segments.
    tidy_at: Mutex<Option<(u64, Seq, bool)>>,
}

/// As much work as an erasure may have to wait for.
struct Round {
    erasures: Vec<Erasure>,
    jobs: Vec<RewriteJob>,
    kind: RewriteKind,
}

struct Done {
    blanked: Vec<SegmentId>,
    refusals: IndexRefusals,
}

impl Round {
    fn of(jobs: Vec<RewriteJob>) -> Self {
        Self { erasures: Vec::new(), jobs, kind: RewriteKind::Compaction }
    }
}

impl Compactor {
    pub fn new(
        below: &Dependencies<'_>,
        rewriter: &Arc<Rewriter>,
        checkpointer: &Arc<Checkpointer>,
        pressures: &Arc<Pressures>,
    ) -> Self {
        Self {
            config: Arc::clone(below.config),
            health: Arc::clone(below.health),
            files: Arc::clone(below.files),
            timeline: Arc::clone(below.timeline),
            rewriter: Arc::clone(rewriter),
            eraser: Eraser::new(below, checkpointer),
            checkpointer: Arc::clone(checkpointer),
            pressures: Arc::clone(pressures),
            rewriting: Mutex::default(),
            tidy_at: Mutex::default(),
        }
    }

    /// Does the most urgent round of work, and says whether there was one.
    pub fn compact_once(&self) -> Result<bool> {
        let done = self.run(|policy| {
            let tables = policy.moment.view.tables.values();
            self.pressures.set(tables.map(|table| (table.def.id, policy.pressure_on(table))));
            let spent = policy.spent();
            if !spent.is_empty() {
                return Ok(Round::of(spent));
            }
            let due = policy.to_erase();
            if !due.is_empty() {
                return self.erasing(policy, due);
            }
            let Policy { moment, disk_is_full, .. } = *policy;
            let (state, mut tidy_at) =
                ((moment.view.generation, moment.seq, disk_is_full), self.tidy_at.lock());
            if *tidy_at == Some(state) {
                return Ok(Round::of(Vec::new()));
            }
            let (jobs, kind) = policy.to_rewrite();
            *tidy_at = jobs.is_empty().then_some(state);
            Ok(Round { kind, ..Round::of(jobs) })
        });
        // Holding writers back would not mend a failure, and one of them may be about to free space.
        done.map(|done| done.is_some()).inspect_err(|_| self.pressures.set([].into_iter()))
    }

    /// Erases what is owed or swept without waiting for its time, unless that would write more than
    /// `max_bytes`. It takes each present segment once, so it ends even while writers go on.
    pub(super) fn erase_ahead(&self, max_bytes: u64) -> Result<()> {
        let (newer, mut taken) = (self.next_segment_id(), BTreeSet::new());
        while let Some(done) = self.run(|policy| {
            let all = policy.unerased().into_iter().map(|(_, it)| it);
            let left: Vec<_> =
                all.filter(|it| it.file.id < newer && !taken.contains(&it.file.id)).collect();
            let bytes: u64 = left.iter().map(|it| policy.erasure_bytes(it)).sum();
            self.erasing(policy, if bytes <= max_bytes { left } else { Vec::new() })
        })? {
            taken.extend(done.blanked);
        }
        Ok(())
    }

    /// Erases every version in the present segments that is dead or swept. Then it rewrites those in
    /// which that has left much unused, or which have the tree of a dropped index.
    pub(super) fn erase_all_waste(&self, mut progress: impl FnMut(Progress)) -> Result<()> {
        // Under the lock, since a rewrite that began earlier may still be carrying dead versions into
        // new segments. Damage is to be met again, and reported to this caller.
        let newer = {
            let mut obstacles = self.rewriting.lock();
            obstacles.damaged.clear();
            let moment = self.timeline.witnessed_moment();
            let parts = moment.view.tables.values().flat_map(|table| table.segments());
            parts.for_each(|part| part.owe_all_dead(moment.seq, moment.now));
            self.files.live().next_segment_id()
        };
        self.health.check_open()?;
        self.erase_ahead(u64::MAX)?;
        let is_wasteful = |it: &Candidate<'_>| {
            let dropped = |index| index > IndexId::NATURAL && it.table.def.index(index).is_none();
            it.file.id < newer
                && (it.file.trees().iter().any(|tree| dropped(tree.index))
                    || waste(it.part) as f64 >= it.file.disk_bytes() as f64 * WORTH_COMPACTING)
        };
        let (mut done, mut left, mut taken) = (0, 0, 0);
        while self
            .health
            .check_open()
            .and_then(|()| {
                self.run(|policy| {
                    let mut wasteful: Vec<_> = policy.all().filter(is_wasteful).collect();
                    left = wasteful.len() as u64;
                    policy.limit(&mut wasteful);
                    taken = wasteful.len() as u64;
                    Ok(Round::of(policy.jobs(wasteful)))
                })
            })?
            .is_some()
        {
            progress(Progress { done: done + taken, total: done + left });
            done += taken;
        }
        Ok(())
    }

    /// Rewrites one segment that lacks a tree of these indexes. `None` if there is none.
    pub fn add_trees(
        &self,
        collection: CollectionId,
        ids: &[IndexId],
    ) -> Result<Option<IndexRefusals>> {
        self.health.check_open()?;
        let done = self.run(|policy| {
            let Some(table) = policy.moment.view.tables.get(&collection) else {
                return Ok(Round::of(Vec::new()));
            };
            let lacks = |it: &Candidate<'_>| {
                ids.iter().any(|&id| table.def.index(id).is_some() && it.file.tree(id).is_none())
            };
            Ok(Round::of(policy.jobs(candidates(table).find(lacks).into_iter().collect())))
        })?;
        Ok(done.map(|done| done.refusals))
    }

    pub(super) fn while_idle<T>(&self, work: impl FnOnce() -> T) -> T {
        let _rewriting = self.rewriting.lock();
        work()
    }

    /// Every segment from this number on is written after the rewrite that is under way has ended.
    fn next_segment_id(&self) -> SegmentId {
        let _rewriting = self.rewriting.lock();
        self.files.live().next_segment_id()
    }

    /// Blanks each of these segments in place, or rewrites it if that writes less or must be.
    fn erasing(&self, policy: &Policy<'_>, due: Vec<Candidate<'_>>) -> Result<Round> {
        let (mut erasures, mut to_rewrite) = (Vec::new(), Vec::new());
        for it in due {
            if !it.file.is_format_1() && !it.file.file().has_other_names()? {
                let erasure = Erasure::prepare(it, policy.moment)?;
                let block_bytes = self.config.tuning.block_bytes;
                if policy.disk_is_full || !erasure.costs_more_than_rewriting(it, block_bytes)? {
                    erasures.push(erasure);
                    continue;
                }
            }
            to_rewrite.push(it);
        }
        policy.limit(&mut to_rewrite);
        Ok(Round { erasures, ..Round::of(policy.jobs(to_rewrite)) })
    }

    /// Carries out the round that `choose` gives. `None` if that was empty.
    fn run(&self, mut choose: impl FnMut(&Policy<'_>) -> Result<Round>) -> Result<Option<Done>> {
        let mut obstacles = self.rewriting.lock();
        self.files.check_writable()?;
        let done = self.files.change(|| {
            // Files that only wait for a manifest free their space without any copying.
            self.checkpointer.checkpoint()?;
            // A failure in one file must not hold up the erasure in others.
            let round = self.plan(&obstacles, &mut choose);
            let done = round.and_then(|round| self.carry_out(round, &mut obstacles));
            let wiped = self.eraser.wipe_replaced(&mut obstacles);
            let left = self.leave_unchangeable_files(&mut obstacles);
            let recorded = self.checkpointer.checkpoint();
            done.and_then(|done| wiped.and(left).and(recorded).map(|()| done))
        });
        if let Err(error) = &done {
            let view = self.timeline.view();
            obstacles.damaged.extend(view.segments().filter(|it| it.holds(error)).map(|it| it.id));
        }
        // Fairly, so that erasure gets its turn between the steps of a long piece of work.
        MutexGuard::unlock_fair(obstacles);
        done
    }

    /// What cannot be blanked or wiped is erased by copying the rest of its file, and as promptly.
    fn leave_unchangeable_files(&self, obstacles: &mut Obstacles) -> Result<()> {
        while let Some(file) = obstacles.unchangeable.pop_first() {
            let leaving = |policy: &Policy<'_>| {
                Ok(Round {
                    kind: RewriteKind::Gathering,
                    ..Round::of(policy.jobs(policy.in_file(file)))
                })
            };
            self.carry_out(self.plan(obstacles, leaving)?, obstacles)?;
        }
        Ok(())
    }

    fn plan(
        &self,
        obstacles: &Obstacles,
        choose: impl FnOnce(&Policy<'_>) -> Result<Round>,
    ) -> Result<Round> {
        let (schedule, tuning) = (Schedule::new(&self.config), &self.config.tuning);
        let (moment, disk_is_full) =
            (&self.timeline.witnessed_moment(), self.files.reserve().disk_is_full());
        choose(&Policy { schedule, tuning, moment, obstacles, disk_is_full })
    }

    fn carry_out(
        &self,
        Round { erasures, jobs, kind }: Round,
        obstacles: &mut Obstacles,
    ) -> Result<Option<Done>> {
        if erasures.is_empty() && jobs.is_empty() {
            return Ok(None);
        }
        let mut done =
            Done { blanked: erasures.iter().map(Erasure::segment).collect(), refusals: Vec::new() };
        if !erasures.is_empty() {
            self.eraser.blank(erasures, obstacles)?;
        }
        if !jobs.is_empty() {
            done.refusals = self.rewriter.rewrite(jobs, kind)?;
        }
        self.checkpointer.checkpoint().map(|()| Some(done))
    }
}
