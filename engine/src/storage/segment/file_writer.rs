//! Writing a file of segments from front to back.

use crate::Result;
use crate::storage::files::Directory;
use crate::storage::ids::FileId;
use ebbdb_wal::VfsFile;

/// Writes of whole, aligned huge pages let the system cache and map the file in those. A read at
/// random then seldom waits for the page tables.
pub(super) const WRITE_BYTES: usize = 2 << 20;

pub struct FileWriter<'a> {
    pub id: FileId,
    dir: &'a Directory,
    name: String,
    file: Box<dyn VfsFile>,
    /// The bytes before those in `buffer`.
    pub(super) written: usize,
    pub(super) buffer: Vec<u8>,
}

impl<'a> FileWriter<'a> {
    pub fn create(dir: &'a Directory, id: FileId) -> Result<Self> {
        let name = id.file_name();
        let file = dir.vfs.create(&name).map_err(dir.io("create", &name))?;
        Ok(Self { id, dir, name, file, written: 0, buffer: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.written + self.buffer.len()
    }

    /// Appends zeros until the file is `len` bytes long.
    pub(super) fn pad_to(&mut self, len: usize) {
        self.buffer.resize(len - self.written, 0);
    }

    /// Writes out as many whole pieces as the buffer has.
    pub(super) fn write_pieces(&mut self) -> Result<()> {
        match self.buffer.len() / WRITE_BYTES * WRITE_BYTES {
            0 => Ok(()),
            len => self.write(len),
        }
    }

    /// Makes the file durable, and gives its length.
    pub fn finish(mut self) -> Result<usize> {
        self.write(self.buffer.len()).map(|()| self.written)
    }

    /// Writes out the first `len` bytes of the buffer.
    fn write(&mut self, len: usize) -> Result<()> {
        let written = self.file.write_at(self.written as u64, &self.buffer[..len]);
        written.map_err(self.dir.io("write", &self.name))?;
        self.written += len;
        self.buffer.drain(..len);
        // Piece by piece, or a commit's sync would wait at the disk behind the whole file.
        self.file.sync().map_err(self.dir.syncing(&self.name))
    }
}
