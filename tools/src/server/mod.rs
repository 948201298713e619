//! A server for MongoDB's wire protocol, with one thread for each connection.
//!
//! `wire` frames messages, `connection` answers them one after another, `admin` has the commands
//! that are about the server, and all others go to the store. `traffic` counts them.

mod admin;
mod connection;
mod reply;
mod traffic;
mod wire;

use crate::{Error, Result};
use ebbdb::{ClientId, Store};
use parking_lot::{Condvar, Mutex};
use std::collections::HashMap;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};
use traffic::Traffic;

/// How long stopping waits for the commands that are running.
const DRAIN_TIME: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// What one client can take from the others.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many connections may be open. Further ones are told so and closed.
    pub connections: usize,
    /// How long a client may pause in the middle of sending a message or of taking a reply.
    pub stall: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { connections: 1000, stall: Duration::from_secs(30) }
    }
}

/// A server that is listening. Dropping it stops it, and leaves the store open.
pub struct Server {
    shared: Arc<Shared>,
    acceptor: Option<thread::JoinHandle<()>>,
}

struct Shared {
    store: Store,
    address: SocketAddr,
    limits: Limits,
    started: Instant,
    traffic: Traffic,
    stopping: AtomicBool,
    connections: Mutex<Connections>,
    connection_ended: Condvar,
}

#[derive(Default)]
struct Connections {
    open: HashMap<ClientId, Arc<TcpStream>>,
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
        let cannot_listen = |cause| {
            Error::invalid(format!(
                "cannot listen on port {port}: {cause}. Choose another with --port"
            ))
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(cannot_listen)?;
        let shared = Arc::new(Shared {
            store,
            address: listener.local_addr().map_err(cannot_listen)?,
            limits,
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
        if TcpStream::connect_timeout(&self.address(), DRAIN_TIME).is_ok() {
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
                None => connection::turn_away(&stream, self.limits),
            }
        }
    }

    fn seat(self: &Arc<Self>, stream: &Arc<TcpStream>) -> Option<Seat> {
        let mut connections = self.connections.lock();
        if connections.open.len() >= self.limits.connections {
            connections.rejected += 1;
            return None;
        }
        connections.accepted += 1;
        let id = ClientId(connections.accepted);
        connections.open.insert(id, Arc::clone(stream));
        Some(Seat { shared: Arc::clone(self), id })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.shared.connections.lock().open.remove(&self.id);
        self.shared.connection_ended.notify_all();
    }
}
