//! The owner's socket: a thread that accepts, and one for each connection.

use super::connections::Connections;
use super::greeting::{self, Answer};
use super::plan::Plan;
use super::reception::Reception;
use super::socket::{Listener, Stream};
use crate::open_store::OpenStore;
use parking_lot::Mutex;
use std::io;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

/// Cleaners of temporary directories remove old sockets.
const CHECK_SOCKET_EVERY: Duration = Duration::from_secs(1);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// Is called when a program asks for the store that a tool owns.
pub(super) type Wanted = Box<dyn FnOnce() + Send>;

pub(super) struct Host {
    reception: Arc<Reception>,
    acceptor: Acceptor,
}

#[derive(Clone)]
struct Acceptor {
    /// Weak, so that the store is freed by whoever closes it, and not later by the accepting thread.
    reception: Weak<Reception>,
    connections: Arc<Connections>,
    /// `None` once it has stopped.
    listener: Arc<Mutex<Option<Arc<Listener>>>>,
}

impl Host {
    pub fn start(plan: &Plan, store: &Arc<OpenStore>, wanted: Option<Wanted>) -> io::Result<Self> {
        let reception = Arc::new(Reception::new(plan, store, wanted)?);
        let listener = Arc::new(Mutex::new(Some(Arc::new(Listener::bind(&plan.dir)?))));
        let connections = Arc::clone(&reception.connections);
        let accepting = Acceptor { reception: Arc::downgrade(&reception), connections, listener };
        let host = Self { reception, acceptor: accepting.clone() };
        let thread = thread::Builder::new().name("ebbdb-host".into());
        thread.spawn(move || accepting.accept()).inspect_err(|_| host.stop())?;
        Ok(host)
    }

    pub fn connections(&self) -> &Arc<Connections> {
        &self.reception.connections
    }

    /// Removes the socket and ends every connection. The directory's lock must still be held.
    pub fn stop(&self) {
        self.acceptor.listener.lock().take().inspect(|listener| listener.close());
        self.connections().stop();
    }
}

impl Acceptor {
    fn accept(&self) {
        while let Some(listener) = self.current_listener() {
            match listener.accept(CHECK_SOCKET_EVERY) {
                Ok(Some(stream)) => self.welcome(stream),
                Ok(None) => self.restore_socket(),
                // The process is out of descriptors, or has stopped listening. Those who have come wait.
                Err(_) => self.connections.await_stop(ACCEPT_RETRY),
            }
        }
    }

    fn current_listener(&self) -> Option<Arc<Listener>> {
        self.listener.lock().clone()
    }

    fn welcome(&self, stream: Stream) {
        let Some(reception) = self.reception.upgrade() else { return };
        let mut refused = stream.clone();
        let started = self.connections.add(&stream).and_then(|entry| {
            let thread = thread::Builder::new().name("ebbdb-guest".into());
            // An error is a connection that has ended, so there is nobody to tell.
            thread.spawn(move || drop(reception.serve(stream, &entry))).ok()
        });
        if started.is_none() {
            _ = greeting::send(&mut refused, &greeting::reply(&Ok(Answer::Full)));
        }
    }

    fn restore_socket(&self) {
        // The listener's lock is held throughout, so the store cannot close meanwhile.
        if let Some(listener) = self.listener.lock().as_mut().filter(|it| !it.is_in_place())
            && let Some(reception) = self.reception.upgrade()
            && let vfs = &reception.store.engine().config.vfs
            && vfs.lock_is_in_place().unwrap_or(false)
            && let Ok(new) = Listener::bind(&vfs.path(""))
        {
            *listener = Arc::new(new);
        }
    }
}
