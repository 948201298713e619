//! The real file system behind [`Vfs`].

mod file;
mod lock;
#[cfg(unix)]
mod owner;
mod space;

pub use lock::WAIT_FOR_READERS;

use crate::{LockHolder, LockMode, Mapping, Vfs, VfsFile};
use file::DiskFile;
use lock::{Lock, Stamp};
use parking_lot::Mutex;
use std::any::Any;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::SystemTime;

/// A directory of the operating system.
#[derive(Debug)]
pub struct Disk {
    dir: PathBuf,
    /// The directory that this one is to be a copy of.
    original: Option<PathBuf>,
    /// The lock that was taken through this value, for as long as it is held.
    lock: Mutex<Weak<Lock>>,
    is_shared: bool,
    /// The lock file, and its state when it was first locked for reading.
    read_since: OnceLock<(PathBuf, Stamp)>,
    #[cfg(unix)]
    owner: Mutex<Option<owner::Owner>>,
}

impl Disk {
    /// The directory at `dir`, which need not exist yet.
    pub fn new(dir: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self {
            // Absolute, so that an open store survives a change of the working directory.
            dir: std::path::absolute(dir)?,
            original: None,
            lock: Mutex::default(),
            is_shared: false,
            read_since: OnceLock::new(),
            #[cfg(unix)]
            owner: Mutex::default(),
        })
    }

    /// Marks this as a copy of the directory `original`. If root has to create it, it goes to the
    /// owner of that one's files, so that it can take that one's place.
    #[must_use]
    pub fn copy_of(self, original: &Path) -> Self {
        Self { original: Some(original.to_owned()), ..self }
    }

    /// Whether others may use the store while this has it locked. A writer then says that it takes
    /// guests, and a reader lets a writer in: it must heed [`Vfs::has_writer_come`].
    #[must_use]
    pub fn shared(self, is_shared: bool) -> Self {
        Self { is_shared, ..self }
    }

    /// The path of a file that is about to be changed. If the locked directory has been moved or
    /// emptied, the path may lead into another store by now, and is refused.
    fn path_to_change(&self, name: &str) -> io::Result<PathBuf> {
        if self.lock_is_in_place()? {
            return Ok(self.path(name));
        }
        Err(io::Error::other("the directory or its lock file has been removed or replaced"))
    }

    /// Opens a file for writing. One that is missing is made, for the owner of the others.
    fn open_or_create(&self, path: PathBuf) -> io::Result<DiskFile> {
        let file = match writing().open(&path) {
            Err(e) if e.kind() == ErrorKind::NotFound => match self.create_new(&path) {
                // Two processes are opening a new store at once.
                Err(e) if e.kind() == ErrorKind::AlreadyExists => writing().open(&path),
                created => created,
            },
            opened => opened,
        };
        Ok(DiskFile { file: file?, path })
    }

    #[cfg(unix)]
    fn create_new(&self, path: &Path) -> io::Result<File> {
        use std::os::unix::fs::OpenOptionsExt;
        let mut known = self.owner.lock();
        let owner = match &mut *known {
            Some(owner) => owner,
            unknown => unknown.insert(owner::Owner::of(&self.dir)?),
        };
        let file = writing().create_new(true).mode(0o600).open(path)?;
        owner.take(&file).inspect_err(|_| _ = fs::remove_file(path))?;
        Ok(file)
    }

    #[cfg(not(unix))]
    fn create_new(&self, path: &Path) -> io::Result<File> {
        writing().create_new(true).open(path)
    }
}

fn writing() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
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
        let missing: Vec<_> = self.dir.ancestors().take_while(|dir| !dir.exists()).collect();
        create_private_dir(&self.dir)?;
        // A store whose directory is lost can still be copied, and then has no owner to go by.
        #[cfg(unix)]
        if let Some(Ok(owner)) = self.original.as_deref().map(owner::Owner::of) {
            missing.into_iter().try_for_each(|dir| owner.take_directory(dir))?;
        }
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

    fn list_folder(&self, folder: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.path(folder))? {
            let entry = entry?;
            let name = entry.file_name().into_string().map_err(|name| {
                io::Error::new(
                    ErrorKind::InvalidFilename,
                    format!("the name {name:?} is not UTF-8"),
                )
            })?;
            // A link to a file is followed, as the store would. One to a folder might lead in a circle.
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                names.push(name + "/");
            } else if fs::metadata(entry.path()).map_or(true, |target| target.is_file()) {
                names.push(name);
            }
        }
        Ok(names)
    }

    fn lock(&self, name: &str, mode: LockMode) -> io::Result<Box<dyn Any + Send + Sync>> {
        let path = self.path(name);
        let lock = match mode {
            LockMode::Exclusive => {
                Lock::for_writing(&self.dir, || self.open_or_create(path), self.is_shared)?
            }
            LockMode::Shared => {
                let (lock, stamp) = Lock::for_reading(&self.dir, &path, self.is_shared)?;
                self.read_since.get_or_init(|| (path, stamp));
                lock
            }
        };
        let lock = Arc::new(lock);
        *self.lock.lock() = Arc::downgrade(&lock);
        Ok(Box::new(lock))
    }

    fn lock_holder(&self, name: &str) -> Option<LockHolder> {
        Lock::holder(&self.path(name))
    }

    fn refuse_guests(&self) {
        self.lock.lock().upgrade().inspect(|lock| lock.write_note(false));
    }

    fn has_writer_come(&self) -> bool {
        let has_changed = |(path, stamp): &(PathBuf, Stamp)| lock::stamp(path) != *stamp;
        self.is_shared && self.read_since.get().is_some_and(has_changed)
    }

    fn lock_is_in_place(&self) -> io::Result<bool> {
        let held = self.lock.lock().upgrade();
        held.map_or(Ok(true), |lock| lock.is_in_place())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn VfsFile>> {
        let file = self.open_or_create(self.path_to_change(name)?)?;
        if file.file.metadata()?.len() > 0 {
            file.truncate(0)?;
        }
        Ok(Box::new(file))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn VfsFile>> {
        let path = self.path_to_change(name)?;
        Ok(Box::new(DiskFile { file: writing().open(&path)?, path }))
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.path(name))
    }

    fn map(&self, name: &str) -> io::Result<Mapping> {
        Mapping::of_file(&File::open(self.path(name))?)
    }

    fn len(&self, name: &str) -> io::Result<u64> {
        Ok(fs::metadata(self.path(name))?.len())
    }

    fn allocated_bytes(&self) -> io::Result<u64> {
        space::allocated_in(&self.dir)
    }

    fn has_other_names(&self, name: &str) -> io::Result<bool> {
        Ok(space::names_of(&fs::metadata(self.path(name))?) > 1)
    }

    fn modified(&self, name: &str) -> io::Result<SystemTime> {
        fs::metadata(self.path(name))?.modified()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path_to_change(from)?, self.path(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path_to_change(name)?)
    }

    fn sync_dir(&self) -> io::Result<()> {
        sync_directory(&self.dir)
    }
}
