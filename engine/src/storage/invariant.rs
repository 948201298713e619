//! Checking what must hold unless EbbDB has a bug. Bad input and damaged files give errors instead.
//!
//! A broken invariant panics. That alone would not protect the files: a program can catch a panic,
//! and other threads go on. So each thread also counts its broken invariants, and all code that
//! changes a store runs under a `HaltGuard` (in `store_files`), which halts the store if the count
//! has risen. A halted store writes no log record and no manifest. Other panics, such as one in a
//! user's transaction, leave the store usable. So does a broken invariant in a read or a backup,
//! which change nothing.

use std::cell::Cell;
use std::thread;

thread_local! {
    static BROKEN: Cell<u64> = const { Cell::new(0) };
}

/// Checks an invariant in every build. `holds` must be cheap to work out.
#[inline]
#[track_caller]
pub fn check(holds: bool, invariant: &'static str) {
    if holds {
        return;
    }
    // Undoing a commit checks invariants too, and a second panic would abort the process.
    if thread::panicking() {
        return BROKEN.set(BROKEN.get() + 1);
    }
    broken(invariant)
}

/// Checks an invariant that takes time to verify, in debug builds and in the simulation alone.
#[inline]
#[track_caller]
pub fn check_in_tests(holds: impl FnOnce() -> bool, invariant: &'static str) {
    if cfg!(any(debug_assertions, feature = "simulation")) {
        check(holds(), invariant);
    }
}

/// For code that has found `invariant` broken, and cannot go on.
#[cold]
#[track_caller]
pub fn broken(invariant: &'static str) -> ! {
    BROKEN.set(BROKEN.get() + 1);
    panic!("EbbDB has a bug, because this does not hold: {invariant}")
}

/// How many invariants this thread has found broken.
#[inline]
pub fn broken_so_far() -> u64 {
    BROKEN.get()
}
