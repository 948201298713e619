//! What a store is told when it is opened. Only `erase_within` changes afterwards.

use super::boot_clock::BootClock;
use super::catalog::Compile;
use super::tuning::Tuning;
use crate::{Clock, Result};
use ebbdb_wal::Vfs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// How a store is opened.
#[derive(Clone)]
pub struct Config {
    pub vfs: Arc<dyn Vfs>,
    pub clock: Arc<dyn Clock>,
    /// The witness of `clock`. `None` if that is its own.
    pub boot_clock: Option<Arc<dyn BootClock>>,
    pub durability: Durability,
    pub erase_within: Allowance,
    pub compression: bool,
    pub read_only: bool,
    pub create: bool,
    pub compile: Compile,
    pub tuning: Tuning,
    /// `None` unless the store is a member of a replica set.
    pub consensus: Option<Arc<dyn Consensus>>,
}

/// The `erase_within` that is in force. A guest may shorten it. Clones share it.
#[derive(Clone)]
pub struct Allowance(Arc<AtomicU64>);

impl Allowance {
    pub fn new(within: Duration) -> Self {
        let allowance = Self(Arc::default());
        allowance.set(within);
        allowance
    }

    pub fn get(&self) -> Duration {
        Duration::from_millis(self.0.load(Relaxed))
    }

    pub fn set(&self, within: Duration) {
        self.0.store(within.as_millis().try_into().unwrap_or(u64::MAX), Relaxed);
    }
}

impl Config {
    /// The time between two sweeps.
    pub fn tick(&self) -> Duration {
        (self.erase_within.get() / 8).min(Duration::from_secs(1))
    }

    /// How long an event is kept for change streams. They may resume within half of `erase_within`,
    /// and then need a moment to read. The rest is left for erasing the event.
    pub fn history_lifetime(&self) -> Duration {
        self.erase_within.get() / 2 + self.tick() / 2
    }

    /// A step back of the clock from this size on ends the histories. A smaller one delays their
    /// erasure by less than is to spare.
    pub fn tolerated_step(&self) -> Duration {
        self.erase_within.get() / 8
    }

    /// Whether this store decides what is written and what expires, as any does outside a replica set.
    pub fn leads(&self) -> bool {
        self.consensus.as_ref().is_none_or(|consensus| consensus.leads())
    }
}

/// What a write has survived by the time that it returns. Either way it is all or nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// It survives power loss. Concurrent writers share their syncs.
    #[default]
    Sync,
    /// It survives the death of the process, and is synced within 100 ms. Power loss takes away
    /// only the latest commits.
    Buffered,
}

/// The largest commit in a set. It is held in memory several times over, and all later ones wait behind it.
pub const MAX_AGREED_BYTES: usize = 256 << 20;

/// The members' way of agreeing on commits.
pub trait Consensus: Send + Sync + 'static {
    /// Whether this store decides what is written and what expires.
    fn leads(&self) -> bool;

    /// The same, after asking a majority. A member that has been deposed may not know it yet.
    fn confirm(&self) -> bool;

    /// `None` while this store lacks the set's data. The number changes whenever it is filled anew.
    fn filling(&self) -> Option<u64>;

    /// Tells the state that has been applied from every other.
    fn version(&self) -> StateVersion;

    /// Returns when `effects` have been applied to this store, which they must be only in the state
    /// `base`. It fails with [`NOT_WRITABLE_PRIMARY`](crate::Code::NOT_WRITABLE_PRIMARY) if they
    /// never will be, and [`PRIMARY_STEPPED_DOWN`](crate::Code::PRIMARY_STEPPED_DOWN) if they may.
    fn commit(&self, base: StateVersion, effects: Vec<u8>) -> Result<()>;
}

/// A state of the replicated data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct StateVersion(pub u64);
