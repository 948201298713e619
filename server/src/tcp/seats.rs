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
enum Standing {
    /// It must log in, and has not.
    Anonymous,
    Client,
    Member,
    /// It came when there was no room. It may be a member, and if not it must be told.
    Waiting,
    /// It has been made to give way, and its thread has yet to end.
    Leaving,
}

pub(super) struct Seats {
    pub capacity: Capacity,
    /// What a new client is.
    newcomer: Standing,
    table: Mutex<Table>,
    freed: Condvar,
}

#[derive(Default)]
struct Table {
    open: HashMap<i64, Entry>,
    /// For each standing. Numbers rise, so the oldest comes first.
    numbers: [BTreeSet<i64>; 5],
    accepted: i64,
    rejected: i64,
}

struct Entry {
    socket: Arc<TcpStream>,
    client: SocketAddr,
    standing: Standing,
    since: Instant,
}

/// What `serverStatus` shows.
pub(super) struct Counts {
    pub clients: usize,
    pub accepted: i64,
    pub rejected: i64,
}

impl Seats {
    pub fn new(capacity: Capacity, setup: &Setup) -> Self {
        let newcomer = if setup.users.is_some() { Standing::Anonymous } else { Standing::Client };
        Self { capacity, newcomer, table: Mutex::default(), freed: Condvar::new() }
    }

    /// Enters a new connection. `None` if it has no room yet, not even to wait: try again.
    /// With its number comes the client that was disconnected to make room, if one was.
    pub fn enter(
        &self,
        socket: &Arc<TcpStream>,
        client: SocketAddr,
    ) -> Option<(ClientId, Option<SocketAddr>)> {
        let mut table = self.table.lock();
        let is_full = table.clients() >= self.capacity.clients;
        let extra = table.count(Standing::Waiting) + table.count(Standing::Leaving);
        if is_full && extra >= self.capacity.waiting {
            let oldest = table.oldest(Standing::Waiting);
            if oldest.is_some_and(|number| table.open[&number].since.elapsed() >= GRACE) {
                // It can still be told why.
                table.dismiss_oldest(Standing::Waiting, Shutdown::Read);
            }
            self.freed.wait_for(&mut table, GRACE / 10);
            return None;
        }
        // Those who cannot log in must not be able to keep out those who can.
        let evicted =
            is_full.then(|| table.dismiss_oldest(Standing::Anonymous, Shutdown::Both)).flatten();
        let has_room = !is_full || evicted.is_some();
        let standing = if has_room { self.newcomer } else { Standing::Waiting };
        table.accepted += 1;
        table.rejected += i64::from(evicted.is_some());
        let number = table.accepted;
        let entry = Entry { socket: Arc::clone(socket), client, standing, since: Instant::now() };
        table.open.insert(number, entry);
        table.numbers[standing as usize].insert(number);
        Some((ClientId(number), evicted))
    }

    /// Whether it has a client's place. One that waits takes a place that has come free.
    pub fn has_place(&self, ClientId(number): ClientId) -> bool {
        let mut table = self.table.lock();
        if table.clients() < self.capacity.clients {
            table.change(number, &[Standing::Waiting], self.newcomer);
        }
        matches!(table.open[&number].standing, Standing::Anonymous | Standing::Client)
    }

    pub fn note_login(&self, ClientId(number): ClientId) {
        self.table.lock().change(number, &[Standing::Anonymous], Standing::Client);
    }

    /// From now on it takes no client's place.
    pub fn note_member(&self, ClientId(number): ClientId) {
        let mut table = self.table.lock();
        if table.count(Standing::Member) >= self.capacity.members {
            // No set has so many, so some are from members that have vanished.
            table.dismiss_oldest(Standing::Member, Shutdown::Both);
        }
        let staying = [Standing::Anonymous, Standing::Client, Standing::Waiting];
        table.change(number, &staying, Standing::Member);
    }

    pub fn note_refusal(&self) {
        self.table.lock().rejected += 1;
    }

    /// Closes its socket, which nobody else may hold any longer.
    pub fn leave(&self, ClientId(number): ClientId) {
        let mut table = self.table.lock();
        if let Some(entry) = table.open.remove(&number) {
            table.numbers[entry.standing as usize].remove(&number);
        }
        self.freed.notify_all();
    }

    /// Ends all connections. Commands that are running have `patience` to send their replies.
    pub fn close_all(&self, patience: Duration) {
        let mut table = self.table.lock();
        table.open.values().for_each(|entry| drop(entry.socket.shutdown(Shutdown::Read)));
        self.freed.wait_while_for(&mut table, |table| !table.open.is_empty(), patience);
        table.open.values().for_each(|entry| drop(entry.socket.shutdown(Shutdown::Both)));
    }

    pub fn counts(&self) -> Counts {
        let table = self.table.lock();
        Counts { clients: table.clients(), accepted: table.accepted, rejected: table.rejected }
    }
}

impl Table {
    fn count(&self, standing: Standing) -> usize {
        self.numbers[standing as usize].len()
    }

    fn clients(&self) -> usize {
        self.count(Standing::Anonymous) + self.count(Standing::Client)
    }

    fn oldest(&self, standing: Standing) -> Option<i64> {
        self.numbers[standing as usize].first().copied()
    }

    /// Does nothing unless its standing is among `from`.
    fn change(&mut self, number: i64, from: &[Standing], to: Standing) {
        let Some(entry) = self.open.get_mut(&number) else { return };
        if from.contains(&entry.standing) {
            self.numbers[std::mem::replace(&mut entry.standing, to) as usize].remove(&number);
            self.numbers[to as usize].insert(number);
        }
    }

    /// Gives its client, if there was one.
    fn dismiss_oldest(&mut self, standing: Standing, how: Shutdown) -> Option<SocketAddr> {
        let number = self.oldest(standing)?;
        // It fails only if the other end has gone already.
        let _ = self.open[&number].socket.shutdown(how);
        self.change(number, &[standing], Standing::Leaving);
        Some(self.open[&number].client)
    }
}
