//! A snapshot on its way in. The store is left as it is until all of it is here.

use ebbdb::replica::SNAPSHOT;
use ebbdb_wal::{Access, Vfs, VfsFile};
use std::io;
use std::sync::Arc;

const PARTIAL: &str = "incoming-";

/// Pieces of effects, each after its length and its checksum. Dropping it removes the file.
pub(in crate::replica) struct Incoming {
    disk: Arc<dyn Vfs>,
    name: String,
    file: Box<dyn VfsFile>,
    end: u64,
}

impl Incoming {
    /// No other of this process has the same `number`.
    pub(super) fn begin(disk: &Arc<dyn Vfs>, number: u64) -> io::Result<Self> {
        let name = format!("{PARTIAL}{number}");
        Ok(Self { file: disk.create(&name)?, disk: Arc::clone(disk), name, end: 0 })
    }

    pub fn add(&mut self, piece: &[u8]) -> io::Result<()> {
        let head = [piece.len() as u32, crc32c::crc32c(piece)].map(u32::to_le_bytes);
        for bytes in [head.as_flattened(), piece] {
            self.file.write_at(self.end, bytes)?;
            self.end += bytes.len() as u64;
        }
        Ok(())
    }

    /// From here on, a crash leaves the next start to finish the installation.
    pub(super) fn commit(self) -> io::Result<()> {
        self.file.sync()?;
        self.disk.rename(&self.name, SNAPSHOT)?;
        self.disk.sync_dir()
    }

    /// Whether a snapshot is to be installed. If so, no crash changes that any more.
    pub(super) fn is_committed(disk: &dyn Vfs) -> io::Result<bool> {
        let is_there = disk.list()?.iter().any(|name| name == SNAPSHOT);
        // The last process may have been killed before it made the rename, or the removal, durable.
        disk.sync_dir().map(|()| is_there)
    }

    /// Gives `each` the pieces of the snapshot that is to be installed.
    pub(super) fn read_committed(
        disk: &dyn Vfs,
        mut each: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let file = disk.map(SNAPSHOT)?;
        let mut rest = file.bytes(Access::Scan);
        while !rest.is_empty() {
            let damaged = || io::Error::other("a snapshot fails its checksum");
            each(take_piece(&mut rest).ok_or_else(damaged)?)?;
        }
        Ok(())
    }

    pub(super) fn remove_committed(disk: &dyn Vfs) -> io::Result<()> {
        disk.remove(SNAPSHOT)?;
        disk.sync_dir()
    }

    pub(super) fn remove_partial(disk: &dyn Vfs) -> io::Result<()> {
        let names = disk.list()?;
        names.iter().filter(|name| name.starts_with(PARTIAL)).try_for_each(|name| disk.remove(name))
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        // If it is there and this fails, the next start removes it.
        let _ = self.disk.remove(&self.name);
    }
}

fn take_piece<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut number = || Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?));
    let (len, sum) = (number()?, number()?);
    bytes.split_off(..len as usize).filter(|piece| crc32c::crc32c(piece) == sum)
}
