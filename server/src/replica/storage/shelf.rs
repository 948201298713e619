//! Applied entries that a member still needs, and that no longer fit in memory.
//!
//! They lie in files without a name, which no crash leaves behind. `retention` decides for how long.

use super::RaftLog;
use crate::replica::types::{Entry, LogId, decode, encode, memory_bytes};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

/// A file takes chunks until it has this size, and half of all on the shelf. So there are only a few.
const FILE_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub(super) struct Shelf(VecDeque<Chunk>);

/// Entries that follow each other, in the log and in one file.
struct Chunk {
    file: Arc<Mutex<File>>,
    first: u64,
    last: LogId,
    /// Where each entry begins, and then where the last ends.
    bounds: Vec<u64>,
}

/// A part of a chunk, to be read without the log's lock.
pub(super) struct Shelved {
    file: Arc<Mutex<File>>,
    bounds: Vec<u64>,
}

impl Chunk {
    fn bytes(&self) -> Range<u64> {
        self.bounds[0]..self.bounds[self.bounds.len() - 1]
    }
}

impl Shelf {
    pub fn first_index(&self) -> Option<u64> {
        self.0.front().map(|chunk| chunk.first)
    }

    pub fn last(&self) -> Option<LogId> {
        self.0.back().map(|chunk| chunk.last)
    }

    pub fn drop_before(&mut self, index: u64) {
        self.0.retain(|chunk| chunk.last.index >= index);
    }

    /// The entries from the start of `range` on, as far as they are in one chunk and begin within `room`.
    pub fn find(&self, range: &Range<u64>, room: usize) -> Option<Shelved> {
        let chunk = self.0.get(self.0.partition_point(|chunk| chunk.last.index < range.start))?;
        let bounds = &chunk.bounds[range.start.checked_sub(chunk.first)? as usize..];
        let fitting = bounds.partition_point(|begin| begin - bounds[0] < room as u64);
        let count = range.clone().take(fitting.min(bounds.len() - 1)).count();
        (count > 0)
            .then(|| Shelved { file: Arc::clone(&chunk.file), bounds: bounds[..=count].into() })
    }

    fn bytes(&self) -> u64 {
        self.0.iter().map(Chunk::bytes).map(|bytes| bytes.end - bytes.start).sum()
    }
}

impl Shelved {
    pub fn read(self) -> io::Result<Vec<Entry>> {
        let start = self.bounds[0];
        let mut bytes = vec![0; (self.bounds[self.bounds.len() - 1] - start) as usize];
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut bytes)?;
        drop(file);
        let checked = |&[begin, end]: &[u64; 2]| match bytes
            [(begin - start) as usize..(end - start) as usize]
            .split_first_chunk()
        {
            Some((sum, entry)) if *sum == crc32c::crc32c(entry).to_le_bytes() => decode(entry),
            _ => Err(io::Error::other("an entry in a temporary file fails its checksum")),
        };
        self.bounds.array_windows().map(checked).collect()
    }
}

impl RaftLog {
    /// If the entries in memory take more than `limit` bytes, the index after which half of that is left.
    pub fn older_half(&self, limit: usize) -> Option<u64> {
        let state = self.state.lock();
        let mut surplus = (state.bytes > limit).then(|| state.bytes - limit / 2)?;
        let last = state.entries.iter().find(|(_, entry)| {
            surplus = surplus.saturating_sub(memory_bytes(entry));
            surplus == 0
        });
        last.map(|(&index, _)| index)
    }

    pub fn last_shelved(&self) -> Option<u64> {
        self.state.lock().shelf.last().map(|id| id.index)
    }

    /// The highest index up to `most` through which a purge frees anything.
    pub fn worth_purging(&self, most: u64) -> Option<u64> {
        let state = self.state.lock();
        let ends = state.shelf.0.iter().map(|chunk| chunk.last.index).filter(|&end| end <= most);
        ends.chain(state.entries.range(..=most).next_back().map(|(&index, _)| index)).max()
    }

    /// Moves the entries in `range`, which must be applied, from memory to the shelf. It fails if the shelf
    /// would then take more of the disk than is left.
    pub fn shelve(&self, range: Range<u64>) -> io::Result<()> {
        let (entries, held, open) = {
            let state = self.state.lock();
            let start = range.start.max(state.shelf.last().map_or(0, |id| id.index + 1));
            let held = state.shelf.bytes();
            let open = state.shelf.0.back().filter(|it| it.bytes().end < FILE_BYTES.max(held / 2));
            let open = open.map(|chunk| (Arc::clone(&chunk.file), chunk.bytes().end));
            (state.in_memory(&(start.max(state.first_index())..range.end), usize::MAX), held, open)
        };
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return Ok(()) };
        let new = || tempfile::tempfile_in(self.disk.path("")).map(|it| (Arc::new(it.into()), 0));
        let ((file, start), mut bytes) = (open.map_or_else(new, Ok)?, Vec::new());
        let mut bounds = vec![start];
        for entry in &entries {
            let entry = encode(entry)?;
            bytes.extend(crc32c::crc32c(&entry).to_le_bytes());
            bytes.extend(entry);
            bounds.push(start + bytes.len() as u64);
        }
        let mut writing = file.lock();
        if free_bytes(&writing)? < held + 2 * bytes.len() as u64 {
            return Err(io::ErrorKind::StorageFull.into());
        }
        writing.seek(SeekFrom::Start(start))?;
        writing.write_all(&bytes)?;
        drop(writing);
        let (first, last, mut state) = (first.log_id.index, last.log_id, self.state.lock());
        if state.purged < Some(last) {
            state.shelf.0.push_back(Chunk { file, first, last, bounds });
            state.forget(first..last.index + 1);
        }
        Ok(())
    }
}

#[cfg(unix)]
fn free_bytes(file: &File) -> io::Result<u64> {
    let disk = rustix::fs::fstatvfs(file)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
fn free_bytes(_: &File) -> io::Result<u64> {
    Ok(u64::MAX)
}
