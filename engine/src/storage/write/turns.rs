//! Lets writes that search without the writer lock take turns, while they keep foiling each other.

use crate::Result;
use crate::storage::fair_lock::{FairGuard, FairLock, Patience};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[derive(Default)]
pub struct Turns {
    turn: FairLock<()>,
    /// How many of those who have or want the turn have met a conflict.
    foiled: AtomicUsize,
}

pub struct Turn<'a> {
    _turn: FairGuard<'a, ()>,
    _foiled: Option<Foiled<'a>>,
}

struct Foiled<'a>(&'a AtomicUsize);

impl Turns {
    /// `None` for a write that has met no conflict, while no other has. It need not wait.
    pub fn take(&self, is_foiled: bool, patience: Patience<'_>) -> Result<Option<Turn<'_>>> {
        let foiled = is_foiled.then(|| {
            self.foiled.fetch_add(1, SeqCst);
            Foiled(&self.foiled)
        });
        if self.foiled.load(SeqCst) == 0 {
            return Ok(None);
        }
        Ok(Some(Turn { _turn: self.turn.lock_patiently(patience)?, _foiled: foiled }))
    }
}

impl Drop for Foiled<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
