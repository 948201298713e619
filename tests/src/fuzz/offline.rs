//! The offline tools on a store that may hold nonsense.

use super::sample;
use crate::at;
use crate::disk::SimDisk;
use ebbdb::simulation::{self, Tuning};
use ebbdb::{ManualClock, Options, offline};

/// `opens` is whether a program can open the store.
pub fn run_tools(disk: &SimDisk, opens: bool) {
    // Most changes only make a file unreadable, and to the tools those are all much alike.
    let lot = || disk.names().iter().flat_map(|name| disk.contents(name)).fold(0, u8::wrapping_add);
    if opens || lot().is_multiple_of(8) {
        verify_and_repair(disk, opens);
        inspect(disk);
    }
}

fn verify_and_repair(disk: &SimDisk, opens: bool) {
    let options = || Options::default().clock(ManualClock::new(at(sample::NOW)));
    if let Ok(report) = simulation::verify(disk.mount(), options()) {
        assert!(opens || !report.damage.is_empty(), "a store that does not open passes as sound");
    }
    let new = SimDisk::new(0);
    if simulation::repair(disk.mount(), new.mount(), options(), Tuning::TINY).is_ok() {
        let damage = simulation::verify(new.mount(), options()).expect("a store").damage;
        assert!(damage.is_empty(), "a repaired store is damaged: {damage:?}");
    }
}

/// These tools take a path, so the files are copied to a real directory.
fn inspect(disk: &SimDisk) {
    let (dir, now) = (tempfile::tempdir().expect("a directory"), at(sample::NOW + 5_000));
    for name in disk.names() {
        std::fs::write(dir.path().join(&name), disk.contents(&name)).expect("a copy");
    }
    let _ = offline::inspect(&dir, now);
    let _ = offline::inspect_ttl(&dir, now, drop);
    let _ = offline::inspect_segments(&dir, now);
    let _ = offline::inspect_log(&dir, now);
    let _ = offline::why(&dir, "test.c", &[1.into(), 4.into(), 9.into()], now);
}
