//! Descriptors that a forked child does not get.
//!
//! A child that kept its parent's lock or socket would keep them alive after the parent has died, even
//! if it never called the store. So they are taken from it at the fork itself.

use std::io;
use std::ops::Deref;

/// An open file or socket. In a forked child it is a socket that leads nowhere.
#[derive(Debug)]
pub struct Uninherited<T: Descriptor>(Option<T>);

#[cfg(unix)]
pub use std::os::fd::AsRawFd as Descriptor;

/// Only Unix forks.
#[cfg(not(unix))]
pub trait Descriptor {}
#[cfg(not(unix))]
impl<T> Descriptor for T {}

impl<T: Descriptor> Uninherited<T> {
    /// No thread can fork while `open` runs, so it must not wait for anything.
    pub fn open(open: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        #[cfg(unix)]
        let mut listed = at_fork::listed()?;
        let opened = open()?;
        #[cfg(unix)]
        listed.insert(opened.as_raw_fd());
        Ok(Self(Some(opened)))
    }
}

impl<T: Descriptor> Deref for Uninherited<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().unwrap_or_else(|| unreachable!("only dropping takes it"))
    }
}

#[cfg(unix)]
impl<T: Descriptor> Drop for Uninherited<T> {
    fn drop(&mut self) {
        // It is closed under the lock, or a fork could come between the list and the descriptor.
        if let (Ok(mut listed), Some(opened)) = (at_fork::listed(), self.0.take()) {
            listed.remove(&opened.as_raw_fd());
            drop(opened);
        }
    }
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "no safe crate runs code at a fork")]
mod at_fork {
    use std::cell::Cell;
    use std::collections::BTreeSet;
    use std::io;
    use std::os::fd::RawFd;
    use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

    type Listed = MutexGuard<'static, BTreeSet<RawFd>>;

    /// The standard library's lock, which a child can release: it keeps no list of waiting threads.
    static LISTED: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());

    thread_local! {
        static HELD_ACROSS_FORK: Cell<Option<Listed>> = const { Cell::new(None) };
    }

    pub fn listed() -> io::Result<Listed> {
        // SAFETY: the handlers are functions of this program, and none unwinds.
        static REGISTERED: LazyLock<i32> = LazyLock::new(|| unsafe {
            libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child))
        });
        match *REGISTERED {
            0 => Ok(lock()),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }

    fn lock() -> Listed {
        LISTED.lock().unwrap_or_else(PoisonError::into_inner)
    }

    extern "C" fn before() {
        let _ = HELD_ACROSS_FORK.try_with(|held| held.set(Some(lock())));
    }

    extern "C" fn in_parent() {
        let _ = HELD_ACROSS_FORK.try_with(Cell::take);
    }

    extern "C" fn in_child() {
        let Ok(Some(listed)) = HELD_ACROSS_FORK.try_with(Cell::take) else { return };
        for &descriptor in listed.iter() {
            // SAFETY: the descriptor is open, and its number stays taken, so its owner can still use
            // and close it. It is closed first, so that there is room even at the limit of open files.
            // The child has one thread, and these calls are allowed after a fork.
            unsafe {
                libc::close(descriptor);
                let nowhere = libc::socket(libc::AF_UNIX, libc::SOCK_STREAM, 0);
                if nowhere != descriptor {
                    libc::dup2(nowhere, descriptor);
                    libc::close(nowhere);
                }
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
    }
}
