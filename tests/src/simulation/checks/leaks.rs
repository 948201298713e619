//! Whether every file in the directory is one that the store needs.

use super::contents::open_long_ago;
use crate::disk::SimDisk;
use crate::simulation::world::World;

/// An unfinished side file is overwritten by the next one.
const PERMANENT: [&str; 5] = ["manifest", "ebb.lock", "reserve", ".ebb.clock", ".ebb.clock.next"];

/// An open store has mapped every segment that it knows of. Gives the number of log files.
fn check_files(disk: &SimDisk) -> usize {
    let mut names = disk.names();
    let logs: Vec<_> = names.extract_if(.., |name| name.ends_with(".log")).collect();
    names.retain(|name| !PERMANENT.contains(&name.as_str()) && !disk.is_mapped(name));
    assert!(names.is_empty(), "the files {names:?} are leaked");
    assert_eq!(disk.removed_but_mapped(), 0, "removed files still take space");
    if let [oldest, _, ..] = &logs[..] {
        let without = disk.fork();
        without.delete(oldest);
        assert!(open_long_ago(&without).is_err(), "the log {oldest} is leaked");
    }
    logs.len()
}

impl World {
    pub fn check_recovered_files(&mut self) {
        check_files(&self.disk);
        self.check_erasure_after_recovery();
    }

    /// For the moment after a sweep that nothing disturbed.
    pub fn check_swept_files(&self) {
        check_files(&self.disk);
    }

    /// The manifest of a closed store names all its files.
    pub fn check_closed_files(&self) {
        let disk = self.disk.fork();
        let _mapping = open_long_ago(&disk).expect("a closed store opens");
        assert_eq!(check_files(&disk), 1, "logs are leaked: {:?}", disk.names());
    }
}
