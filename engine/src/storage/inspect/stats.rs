//! The report of `Store::stats`.

use super::{Inspector, clock_doubt};
use crate::Result;
use crate::reports::stats::{CollectionStats, Stats, Usage};
use crate::storage::engine::Engine;
use crate::storage::recovery::OnFault;

/// It waits for no writer, and reads no documents but the earlier versions of those just deleted.
pub fn stats(engine: &Engine, fault: OnFault<'_>) -> Result<Stats> {
    let mut activity = engine.counters.read();
    let inspector = Inspector::of(engine)?;
    // At once, or what a rewrite replaces meanwhile would be counted here and in the inspector's view.
    let replaced = engine.files.live().unerased();
    let (clock_doubt, max_bytes) = (clock_doubt(engine), inspector.view.limits.store);
    let (mut collections, mut own) = inspector.usage_of_all(fault)?;
    let mut expired: u64 = collections.iter().map(|each| each.usage.expired.count).sum();
    let (now, witnessed) = (inspector.now, engine.timeline.witness().confirm(inspector.now));
    if witnessed < now {
        // What only a clock in doubt hides has not expired for good, and waits for no erasure.
        let certain;
        (certain, own) = Inspector { now: witnessed, ..inspector }.usage_of_all(fault)?;
        expired = certain.iter().map(|each| each.usage.expired.count).sum();
        for (CollectionStats { usage, .. }, certain) in collections.iter_mut().zip(certain) {
            (usage.backlog, usage.erasure_lag) = (certain.usage.backlog, certain.usage.erasure_lag);
        }
    }
    let mut total = replaced.map_or_else(Usage::default, |(since, backlog)| Usage {
        erasure_lag: witnessed.since(since),
        backlog,
        ..Usage::default()
    });
    total.absorb(&own);
    collections.iter().for_each(|collection| total.absorb(&collection.usage));
    activity.documents_expired =
        engine.counters.expired_at_least(activity.documents_expired + expired);
    let failures = engine.maintenance.failures.report();
    // A store whose directory has been taken from it still reports that.
    let directory_bytes = engine.files.dir().vfs.allocated_bytes().unwrap_or(0);
    Ok(Stats {
        now: now.into(),
        clock_doubt,
        failures,
        total,
        directory_bytes,
        max_bytes,
        collections,
        activity,
        operations: Vec::new(),
        owner: std::process::id(),
        guests: 0,
    })
}
