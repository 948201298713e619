//! Letting a background thread sleep until it is needed, or its period is over.

use std::time::Duration;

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

    pub fn wait(&self, at_most: Duration) {
        use rustix::thread::futex;
        let at_most = futex::Timespec::try_from(at_most).ok();
        // Being woken, interrupted or out of time all come to the same: the thread looks for work.
        let _ = futex::wait(&self.0, futex::Flags::PRIVATE, 0, at_most.as_ref());
        self.0.swap(0, std::sync::atomic::Ordering::SeqCst);
    }
}

/// Wakes one thread, now or at its next wait.
#[cfg(not(target_os = "linux"))]
#[derive(Default)]
pub struct Signal(parking_lot::Mutex<bool>, parking_lot::Condvar);

#[cfg(not(target_os = "linux"))]
impl Signal {
    pub fn wake(&self) {
        *self.0.lock() = true;
        self.1.notify_one();
    }

    pub fn wait(&self, at_most: Duration) {
        let mut woken = self.0.lock();
        self.1.wait_while_for(&mut woken, |woken| !*woken, at_most);
        *woken = false;
    }
}
