//! A snapshot on its way in. The store is left as it is until all of it is here.

use crate::security::give_to_owner_of;
use ebbdb::replica::SNAPSHOT;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use tempfile::NamedTempFile;

const PARTIAL: &str = "incoming-";

/// Pieces of effects, each after its length and its checksum. Dropping it removes the file.
pub(in crate::replica) struct Incoming(NamedTempFile);

impl Incoming {
    pub(super) fn begin(dir: &Path) -> io::Result<Self> {
        let file = NamedTempFile::with_prefix_in(PARTIAL, dir)?;
        give_to_owner_of(dir, file.as_file())?;
        Ok(Self(file))
    }

    pub fn add(&mut self, piece: &[u8]) -> io::Result<()> {
        self.0.write_all(
            [piece.len() as u32, crc32c::crc32c(piece)].map(u32::to_le_bytes).as_flattened(),
        )?;
        self.0.write_all(piece)
    }

    /// From here on, a crash leaves the next start to finish the installation.
    pub(super) fn commit(self, dir: &Path) -> io::Result<()> {
        self.0.as_file().sync_all()?;
        self.0.persist(dir.join(SNAPSHOT))?;
        sync(dir)
    }

    /// The pieces of the snapshot that is to be installed, if there is one.
    pub(super) fn committed(
        dir: &Path,
    ) -> io::Result<Option<impl Iterator<Item = io::Result<Vec<u8>>>>> {
        let mut file = match File::open(dir.join(SNAPSHOT)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => BufReader::new(file?),
        };
        Ok(Some(std::iter::from_fn(move || read_piece(&mut file).transpose())))
    }

    pub(super) fn remove_committed(dir: &Path) -> io::Result<()> {
        fs::remove_file(dir.join(SNAPSHOT))?;
        sync(dir)
    }

    pub(super) fn remove_partial(dir: &Path) -> io::Result<()> {
        fs::read_dir(dir)?.try_for_each(|entry| {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(PARTIAL) {
                fs::remove_file(entry.path())
            } else {
                Ok(())
            }
        })
    }
}

fn read_piece(file: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    if file.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (mut head, mut piece) = ([[0; 4]; 2], Vec::new());
    file.read_exact(head.as_flattened_mut())?;
    let [len, sum] = head.map(u32::from_le_bytes);
    file.take(len.into()).read_to_end(&mut piece)?;
    if crc32c::crc32c(&piece) == sum {
        Ok(Some(piece))
    } else {
        Err(io::Error::other("a snapshot fails its checksum"))
    }
}

fn sync(dir: &Path) -> io::Result<()> {
    ebbdb_wal::Vfs::sync_dir(&ebbdb_wal::Disk::new(dir)?)
}
