//! The report on a clock in doubt.

use super::open;
use crate::Result;
use crate::reports::stats::ClockDoubt;
use crate::storage::config::Config;
use crate::storage::engine::Engine;
use crate::storage::files::Directory;
use crate::storage::system_collections::SystemCollection;
use crate::storage::view::{Expired, Moment};
use crate::storage::witness::{Doubt, Witness};
use std::sync::Arc;

/// The doubt about the clock, if there is one.
pub fn clock_doubt(engine: &Engine) -> Option<ClockDoubt> {
    let (timeline, witness) = (&engine.timeline, engine.timeline.witness());
    // A read-only store has no sweeper to look at the clocks, and so to end a doubt.
    if engine.is_read_only() {
        witness.observe(timeline.view().highest.get());
    }
    let Doubt { clock, witnessed, ends_in } = witness.doubt()?;
    let Moment { view, seq, .. } = timeline.moment();
    let mut hidden = 0;
    for table in view.tables.values().filter(|table| !SystemCollection::is(&table.def)) {
        for part in &table.parts {
            // Damage is left for those to report who read the part.
            let live_at = |time| part.count(&table.def, seq, Expired::ByClock(time)).unwrap_or(0);
            hidden += u64::from(live_at(witnessed).saturating_sub(live_at(clock)));
        }
    }
    let (ahead_by, witnessed) = (clock.since(witnessed), witnessed.into());
    Some(ClockDoubt { ahead_by, witnessed, ends_in, hidden })
}

/// The same, for a store that is not open. It reads the store only if there is a doubt.
pub fn clock_doubt_in(config: Config) -> Result<Option<ClockDoubt>> {
    let dir = Directory { vfs: Arc::clone(&config.vfs) };
    if Witness::open(&config, &dir)?.doubt().is_none() {
        return Ok(None);
    }
    Ok(clock_doubt(&open(config)?.0))
}
