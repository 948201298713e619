//! What the records of Raft's files say, and what they add up to.

use super::shelf::Shelf;
use crate::replica::types::{Entry, LogId, MemberId, Vote, memory_bytes};
use ebbdb_wal::LogNumber;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Serialize, Deserialize)]
pub(super) enum Change {
    /// Each file begins with one, so that none depends on those before it.
    Head(Head),
    Append(Entry),
    /// Removes the entries from this index on.
    Truncate(u64),
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Head {
    pub id: Option<MemberId>,
    pub vote: Option<Vote>,
    pub erased: Option<LogId>,
    /// See [`RaftLog::superseded`](super::RaftLog::superseded).
    #[serde(default)]
    pub superseded: Option<MemberId>,
}

#[derive(Default)]
pub(super) struct State {
    pub head: Head,
    pub purged: Option<LogId>,
    /// Each entry after `purged` is either here or on the shelf.
    pub entries: BTreeMap<u64, Entry>,
    pub shelf: Shelf,
    /// What `entries` take.
    pub bytes: usize,
    /// Each file, with the highest index that was written to it.
    pub files: BTreeMap<LogNumber, Option<u64>>,
    /// The last entry that Raft has asked to be applied. It is not stored: `inherited` takes its place.
    pub committed: Option<LogId>,
    /// See [`RaftLog::inherited`](super::RaftLog::inherited).
    pub inherited: Option<u64>,
}

impl State {
    pub fn apply(&mut self, file: LogNumber, change: Change) {
        let highest = self.files.entry(file).or_default();
        match change {
            Change::Head(head) => self.head = head,
            Change::Append(entry) => {
                *highest = Some(entry.log_id.index).max(*highest);
                self.bytes += memory_bytes(&entry);
                self.bytes -=
                    self.entries.insert(entry.log_id.index, entry).as_ref().map_or(0, memory_bytes);
            }
            Change::Truncate(from) => {
                self.forget(from..u64::MAX);
                // They were never committed, so nobody has applied them.
                self.inherited = self.inherited.min(from.checked_sub(1));
            }
        }
    }

    pub fn purge(&mut self, last: Option<LogId>) {
        let kept_from = last.map_or(0, |id| id.index + 1);
        self.forget(0..kept_from);
        self.shelf.drop_before(kept_from);
        self.purged = last;
    }

    /// Drops these entries from memory.
    pub fn forget(&mut self, range: Range<u64>) {
        let gone = self.entries.extract_if(range, |_, _| true);
        self.bytes -= gone.map(|(_, entry)| memory_bytes(&entry)).sum::<usize>();
    }

    pub fn first_index(&self) -> u64 {
        let in_memory = self.entries.keys().next().copied();
        let first = in_memory.into_iter().chain(self.shelf.first_index()).min();
        first.max(self.purged.map(|id| id.index + 1)).unwrap_or(0)
    }

    pub fn last(&self) -> Option<LogId> {
        let in_memory = self.entries.values().next_back().map(|entry| entry.log_id);
        in_memory.or(self.shelf.last()).or(self.purged)
    }

    /// The entries from the start of `range` on, up to the first that is not in memory or begins past `room`.
    pub fn in_memory(&self, range: &Range<u64>, room: usize) -> Vec<Entry> {
        let mut bytes = 0;
        let found = range.clone().map_while(|index| {
            let entry = self.entries.get(&index).filter(|_| bytes < room)?;
            bytes += memory_bytes(entry);
            Some(entry.clone())
        });
        found.collect()
    }
}
