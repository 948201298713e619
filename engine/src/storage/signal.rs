//! Letting a thread sleep until it is needed, or its time is over.

use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;

/// Wakes all the threads that listen.
#[derive(Default)]
pub struct Bell(Mutex<Vec<Arc<Signal>>>);

/// Hears each ring from its making on, so none is missed between a look and a wait.
pub struct Listening<'a>(&'a Bell, Arc<Signal>);

impl Bell {
    /// Those who were woken must listen anew, so a writer wakes each of them only once.
    pub fn ring(&self) {
        let listeners = std::mem::take(&mut *self.0.lock());
        listeners.iter().for_each(|signal| signal.wake());
    }

    pub fn listen(&self) -> Listening<'_> {
        let signal = Arc::default();
        self.0.lock().push(Arc::clone(&signal));
        Listening(self, signal)
    }
}

impl Listening<'_> {
    pub fn wait(self, at_most: Duration) {
        self.1.wait(at_most);
    }
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.0.lock().retain(|other| !Arc::ptr_eq(other, &self.1));
    }
}

/// Wakes one thread, now or at its next wait.
///
/// On Linux it waits in the kernel for a span of time. A condition variable works out a deadline
/// through libc. If `faketime` moves that clock a year ahead and back, the thread sleeps for a year.
#[cfg(target_os = "linux")]
#[derive(Default)]
pub struct Signal(std::sync::atomic::AtomicU32);

#[cfg(target_os = "linux")]
impl Signal {
    pub fn wake(&self) {
        use rustix::thread::futex;
        self.0.store(1, std::sync::atomic::Ordering::SeqCst);
        // It fails only for an address that is not valid.
        let _ = futex::wake(&self.0, futex::Flags::PRIVATE, 1);
    }

    /// Says whether it was woken.
    pub fn wait(&self, at_most: Duration) -> bool {
        use rustix::thread::futex;
        let at_most = futex::Timespec::try_from(at_most).ok();
        // Being woken, interrupted or out of time all come to the same: the thread looks for work.
        let _ = futex::wait(&self.0, futex::Flags::PRIVATE, 0, at_most.as_ref());
        self.0.swap(0, std::sync::atomic::Ordering::SeqCst) == 1
    }
}

/// Wakes one thread, now or at its next wait.
#[cfg(not(target_os = "linux"))]
#[derive(Default)]
pub struct Signal(Mutex<bool>, parking_lot::Condvar);

#[cfg(not(target_os = "linux"))]
impl Signal {
    pub fn wake(&self) {
        *self.0.lock() = true;
        self.1.notify_one();
    }

    /// Says whether it was woken.
    pub fn wait(&self, at_most: Duration) -> bool {
        let mut woken = self.0.lock();
        self.1.wait_while_for(&mut woken, |woken| !*woken, at_most);
        std::mem::take(&mut *woken)
    }
}
