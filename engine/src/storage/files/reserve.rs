//! Disk space that is set aside, because freeing space takes some: a log record, a manifest, and
//! the survivors of a segment.
//!
//! Users' writes are refused while the reserve is short. Work that frees space may borrow it.
//!
//! For example, the disk fills up, and inserts fail with `DiskFull` while the file `reserve` keeps
//! its size. Then every other document of a segment is deleted, which leaves no whole block to free. The
//! compactor's rewrite fails for want of space, so [`Reserve::lend`] truncates `reserve` and runs it
//! again. Removing the old segment frees more than the new one took. The reserve grows back, and inserts
//! get the rest.

use super::Directory;
use crate::{Error, Result};
use ebbdb_wal::{Access, Header, VfsFile};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

const MAGIC: [u8; 8] = *b"EBBDBRSV";

pub struct Reserve {
    dir: Directory,
    /// What the store needs for all but flushing the log.
    base: AtomicU64,
    /// What the file occupies. Changes only under the lock on `state`.
    held: AtomicU64,
    /// Whether the last attempt to take space failed.
    full: AtomicBool,
    times_full: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    file: Option<Box<dyn VfsFile>>,
    borrowers: usize,
}

impl Reserve {
    pub const FILE: &str = "reserve";

    /// The reserve as the last run left it. Nothing is written yet.
    pub fn new(dir: Directory) -> Self {
        let held = dir.vfs.len(Self::FILE).unwrap_or(0).into();
        Self {
            dir,
            base: 0.into(),
            held,
            full: false.into(),
            times_full: 0.into(),
            state: Mutex::default(),
        }
    }

    /// Whether the file begins as it should. Nothing depends on that, and a crash can undo it.
    pub fn has_header(dir: &Directory) -> bool {
        dir.vfs
            .map(Self::FILE)
            .is_ok_and(|map| Header::check(Self::FILE, map.bytes(Access::Lookup), MAGIC, 0).is_ok())
    }

    /// Whether space is so short that whatever can be freed should be, at any price.
    pub fn disk_is_full(&self) -> bool {
        self.full.load(Relaxed)
    }

    /// Runs a user's `write` if the reserve can be made whole first, with room to flush both the
    /// `unflushed` bytes and those that the write is `adding`.
    #[inline]
    pub fn with_reserve_kept<T>(
        &self,
        unflushed: u64,
        adding: u64,
        mut write: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let before = self.base.load(Relaxed) + unflushed;
        let needed = before + adding;
        // The file is grown by more than is needed, so that a growing log seldom has to wait for
        // it.
        let mut outcome = self.secure(needed, needed + unflushed / 2).and_then(|()| write());
        if is_full(&outcome) {
            self.shrink(&mut self.state.lock(), needed)?;
            outcome = self.secure(needed, needed).and_then(|()| write());
        }
        let full = is_full(&outcome);
        if full {
            // A write that was too large must leave room for smaller ones.
            self.shrink(&mut self.state.lock(), before)?;
        }
        if full != self.disk_is_full() {
            self.note_full(full);
        }
        outcome
    }

    #[cold]
    fn note_full(&self, full: bool) {
        self.full.store(full, Relaxed);
        // On a disk that is nearly full, large writes fail and small ones succeed in turn.
        if full && (self.times_full.fetch_add(1, Relaxed) + 1).is_power_of_two() {
            tracing::warn!(
                dir = %self.dir.vfs.path("").display(),
                "the disk is full: writes resume once documents expire or space is freed"
            );
        }
    }

    /// Grows the file to `wanted` bytes if it holds less than `needed`.
    #[inline]
    fn secure(&self, needed: u64, wanted: u64) -> Result<()> {
        if self.held.load(Relaxed) >= needed {
            return Ok(());
        }
        let mut state = self.state.lock();
        if state.borrowers > 0 {
            return Err(Error::DiskFull { file: self.dir.vfs.path(Self::FILE) });
        }
        self.grow(&mut state, wanted)
    }

    /// Sets what the store needs from now on, and gives back what is far beyond that.
    pub fn resize(&self, base: u64, flush_bytes: u64) -> Result<()> {
        self.base.store(base, Relaxed);
        let mut state = self.state.lock();
        if self.held.load(Relaxed) / 2 > base + flush_bytes {
            self.shrink(&mut state, base + flush_bytes)?;
        }
        Ok(())
    }

    /// Gives back the room for commits, once the log is empty and none will follow.
    pub fn trim(&self) -> Result<()> {
        self.shrink(&mut self.state.lock(), self.base.load(Relaxed))
    }

    /// Runs `work`, and runs it again with the reserve given up if the disk was full.
    pub fn lend<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        match work() {
            Err(Error::DiskFull { .. }) => self.note_full(true),
            outcome => return outcome,
        }
        {
            let mut state = self.state.lock();
            self.shrink(&mut state, Header::LEN as u64)?;
            state.borrowers += 1;
        }
        let outcome = work();
        let mut state = self.state.lock();
        state.borrowers -= 1;
        if state.borrowers == 0 {
            // The space is taken back at once, before another program can take it. If that fails,
            // the next write tries again.
            let _ = self.grow(&mut state, self.base.load(Relaxed));
        }
        outcome
    }

    fn grow(&self, state: &mut State, len: u64) -> Result<()> {
        if self.held.load(Relaxed) < len {
            let file = self.file(state)?;
            let header = Header { magic: MAGIC, flags: 0, number: 0 }.encode();
            (file.write_at(0, &header).and_then(|()| file.allocate(len)))
                .map_err(self.dir.io("grow", Self::FILE))?;
            self.held.store(len, Relaxed);
        }
        Ok(())
    }

    fn shrink(&self, state: &mut State, len: u64) -> Result<()> {
        // This goes by the file's real length and not by `held`, because an allocation that failed
        // may have taken a part of what it asked for.
        if self.dir.vfs.len(Self::FILE).is_ok_and(|actual| actual > len) {
            self.file(state)?.truncate(len).map_err(self.dir.io("truncate", Self::FILE))?;
        }
        self.held.fetch_min(len, Relaxed);
        Ok(())
    }

    fn file<'a>(&self, state: &'a mut State) -> Result<&'a dyn VfsFile> {
        let file = match state.file.take() {
            Some(file) => file,
            None => (self.dir.vfs.open(Self::FILE))
                .or_else(|_| {
                    self.held.store(0, Relaxed);
                    self.dir.vfs.create(Self::FILE)
                })
                .map_err(self.dir.io("create", Self::FILE))?,
        };
        Ok(&**state.file.insert(file))
    }
}

fn is_full<T>(outcome: &Result<T>) -> bool {
    matches!(outcome, Err(Error::DiskFull { .. }))
}
