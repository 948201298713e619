//! The seams that crash tests need: another disk, no threads, and maintenance one step at a time.
//!
//! Only the feature `simulation` has this module, and it may change in any release.

use crate::storage::{BackupDirectory, Directory, Snapshot, fill_backup};
pub use crate::storage::{BootClock, BootId, Pause, Tuning, Uptime};
use bson::RawDocumentBuf;
use ebbdb_index::{Direction, KeyRange};

use crate::offline::{Backup, Progress, Repair, Verification};
use crate::replica::{Consensus, Replica};
use crate::sharing::Plan;
use crate::storage::Work;
use crate::{Options, Result, Store};
use ebbdb_wal::Vfs;
use std::path::Path;
use std::sync::Arc;

/// Opens a store on `vfs` and starts no thread, so nothing happens but through [`Steps`].
pub fn open(vfs: Arc<dyn Vfs>, options: Options, tuning: Tuning) -> Result<Store> {
    Store::of(plan(vfs, options, tuning)?)
}

/// As [`open`], for a member of a replica set.
pub fn open_replica(
    vfs: Arc<dyn Vfs>,
    options: Options,
    tuning: Tuning,
    consensus: Arc<dyn Consensus>,
) -> Result<Replica> {
    Replica::of(Plan { consensus: Some(consensus), ..plan(vfs, options, tuning)? })
}

fn plan(vfs: Arc<dyn Vfs>, options: Options, tuning: Tuning) -> Result<Plan> {
    let plan = Plan::new(&vfs.path("."), options)?;
    Ok(Plan { tuning, simulated: Some(vfs), has_threads: false, ..plan })
}

/// Opens the store in a real directory as its owner or as a guest, even with an injected clock, which all
/// of them must then share. An owner starts no thread but those of its socket.
pub fn open_shared(dir: &Path, mut options: Options, tuning: Tuning) -> Result<Store> {
    options.has_own_clock = false;
    Store::of(Plan { tuning, has_threads: false, ..Plan::new(dir, options)? })
}

/// Gives the clock in `options` a witness, as the system's clock has. Call it after
/// [`Options::clock`].
pub fn witnessed_by(mut options: Options, boot_clock: Arc<dyn BootClock>) -> Options {
    options.boot_clock = Some(boot_clock);
    options
}

/// As [`offline::verify`](crate::offline::verify), on `vfs`.
pub fn verify(vfs: Arc<dyn Vfs>, options: Options) -> Result<Verification> {
    crate::storage::verify(options.into_config(vfs, Tuning::TINY)?, &mut drop)
}

/// As [`offline::repair`](crate::offline::repair), from `vfs` to `new`.
pub fn repair(
    vfs: Arc<dyn Vfs>,
    new: Arc<dyn Vfs>,
    options: Options,
    tuning: Tuning,
) -> Result<Repair> {
    crate::storage::repair(options.into_config(vfs, tuning)?, new, &mut drop)
}

/// Each document that can be unpacked from a file with this name and contents, live or not.
pub fn unpacked(vfs: Arc<dyn Vfs>, name: &str, bytes: Vec<u8>) -> Result<Vec<Vec<u8>>> {
    let config = Options::default().into_config(vfs, Tuning::TINY)?;
    Ok(crate::storage::unpacked(&Directory { vfs: config.vfs }, name, bytes, config.compile))
}

/// One state of a store, held as a long query or a backup would hold it.
pub struct HeldSnapshot(Snapshot);

impl HeldSnapshot {
    /// Every collection's documents, in the order of each of its indexes. Each scan is resumed once.
    pub fn read_all(&self) -> Result<Vec<RawDocumentBuf>> {
        let (everything, mut documents) = ([KeyRange::all()], Vec::new());
        for reader in self.0.collections().filter_map(|def| self.0.table_by_id(def.id)) {
            for index in reader.def().indexes.iter().filter(|index| index.is_ready()) {
                let scan = |after| reader.scan(index.id, &everything, Direction::Ascending, after);
                let mut first = scan(None)?;
                documents.extend(first.next()?.map(|found| found.document.into_owned()));
                let place = first.resume()?;
                let mut rest = scan(place.as_ref())?;
                while let Some(found) = rest.next()? {
                    documents.push(found.document.into_owned());
                }
            }
        }
        Ok(documents)
    }
}

