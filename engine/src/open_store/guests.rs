//! How many guests a store has, and the shortest `erase_within` that any of them has asked for.

use crate::storage::{Allowance, Config, Timeline, UnixMillis};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub(super) struct GuestList {
    count: AtomicU64,
    /// The owner's own `erase_within`.
    own: Duration,
    in_force: Allowance,
    /// Only those that are shorter than `own`.
    wishes: Mutex<BTreeMap<Duration, Wish>>,
}

struct Wish {
    guests: usize,
    last_left: UnixMillis,
}

/// One guest's entry.
pub(crate) struct Presence {
    list: Arc<GuestList>,
    timeline: Arc<Timeline>,
    wish: Option<Duration>,
}

impl GuestList {
    pub fn new(config: &Config) -> Self {
        let in_force = config.erase_within.clone();
        Self { count: 0.into(), own: in_force.get(), in_force, wishes: Mutex::default() }
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    pub fn add(self: &Arc<Self>, wish: Option<Duration>, timeline: &Arc<Timeline>) -> Presence {
        self.count.fetch_add(1, Relaxed);
        let wish = wish.filter(|wish| *wish < self.own);
        if let Some(wish) = wish {
            let mut wishes = self.wishes.lock();
            wishes.entry(wish).or_insert(Wish { guests: 0, last_left: UnixMillis::MIN }).guests +=
                1;
            self.apply(&wishes);
        }
        Presence { list: Arc::clone(self), timeline: Arc::clone(timeline), wish }
    }

    /// A wish outlasts its guest for as long as it allows, so it covers all that the guest has ended.
    pub fn forget_those_long_gone(&self, now: UnixMillis) {
        let mut wishes = self.wishes.lock();
        wishes.retain(|within, wish| wish.guests > 0 || now < wish.last_left.plus(*within));
        self.apply(&wishes);
    }

    fn apply(&self, wishes: &BTreeMap<Duration, Wish>) {
        self.in_force.set(wishes.keys().next().copied().unwrap_or(self.own));
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.list.count.fetch_sub(1, Relaxed);
        let mut wishes = self.list.wishes.lock();
        if let Some(wish) = self.wish.and_then(|wish| wishes.get_mut(&wish)) {
            (wish.guests, wish.last_left) = (wish.guests - 1, self.timeline.steady_now().into());
        }
    }
}
