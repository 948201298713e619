//! A lock that one thread cannot keep by taking it again and again.
//!
//! An ordinary mutex lets whoever has just unlocked it go first, which is fastest for short commits. But a long
//! write that gives it up between its commits would get it back each time, and nobody else ever. So this one is
//! handed to the next in line while any thread has waited for long.

use crate::Result;
use parking_lot::{Mutex, MutexGuard};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// A wait is long from this time on. A waiter's patience is asked as often.
const LONG_WAIT: Duration = Duration::from_millis(5);

/// Is asked now and then while a thread waits for a lock. If it fails, the thread gives up.
pub type Patience<'a> = Option<&'a dyn Fn() -> Result<()>>;

#[derive(Default)]
pub struct FairLock<T> {
    mutex: Mutex<T>,
    /// How many threads have waited for long.
    starving: AtomicUsize,
}

pub struct FairGuard<'a, T> {
    /// `None` only while it is being dropped.
    guard: Option<MutexGuard<'a, T>>,
    starving: &'a AtomicUsize,
}

impl<T> FairLock<T> {
    pub fn new(value: T) -> Self {
        Self { mutex: value.into(), starving: 0.into() }
    }

    #[inline]
    pub fn lock(&self) -> FairGuard<'_, T> {
        let guard = self.mutex.try_lock_for(LONG_WAIT);
        self.guard(guard.unwrap_or_else(|| self.starve(|| self.mutex.lock())))
    }

    #[inline]
    pub fn lock_patiently(&self, patience: Patience<'_>) -> Result<FairGuard<'_, T>> {
        let Some(patience) = patience else { return Ok(self.lock()) };
        let wait = || loop {
            patience()?;
            if let Some(guard) = self.mutex.try_lock_for(LONG_WAIT) {
                return Ok(guard);
            }
        };
        self.mutex
            .try_lock_for(LONG_WAIT)
            .map_or_else(|| self.starve(wait), Ok)
            .map(|it| self.guard(it))
    }

    #[cold]
    fn starve<R>(&self, wait: impl FnOnce() -> R) -> R {
        self.starving.fetch_add(1, Relaxed);
        let outcome = wait();
        self.starving.fetch_sub(1, Relaxed);
        outcome
    }

    #[inline]
    fn guard<'a>(&'a self, guard: MutexGuard<'a, T>) -> FairGuard<'a, T> {
        FairGuard { guard: Some(guard), starving: &self.starving }
    }
}

impl<T> Drop for FairGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(guard) = self.guard.take_if(|_| self.starving.load(Relaxed) > 0) {
            MutexGuard::unlock_fair(guard);
        }
    }
}

impl<T> Deref for FairGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.guard.as_ref().unwrap_or_else(|| unreachable!("the guard has been dropped"))
    }
}

impl<T> DerefMut for FairGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.guard.as_mut().unwrap_or_else(|| unreachable!("the guard has been dropped"))
    }
}

#[cfg(target_os = "linux")]
#[cfg(test)]
mod tests {
    use super::*;
    use std::path::Path;
    use std::sync::mpsc;
    use std::{fs, thread};

    fn is_asleep(thread: &Path) -> bool {
        fs::read_to_string(thread.join("status")).unwrap().contains("State:\tS")
    }

    #[test]
    fn a_thread_that_has_waited_for_long_goes_before_the_one_that_unlocks() {
        let lock = FairLock::new(Vec::new());
        for _ in 0..20 {
            let (tell, told) = mpsc::channel();
            thread::scope(|scope| {
                let held = lock.lock();
                scope.spawn(|| {
                    tell.send(fs::canonicalize("/proc/thread-self").unwrap()).unwrap();
                    lock.lock().push("waiter");
                });
                // It counts itself first, and is in line only once it sleeps again.
                let waiter = told.recv().unwrap();
                while lock.starving.load(Relaxed) == 0 || !is_asleep(&waiter) {
                    thread::yield_now();
                }
                drop(held);
                lock.lock().push("holder");
            });
        }
        let firsts = lock.lock().iter().step_by(2).filter(|it| **it == "waiter").count();
        assert!(firsts > 15, "the waiter was first {firsts} times");
    }
}
