//! How the process's file descriptors are shared out, so that connections never take the store's.

use super::Deployment;
use crate::replica::MAX_MEMBER_CONNECTIONS;
use crate::{Error, Result};
#[cfg(unix)]
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// For the files that the store, Raft's log and a login have open at one time, and those of
/// large cursors. Segments are mapped, and keep no descriptor.
const FOR_FILES: usize = 32 + ebbdb::MAX_CURSOR_FILES;
/// The least and the most room for connections that come when the server is full.
const OVER_LIMIT: (usize, usize) = (4, 64);

/// How many connections of each sort may be open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Capacity {
    pub clients: usize,
    /// From the other members of the set, which clients must not be able to keep out.
    pub members: usize,
    /// Those that wait to be refused or to show that they are members, and those being closed.
    pub over_limit: usize,
}

/// Raises the process's limit on open files as far as it may. The usual 1,024 is for programs that
/// call `select`.
pub fn raise_file_limit() {
    #[cfg(unix)]
    {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        // A system that refuses leaves the limit as it was, and the server keeps within that.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum.or(current), maximum });
    }
}

/// `None` if there is no limit.
fn file_limit() -> Option<usize> {
    #[cfg(unix)]
    return getrlimit(Resource::Nofile).current?.try_into().ok();
    #[cfg(not(unix))]
    None
}

impl Capacity {
    /// For `wanted` clients, or as many as the limit on open files has room for.
    pub fn of_process(wanted: usize, deployment: Deployment) -> Result<Self> {
        let limit = file_limit();
        let open = std::fs::read_dir("/dev/fd").map_or(0, Iterator::count);
        let capacity =
            Self::within(limit.unwrap_or(usize::MAX).saturating_sub(open), wanted, deployment);
        if capacity.clients < wanted {
            let needed =
                wanted.saturating_add(open + FOR_FILES + 2 * capacity.members + OVER_LIMIT.1);
            if capacity.clients == 0 {
                return Err(Error::new(format!(
                    "the limit on open files leaves no room for a client: raise `ulimit -n` to {needed}"
                )));
            }
            tracing::warn!(
                connections = capacity.clients,
                wanted,
                "the limit on open files allows fewer connections: raise `ulimit -n` to {needed}"
            );
        }
        Ok(capacity)
    }

    fn within(free: usize, wanted: usize, deployment: Deployment) -> Self {
        let members = match deployment {
            Deployment::Standalone => 0,
            Deployment::ReplicaSet => MAX_MEMBER_CONNECTIONS,
        };
        let over_limit = (free / 16).clamp(OVER_LIMIT.0, OVER_LIMIT.1);
        // Twice, since this member opens as many connections to the others as they do to it.
        let kept = FOR_FILES + 2 * members + over_limit;
        Self { clients: free.saturating_sub(kept).min(wanted), members, over_limit }
    }
}
