//! A directory in memory that behaves as badly as a real disk may, and as a seed decides.
//!
//! A test keeps the [`SimDisk`] and gives the store [`SimDisk::mount`], the view of one process.
//! The disk keeps only the promises of [`Vfs`], and one more: a write never harms bytes outside its
//! own range, even in the same sector.

mod directory;
mod faults;
mod file;
mod gate;
mod mount;
#[cfg(test)]
mod tests;

pub use faults::{Call, Fault, When};
pub use gate::HeldSync;

use crate::Rng;
use directory::{Directory, FileId};
use ebbdb_wal::{LockMode, Vfs};
use faults::Faults;
use file::File;
use gate::Gate;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

/// The simulated disk. Clones are handles to the same disk; [`SimDisk::fork`] makes another.
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

struct State {
    directory: Directory,
    faults: Faults,
    rng: Rng,
    capacity: usize,
    refuses_to_remove_mapped: bool,
    removals_refused: usize,
    /// The files that have a second name somewhere else.
    linked: BTreeSet<String>,
    /// Counts deaths. A mount, and each file opened through it, works only in its own life.
    life: u64,
    lock: Option<(LockMode, Weak<()>)>,
    /// The file that the last exclusive lock was taken on.
    locked_file: Option<(String, FileId)>,
    gate: Option<Arc<Gate>>,
}

impl State {
    fn new(directory: Directory, rng: Rng) -> Self {
        Self {
            directory,
            faults: Faults::default(),
            rng,
            capacity: usize::MAX,
            refuses_to_remove_mapped: false,
            removals_refused: 0,
            linked: BTreeSet::new(),
            life: 0,
            lock: None,
            locked_file: None,
            gate: None,
        }
    }

    fn kill(&mut self) {
        self.life += 1;
        self.lock = None;
        self.directory.release_files();
    }
}

/// Processes and power.
impl SimDisk {
    /// A disk of unlimited size on which the directory does not exist yet. The seed decides random
    /// faults, and how much of a failed write is written.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State::new(Directory::default(), Rng::new(seed)))))
    }

    /// The directory as a process sees it. Every call fails once that process has died.
    pub fn mount(&self) -> Arc<dyn Vfs> {
        Arc::new(mount::Process::new(self.clone()))
    }

    /// Kills every process: mounts, open files and locks die. Unsynced work stays in the cache.
    pub fn kill(&self) {
        self.0.lock().kill();
    }

    /// Kills every process and loses the cache. `seed` decides which unsynced sectors are kept,
    /// dropped or torn, what the lengths are, and which directory operations persist.
    pub fn power_loss(&self, seed: u64) {
        let mut state = self.0.lock();
        state.kill();
        state.directory.lose_power(Some(&mut Rng::new(seed)));
    }

    /// The power loss in which nothing unsynced survives.
    pub fn lose_unsynced(&self) {
        let mut state = self.0.lock();
        state.kill();
        state.directory.lose_power(None);
    }

    /// An independent disk in the state that [`SimDisk::kill`] would leave this one in, with no
    /// faults planned. The two share bytes until one writes.
    pub fn fork(&self) -> Self {
        let state = self.0.lock();
        let mut copy = State::new(state.directory.clone(), state.rng.clone());
        copy.capacity = state.capacity;
        copy.linked = state.linked.clone();
        copy.refuses_to_remove_mapped = state.refuses_to_remove_mapped;
        copy.kill();
        Self(Arc::new(Mutex::new(copy)))
    }
}

/// Faults.
impl SimDisk {
    /// Plans a fault, in addition to those planned already.
    pub fn fail(&self, fault: Fault, when: When) {
        self.0.lock().faults.plan(fault, when);
    }

    /// Cancels the planned faults.
    pub fn heal(&self) {
        self.0.lock().faults.cancel();
    }

    /// Limits [`SimDisk::used_bytes`]. A write that crosses the limit writes what fits and fails.
    pub fn set_capacity(&self, bytes: usize) {
        self.0.lock().capacity = bytes;
    }

    /// Refuses to remove or replace a file while it is mapped, as Windows does.
    pub fn refuse_to_remove_mapped_files(&self) {
        self.0.lock().refuses_to_remove_mapped = true;
    }

    /// Gives a file a second name elsewhere, as `cp -al` does. Changing it is then a mistake, and panics.
    pub fn link(&self, name: &str) {
        self.0.lock().linked.insert(name.to_owned());
    }

