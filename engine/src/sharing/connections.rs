//! The owner's connections, and what each is doing. That decides how a close ends it.

use super::socket::{self, Stream};
use crate::calls::Effect;
use parking_lot::{Condvar, Mutex};
use std::collections::HashMap;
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
    taken: u64,
    phase: Phase,
    last_arrival: Option<Instant>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Serving,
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

impl Connections {
    pub fn new() -> Self {
        Self { table: Mutex::default(), changed: Condvar::new(), limit: socket::max_connections() }
    }

    /// `None` if there is no room.
    pub fn add(self: &Arc<Self>, stream: &Stream) -> Option<Entry> {
        let mut table = self.table.lock();
        if table.phase == Phase::Stopped {
            stream.shut_down(Shutdown::Both);
        }
        (table.taken, table.last_arrival) = (table.taken + 1, Some(Instant::now()));
        let number = Some(table.taken).filter(|_| table.open.len() < self.limit)?;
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
        table.phase = Phase::Draining;
        for (stream, activity) in table.open.values() {
            match activity {
                Activity::Attending | Activity::Running(Effect::Writes) => {}
                // Its thread wakes, and says farewell.
                Activity::Idle => stream.shut_down(Shutdown::Read),
                // It may take long, and the guest can send it to the next owner.
                Activity::Running(_) => stream.shut_down(Shutdown::Both),
            }
        }
        let any = |wanted| move |table: &mut Table| table.open.values().any(|it| it.1 == wanted);
        self.changed.wait_while(&mut table, any(Activity::Running(Effect::Writes)));
        self.changed.wait_while_for(&mut table, any(Activity::Idle), WAIT_FOR_FAREWELLS);
    }

    pub fn stop(&self) {
        let mut table = self.table.lock();
        table.phase = Phase::Stopped;
        table.open.values().for_each(|(stream, _)| stream.shut_down(Shutdown::Both));
        self.changed.notify_all();
    }

    pub fn is_serving(&self) -> bool {
        self.table.lock().phase == Phase::Serving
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
        let is_serving = table.phase == Phase::Serving;
        if let Some((_, activity)) = table.open.get_mut(&self.number).filter(|_| is_serving) {
            *activity = Activity::Running(effect);
        }
        is_serving
    }

    /// It comes before the reply is sent, since the guest's next call may follow that at once. False if
    /// the owner is leaving, and a farewell must follow the reply.
    pub fn rest(&self) -> bool {
        let mut table = self.connections.table.lock();
        table.open.entry(self.number).and_modify(|(_, activity)| *activity = Activity::Idle);
        let is_serving = table.phase == Phase::Serving;
        if !is_serving {
            self.connections.changed.notify_all();
        }
        is_serving
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.connections.table.lock().open.remove(&self.number);
        self.connections.changed.notify_all();
    }
}
