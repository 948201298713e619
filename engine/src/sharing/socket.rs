//! The socket in a store's directory. What differs between systems is here.

use crate::storage::Directory;
use ebbdb_wal::Uninherited;
use socket2::{Domain, SockAddr, Socket, Type};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// How many connections may wait to be accepted.
const BACKLOG: i32 = 1000;

/// One end of a connection. Clones share it.
#[derive(Clone)]
pub(super) struct Stream(Arc<Uninherited<Socket>>);

pub(super) struct Listener {
    socket: Uninherited<Socket>,
    path: PathBuf,
    identity: Identity,
}

/// Tells a file from any other on this machine.
pub(crate) type Identity = (u64, u64);

fn new_socket() -> io::Result<Uninherited<Socket>> {
    Uninherited::open(|| Socket::new(Domain::UNIX, Type::STREAM, None))
}

/// An address has room for about 100 bytes. A longer path is reached through the open directory.
fn with_address(dir: &Path, reach: impl FnOnce(&SockAddr) -> io::Result<()>) -> io::Result<()> {
    match SockAddr::unix(dir.join(Directory::SOCKET)) {
        Ok(address) => reach(&address),
        Err(_) => {
            let opened = File::open(dir)?;
            reach(&SockAddr::unix(system::path_of(&opened)?.join(Directory::SOCKET))?)
        }
    }
}

pub(super) fn identity(path: &Path) -> io::Result<Identity> {
    fs::metadata(path).and_then(|found| system::identity(&found))
}

/// Guests must leave the owner descriptors for its own files.
pub(super) fn max_connections(wanted: usize) -> usize {
    system::max_open_files().map_or(wanted, |files| wanted.min(files / 2))
}

pub(super) fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

impl Stream {
    /// Connecting, and each read and write, waits at most `timeout`.
    pub fn connect(dir: &Path, timeout: Duration) -> io::Result<Self> {
        let stream = Self(Arc::new(new_socket()?));
        stream.set_timeouts(Some(timeout), timeout)?;
        with_address(dir, |address| stream.0.connect(address)).map(|()| stream)
    }

    pub fn set_timeouts(&self, read: Option<Duration>, write: Duration) -> io::Result<()> {
        self.0.set_read_timeout(read)?;
        self.0.set_write_timeout(Some(write))
    }

    /// It fails only if the connection has ended already.
    pub fn shut_down(&self, how: Shutdown) {
        _ = self.0.shutdown(how);
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&**self.0).read(buffer)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send_with_flags(bytes, system::NO_SIGNAL)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Listener {
    /// The caller holds the directory's lock, so a socket that is there is one that a crash has left.
    pub fn bind(dir: &Path) -> io::Result<Self> {
        let (socket, path) = (new_socket()?, dir.join(Directory::SOCKET));
        _ = fs::remove_file(&path);
        with_address(dir, |address| socket.bind(address))?;
        let listener = Self { socket, identity: identity(&path)?, path };
        // Nobody can connect before `listen`.
        system::give_access(&listener.path, &fs::metadata(dir.join(Directory::LOCK))?)
            .and_then(|()| listener.socket.set_nonblocking(true))
            .and_then(|()| listener.socket.listen(BACKLOG))
            .inspect_err(|_| listener.close())?;
        Ok(listener)
    }

    /// `None` if nobody has come within `wait`.
    pub fn accept(&self, wait: Duration) -> io::Result<Option<Stream>> {
        system::await_connection(&self.socket, wait)?;
        match Uninherited::open(|| self.socket.accept().map(|(socket, _)| socket)) {
            Ok(socket) => socket.set_nonblocking(false).map(|()| Some(Stream(Arc::new(socket)))),
            Err(error) if is_timeout(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn is_in_place(&self) -> bool {
        identity(&self.path).is_ok_and(|found| found == self.identity)
    }

    /// Removes its name, and wakes a thread that is accepting.
    pub fn close(&self) {
        if self.is_in_place() {
            _ = fs::remove_file(&self.path);
        }
        _ = self.socket.shutdown(Shutdown::Both);
    }
}

#[cfg(unix)]
mod system {
    use super::*;
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::process::{Resource, getrlimit};
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{MetadataExt, lchown};

    /// A program that does not ignore `SIGPIPE` must survive a write to a process that has gone. On
    /// Apple's systems that is an option of the socket, which `socket2` sets.
    #[cfg(not(target_vendor = "apple"))]
    pub const NO_SIGNAL: i32 = rustix::net::SendFlags::NOSIGNAL.bits().cast_signed();
    #[cfg(target_vendor = "apple")]
    pub const NO_SIGNAL: i32 = 0;

    pub fn path_of(opened: &File) -> io::Result<PathBuf> {
        Ok(format!("/proc/self/fd/{}", opened.as_raw_fd()).into())
    }

    pub fn identity(file: &fs::Metadata) -> io::Result<Identity> {
        Ok((file.dev(), file.ino()))
    }

    pub fn max_open_files() -> Option<usize> {
        getrlimit(Resource::Nofile).current?.try_into().ok()
    }

    /// Lets those connect who may write to the file `model`, and no others.
    pub fn give_access(socket: &Path, model: &fs::Metadata) -> io::Result<()> {
        use std::os::unix::fs::PermissionsExt;
        // Only root may give a file away. Anyone else got in through the group.
        let has_group = lchown(socket, Some(model.uid()), Some(model.gid()))
            .or_else(|_| lchown(socket, None, Some(model.gid())))
            .is_ok();
        let mode = model.mode() & if has_group { 0o666 } else { 0o606 };
        fs::set_permissions(socket, fs::Permissions::from_mode(mode))
    }

    pub fn await_connection(listener: &Socket, wait: Duration) -> io::Result<()> {
        let wait = Timespec::try_from(wait).ok();
        match poll(&mut [PollFd::new(listener, PollFlags::IN)], wait.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

/// Elsewhere a store has no guests, and none of this is reached.
#[cfg(not(unix))]
mod system {
    use super::*;

    pub const NO_SIGNAL: i32 = 0;

    pub fn path_of(_: &File) -> io::Result<PathBuf> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn identity(_: &fs::Metadata) -> io::Result<Identity> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn max_open_files() -> Option<usize> {
        None
    }

    pub fn give_access(_: &Path, _: &fs::Metadata) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn await_connection(_: &Socket, _: Duration) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}