/// What the background threads do. Only a store's owner can be asked.
pub trait Steps {
    /// Records what is due in the log, and reclaims nothing.
    fn expire(&self) -> Result<()>;
    /// Tells watchers and queues of what is due, as the notifier does between two sweeps.
    fn tell_of_expiry(&self);
    /// Whether a commit has woken the notifier since the last call.
    fn was_notifier_woken(&self) -> bool;
    /// Moves the memtables into segments, and removes the log behind them.
    fn flush(&self) -> Result<()>;
    /// Flushes, unlinks, erases and merges, as far as any of that is due.
    fn reclaim(&self) -> Result<()>;
    /// One round of the compactor, which never flushes. Says whether there was work.
    fn compact_once(&self) -> Result<bool>;
    /// One step of entering segments in id maps. Says whether there was one.
    fn map_ids_once(&self) -> Result<bool>;
    /// Records in the log that its last commit is durable, if it is.
    fn vouch(&self) -> Result<()>;
    /// Whether the store refuses all writes, as it does after a failed sync.
    fn is_halted(&self) -> bool;
    /// Makes buffered commits durable.
    fn sync(&self) -> Result<()>;
    /// Finishes the background index builds that were interrupted.
    fn resume_builds(&self) -> Result<()>;
    /// Reclaims as a background thread does: a failure goes to the log and to `stats`.
    fn reclaim_in_background(&self);
    /// Halts the store if one of its files has been removed or replaced.
    fn check_directory(&self) -> Result<()>;
    /// As [`Store::backup`], onto another disk. `progress` is called between its steps.
    fn backup_to(&self, vfs: Arc<dyn Vfs>, progress: impl FnMut(Progress)) -> Result<Backup>;
    /// The present state, with the documents that are due but not yet swept.
    fn hold_snapshot(&self) -> Result<HeldSnapshot>;

    /// Starts the real threads.
    fn start_threads(&self) -> Result<()>;
    /// Ends the store as the death of its process would: nothing more is written.
    fn abandon(self);
}

impl Steps for Store {
    fn expire(&self) -> Result<()> {
        self.owned().engine().maintenance.sweeper.sweep()
    }

    fn tell_of_expiry(&self) {
        let sweeper = &self.owned().engine().maintenance.sweeper;
        sweeper.tell_of_expiry(&sweeper.collections_to_tell_of());
    }

    fn was_notifier_woken(&self) -> bool {
        self.owned().engine().maintenance.sweeper.was_notifier_woken()
    }

    fn flush(&self) -> Result<()> {
        self.owned().engine().maintenance.flusher.flush()
    }

    fn reclaim(&self) -> Result<()> {
        self.owned().engine().maintenance.reclaim()
    }

    fn compact_once(&self) -> Result<bool> {
        self.owned().engine().maintenance.compactor.compact_once()
    }

    fn map_ids_once(&self) -> Result<bool> {
        self.owned().engine().maintenance.id_mapper.map_ids_once()
    }

    fn vouch(&self) -> Result<()> {
        self.owned().engine().files.vouch()
    }

    fn is_halted(&self) -> bool {
        self.owned().engine().files.check_writable().is_err()
    }

    fn sync(&self) -> Result<()> {
        self.owned().engine().files.sync()
    }

    fn resume_builds(&self) -> Result<()> {
        let builder = &self.owned().engine().maintenance.index_builder;
        builder.resume(&builder.background_builds())?.refusal.map_or(Ok(()), Err)
    }

    fn reclaim_in_background(&self) {
        let maintenance = &self.owned().engine().maintenance;
        maintenance.failures.attempt(Work::Compaction, || maintenance.reclaim());
    }

    fn check_directory(&self) -> Result<()> {
        self.owned().engine().maintenance.watchdog.check_directory()
    }

    fn backup_to(&self, vfs: Arc<dyn Vfs>, progress: impl FnMut(Progress)) -> Result<Backup> {
        let engine = self.owned().engine();
        engine.health.check_open()?;
        BackupDirectory::fill_with(vfs, |target| fill_backup(engine, target.vfs(), progress))
    }

    fn hold_snapshot(&self) -> Result<HeldSnapshot> {
        self.owned().engine().snapshot_ignoring_clock().map(HeldSnapshot)
    }

    fn start_threads(&self) -> Result<()> {
        self.owned().start_threads()
    }

    fn abandon(self) {
        self.seat().abandon();
    }
}
