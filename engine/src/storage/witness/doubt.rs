//! What the engine does about a clock in doubt: which time it goes by, and whom it tells.

use super::{Doubt, Witness};
use crate::Result;
use crate::stats::ClockDoubt;
use crate::storage::engine::{Config, Engine};
use crate::storage::files::Directory;
use crate::storage::time::UnixMillis;
use crate::storage::timeline::Moment;
use std::sync::Arc;

impl Engine {
    /// The present, with the time that expiry may be made final at. Maintenance goes by it.
    pub(in crate::storage) fn witnessed_moment(&self) -> Moment {
        let moment = self.timeline.moment();
        Moment { now: self.witness.confirm(moment.now), ..moment }
    }

    /// `time`, unless it is in doubt, and then the witnessed time.
    pub fn witnessed(&self, time: UnixMillis) -> UnixMillis {
        self.witness.confirm(time)
    }

    /// The present for timeouts, which a jump of the clock must not cut short.
    pub fn steady_now(&self) -> bson::DateTime {
        self.witnessed(self.clock().now().into()).into()
    }

    /// The time that readers go by, given the `highest` one seen.
    ///
    /// They keep to the highest time when the clock steps back, because what it has expired is
    /// final. A time that is in doubt has made nothing final, so from there they follow the clock.
    #[inline]
    pub(in crate::storage) fn time_to_show(&self, highest: UnixMillis) -> UnixMillis {
        if self.witness.vouches_for(highest) {
            return highest;
        }
        let clock = UnixMillis::from(self.clock().now());
        if clock >= highest { highest } else { clock.max(self.witness.confirm(highest)) }
    }

    /// Compares the clocks, and logs the beginning or end of a doubt.
    pub(in crate::storage) fn observe_clock(&self) {
        let doubt = self.witness.observe(self.timeline.view().highest.get());
        let was_in_doubt = self.health.note_clock_doubt(doubt.is_some());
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

    /// Compares the clocks, and keeps the result for the next run.
    pub(in crate::storage) fn record_clock(&self) -> Result<()> {
        self.observe_clock();
        self.check_log()?;
        self.halt_on_failed_sync(self.reserve.lend(|| self.witness.save(&self.dir)))
    }

    /// Ends any doubt by believing the clock.
    pub fn trust_clock(&self) -> Result<()> {
        self.check_open()?;
        self.check_log()?;
        self.observe_clock();
        let highest = self.timeline.view().highest.get();
        self.halt_on_failed_sync(self.reserve.lend(|| self.witness.trust(&self.dir, highest)))?;
        self.observe_clock();
        Ok(())
    }

    /// The doubt about the clock, if there is one.
    pub fn clock_doubt(&self) -> Option<ClockDoubt> {
        // A read-only store has no sweeper to look at the clocks, and so to end a doubt.
        if self.is_read_only() {
            self.witness.observe(self.timeline.view().highest.get());
        }
        let Doubt { clock, witnessed, ends_in } = self.witness.doubt()?;
        let Moment { view, seq, .. } = self.timeline.moment();
        let mut hidden = 0;
        for table in view.tables.values() {
            for part in &table.parts {
                // Damage is for those to report who read the part.
                let live_at = |time| part.count(&table.def, seq, time).unwrap_or(0);
                hidden += u64::from(live_at(witnessed).saturating_sub(live_at(clock)));
            }
        }
        let (ahead_by, witnessed) = (clock.since(witnessed), witnessed.into());
        Some(ClockDoubt { ahead_by, witnessed, ends_in, hidden })
    }

    /// The same, for a store that is not open. Only a doubt makes it read the store.
    pub fn clock_doubt_in(config: Config) -> Result<Option<ClockDoubt>> {
        let dir = Directory { vfs: Arc::clone(&config.vfs) };
        if Witness::open(&config, &dir)?.doubt().is_none() {
            return Ok(None);
        }
        Ok(Self::open_for_survey(config)?.0.clock_doubt())
    }
}
