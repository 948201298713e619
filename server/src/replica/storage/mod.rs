//! What Raft keeps: its log, and the store as its state machine.

mod incoming;
mod log;
mod notes;
mod state_machine;
#[cfg(test)]
mod tests;

pub(super) use incoming::Incoming;
pub(super) use log::RaftLog;
pub(super) use notes::Applied;
pub(super) use state_machine::{SnapshotContents, StateMachine};

use ebbdb::replica::Replica;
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
    let log = RaftLog::open(dir, replica.clone())?;
    let state_machine = StateMachine::open(dir, replica.clone(), applied)?;
    Ok((log, state_machine))
}

/// Runs what waits for a disk or a socket where it holds up no task of Raft's.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
