//! An open file of the operating system.

use crate::VfsFile;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

/// A file or directory, and the path that it was opened by.
#[derive(Debug)]
pub struct DiskFile {
    pub file: File,
    pub path: PathBuf,
}

impl VfsFile for DiskFile {
    #[cfg(unix)]
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::write_all_at(&self.file, bytes, offset)
    }

    #[cfg(not(unix))]
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        // Each file has one writer at a time, so nobody else moves the cursor.
        io::Seek::seek(&mut &self.file, io::SeekFrom::Start(offset))?;
        io::Write::write_all(&mut &self.file, bytes)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        // Writing zeros serves file systems that cannot allocate, and it names the true cause of a
        // failure: fs2 reports `errno`, which `posix_fallocate` does not set.
        fs2::FileExt::allocate(&self.file, len).or_else(|_| {
            let zeros = vec![0; 1 << 16];
            let mut offsets = (self.file.metadata()?.len()..len).step_by(zeros.len());
            offsets.try_for_each(|offset| self.write_at(offset, &zeros))
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn is_in_place(&self) -> io::Result<bool> {
        match fs::metadata(&self.path) {
            Ok(named) => Ok(is_same_file(&named, &self.file.metadata()?)),
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Ok(false)
            }
            Err(e) => Err(e),
        }
    }
}

#[cfg(unix)]
fn is_same_file(a: &fs::Metadata, b: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    // An inode's number is not used again while the file is open.
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

#[cfg(not(unix))]
fn is_same_file(a: &fs::Metadata, b: &fs::Metadata) -> bool {
    a.created().ok() == b.created().ok()
}
