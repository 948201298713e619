//! Which calls fail, and how.

use crate::Rng;
use std::io;

/// A method of `Vfs` or `VfsFile`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    CreateDir,
    List,
    Lock,
    Create,
    Open,
    Read,
    Map,
    Len,
    Rename,
    Remove,
    SyncDir,
    Write,
    Truncate,
    Allocate,
    Sync,
}

/// How a call fails. A failed write writes some of its bytes; other failed calls do nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process dies, as by `SimDisk::kill`. A test may cut the power afterwards.
    Crash,
    /// An I/O error. A sync that fails so loses the file's unsynced bytes.
    Io,
    /// The disk is full. This passes over calls that need no space.
    Full,
}

impl Fault {
    fn can_strike(self, call: Call) -> bool {
        use Call::*;
        self != Self::Full || matches!(call, CreateDir | Create | Rename | Write | Allocate)
    }

    pub(super) fn error(self) -> io::Error {
        match self {
            Self::Crash => io::Error::other("the simulated process is dead"),
            // `ERROR_CRC` or `EIO`, as from a failing medium.
            Self::Io => io::Error::from_raw_os_error(if cfg!(windows) { 23 } else { 5 }),
            Self::Full => io::ErrorKind::StorageFull.into(),
        }
    }
}

/// Which calls a fault strikes. A text selects the files whose name contains it.
#[derive(Clone, Copy, Debug)]
pub enum When {
    /// Once, after this many more calls.
    After(u64),
    /// Once, at the next such call.
    Next(Call, &'static str),
    /// At every such call.
    Every(Call, &'static str),
    /// At random, once in this many calls.
    OneIn(usize),
}

#[derive(Default)]
pub struct Faults {
    /// Each with the number of calls made before it was planned.
    planned: Vec<(Fault, When, u64)>,
    pub calls: u64,
    pub struck: u64,
}

impl Faults {
    pub fn plan(&mut self, fault: Fault, when: When) {
        self.planned.push((fault, when, self.calls));
    }

    pub fn cancel(&mut self) {
        self.planned.clear();
    }

    /// Counts a call, and gives the fault that strikes it.
    pub fn strike(&mut self, call: Call, name: &str, rng: &mut Rng) -> Option<Fault> {
        self.calls += 1;
        let position = self.planned.iter().position(|&(fault, when, planned_at)| {
            fault.can_strike(call)
                && match when {
                    When::After(calls) => self.calls - planned_at > calls,
                    When::Next(kind, part) | When::Every(kind, part) => {
                        kind == call && name.contains(part)
                    }
                    When::OneIn(calls) => rng.one_in(calls),
                }
        })?;
        self.struck += 1;
        let (fault, when, _) = self.planned[position];
        if matches!(when, When::After(_) | When::Next(..)) {
            self.planned.remove(position);
        }
        Some(fault)
    }
}
