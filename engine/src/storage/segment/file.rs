//! A file of segments. A large segment has one to itself, and small ones share one.

use crate::storage::files::Directory;
use crate::storage::ids::{FileId, SegmentId};
use crate::{Error, Result};
use ebbdb_wal::{Access, Header, Mapping};
use std::ops::Range;

pub struct SegmentFile {
    pub id: FileId,
    map: Mapping,
    dir: Directory,
}

impl SegmentFile {
    pub fn open(dir: &Directory, id: FileId) -> Result<Self> {
        let name = id.file_name();
        Ok(Self { id, map: dir.vfs.map(&name).map_err(dir.reading(&name))?, dir: dir.clone() })
    }

    /// For a file that has been read into memory.
    pub fn of_bytes(dir: &Directory, id: FileId, bytes: Vec<u8>) -> Self {
        Self { id, map: Mapping::in_memory(bytes), dir: dir.clone() }
    }

    /// As [`SegmentFile::open`], but a file of format 1 is read into memory. That format had one for each
    /// segment, which can be more than a process may map.
    pub fn open_among_many(dir: &Directory, id: FileId) -> Result<Self> {
        let name = id.file_name();
        let bytes = dir.vfs.read(&name).map_err(dir.reading(&name))?;
        if Header::version(&bytes) == Some(1) {
            Ok(Self::of_bytes(dir, id, bytes))
        } else {
            Self::open(dir, id)
        }
    }

    /// The number in the header that `bytes` begin with, if it is a segment's.
    pub fn id_in(bytes: &[u8]) -> Option<FileId> {
        Some(FileId(u64::from_le_bytes(
            *bytes.strip_prefix(&super::MAGIC)?.get(8..)?.first_chunk()?,
        )))
    }

    pub fn name(&self) -> String {
        self.id.file_name()
    }

    pub fn dir(&self) -> &Directory {
        &self.dir
    }

    pub fn len(&self) -> usize {
        self.bytes(Access::Lookup).len()
    }

    #[inline]
    pub fn bytes(&self, access: Access) -> &[u8] {
        self.map.bytes(access)
    }

    pub(super) fn prefetch(&self, range: Range<usize>) {
        self.map.prefetch(range);
    }

    /// Fails unless it has the length that it was written with.
    pub fn check_len(&self, expected: usize) -> Result<()> {
        if self.len() == expected {
            return Ok(());
        }
        let cause = format!("it is {} bytes long instead of {expected}", self.len());
        Err(self.damaged(self.len().min(expected), &cause))
    }

    /// Fails unless a stretch of it is zeros, but for the file's header.
    pub fn check_wiped(&self, range: Range<usize>) -> Result<()> {
        let start = range.start.max(Header::LEN);
        let bytes = self.bytes(Access::Scan);
        if range.start == 0
            && !bytes.starts_with(&super::extent::header(SegmentId(self.id.0), 0).encode())
        {
            return Err(self.damaged(0, "the header is not this file's"));
        }
        let left =
            bytes.get(start..range.end).unwrap_or_default().iter().position(|&byte| byte != 0);
        left.map_or(
            Ok(()),
            |at| Err(self.damaged(start + at, "an erased segment is not all zeros")),
        )
    }

    /// Whether blanking it would also change a copy of the store that shares the file.
    pub fn has_other_names(&self) -> Result<bool> {
        let name = self.name();
        self.dir.vfs.has_other_names(&name).map_err(self.dir.io("examine", &name))
    }

    #[cold]
    pub fn damaged(&self, offset: usize, cause: &str) -> Error {
        self.dir.damaged(&self.name(), offset, cause)
    }
}
