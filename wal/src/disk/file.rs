//! An open file of the operating system.

use crate::VfsFile;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::PathBuf;

/// A file or directory, and the path that it was opened by.
#[derive(Debug)]
pub struct DiskFile {
    pub file: File,
    pub path: PathBuf,
}

impl DiskFile {
    fn write_zeros(&self, range: Range<u64>) -> io::Result<()> {
        let zeros = vec![0; 1 << 16];
        range.clone().step_by(zeros.len()).try_for_each(|offset| {
            self.write_at(offset, &zeros[..(range.end - offset).min(zeros.len() as u64) as usize])
        })
    }
}

#[cfg(unix)]
impl std::os::fd::AsRawFd for DiskFile {
    fn as_raw_fd(&self) -> std::os::fd::RawFd {
        self.file.as_raw_fd()
    }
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
        fs2::FileExt::allocate(&self.file, len)
            .or_else(|_| self.write_zeros(self.file.metadata()?.len()..len))
    }

    #[cfg(target_os = "linux")]
    fn punch_hole(&self, range: Range<u64>) -> io::Result<bool> {
        use rustix::fs::{FallocateFlags, fallocate, fstatfs};
        use rustix::io::Errno;
        const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;
        // There, reading a hole through a map takes space, and kills the process if there is none.
        if fstatfs(&self.file)?.f_type == TMPFS_MAGIC {
            return self.write_zeros(range).map(|()| false);
        }
        let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        match fallocate(&self.file, mode, range.start, range.end - range.start) {
            // A hole in the middle of an extent can need a block, and zeros need none.
            Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::NOSPC) => {
                self.write_zeros(range).map(|()| false)
            }
            outcome => Ok(outcome.map(|()| true)?),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn punch_hole(&self, range: Range<u64>) -> io::Result<bool> {
        self.write_zeros(range).map(|()| false)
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