    /// Makes the next sync of a file whose name contains `name_part` wait until the result is
    /// dropped. Other calls go on meanwhile, and that sync does not cover them.
    pub fn hold_next_sync(&self, name_part: &str) -> HeldSync {
        let (gate, held) = Gate::new(name_part);
        self.0.lock().gate = Some(gate);
        held
    }
}

/// Inspection. None of it counts as a call. A missing file is a mistake in the test, and panics.
impl SimDisk {
    /// The names in the directory, sorted.
    pub fn names(&self) -> Vec<String> {
        self.0.lock().directory.named_files().map(|(name, _)| name.to_owned()).collect()
    }

    /// What reading the file gives.
    pub fn contents(&self, name: &str) -> Vec<u8> {
        self.with_file(name, |file| file.read())
    }

    /// A file's bytes, and then each document that can be unpacked from them, live or not.
    pub fn decoded(&self, name: &str) -> Vec<Vec<u8>> {
        let bytes = self.with_file(name, |file| file.written_bytes().to_vec());
        let documents = ebbdb::simulation::unpacked(self.mount(), name, bytes.clone());
        [bytes].into_iter().chain(documents.expect("the default options are valid")).collect()
    }

    /// The names of the files that contain `marker`, packed or not. It must not end in a zero byte.
    pub fn files_holding(&self, marker: impl AsRef<[u8]>) -> Vec<String> {
        let finder = memchr::memmem::Finder::new(marker.as_ref());
        let holds =
            |name: &String| self.decoded(name).iter().any(|bytes| finder.find(bytes).is_some());
        self.names().into_iter().filter(holds).collect()
    }

    /// The space that all files take, counting removed ones that are still open or mapped.
    pub fn used_bytes(&self) -> usize {
        self.0.lock().directory.used_bytes()
    }

    /// How many files have no name any more but are still mapped, and so still take space.
    pub fn removed_but_mapped(&self) -> usize {
        self.0.lock().directory.removed_files().filter(|file| file.is_mapped()).count()
    }

    /// Whether a living process has the file mapped.
    pub fn is_mapped(&self, name: &str) -> bool {
        self.with_file(name, |file| file.is_mapped())
    }

    /// See [`SimDisk::refuse_to_remove_mapped_files`].
    pub fn refuses_to_remove_mapped_files(&self) -> bool {
        self.0.lock().refuses_to_remove_mapped
    }

    /// How often a file was not removed or replaced because it was mapped.
    pub fn removals_refused(&self) -> usize {
        self.0.lock().removals_refused
    }

    /// How often processes have been killed, by a fault or by the test.
    pub fn deaths(&self) -> u64 {
        self.0.lock().life
    }

    /// How many calls living processes have made.
    pub fn calls(&self) -> u64 {
        self.0.lock().faults.calls
    }

    /// How many planned faults have struck.
    pub fn faults_struck(&self) -> u64 {
        self.0.lock().faults.struck
    }

    fn with_file<T>(&self, name: &str, action: impl FnOnce(&mut File) -> T) -> T {
        let directory = &mut self.0.lock().directory;
        let id = directory.find(name).unwrap_or_else(|_| panic!("the disk has no file {name:?}"));
        action(directory.file(id))
    }
}

/// Damage, which is durable at once. Mappings that exist keep the bytes they had.
impl SimDisk {
    /// Creates or overwrites a file, and creates the directory if need be.
    pub fn put(&self, name: &str, bytes: &[u8]) {
        self.0.lock().directory.plant(name).replace(bytes.to_vec());
    }

    /// Inverts one bit, counted from the lowest of the first byte.
    pub fn flip_bit(&self, name: &str, bit: usize) {
        self.edit(name, |bytes| bytes[bit / 8] ^= 1 << (bit % 8));
    }

    /// Cuts a file down to `len` bytes.
    pub fn truncate(&self, name: &str, len: usize) {
        self.edit(name, |bytes| bytes.truncate(len));
    }

    /// Changes a file's bytes in any way.
    pub fn edit(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.contents(name);
        change(&mut bytes);
        self.put(name, &bytes);
    }

    /// Removes a file.
    pub fn delete(&self, name: &str) {
        assert!(self.0.lock().directory.uproot(name), "the disk has no file {name:?}");
    }
}
