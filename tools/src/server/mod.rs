//! A server for MongoDB's wire protocol, with one thread for each connection.
//!
//! `wire` frames messages, `connection` answers them one after another, `admin` has the commands
//! that are about the server, and all others go to the store or its replica set. `login` and
//! `members` decide who is let in, and `traffic` counts.

mod admin;
mod connection;
mod login;
mod members;
mod reply;
mod setup;
mod traffic;
mod wire;

pub(crate) use connection::await_message;
pub(crate) use members::introduce_member;
pub use setup::{Limits, Setup};

use crate::replica::{Member, Set};
use crate::{Error, Result};
use ebbdb::{ClientId, Store};
use parking_lot::{Condvar, Mutex};
use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};
use traffic::Traffic;

/// How long stopping waits for the commands that are running.
const DRAIN_TIME: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// A server that is listening. Dropping it stops it, and leaves the store open.
pub struct Server {
    shared: Arc<Shared>,
    acceptor: Option<thread::JoinHandle<()>>,
}

struct Shared {
    store: Store,
    set: Option<Arc<Set>>,
    address: SocketAddr,
    setup: Setup,
    started: Instant,
    traffic: Traffic,
    stopping: AtomicBool,
    connections: Mutex<Connections>,
    connection_ended: Condvar,
}

#[derive(Default)]
struct Connections {
    open: HashMap<ClientId, Arc<TcpStream>>,
    /// The numbers of those that must log in and have not.
    anonymous: BTreeSet<i64>,
    accepted: i64,
    rejected: i64,
}

/// A connection's place among the open ones, which it gives up however its thread ends.
struct Seat {
    shared: Arc<Shared>,
    id: ClientId,
}

impl Server {
    /// Serves `store` on this loopback port, or on a free one if `port` is 0.
    pub fn start(store: Store, port: u16, limits: Limits) -> Result<Self> {
        Self::start_with(store, Setup { limits, ..Setup::loopback(port) })
    }

    /// Serves `store` as `setup` says.
    pub fn start_with(store: Store, setup: Setup) -> Result<Self> {
        Self::listen(store, None, setup)
    }

    /// Serves a member of a replica set, to drivers and to the other members.
    pub fn start_member(member: &Member, setup: Setup) -> Result<Self> {
        Self::listen(member.store().clone(), Some(Arc::clone(&member.set)), setup)
    }

    fn listen(store: Store, set: Option<Arc<Set>>, setup: Setup) -> Result<Self> {
        setup.check(set.is_some())?;
        let address = setup.address;
        let cannot_listen = |cause| {
            Error::invalid(format!(
                "cannot listen on {address}: {cause}. Choose another --port or --bind"
            ))
        };
        let listener = TcpListener::bind(address).map_err(cannot_listen)?;
        let shared = Arc::new(Shared {
            store,
            set,
            address: listener.local_addr().map_err(cannot_listen)?,
            setup,
            started: Instant::now(),
            traffic: Traffic::default(),
            stopping: false.into(),
            connections: Mutex::default(),
            connection_ended: Condvar::new(),
        });
        let accepting = Arc::clone(&shared);
        let acceptor = thread::Builder::new().spawn(move || accepting.accept(&listener));
        Ok(Self { shared, acceptor: Some(acceptor.map_err(cannot_listen)?) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.shared.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        // Only a connection wakes a thread that is accepting.
        let mut address = self.address();
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        if TcpStream::connect_timeout(&address, DRAIN_TIME).is_ok() {
            self.acceptor.take().map(thread::JoinHandle::join);
        }
        let mut connections = self.shared.connections.lock();
        // Commands that are running may still send their replies.
        connections.open.values().for_each(|stream| drop(stream.shutdown(Shutdown::Read)));
        let ended = &self.shared.connection_ended;
        ended.wait_while_for(&mut connections, |all| !all.open.is_empty(), DRAIN_TIME);
        connections.open.values().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}

impl Shared {
    fn accept(self: &Arc<Self>, listener: &TcpListener) {
        for stream in listener.incoming().take_while(|_| !self.stopping.load(SeqCst)) {
            let Ok(stream) = stream.map(Arc::new) else {
                // Out of descriptors, most likely. Those who wait are let in as others leave.
                thread::sleep(ACCEPT_RETRY);
                continue;
            };
            match self.seat(&stream) {
                // If no thread can be had, dropping the seat and the stream turns the client away.
                Some(seat) => {
                    drop(thread::Builder::new().spawn(move || connection::serve(&seat, &stream)))
                }
                None => connection::turn_away(&stream, self.setup.limits),
            }
        }
    }

    fn seat(self: &Arc<Self>, stream: &Arc<TcpStream>) -> Option<Seat> {
        let mut connections = self.connections.lock();
        if connections.open.len() >= self.setup.limits.connections {
            connections.rejected += 1;
            // Those who cannot log in must not be able to keep out those who can.
            let oldest = ClientId(connections.anonymous.pop_first()?);
            connections.open.remove(&oldest).map(|stream| stream.shutdown(Shutdown::Both));
        }
        connections.accepted += 1;
        let id = ClientId(connections.accepted);
        connections.anonymous.extend(self.setup.users.as_ref().map(|_| id.0));
        connections.open.insert(id, Arc::clone(stream));
        Some(Seat { shared: Arc::clone(self), id })
    }
}

impl Seat {
    fn note_known(&self) {
        self.shared.connections.lock().anonymous.remove(&self.id.0);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.note_known();
        self.shared.connections.lock().open.remove(&self.id);
        self.shared.connection_ended.notify_all();
    }
}
