//! Holding a sync open, so that a test can act while a commit is in flight.

use parking_lot::{Condvar, Mutex};
use std::sync::Arc;
use std::time::Duration;

/// Turns a test that would hang into one that fails.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Set,
    Reached,
    Released,
}

pub struct Gate {
    pub name_part: String,
    stage: Mutex<Stage>,
    changed: Condvar,
}

impl Gate {
    pub fn new(name_part: &str) -> (Arc<Self>, HeldSync) {
        let stage = Mutex::new(Stage::Set);
        let gate = Arc::new(Self { name_part: name_part.into(), stage, changed: Condvar::new() });
        (gate.clone(), HeldSync(gate))
    }

    /// Called by the thread that syncs.
    pub fn pass(&self) {
        self.advance(Stage::Reached);
        self.wait_for(Stage::Released, "the test never released the sync");
    }

    fn advance(&self, to: Stage) {
        let mut stage = self.stage.lock();
        *stage = to.max(*stage);
        self.changed.notify_all();
    }

    fn wait_for(&self, wanted: Stage, failure: &str) {
        let mut stage = self.stage.lock();
        let wait = self.changed.wait_while_for(&mut stage, |stage| *stage < wanted, PATIENCE);
        assert!(!wait.timed_out(), "{failure}");
    }
}

/// Keeps one sync waiting until it is dropped.
pub struct HeldSync(Arc<Gate>);

impl HeldSync {
    /// Returns once a thread is waiting in the sync.
    pub fn wait_until_reached(&self) {
        self.0.wait_for(Stage::Reached, "nothing was synced");
    }
}

impl Drop for HeldSync {
    fn drop(&mut self) {
        self.0.advance(Stage::Released);
    }
}
