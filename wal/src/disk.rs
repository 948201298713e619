//! The real file system behind [`Vfs`].

use crate::{LockMode, Mapping, Vfs, VfsFile};
use std::any::Any;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

/// A directory of the operating system.
#[derive(Debug)]
pub struct Disk {
    dir: PathBuf,
}

impl Disk {
    /// The directory at `dir`, which need not exist yet.
    pub fn new(dir: impl AsRef<Path>) -> io::Result<Self> {
        // Absolute, so that an open store survives a change of the working directory.
        Ok(Self { dir: std::path::absolute(dir)? })
    }
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

fn sync_directory(dir: &Path) -> io::Result<()> {
    // Windows cannot open a directory as a file, and NTFS journals its entries.
    if cfg!(unix) { File::open(dir)?.sync_all() } else { Ok(()) }
}

fn create_private_dir(dir: &Path) -> io::Result<()> {
    let (false, Some(parent)) = (dir.is_dir(), dir.parent()) else { return Ok(()) };
    create_private_dir(parent)?;
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)?;
    sync_directory(parent)
}

impl Vfs for Disk {
    fn path(&self, name: &str) -> PathBuf {
        if name.is_empty() { self.dir.clone() } else { self.dir.join(name) }
    }

    fn create_dir(&self) -> io::Result<()> {
        create_private_dir(&self.dir)?;
        #[cfg(unix)]
        if self.list()?.is_empty() {
            // An empty directory that was made for the store. If it is someone else's, its mode
            // is theirs to choose, and the files are private all the same.
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            let _ = fs::set_permissions(&self.dir, private);
        }
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.dir)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn lock(&self, name: &str, mode: LockMode) -> io::Result<Box<dyn Any + Send + Sync>> {
        let opened = match mode {
            LockMode::Exclusive => private_file().open(self.path(name)),
            LockMode::Shared => File::open(self.path(name)),
        };
        let file = match opened {
            Err(e) if mode == LockMode::Shared && e.kind() == io::ErrorKind::NotFound => {
                return Ok(Box::new(()));
            }
            other => other?,
        };
        let locked = match mode {
            LockMode::Exclusive => fs2::FileExt::try_lock_exclusive(&file),
            LockMode::Shared => fs2::FileExt::try_lock_shared(&file),
        };
        match locked {
            Ok(()) => Ok(Box::new(Lock(file))),
            Err(e) if e.raw_os_error() == fs2::lock_contended_error().raw_os_error() => {
                Err(io::ErrorKind::WouldBlock.into())
            }
            Err(e) => Err(e),
        }
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn VfsFile>> {
        Ok(Box::new(DiskFile(private_file().truncate(true).open(self.path(name))?)))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn VfsFile>> {
        Ok(Box::new(DiskFile(private_file().create(false).open(self.path(name))?)))
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.path(name))
    }

    #[allow(unsafe_code)]
    fn map(&self, name: &str) -> io::Result<Mapping> {
        let file = File::open(self.path(name))?;
        // SAFETY: only sealed files are mapped, read-only. EbbDB never writes or truncates them
        // again, and the directory lock keeps other EbbDB processes from doing so.
        Ok(Mapping::of_file(unsafe { memmap2::Mmap::map(&file)? }))
    }

    fn len(&self, name: &str) -> io::Result<u64> {
        Ok(fs::metadata(self.path(name))?.len())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path(from), self.path(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path(name))
    }

    fn sync_dir(&self) -> io::Result<()> {
        sync_directory(&self.dir)
    }
}

struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // A forked child shares the descriptor, so closing it alone might keep the lock.
        let _ = fs2::FileExt::unlock(&self.0);
    }
}

struct DiskFile(File);

impl VfsFile for DiskFile {
    #[cfg(unix)]
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::write_all_at(&self.0, bytes, offset)
    }

    #[cfg(not(unix))]
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        // Each file has one writer at a time, so nobody else moves the cursor.
        io::Seek::seek(&mut &self.0, io::SeekFrom::Start(offset))?;
        io::Write::write_all(&mut &self.0, bytes)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.0.set_len(len)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        // Writing zeros serves file systems that cannot allocate, and it names the true cause of a
        // failure: fs2 reports `errno`, which `posix_fallocate` does not set.
        fs2::FileExt::allocate(&self.0, len).or_else(|_| {
            let zeros = vec![0; 1 << 16];
            let mut offsets = (self.0.metadata()?.len()..len).step_by(zeros.len());
            offsets.try_for_each(|offset| self.write_at(offset, &zeros))
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}
