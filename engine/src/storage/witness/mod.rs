//! A second opinion on the time, so that a wall clock which jumps ahead destroys nothing.
//!
//! Hiding a document can be taken back, and destroying it cannot. So reads go by the wall clock,
//! and every `Expire` goes by [`Witness::confirm`]. That gives the wall clock's time, unless the
//! clock is *in doubt*: more than a minute ahead of the *witnessed time*, which the boot clock moves.
//! Then it gives the witnessed time. So a jump of up to a minute is believed at once.
//!
//! For example, the clock jumps a year ahead at noon. Reads hide every login at once. The sweeper
//! asks [`Witness::confirm`], is told that it is still noon, and expires only what is due by noon.
//! When the clock is set right, the logins are back.
//!
//! In a replica set the other `members` are a further witness, and the earlier of the two times counts.
//!
//! `reckoning` has the rules for when a doubt begins and ends. `file` keeps the witness between runs.

mod file;
mod members;
mod reckoning;
#[cfg(test)]
mod tests;

use super::boot_clock::{self, BootClock};
use super::catalog::Namespace;
use super::config::Config;
use super::files::Directory;
use super::time::UnixMillis;
use crate::{Clock, Result};
use members::Members;
pub use members::NOTICEABLE_SKEW;
use parking_lot::Mutex;
use reckoning::{Reckoning, StepBack, TOLERANCE};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub struct Witness {
    /// No time up to this one is in doubt. It is all that most calls look at.
    ceiling: AtomicI64,
    members: Members,
    /// Whether a commit may have set a deadline since the clocks were last observed.
    has_new_deadlines: AtomicBool,
    has_logged_doubt: AtomicBool,
    /// How many hidden documents have been matched by a write.
    revoked: AtomicU64,
    /// `None` for an injected clock, which is its own witness.
    clocks: Option<Clocks>,
}

struct Clocks {
    wall: Arc<dyn Clock>,
    boot: Arc<dyn BootClock>,
    /// Never held across I/O on the store's files.
    reckoning: Mutex<Reckoning>,
    /// What the side file holds. Held while that is written, and taken before `reckoning`.
    saved: Mutex<Option<Reckoning>>,
}

/// A wall clock that is in doubt.
#[derive(Clone, Copy)]
pub struct Doubt {
    pub clock: UnixMillis,
    pub witnessed: UnixMillis,
    pub ends_in: Duration,
}

impl Witness {
    /// Takes up what the last run left in `dir`, and looks at the clocks. It writes nothing.
    pub fn open(config: &Config, dir: &Directory) -> Result<Self> {
        let Some(boot) = config.boot_clock.clone() else { return Ok(Self::unneeded()) };
        // A reader destroys nothing, and may be salvaging a disk that fails. It can do without.
        let saved =
            file::read(dir).or_else(|e| if config.read_only { Ok(None) } else { Err(e) })?;
        let wall = Arc::clone(&config.clock);
        let (at, clock) = (boot.now(), UnixMillis::from(wall.now()));
        let last = saved.unwrap_or_else(|| {
            // The manifest's date is then the last time that the store is known to have seen.
            let written =
                dir.vfs.modified(Directory::MANIFEST).map(bson::DateTime::from_system_time);
            Reckoning::agreeing(boot_clock::Uptime::UNKNOWN, written.map_or(clock, Into::into))
        });
        let reckoning = last.observe(at, clock, clock, StepBack::Ignore);
        let clocks = Clocks { wall, boot, reckoning: reckoning.into(), saved: saved.into() };
        let ceiling = reckoning.time.plus(TOLERANCE).0.into();
        Ok(Self { ceiling, clocks: Some(clocks), ..Self::unneeded() })
    }

    /// Writes the side file of a new store, which has nothing to lose by believing the clock.
    pub fn begin(config: &Config, dir: &Directory) -> Result<()> {
        let Some(boot) = &config.boot_clock else { return Ok(()) };
        file::write(dir, Reckoning::agreeing(boot.now(), config.clock.now().into()))
    }

    fn unneeded() -> Self {
        Self {
            ceiling: UnixMillis::NEVER.0.into(),
            members: Members::new(),
            has_new_deadlines: false.into(),
            has_logged_doubt: false.into(),
            revoked: 0.into(),
            clocks: None,
        }
    }

    /// True if `time` is certainly not in doubt. It costs next to nothing.
    #[inline]
    pub fn is_beyond_doubt(&self, time: UnixMillis) -> bool {
        time.0 <= self.ceiling.load(SeqCst) && self.members.is_beyond_doubt(time)
    }

    /// `time`, unless it is in doubt, and then the witnessed time.
    #[inline]
    pub fn confirm(&self, time: UnixMillis) -> UnixMillis {
        if self.is_beyond_doubt(time) { time } else { self.confirm_doubtful(time) }
    }

    #[cold]
    fn confirm_doubtful(&self, time: UnixMillis) -> UnixMillis {
        self.members.confirm(self.confirm_by_boot_clock(time))
    }

    /// At the moment `at`, a majority of a replica set's clocks had reached `reached`, and a majority was
    /// not past `not_past`.
    pub fn hear_members(&self, reached: UnixMillis, not_past: UnixMillis, at: Instant) {
        self.members.hear(reached, not_past, at);
    }

    /// The time that a majority of them is not past. Outside of a set it is before any other.
    pub fn latest_of_members(&self) -> UnixMillis {
        self.members.latest()
    }

