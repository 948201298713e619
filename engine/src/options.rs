//! The choices that are made when a store is opened.

use crate::clock::SystemClock;
use crate::storage::{
    Allowance, BootClock, Config, Durability, Predicate, SystemBootClock, Tuning,
};
use crate::{Clock, Code, Error, ManualClock, Result, query};
use bson::{DateTime, RawDocument};
use ebbdb_index::Collation;
use ebbdb_wal::{Disk, Vfs};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// How [`Store::open_with`](crate::Store::open_with) opens a store. None of it is stored.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) durability: Durability,
    pub(crate) erase_within: Duration,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) boot_clock: Option<Arc<dyn BootClock>>,
    /// Whether other processes cannot know what its clock says.
    pub(crate) has_own_clock: bool,
    compression: bool,
    pub(crate) read_only: bool,
    pub(crate) create: bool,
    pub(crate) exclusive: bool,
    pub(crate) is_tool: bool,
    pub(crate) as_of: Option<DateTime>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            durability: Durability::default(),
            erase_within: Duration::from_secs(60),
            clock: Arc::new(SystemClock),
            boot_clock: Some(Arc::new(SystemBootClock::default())),
            compression: true,
            read_only: false,
            create: true,
            has_own_clock: false,
            exclusive: false,
            is_tool: false,
            as_of: None,
        }
    }
}

impl Options {
    /// How durable a write is when it returns. The default is [`Durability::Sync`]. A collection's
    /// [handle](crate::Collection::with_durability) may have another.
    #[must_use]
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// How long the bytes of a document may stay in the directory after it has expired or been deleted:
    /// 60 s by default, and at least 1 s. A shorter time costs more writing. Among the processes that
    /// share a store, the shortest applies.
    #[must_use]
    pub fn erase_within(self, erase_within: Duration) -> Self {
        Self { erase_within, ..self }
    }

    /// Whether the segments that are written from now on are compressed. By default they are, as far as
    /// that gains anything. Either kind is always read. The choice of the store's owner applies.
    #[must_use]
    pub fn compression(self, compression: bool) -> Self {
        Self { compression, ..self }
    }

    /// The clock that deadlines are compared with, instead of the system's. It is believed however
    /// far it jumps, and is never [in doubt](crate::stats::ClockDoubt). A store with such a clock is
    /// not shared with another [`Store`](crate::Store), though drivers can use its socket.
    #[must_use]
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Arc::new(clock), boot_clock: None, has_own_clock: true, ..self }
    }

    /// Opens the store without changing any file. Expired documents are hidden, and not erased.
    /// While a process has the store open for writing, reads go through that one.
    #[must_use]
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Whether a store is made where there is none. By default it is.
    #[must_use]
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Keeps the store from other processes, and from other `Store`s in this one. Opening fails with
    /// [`Error::InUse`] while one of those has it, and theirs fails meanwhile. There is no socket.
    #[must_use]
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// For `ebb`: the store is handed over to any program that opens it.
    #[doc(hidden)]
    #[must_use]
    pub fn for_tool(self) -> Self {
        Self { is_tool: true, ..self }
    }

    /// For `ebb`: read-only, in the state of its opening, and with the clock standing at `now`.
    #[doc(hidden)]
    #[must_use]
    pub fn as_of(self, now: DateTime) -> Self {
        let frozen = self.read_only(true).clock(ManualClock::new(now));
        Self { has_own_clock: false, as_of: Some(now), ..frozen }
    }

    /// For the store in a real directory.
    pub(crate) fn on_disk(self, dir: &Path) -> Result<Config> {
        self.into_config(Arc::new(disk(dir)?), Tuning::default())
    }

    pub(crate) fn into_config(self, vfs: Arc<dyn Vfs>, tuning: Tuning) -> Result<Config> {
        let Self {
            durability,
            erase_within,
            clock,
            boot_clock,
            compression,
            read_only,
            create,
            ..
        } = self;
        if erase_within < Duration::from_secs(1) {
            let message = format!("erase_within is {erase_within:?}, and must be at least 1s");
            return Err(Error::refused(Code::INVALID_OPTIONS, message));
        }
        let compile = |filter: &RawDocument, collation: &Collation| {
            Ok(Arc::new(query::Filter::parse_partial(filter, collation)?) as Arc<dyn Predicate>)
        };
        Ok(Config {
            vfs,
            clock,
            boot_clock,
            durability,
            erase_within: Allowance::new(erase_within),
            compression,
            read_only,
            create,
            compile,
            tuning,
            consensus: None,
        })
    }
}

pub(crate) fn disk(dir: &Path) -> Result<Disk> {
    Disk::new(dir).map_err(|cause| Error::Io {
        action: "open",
        file: dir.into(),
        cause: cause.into(),
    })
}

impl Predicate for query::Filter {
    fn accepts(&self, document: &RawDocument) -> bool {
        // A partial filter has no `$expr`, which alone can read the time or fail.
        matches!(self.matches(document, &query::Context { now: DateTime::MIN }), Ok(true))
    }
}
