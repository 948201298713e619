//! What the background threads do, and what must hold of the files after it.

use crate::simulation::model::State;
use crate::simulation::world::{Outcome, World};
use ebbdb::Store;
use ebbdb::simulation::Steps;

pub(super) fn succeeded<T>(outcome: Outcome<T>) -> bool {
    match outcome {
        Outcome::Refused(error) => panic!("maintenance was refused: {error}"),
        outcome => matches!(outcome, Outcome::Done(_)),
    }
}

impl World {
    pub fn expire(&mut self) {
        self.try_expire();
    }

    pub(super) fn try_expire(&mut self) -> bool {
        let has_expired =
            succeeded(self.call_after(State::expire_in_place, |store| store.expire()));
        if has_expired {
            self.commit(State::expire);
            self.witness_is_saved = true;
            self.jump.iter_mut().for_each(|jump| jump.is_saved_in_earlier_boot = false);
        }
        if !self.has_ended() {
            succeeded(self.call(Store::vouch));
        }
        has_expired
    }

    pub fn tell_of_expiry(&mut self) {
        succeeded(self.call(|store| {
            store.tell_of_expiry();
            Ok(())
        }));
    }

    pub fn sync(&mut self) {
        if succeeded(self.call(Store::sync)) {
            self.history.synced();
        }
    }

    pub fn flush(&mut self) {
        succeeded(self.call_after(State::expire_in_place, Store::flush));
    }

    pub fn compactor_round(&mut self) {
        succeeded(self.call(Store::compact_once));
    }

    /// Lets so much time pass that the next round erases whatever is owed.
    pub fn erase_when_due(&mut self) {
        if self.process.depth == 0 {
            self.set_time(self.time + self.erasure_allowance());
        }
        self.compactor_round();
    }

    /// Whatever step it interrupts, it must find every file in its place.
    pub fn check_directory(&mut self) {
        succeeded(self.call(Store::check_directory));
    }

    pub fn map_ids(&mut self) {
        succeeded(self.call(Store::map_ids_once));
    }

    pub fn sweep(&mut self) {
        // A long read holds up no erasure, unless the disk refuses to remove what it has mapped.
        if self.disk.refuses_to_remove_mapped_files() {
            self.end_long_read();
        }
        if self.runs_undisturbed(Store::sweep) {
            if self.process.long_read.is_none() {
                self.check_swept_files();
            }
            self.check_erasure();
        }
    }

    /// Lets the whole allowance for erasure pass between two sweeps.
    pub fn wait_for_erasure(&mut self) {
        self.sweep();
        if !self.has_ended() {
            self.set_time(self.time + self.erasure_allowance());
            self.sweep();
        }
    }

    pub fn compact(&mut self) {
        self.end_long_read();
        if self.runs_undisturbed(Store::compact) {
            self.check_swept_files();
            // A history keeps its events for their time.
            if !self.state().may_be_watched {
                self.check_all_erased();
            }
        }
    }

    /// Runs a step that begins by expiring. True if it succeeded with nothing in the middle of it.
    fn runs_undisturbed(&mut self, step: fn(&Store) -> ebbdb::Result<()>) -> bool {
        let interruptions = self.process.interruptions;
        let is_done = succeeded(self.call_after(State::expire_in_place, step))
            && self.process.interruptions == interruptions
            && !self.has_ended();
        if is_done {
            self.commit(State::expire);
        }
        is_done
    }
}
