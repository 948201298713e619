//! Trouble with the disk, which strikes in the operations that follow.

use crate::disk::{Call, Fault, When};
use crate::simulation::world::World;

/// About the number of calls that opening a store makes.
const CALLS_IN_RECOVERY: usize = 24;
/// A manifest is created, written and synced, and then the directory is.
const CALLS_BEFORE_RENAME: u64 = 4;

impl World {
    pub fn plan_crash(&mut self) {
        self.plan(Fault::Crash);
    }

    pub fn plan_fault(&mut self) {
        let fault = self.rng.pick(&[Fault::Io, Fault::Io, Fault::Full]);
        self.plan(fault);
    }

    /// The order of a checkpoint's few calls matters more than that of any others.
    pub fn plan_crash_in_checkpoint(&mut self) {
        self.disk.fail(Fault::Crash, When::After(CALLS_BEFORE_RENAME + self.rng.below(4) as u64));
    }

    pub fn plan_fault_in_recovery(&mut self) {
        let fault = self.rng.pick(&[Fault::Crash, Fault::Crash, Fault::Io, Fault::Full]);
        let after = When::After(self.rng.below(CALLS_IN_RECOVERY) as u64);
        self.disk.fail(fault, self.rng.pick(&[after, after, When::Next(Call::SyncDir, "")]));
    }

    /// By counting calls, or at the next call of one kind so that the rare ones get their share.
    fn plan(&mut self, fault: Fault) {
        use Call::*;
        let when = if self.rng.one_in(3) {
            let call =
                self.rng.pick(&[Create, Map, Rename, Remove, SyncDir, Truncate, Sync, Write]);
            When::Next(call, self.rng.pick(&["", "", ".log", ".seg"]))
        } else {
            let most = self.rng.pick(&[4, 16, 64]);
            When::After(self.rng.below(most) as u64)
        };
        self.say(format_args!("  {fault:?} {when:?}"));
        self.disk.fail(fault, when);
    }

    /// Leaves the disk little or no room, or takes the limit away. A limit lasts through crashes.
    pub fn fill_or_free_disk(&mut self) {
        self.disk_is_small = self.rng.one_in(4);
        self.process.disk_was_small |= self.disk_is_small;
        let room = self.rng.pick(&[0, 200, 2_000, 10_000]);
        let capacity = if self.disk_is_small { self.disk.used_bytes() + room } else { usize::MAX };
        self.say(format_args!("  capacity {capacity}"));
        self.disk.set_capacity(capacity);
    }
}
