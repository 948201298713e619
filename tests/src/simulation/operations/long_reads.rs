//! Whoever else holds the store's segments: a reader that takes very long, and a copy made of hard links.

use crate::simulation::tally::Event;
use crate::simulation::world::World;
use bson::RawDocumentBuf;
use ebbdb::simulation::{HeldSnapshot, Steps};

/// A snapshot, and what it showed when it was taken.
pub struct LongRead {
    snapshot: HeldSnapshot,
    shown: Vec<RawDocumentBuf>,
    blanked_before: u64,
}

impl World {
    /// Begins a long read, or checks the one that is under way and perhaps ends it.
    pub fn read_for_long(&mut self) {
        let Some(read) = self.process.long_read.take() else {
            let snapshot = self.store().hold_snapshot().expect("the store is open");
            let shown = snapshot.read_all().expect("a snapshot can be read");
            let blanked_before = self.versions_blanked();
            return self.process.long_read = Some(LongRead { snapshot, shown, blanked_before });
        };
        self.check_long_read(&read);
        self.process.long_read = self.rng.one_in(2).then_some(read);
    }

    /// For checks that no file is held.
    pub fn end_long_read(&mut self) {
        if let Some(read) = self.process.long_read.take() {
            self.check_long_read(&read);
        }
    }

    fn check_long_read(&mut self, read: &LongRead) {
        let shown = read.snapshot.read_all().expect("a long read loses nothing");
        assert!(shown == read.shown, "a snapshot shows something else than it did");
        let is_beside_blanks = self.versions_blanked() > read.blanked_before;
        self.tally.note_many(Event::LongReadBesideBlanks, is_beside_blanks.into());
    }

    fn versions_blanked(&self) -> u64 {
        self.store().stats().expect("the store is open").activity.versions_blanked
    }

    /// From now on the disk panics if the file is changed.
    pub fn link_segment(&mut self) {
        let mut names = self.disk.names();
        names.retain(|name| name.ends_with(".seg") && self.disk.is_mapped(name));
        if !names.is_empty() && self.process.depth == 0 {
            self.disk.link(&names[self.rng.below(names.len())]);
        }
    }
}
