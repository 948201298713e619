//! The state that all handles and threads of one store share, and whether it is fit for use.

use super::catalog::{BuildState, Compile, IndexDef};
use super::files::{Directory, Reserve};
use super::ids::IndexId;
use super::maintenance::Maintenance;
use super::timeline::Timeline;
use super::tuning::Tuning;
use super::write::Writer;
use crate::replica::Consensus;
use crate::{Clock, Durability, Error, Result};
use bson::Document;
use ebbdb_wal::{Log, Vfs};
use parking_lot::Mutex;
use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// How a store is opened.
#[derive(Clone)]
pub struct Config {
    pub vfs: Arc<dyn Vfs>,
    pub clock: Arc<dyn Clock>,
    pub durability: Durability,
    pub erase_within: Duration,
    pub read_only: bool,
    pub create: bool,
    pub compile: Compile,
    pub tuning: Tuning,
    /// `None` unless the store is a member of a replica set.
    pub consensus: Option<Arc<dyn Consensus>>,
}

pub struct Engine {
    pub(super) config: Config,
    pub(super) dir: Directory,
    /// `None` when read-only.
    pub(super) log: Option<Log>,
    pub(super) timeline: Timeline,
    /// In a replica set, held from planning a commit until it is applied. Taken before `writer`.
    pub(super) planning: Mutex<()>,
    pub(super) writer: Mutex<Writer>,
    pub(super) reserve: Reserve,
    pub(super) maintenance: Maintenance,
    pub(super) health: Health,
    pub(super) lock: Mutex<Option<Box<dyn Any + Send + Sync>>>,
}

#[derive(Default)]
pub struct Health {
    /// Whether either of the others has anything to say. It is all that most calls look at.
    alert: AtomicBool,
    closed: AtomicBool,
    /// A background failure that no caller has been told of.
    failure: Mutex<Option<Error>>,
}

impl Engine {
    pub fn clock(&self) -> &Arc<dyn Clock> {
        self.timeline.clock()
    }

    /// The store's directory.
    pub fn path(&self) -> PathBuf {
        self.dir.vfs.path("")
    }

    /// An index with this specification, which belongs to no collection.
    pub fn draft_index(&self, spec: Document) -> Result<IndexDef> {
        IndexDef::new(IndexId(u32::MAX), spec, BuildState::Ready, self.config.compile)
    }

    pub fn is_read_only(&self) -> bool {
        self.config.read_only
    }

    /// Fails if the store is closed, or once for each failure in the background.
    #[inline]
    pub(super) fn check_in(&self) -> Result<()> {
        if !self.health.alert.load(SeqCst) {
            return Ok(());
        }
        self.check_open()?;
        self.take_failure()
    }

    pub fn check_open(&self) -> Result<()> {
        if self.health.closed.load(SeqCst) { Err(Error::Closed) } else { Ok(()) }
    }

    pub(super) fn log(&self) -> Result<&Log> {
        self.log.as_ref().ok_or(Error::ReadOnly)
    }

    /// Fails unless files may be changed.
    pub fn check_log(&self) -> Result<()> {
        self.log()?.check().map_err(|error| self.dir.explain(error))
    }

    /// Makes every commit so far durable.
    pub fn sync(&self) -> Result<()> {
        let log = self.log()?;
        log.sync(log.end()).map_err(|error| self.dir.explain(error))
    }

    /// Stops all writing if `outcome` is a failed sync, after which nobody knows what the disk holds.
    pub(super) fn halt_on_failed_sync<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            if let Error::Io { action: "sync", .. } = error {
                self.halt(error.to_string());
            }
        })
    }

    pub(super) fn halt(&self, cause: String) {
        self.log.iter().for_each(|log| log.halt(cause.clone()));
    }

    /// Keeps a failure of background work for the next caller.
    pub(super) fn report(&self, error: Error) {
        tracing::error!(error = error.for_log(), "background work failed");
        let mut failure = self.health.failure.lock();
        failure.get_or_insert(error);
        self.health.alert.store(true, SeqCst);
    }

    pub(super) fn take_failure(&self) -> Result<()> {
        let mut failure = self.health.failure.lock();
        self.health.alert.store(self.health.closed.load(SeqCst), SeqCst);
        match failure.take() {
            None => Ok(()),
            Some(halted @ Error::Halted { .. }) => Err(halted),
            Some(error) => Err(Error::Background(Box::new(error))),
        }
    }

    /// Turns callers away from now on. False if that had been done already.
    pub fn refuse_callers(&self) -> bool {
        let _failure = self.health.failure.lock();
        self.health.alert.store(true, SeqCst);
        !self.health.closed.swap(true, SeqCst)
    }
}
