//! A store that this process has locked: its engine, and its socket or its lease.

use super::host::{Host, Wanted};
use super::plan::Plan;
use crate::open_store::OpenStore;
use crate::storage::Config;
use crate::{Error, Result};
use ebbdb_wal::{Vfs, WAIT_FOR_READERS};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Instant;

pub(super) struct Ownership {
    pub store: Arc<OpenStore>,
    host: Option<Host>,
    /// For a reader that gives the files up when a writer comes.
    pub lease: Option<Lease>,
}

/// A reader's knowledge that no writer has come. A writer waits before it changes anything, so that
/// knowledge lasts for a while.
pub(super) struct Lease {
    vfs: Arc<dyn Vfs>,
    /// `None` once a writer has come.
    renewed: Mutex<Option<Instant>>,
}

impl Lease {
    pub fn renew(&self) -> bool {
        let now = Instant::now();
        let mut renewed = self.renewed.lock();
        *renewed = renewed.filter(|_| !self.vfs.has_writer_come()).map(|_| now);
        renewed.is_some()
    }

    /// Whether all that has been read so far was read undisturbed.
    pub fn holds(&self) -> bool {
        let renewed = *self.renewed.lock();
        renewed.is_some_and(|at| at.elapsed() < WAIT_FOR_READERS / 4) || self.renew()
    }
}

impl Ownership {
    pub fn open(plan: &Plan, config: Config, wanted: Option<Wanted>) -> Result<Self> {
        let (vfs, renewed) = (Arc::clone(&config.vfs), Some(Instant::now()).into());
        let store = OpenStore::open(config);
        if vfs.has_writer_come() {
            return Err(Error::InUse { dir: vfs.path(""), process: None });
        }
        let lease = plan.yields().then(|| Lease { vfs: Arc::clone(&vfs), renewed });
        let mut owned = Self { store: Arc::new(store?), host: None, lease };
        if plan.has_threads {
            owned.store.start_threads()?;
        }
        if plan.listens() {
            match Host::start(plan, &owned.store, wanted) {
                Ok(host) => owned.host = Some(host),
                Err(cause) => {
                    vfs.refuse_guests();
                    tracing::warn!(
                        dir = %plan.dir.display(),
                        %cause,
                        "the store has no socket, so no other process can open it while this one has it"
                    );
                }
            }
        }
        Ok(owned)
    }

    /// See [`Connections::expect_arrivals`](super::connections::Connections::expect_arrivals).
    pub fn expect_arrivals(&self) {
        self.host.iter().for_each(|host| host.connections().expect_arrivals());
    }

    /// The socket stays until the lock goes, so that those who wait know that the owner still runs.
    pub fn close(&self) -> Result<()> {
        self.host.iter().for_each(|host| host.connections().drain());
        self.store.end(|engine| engine.close(|| self.host.iter().for_each(Host::stop)))
    }

    /// As the death of the process would: nothing more is written, and no guest is told.
    #[cfg(feature = "simulation")]
    pub fn abandon(&self) {
        self.host.iter().for_each(Host::stop);
        _ = self.store.end(|engine| {
            engine.release();
            Ok(())
        });
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        log_failure(self.close());
    }
}

/// For a close that has no caller to tell.
pub(super) fn log_failure(closed: Result<()>) {
    match closed {
        // A failure in the background was logged when it happened.
        Ok(()) | Err(Error::Background(_)) => {}
        Err(error) => tracing::error!(error = error.for_log(), "closing the store failed"),
    }
}
