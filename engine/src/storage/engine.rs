//! The state that all handles and threads of one store share.

use super::catalog::{BuildState, Compile, IndexDef};
use super::files::{Directory, Reserve};
use super::health::Health;
use super::ids::IndexId;
use super::maintenance::Maintenance;
use super::timeline::Timeline;
use super::tuning::Tuning;
use super::witness::{BootClock, Witness};
use super::write::Writer;
use crate::replica::Consensus;
use crate::{Clock, Durability, Error, Result};
use bson::Document;
use ebbdb_wal::{Log, Vfs};
use parking_lot::Mutex;
use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// How a store is opened.
#[derive(Clone)]
pub struct Config {
    pub vfs: Arc<dyn Vfs>,
    pub clock: Arc<dyn Clock>,
    /// The witness of `clock`. `None` if that is its own.
    pub boot_clock: Option<Arc<dyn BootClock>>,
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
    pub(super) witness: Arc<Witness>,
    /// In a replica set, held from planning a commit until it is applied. Taken before `writer`.
    pub(super) planning: Mutex<()>,
    pub(super) writer: Mutex<Writer>,
    pub(super) reserve: Reserve,
    pub(super) maintenance: Maintenance,
    pub(super) health: Health,
    pub(super) lock: Mutex<Option<Box<dyn Any + Send + Sync>>>,
}

impl Engine {
    pub fn clock(&self) -> &Arc<dyn Clock> {
        self.timeline.clock()
    }

    /// The store's directory.
    pub fn path(&self) -> PathBuf {
        self.dir.vfs.path("")
    }

    /// The collections as they are defined now. Unlike a read, this does not look at the clock.
    pub fn catalog(&self) -> Vec<Arc<super::CollectionDef>> {
        self.timeline.view().tables.values().map(|table| Arc::clone(&table.def)).collect()
    }

    /// An index with this specification, which belongs to no collection.
    pub fn draft_index(&self, spec: Document) -> Result<IndexDef> {
        IndexDef::new(IndexId(u32::MAX), spec, BuildState::Ready, self.config.compile)
    }

    pub fn is_read_only(&self) -> bool {
        self.config.read_only
    }

    /// Fails if the store is closed, or was opened by another process than this one.
    #[inline]
    pub fn check_open(&self) -> Result<()> {
        self.health.check_open()
    }

    /// Fails in a child that was forked after the store was opened.
    #[inline]
    pub fn check_process(&self) -> Result<()> {
        self.health.check_process()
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

    /// Turns callers away from now on. False if that had been done already.
    pub fn refuse_callers(&self) -> bool {
        self.health.refuse_callers()
    }
}
