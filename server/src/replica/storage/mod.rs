//! What Raft keeps: its log, and the store as its state machine.

mod incoming;
mod log;
mod log_state;
mod notes;
mod shelf;
mod state_machine;
#[cfg(test)]
mod tests;

pub(super) use incoming::Incoming;
pub(super) use log::{RaftLog, Syncer};
pub(super) use notes::Applied;
pub(super) use state_machine::{SnapshotContents, StateMachine};

use super::types::MemberId;
use ebbdb::replica::Replica;
use ebbdb_wal::{Disk, Vfs};
use parking_lot::Mutex;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// Opens Raft's files in `dir`, or makes them.
pub(super) fn open(
    dir: &Path,
    replica: &Replica,
    applied: Arc<Mutex<Applied>>,
) -> io::Result<(RaftLog, StateMachine)> {
    let disk = Arc::new(Disk::new(dir)?);
    disk.create_dir()?;
    #[cfg(unix)]
    if let (true, Some(store)) = (disk.list()?.is_empty(), dir.parent()) {
        crate::security::give_to_owner_of(store, &std::fs::File::open(dir)?)?;
    }
    let new_id = MemberId::random().map_err(io::Error::other)?;
    let (log, syncer, machine) = open_on(disk, replica, applied, new_id)?;
    std::thread::Builder::new().name("ebb-raft-log".into()).spawn(move || syncer.run())?;
    Ok((log, machine))
}

/// The same on any disk, and without a thread.
pub(super) fn open_on(
    disk: Arc<dyn Vfs>,
    replica: &Replica,
    applied: Arc<Mutex<Applied>>,
    new_id: MemberId,
) -> io::Result<(RaftLog, Syncer, StateMachine)> {
    let (log, syncer) = RaftLog::open(disk, replica.clone(), new_id)?;
    let machine = StateMachine::open(log.clone(), replica.clone(), applied)?;
    Ok((log, syncer, machine))
}

/// Runs what waits for a disk or a socket where it holds up no task of Raft's. The simulation has no tasks.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    match tokio::runtime::Handle::try_current() {
        Ok(runtime) => runtime.spawn_blocking(work).await?,
        Err(_) => work(),
    }
}
