//! The owner's connections, and what each is doing. That decides how a close ends it.

use super::socket::Stream;
use crate::calls::Effect;
use parking_lot::{Condvar, Mutex};
use std::collections::{BTreeSet, HashMap};
use std::net::Shutdown;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a close waits for guests to take their last replies and farewells.
const WAIT_FOR_FAREWELLS: Duration = Duration::from_secs(1);

/// Opening and closing take a dozen syncs, and a guest's short run takes one. So an owner that wants to
/// close goes on serving until nobody has come for the first of these times, and at most for the second.
const LINGER: (Duration, Duration) = (Duration::from_millis(4), Duration::from_millis(50));

pub(super) struct Connections {
    table: Mutex<Table>,
    changed: Condvar,
    limit: usize,
}

#[derive(Default)]
struct Table {
    open: HashMap<u64, (Stream, Activity)>,
    /// Those that a guest makes calls through. It opens another if one of them is ended while idle.
    replaceable: BTreeSet<u64>,
    taken: u64,
    phase: Phase,
    last_arrival: Option<Instant>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    #[default]
    Serving,
    /// No write begins any more. Reads go on, since a write may take long, and a transaction may need them.
    EndingWrites,
    /// No call begins any more, and greetings are still answered.
    Draining,
    Stopped,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    /// It has made no call, and may be the one by which a guest has joined.
    Attending,
    /// It waits for a call, or sends a reply.
    Idle,
    Running(Effect),
}

/// One connection's place in the table, until this is dropped.
pub(super) struct Entry {
    connections: Arc<Connections>,
    pub number: u64,
}

impl Table {
    fn takes_calls(&self) -> bool {
        self.phase < Phase::Draining
    }

    fn has(&self, wanted: Activity) -> bool {
        self.open.values().any(|(_, activity)| *activity == wanted)
    }

    fn note(&mut self, number: u64, now: Activity) {
        self.open.entry(number).and_modify(|(_, activity)| *activity = now);
    }

    /// Ends the oldest connection that a guest has no use for just now.
    fn make_room(&mut self) {
        let idle = self.replaceable.iter().find(|number| self.open[number].1 == Activity::Idle);
        if let Some(&number) = idle {
            self.replaceable.remove(&number);
            self.open[&number].0.shut_down(Shutdown::Read);
        }
    }
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        Self { table: Mutex::default(), changed: Condvar::new(), limit }
    }

    /// `None` if there is no room now.
    pub fn add(self: &Arc<Self>, stream: &Stream) -> Option<Entry> {
        let mut table = self.table.lock();
        if table.phase == Phase::Stopped {
            stream.shut_down(Shutdown::Both);
        }
        (table.taken, table.last_arrival) = (table.taken + 1, Some(Instant::now()));
        if table.open.len() >= self.limit {
            table.make_room();
            return None;
        }
        let number = table.taken;
        table.open.insert(number, (stream.clone(), Activity::Attending));
        Some(Entry { connections: Arc::clone(self), number })
    }

    /// Others have had to wait for the store, so more of them may be about to come.
    pub fn expect_arrivals(&self) {
        self.table.lock().last_arrival = Some(Instant::now());
    }

    /// Returns when each write that has begun is made and answered, and no other can begin.
    pub fn drain(&self) {
        let mut table = self.table.lock();
        if table.phase != Phase::Serving {
            return;
        }
        let latest = Instant::now() + LINGER.1;
        while let Some(until) = table.last_arrival.map(|at| latest.min(at + LINGER.0))
            && Instant::now() < until
        {
            self.changed.wait_until(&mut table, until);
        }
        table.phase = table.phase.max(Phase::EndingWrites);
        self.changed.wait_while(&mut table, |table| table.has(Activity::Running(Effect::Writes)));
        table.phase = table.phase.max(Phase::Draining);
        self.changed.notify_all();
        for (stream, activity) in table.open.values() {
            match activity {
                Activity::Attending => {}
                // Its thread wakes, and says farewell.
                Activity::Idle => stream.shut_down(Shutdown::Read),
                // It may take long, and the guest can send it to the next owner.
                Activity::Running(_) => stream.shut_down(Shutdown::Both),
            }
        }
        let has_idle = |table: &mut Table| table.has(Activity::Idle);
        self.changed.wait_while_for(&mut table, has_idle, WAIT_FOR_FAREWELLS);
    }

    pub fn stop(&self) {
        let mut table = self.table.lock();
        table.phase = Phase::Stopped;
        table.open.values().for_each(|(stream, _)| stream.shut_down(Shutdown::Both));
        self.changed.notify_all();
    }

    pub fn is_serving(&self) -> bool {
        self.table.lock().takes_calls()
    }

    pub fn await_stop(&self, at_most: Duration) {
        let mut table = self.table.lock();
        self.changed.wait_while_for(&mut table, |table| table.phase != Phase::Stopped, at_most);
    }
}

impl Entry {
    /// False if the owner is leaving, and the call must not be made.
    pub fn begin(&self, effect: Effect) -> bool {
        let mut table = self.connections.table.lock();
        if effect == Effect::Writes {
            // A farewell now would only make the guest ask again.
            self.connections.changed.wait_while(&mut table, |it| it.phase == Phase::EndingWrites);
        }
        table.takes_calls().then(|| table.note(self.number, Activity::Running(effect))).is_some()
    }

    /// It comes before the reply is sent, since the guest's next call may follow that at once. False if
    /// the owner is leaving, and a farewell must follow the reply.
    pub fn rest(&self) -> bool {
        let mut table = self.connections.table.lock();
        table.note(self.number, Activity::Idle);
        if table.phase != Phase::Serving {
            self.connections.changed.notify_all();
        }
        table.takes_calls()
    }

    /// As [`Entry::rest`], when a guest's connection for calls is welcomed.
    pub fn rest_for_guest(&self) -> bool {
        self.connections.table.lock().replaceable.insert(self.number);
        self.rest()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let mut table = self.connections.table.lock();
        table.open.remove(&self.number);
        table.replaceable.remove(&self.number);
        self.connections.changed.notify_all();
    }
}
