//! A port on loopback that leads to a store's socket, for libraries that cannot name a Unix socket.
//! Celery's result backend is one. Only this user and root are let through, as on the socket by default.
//!
//! Forked children inherit the port. Of those who have it, the one with the lock on `turn` accepts. So a
//! short-lived child takes nobody's connection with it, and a daemon goes on after its parent.

mod peer;

use ebbdb_wal::Uninherited;
use pyo3::prelude::*;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::retry_on_intr;
use socket2::{Domain, SockAddr, Socket, Type};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

/// After a failure such as too many open files.
const PAUSE: Duration = Duration::from_millis(50);

#[pyclass(frozen, module = "ebbdb._native")]
pub struct Relay(Arc<Port>);

struct Port {
    listener: TcpListener,
    /// Its lock belongs to one process, and passes to another when that ends.
    turn: File,
    store: SockAddr,
}

#[pymethods]
impl Relay {
    #[new]
    fn new(socket: PathBuf) -> PyResult<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let port = Port { listener, turn: tempfile::tempfile()?, store: SockAddr::unix(socket)? };
        // At once, so that no child comes first.
        fcntl_lock(&port.turn, FlockOperation::LockExclusive).map_err(io::Error::from)?;
        Ok(Self(Arc::new(port)))
    }

    fn port(&self) -> PyResult<u16> {
        Ok(self.0.listener.local_addr()?.port())
    }

    /// Has a thread of this process accept connections, once it is its turn.
    fn serve(&self) -> PyResult<()> {
        let port = Arc::clone(&self.0);
        Ok(spawn(move || port.serve())?)
    }

    /// Ends the port, for every process.
    fn close(&self) -> PyResult<()> {
        Ok(socket2::SockRef::from(&self.0.listener).shutdown(Shutdown::Both)?)
    }
}

impl Port {
    fn serve(&self) {
        if retry_on_intr(|| fcntl_lock(&self.turn, FlockOperation::LockExclusive)).is_err() {
            return;
        }
        loop {
            _ = poll(&mut [PollFd::new(&self.listener, PollFlags::IN)], None);
            match Uninherited::open(|| self.listener.accept().map(|(client, _)| client)) {
                // A connection that cannot be passed on is closed, and its driver tries again.
                Ok(client) => drop(self.pass_on(client)),
                Err(closed) if closed.kind() == ErrorKind::InvalidInput => return,
                Err(other) if other.kind() == ErrorKind::WouldBlock => {}
                Err(_) => thread::sleep(PAUSE),
            }
        }
    }

    fn pass_on(&self, client: Uninherited<TcpStream>) -> io::Result<()> {
        if !peer::is_this_user_or_root(client.peer_addr()?, client.local_addr()?) {
            return Err(ErrorKind::PermissionDenied.into());
        }
        client.set_nodelay(true)?;
        let store = Uninherited::open(|| Socket::new(Domain::UNIX, Type::STREAM, None))?;
        store.connect(&self.store)?;
        let ends = Arc::new((client, store));
        let other = Arc::clone(&ends);
        // When the store hangs up, both directions end. A client that has finished sending still gets its reply.
        spawn(move || {
            _ = io::copy(&mut &*ends.1, &mut &*ends.0);
            _ = ends.0.shutdown(Shutdown::Both);
        })?;
        let closing = Arc::clone(&other);
        spawn(move || {
            _ = io::copy(&mut &*other.0, &mut &*other.1);
            _ = other.1.shutdown(Shutdown::Write);
        })
        .inspect_err(|_| drop(closing.1.shutdown(Shutdown::Both)))
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("ebbdb-relay".into()).spawn(work).map(drop)
}