    fn confirm_by_boot_clock(&self, time: UnixMillis) -> UnixMillis {
        let Some(clocks) = &self.clocks else { return time };
        let reckoning = clocks.reckoning.lock();
        let witnessed = reckoning.time_at(clocks.boot.now());
        self.set_ceiling(witnessed);
        if time <= witnessed.plus(TOLERANCE) { time } else { witnessed }
    }

    /// The caller holds the lock on the reckoning.
    fn set_ceiling(&self, witnessed: UnixMillis) {
        self.ceiling.store(witnessed.plus(TOLERANCE).0, SeqCst);
    }

    /// Notes a commit that may have set a deadline by the present clock.
    #[inline]
    pub fn note_new_deadlines(&self) {
        // Read first, since a store on every commit would take the line from the readers' caches.
        if !self.has_new_deadlines.load(SeqCst) {
            self.has_new_deadlines.store(true, SeqCst);
        }
    }

    /// Logs that a write is ending a hidden document, which its reply does not count.
    pub fn note_revocation(&self, collection: &Namespace) {
        let so_far = self.revoked.fetch_add(1, SeqCst) + 1;
        if so_far.is_power_of_two() {
            tracing::warn!(
                %collection,
                so_far,
                "a write has matched a document that the clock in doubt hides: it will not come \
                 back when the clock is set right"
            );
        }
    }

    /// Looks at both clocks, and gives the doubt if there is one. Only this lets a gain be
    /// believed. `highest` is the latest time that the store has shown anyone.
    pub fn observe(&self, highest: UnixMillis) -> Option<Doubt> {
        let clocks = self.clocks.as_ref()?;
        let mut reckoning = clocks.reckoning.lock();
        let has_written = self.has_new_deadlines.swap(false, SeqCst);
        let step_back = if has_written { StepBack::Follow } else { StepBack::Ignore };
        let (observed, doubt) = clocks.look(*reckoning, highest, step_back);
        *reckoning = observed;
        self.set_ceiling(observed.time);
        doubt
    }

    /// As [`Witness::observe`], and logs the beginning or end of a doubt.
    pub fn observe_and_log(&self, highest: UnixMillis) {
        let doubt = self.observe(highest);
        let was_in_doubt = self.has_logged_doubt.swap(doubt.is_some(), SeqCst);
        match doubt {
            Some(Doubt { clock, witnessed, ends_in }) if !was_in_doubt => tracing::warn!(
                ahead_by_seconds = clock.since(witnessed).as_secs(),
                believed_in_seconds = ends_in.as_secs(),
                "the clock is in doubt, because it has jumped ahead: what only the jump has \
                 expired is hidden and not erased. Set the clock right, or if it is right, \
                 confirm it with trustClock"
            ),
            None if was_in_doubt => tracing::info!("the clock is no longer in doubt"),
            _ => {}
        }
    }

    /// What [`Witness::observe`] would give. It changes nothing.
    pub fn doubt(&self) -> Option<Doubt> {
        let clocks = self.clocks.as_ref()?;
        clocks.look(*clocks.reckoning.lock(), UnixMillis::NEVER, StepBack::Ignore).1
    }

    /// Brings the side file in `dir` up to date, if it is not.
    pub fn save(&self, dir: &Directory) -> Result<()> {
        let Some(clocks) = &self.clocks else { return Ok(()) };
        let mut saved = clocks.saved.lock();
        let reckoning = *clocks.reckoning.lock();
        if saved.is_none_or(|saved| reckoning.outdates(saved)) {
            // After a failure the file may hold either.
            *saved = None;
            file::write(dir, reckoning)?;
            *saved = Some(reckoning);
        }
        Ok(())
    }

    /// Gives a copy of the store the same witness, so that opening the copy is as safe.
    pub fn copy_to(&self, dir: &Directory) -> Result<()> {
        let Some(clocks) = &self.clocks else { return Ok(()) };
        let reckoning = *clocks.reckoning.lock();
        file::write(dir, reckoning)
    }

    /// Believes the wall clock from now on. If that cannot be saved in `dir`, nothing changes.
    /// `highest` is as for [`Witness::observe`].
    pub fn trust(&self, dir: &Directory, highest: UnixMillis) -> Result<()> {
        let Some(clocks) = &self.clocks else { return Ok(()) };
        let mut saved = clocks.saved.lock();
        let (at, clock) = (clocks.boot.now(), UnixMillis::from(clocks.wall.now()));
        // What readers have been shown stays final, as far as it was witnessed.
        let kept = clocks.reckoning.lock().time_at(at).min(highest);
        let trusting = Reckoning::agreeing(at, kept.max(clock));
        *saved = None;
        file::write(dir, trusting)?;
        *saved = Some(trusting);
        let mut reckoning = clocks.reckoning.lock();
        *reckoning = trusting;
        self.set_ceiling(trusting.time);
        Ok(())
    }
}

impl Clocks {
    fn look(
        &self,
        last: Reckoning,
        highest: UnixMillis,
        step_back: StepBack,
    ) -> (Reckoning, Option<Doubt>) {
        // In this order, a pause between the two readings cannot put the witness ahead of the clock.
        let (at, clock) = (self.boot.now(), UnixMillis::from(self.wall.now()));
        let observed = last.observe(at, clock, highest, step_back);
        let doubt = |ends_in| Doubt { clock, witnessed: observed.time, ends_in };
        (observed, observed.doubt_ends_in(clock).map(doubt))
    }
}
