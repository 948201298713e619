//! Whether versions that have ended leave the files in time, found by searching those for markers.
//!
//! Every byte of every file is searched, and every record that can be unpacked, live or not. A file may
//! hold a version that is live, or that lingers and is not yet due. Any other is *owed*: it has expired or
//! was deleted or overwritten, its collection is dropped, or its commit failed or was lost. The clock
//! jumps, so the allowance is counted from the first sweep that finds a version owed, less the one tick by
//! which a running sweeper could have come late.

use crate::at;
use crate::disk::SimDisk;
use crate::simulation::model::{State, markers_in};
use crate::simulation::tally::Event;
use crate::simulation::world::World;
use ebbdb::ManualClock;
use ebbdb::simulation::{self, Steps, Tuning};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// For each marker that is owed, since when.
#[derive(Default)]
pub struct Erasure(BTreeMap<u32, i64>);

impl Erasure {
    /// For markers that are about to be written again.
    pub fn begin_anew(&mut self, markers: &[u32]) {
        self.0.retain(|marker, _| !markers.contains(marker));
    }
}

fn markers_on(disk: &SimDisk) -> BTreeSet<u32> {
    let mut markers = BTreeSet::new();
    for name in disk.names().iter().filter(|name| *name != "reserve") {
        markers.extend(disk.decoded(name).iter().flat_map(|bytes| markers_in(bytes)));
    }
    markers
}

fn owed(mut markers: BTreeSet<u32>, state: &State) -> BTreeSet<u32> {
    // A copy in the queue has no deadline.
    let copies = state.delivered().cloned().chain(state.pending()).map(|copy| copy.version);
    let undue = state.tables.values().flat_map(|table| {
        let versions = table.documents.iter().chain(&table.lingering);
        versions.filter(|version| !table.is_due(version, state.final_through())).cloned()
    });
    for marker in copies.chain(undue).flat_map(|version| version.markers()) {
        markers.remove(&marker);
    }
    markers
}

impl World {
    pub fn erasure_allowance(&self) -> i64 {
        let within = self.mix.erase_within;
        (within - (within / 8).min(Duration::from_secs(1))).as_millis() as i64
    }

    /// For the moment after a sweep that nothing disturbed.
    pub fn check_erasure(&mut self) {
        let (owed, allowance) =
            (owed(markers_on(&self.disk), self.state()), self.erasure_allowance());
        let Erasure(since) = &mut self.process.erasure;
        let erased = since.extract_if(.., |marker, _| !owed.contains(marker)).count();
        self.tally.note_many(Event::Erasure, erased);
        for marker in owed {
            let waited = self.elapsed - *since.entry(marker).or_insert(self.elapsed);
            assert!(waited < allowance, "version {marker} is not erased after {waited} ms");
        }
    }

    /// For the moment after `compact`, when only what is live may be left.
    pub fn check_all_erased(&mut self) {
        self.commit(|state| state.tables.values_mut().for_each(|table| table.lingering.clear()));
        let left = owed(markers_on(&self.disk), self.state());
        assert!(left.is_empty(), "compaction has left the versions {left:?}");
    }

    /// A recovered store that is left alone erases what is owed, and so that power loss cannot
    /// bring it back. This is tried on a copy, or no store would keep its garbage for long.
    pub(super) fn check_erasure_after_recovery(&mut self) {
        let markers = markers_on(&self.disk);
        for table in self.history.current.tables.values_mut() {
            table.lingering.sort_by_key(|dead| (dead.marker, dead.until));
            table.lingering.dedup_by(|a, b| a.raw() == b.raw());
            table.lingering.retain(|dead| markers.contains(&dead.marker));
        }
        // Or a search that saw nothing at all would pass.
        let State { tables, now, .. } = &self.history.current;
        let mut live = tables.values().flat_map(|table| table.live(*now));
        assert!(
            live.all(|it| it.markers().iter().all(|it| markers.contains(it))),
            "a marker is not found"
        );
        let owed = owed(markers, self.state());
        if owed.is_empty() {
            return;
        }
        let (disk, clock) = (self.disk.fork(), ManualClock::new(at(self.time)));
        disk.set_capacity(usize::MAX);
        let options = self.options().clock(clock.clone());
        let tuning = Tuning { delivery_id_seed: Some(u64::MAX / 2), ..self.mix.tuning.clone() };
        let store = simulation::open(disk.mount(), options, tuning);
        let store = store.expect("a recovered store opens again");
        for time in [self.time, self.time + self.erasure_allowance()] {
            clock.set(at(time));
            store.sweep().expect("a recovered store is swept");
        }
        disk.lose_unsynced();
        store.abandon();
        // Versions can share a marker, and one of them may have been delivered meanwhile.
        let mut later = self.state().clone();
        // The copy's clock has no witness, so it believes a jump.
        (later.now, later.witnessed) = (later.now + self.erasure_allowance(), None);
        let left = markers_on(&disk).intersection(&owed).copied().collect();
        let left = self::owed(left, &later);
        assert!(left.is_empty(), "the versions {left:?} are not erased in time after recovery");
        self.tally.note_many(Event::Erasure, owed.len());
    }
}
