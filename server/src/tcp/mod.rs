//! The TCP server, with one thread for each connection.
//!
//! | Job | Where |
//! | --- | --- |
//! | where to listen, and which set-ups are too open | `setup`, `socket` |
//! | one connection's commands, and who answers each | `connection` |
//! | the commands that are about the server | `admin` |
//! | who is let in: clients, and other members of the set | `login`, `members` |
//! | how many are let in, and who gives way | `capacity`, `connection_table` |
//! | what is counted and logged | `traffic`, `refusals` |

mod account;
mod admin;
mod capacity;
mod connection;
mod connection_table;
mod login;
mod members;
mod refusals;
mod setup;
pub(crate) mod socket;
mod traffic;
mod user_commands;

pub use capacity::raise_file_limit;
pub(crate) use members::introduce_member;
pub use setup::{Deployment, Limits, Setup};

use crate::logging::RateLimit;
use crate::replica::{Member, ReplicaSet};
use crate::{Error, Result};
use capacity::Capacity;
use connection_table::ConnectionTable;
use ebbdb::{ClientId, Store};
use refusals::Refusals;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};
use traffic::Traffic;

/// How long stopping waits for the commands that are running.
const DRAIN_TIME: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
const ACCEPT_FAILURES: RateLimit = RateLimit::new(5, Duration::from_secs(60));
/// What the log says of a connection that was closed to make room. A driver's monitoring connection
/// never logs in, so it may be the one, and its driver then sees the server come and go.
const EVICTED: &str = "it had not logged in, and was disconnected to make room at the limit of \
                       connections: close some, or raise --max-connections and `ulimit -n`";

/// A server that is listening. Dropping it stops it, and leaves the store open.
pub struct Server {
    shared: Arc<Shared>,
    acceptor: Option<thread::JoinHandle<()>>,
}

/// What all of a server's threads use.
struct Shared {
    store: Store,
    set: Option<Arc<ReplicaSet>>,
    address: SocketAddr,
    setup: Setup,
    started: Instant,
    traffic: Traffic,
    stopping: AtomicBool,
    connections: ConnectionTable,
    refusals: Refusals,
}

/// Whoever is at the other end of one connection. Dropping it removes the connection from the
/// [`ConnectionTable`], however its thread ends.
struct Client {
    shared: Arc<Shared>,
    id: ClientId,
    address: SocketAddr,
}

/// The fields are dropped in this order, so the socket is closed by the time that the table has
/// room for another.
struct Connection {
    socket: Arc<TcpStream>,
    client: Client,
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

    fn listen(store: Store, set: Option<Arc<ReplicaSet>>, setup: Setup) -> Result<Self> {
        let deployment =
            if set.is_some() { Deployment::ReplicaSet } else { Deployment::Standalone };
        setup.check(deployment)?;
        setup.warn_if_insecure();
        let address = setup.address;
        let cannot_listen = |cause| {
            Error::new(format!(
                "cannot listen on {address}: {cause}. Choose another --port or --bind"
            ))
        };
        let listener = socket::listen(address).map_err(cannot_listen)?;
        let capacity = Capacity::of_process(setup.limits.connections, deployment)?;
        let shared = Arc::new(Shared {
            store,
            set,
            address: listener.local_addr().map_err(cannot_listen)?,
            connections: ConnectionTable::new(capacity, &setup),
            setup,
            started: Instant::now(),
            traffic: Traffic::default(),
            stopping: false.into(),
            refusals: Refusals::new(),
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
        if socket::wake_listener(self.address(), DRAIN_TIME).is_ok() {
            self.acceptor.take().map(thread::JoinHandle::join);
        }
        self.shared.connections.close_all(DRAIN_TIME);
    }
}

impl Shared {
    fn accept(self: &Arc<Self>, listener: &TcpListener) {
        let mut failures = ACCEPT_FAILURES;
        while !self.stopping.load(SeqCst) {
            match listener
                .accept()
                .and_then(|(socket, address)| self.start_connection(socket, address))
            {
                Ok(()) => {}
                Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(cause) => {
                    if failures.admits("failures to take a connection", Instant::now()) {
                        tracing::error!(%cause, "cannot take a connection");
                    }
                    // The system has run out of descriptors, threads or memory. New connections
                    // wait in the listener's queue until others have closed.
                    thread::sleep(ACCEPT_RETRY);
                }
            }
        }
    }

    /// Adds a connection to the table and gives it a thread, unless the server is stopping.
    fn start_connection(
        self: &Arc<Self>,
        socket: TcpStream,
        address: SocketAddr,
    ) -> io::Result<()> {
        let socket = Arc::new(socket);
        while !self.stopping.load(SeqCst) {
            if let Some((id, evicted)) = self.connections.add(&socket, address) {
                if let Some(evicted) = evicted {
                    self.refusals.of_connection(evicted, ebbdb::Code::OPERATION_FAILED, EVICTED);
                }
                let client = Client { shared: Arc::clone(self), id, address };
                let connection = Connection { socket, client };
                return thread::Builder::new().spawn(move || connection.serve()).map(drop);
            }
        }
        Ok(())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.shared.connections.remove(self.id);
    }
}
