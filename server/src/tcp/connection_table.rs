//! The open connections, and which of them gives way when there are too many.
//!
//! A connection counts from when it is accepted until its socket is closed, so the process never
//! has more than its [`Capacity`], however fast they come.

use super::Setup;
use super::capacity::Capacity;
use ebbdb::ClientId;
use parking_lot::{Condvar, Mutex};
use std::collections::{BTreeSet, HashMap};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a connection past the limit has for its first message, even if others press behind it.
const GRACE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// It must log in, and has not.
    Anonymous,
    Client,
    Member,
    /// It came when there was no room. It is kept until its first message, to admit it if it is a
    /// member and otherwise to tell it why it is refused.
    OverLimit,
    /// Its socket has been shut down to make room, and its thread has yet to end.
    Closing,
}

pub(super) struct ConnectionTable {
    pub capacity: Capacity,
    /// The state that a connection begins in, if there is room for it.
    initial_state: State,
    entries: Mutex<Entries>,
    freed: Condvar,
}

#[derive(Default)]
struct Entries {
    open: HashMap<i64, Entry>,
    /// The numbers of the connections in each [`State`]. Numbers rise, so the oldest comes first.
    numbers: [BTreeSet<i64>; 5],
    accepted: i64,
    rejected: i64,
}

struct Entry {
    socket: Arc<TcpStream>,
    address: SocketAddr,
    state: State,
    since: Instant,
}

/// What `serverStatus` shows.
pub(super) struct Counts {
    pub clients: usize,
    pub accepted: i64,
    pub rejected: i64,
}

impl ConnectionTable {
    pub fn new(capacity: Capacity, setup: &Setup) -> Self {
        let initial_state = if setup.users.is_some() { State::Anonymous } else { State::Client };
        Self { capacity, initial_state, entries: Mutex::default(), freed: Condvar::new() }
    }

    /// Adds a new connection, and gives its id and the address of the client that was disconnected
    /// to make room, if one was. `None` if there is no room even among those over the limit: try
    /// again.
    pub fn add(
        &self,
        socket: &Arc<TcpStream>,
        address: SocketAddr,
    ) -> Option<(ClientId, Option<SocketAddr>)> {
        let mut entries = self.entries.lock();
        let is_full = entries.clients() >= self.capacity.clients;
        let extra = entries.count(State::OverLimit) + entries.count(State::Closing);
        if is_full && extra >= self.capacity.over_limit {
            let oldest = entries.oldest(State::OverLimit);
            if oldest.is_some_and(|number| entries.open[&number].since.elapsed() >= GRACE) {
                // Only reading is shut down, so its thread can still send the refusal.
                entries.close_oldest(State::OverLimit, Shutdown::Read);
            }
            self.freed.wait_for(&mut entries, GRACE / 10);
            return None;
        }
        // Those who cannot log in must not be able to keep out those who can.
        let evicted =
            is_full.then(|| entries.close_oldest(State::Anonymous, Shutdown::Both)).flatten();
        let has_room = !is_full || evicted.is_some();
        let state = if has_room { self.initial_state } else { State::OverLimit };
        entries.accepted += 1;
        entries.rejected += i64::from(evicted.is_some());
        let number = entries.accepted;
        let entry = Entry { socket: Arc::clone(socket), address, state, since: Instant::now() };
        entries.open.insert(number, entry);
        entries.numbers[state as usize].insert(number);
        Some((ClientId(number), evicted))
    }

    /// Whether the connection counts as a client. One that came over the limit becomes a client now
    /// if another has left since.
    pub fn claim_client_slot(&self, ClientId(number): ClientId) -> bool {
        let mut entries = self.entries.lock();
        if entries.clients() < self.capacity.clients {
            entries.change(number, &[State::OverLimit], self.initial_state);
        }
        matches!(entries.open[&number].state, State::Anonymous | State::Client)
    }

    pub fn note_login(&self, ClientId(number): ClientId) {
        self.entries.lock().change(number, &[State::Anonymous], State::Client);
    }

    /// Records that the connection is from a member, so that it no longer counts as a client.
    pub fn note_member(&self, ClientId(number): ClientId) {
        let mut entries = self.entries.lock();
        if entries.count(State::Member) >= self.capacity.members {
            // The members of a set never open so many, so the oldest is left over from one that has
            // vanished.
            entries.close_oldest(State::Member, Shutdown::Both);
        }
        let staying = [State::Anonymous, State::Client, State::OverLimit];
        entries.change(number, &staying, State::Member);
    }

    pub fn note_refusal(&self) {
        self.entries.lock().rejected += 1;
    }

    /// Forgets the connection. That closes its socket, of which the caller must have dropped its
    /// own handle.
    pub fn remove(&self, ClientId(number): ClientId) {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.open.remove(&number) {
            entries.numbers[entry.state as usize].remove(&number);
        }
        self.freed.notify_all();
    }

    /// Ends all connections. Commands that are running have `timeout` to send their replies.
    pub fn close_all(&self, timeout: Duration) {
        let mut entries = self.entries.lock();
        entries.open.values().for_each(|entry| drop(entry.socket.shutdown(Shutdown::Read)));
        self.freed.wait_while_for(&mut entries, |entries| !entries.open.is_empty(), timeout);
        entries.open.values().for_each(|entry| drop(entry.socket.shutdown(Shutdown::Both)));
    }

    pub fn counts(&self) -> Counts {
        let entries = self.entries.lock();
        Counts {
            clients: entries.clients(),
            accepted: entries.accepted,
            rejected: entries.rejected,
        }
    }
}

impl Entries {
    fn count(&self, state: State) -> usize {
        self.numbers[state as usize].len()
    }

    fn clients(&self) -> usize {
        self.count(State::Anonymous) + self.count(State::Client)
    }

    fn oldest(&self, state: State) -> Option<i64> {
        self.numbers[state as usize].first().copied()
    }

    /// Moves a connection to the state `to`, if its present state is among `from`.
    fn change(&mut self, number: i64, from: &[State], to: State) {
        let Some(entry) = self.open.get_mut(&number) else { return };
        if from.contains(&entry.state) {
            self.numbers[std::mem::replace(&mut entry.state, to) as usize].remove(&number);
            self.numbers[to as usize].insert(number);
        }
    }

    /// Shuts down the oldest connection in `state`, if there is one, and gives its address.
    fn close_oldest(&mut self, state: State, how: Shutdown) -> Option<SocketAddr> {
        let number = self.oldest(state)?;
        // It fails only if the other end has gone already.
        let _ = self.open[&number].socket.shutdown(how);
        self.change(number, &[state], State::Closing);
        Some(self.open[&number].address)
    }
}
