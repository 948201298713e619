//! A store on a simulated disk with a manual clock and no threads, for tests that read as examples.
//!
//! Times are milliseconds from the start of the test. The helpers panic on failure, and work on the
//! collection `c` of the database `test`.

mod documents;

use crate::ManualBootClock;
use crate::disk::SimDisk;
use bson::DateTime;
use ebbdb::simulation::{self, Pause, Steps, Tuning};
use ebbdb::{Clock, ManualClock, Options, Store};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

/// 2030-01-01, since the conformance cases take 2023 to be past.
const START_MILLIS: i64 = 1_893_456_000_000;
const POWER_LOSSES: u64 = 8;

/// The date this many milliseconds from the start of the test.
pub fn at(millis: i64) -> DateTime {
    DateTime::from_millis(START_MILLIS + millis)
}

/// A disk with the files of a store in `tests/fixtures`.
pub fn fixture(name: &str) -> SimDisk {
    let (disk, folder) = (SimDisk::new(0), std::path::Path::new(env!("CARGO_MANIFEST_DIR")));
    for file in std::fs::read_dir(folder.join("fixtures").join(name)).expect("the fixture exists") {
        let file = file.expect("the fixture can be listed");
        let bytes = std::fs::read(file.path()).expect("the fixture can be read");
        disk.put(&file.file_name().to_string_lossy(), &bytes);
    }
    disk
}

/// Text that does not compress, and is another for each `seed`.
pub fn noise(seed: i32, len: usize) -> String {
    let mut rng = crate::Rng::new(seed as u64);
    (0..len).map(|_| char::from(b'k' + rng.below(20) as u8)).collect()
}

type Interruption = (Pause, Box<dyn FnOnce() + Send>);

/// Clones are handles to the same store.
#[derive(Clone)]
pub struct TestStore {
    pub disk: SimDisk,
    clock: WatchedClock,
    /// `None` if the clock is its own witness.
    boot_clock: Option<ManualBootClock>,
    options: Options,
    store: Arc<Mutex<Option<Store>>>,
    interruption: Arc<Mutex<Option<Interruption>>>,
}

#[derive(Clone, Debug)]
struct WatchedClock {
    time: ManualClock,
    readings: Arc<AtomicU64>,
}

impl Clock for WatchedClock {
    fn now(&self) -> DateTime {
        let now = self.time.now();
        self.readings.fetch_add(1, Ordering::SeqCst);
        now
    }
}

impl Default for TestStore {
    fn default() -> Self {
        Self::with_options(Options::default())
    }
}

/// Opening, closing and crashing.
impl TestStore {
    pub fn with_options(options: Options) -> Self {
        Self::open(SimDisk::new(0), options, 0).expect("a new store opens")
    }

    /// Opens whatever is on `disk`, with a clock of its own that stands at `millis`.
    pub fn open(disk: SimDisk, options: Options, millis: i64) -> ebbdb::Result<Self> {
        Self::open_with(disk, options, millis, None)
    }

    /// A new store whose clock has a witness, as the system's has. [`TestStore::set_clock`] then
    /// makes the clock jump, and [`TestStore::pass`] moves both.
    pub fn witnessed() -> Self {
        let boot_clock = Some(ManualBootClock::default());
        Self::open_with(SimDisk::new(0), Options::default(), 0, boot_clock).expect("a store opens")
    }

    /// As [`TestStore::open`], on the same machine: it has the same witness as this store.
    pub fn open_copy(&self, disk: SimDisk, options: Options, millis: i64) -> Self {
        Self::open_with(disk, options, millis, self.boot_clock.clone()).expect("a copy opens")
    }

    fn open_with(
        disk: SimDisk,
        options: Options,
        millis: i64,
        boot_clock: Option<ManualBootClock>,
    ) -> ebbdb::Result<Self> {
        let clock = WatchedClock { time: ManualClock::new(at(millis)), readings: Arc::default() };
        let mut options = options.clock(clock.clone());
        if let Some(boot_clock) = &boot_clock {
            options = simulation::witnessed_by(options, Arc::new(boot_clock.clone()));
        }
        let (store, interruption) = Default::default();
        let db = Self { disk, clock, boot_clock, options, store, interruption };
        db.start()?;
        Ok(db)
    }

    pub fn options(&self) -> Options {
        self.options.clone()
    }

    fn start(&self) -> ebbdb::Result<()> {
        let interruption = self.interruption.clone();
        let pause = move |reached| {
            let due = interruption.lock().take_if(|(wanted, _)| *wanted == reached);
            if let Some((_, action)) = due {
                action();
            }
        };
        let tuning = Tuning { pause: Some(Arc::new(pause)), ..Tuning::TINY };
        *self.store.lock() =
            Some(simulation::open(self.disk.mount(), self.options.clone(), tuning)?);
        Ok(())
    }

    pub fn store(&self) -> Store {
        self.store.lock().clone().expect("the store is open")
    }

    pub fn close(&self) {
        let store = self.store.lock().take();
        store.map(Store::close).transpose().expect("the store closes");
    }

    /// Closes the store if it is open, and opens it.
    pub fn reopen(&self) {
        self.close();
        self.start().expect("the store reopens");
    }

    pub fn kill_and_reopen(&self) {
        self.disk.kill();
        self.store().abandon();
        self.start().expect("the store recovers");
    }

    /// Copies of the store as they recover, with the clock at `millis`, from this moment's possible
    /// crashes: a kill, the loss of everything unsynced, and several random power losses.
    pub fn recoveries_at(&self, millis: i64) -> Vec<Self> {
        let mut disks = vec![self.disk.fork(), self.disk.fork()];
        disks[1].lose_unsynced();
        for seed in 0..POWER_LOSSES {
            disks.push(self.disk.fork());
            disks[disks.len() - 1].power_loss(seed);
        }
        disks.into_iter().map(|disk| self.open_copy(disk, self.options(), millis)).collect()
    }

    /// Stores that `fill` has written to, with its documents in the memtable, in a segment, replayed
    /// from the log, and in a segment that was opened anew.
    pub fn in_each_place(fill: impl Fn(&Self)) -> [Self; 4] {
        [|_: &Self| {}, Self::flush, Self::kill_and_reopen, Self::reopen].map(|settle| {
            let db = Self::default();
            fill(&db);
            settle(&db);
            db
        })
    }
}

/// Time and maintenance.
impl TestStore {
    pub fn clock(&self) -> &ManualClock {
        &self.clock.time
    }

    pub fn set_clock(&self, millis: i64) {
        self.clock().set(at(millis));
    }

    pub fn boot_clock(&self) -> &ManualBootClock {
        self.boot_clock.as_ref().expect("the store is witnessed")
    }

    /// Lets time really pass, on the clock and on its witness.
    pub fn pass(&self, millis: i64) {
        self.boot_clock().advance(millis);
        self.clock().set(DateTime::from_millis(self.clock().now().timestamp_millis() + millis));
    }

    /// How often the store has read the clock. It tells that another thread has come that far.
    pub fn clock_readings(&self) -> u64 {
        self.clock.readings.load(Ordering::SeqCst)
    }

    pub fn flush(&self) {
        self.store().flush().expect("flush");
    }

    /// Logs what has expired, and reclaims nothing.
    pub fn expire(&self) {
        self.store().expire().expect("expire");
    }

    pub fn sweep(&self) {
        self.store().sweep().expect("sweep");
    }

    pub fn compact(&self) {
        self.store().compact().expect("compact");
    }

    /// Runs `action` at the next `pause`.
    pub fn at_next(&self, pause: Pause, action: impl FnOnce(&Self) + Send + 'static) {
        let db = self.clone();
        *self.interruption.lock() = Some((pause, Box::new(move || action(&db))));
    }

    /// Runs `work`, and `action` in the middle of it at the first `pause`. Gives both results.
    pub fn interrupt<W, A: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> W,
        pause: Pause,
        action: impl FnOnce(&Self) -> A + Send + 'static,
    ) -> (W, A) {
        let (db, (sender, acted)) = (self.clone(), mpsc::channel());
        let action = move || sender.send(action(&db)).expect("the test is waiting");
        *self.interruption.lock() = Some((pause, Box::new(action)));
        let worked = work(self);
        (worked, acted.try_recv().unwrap_or_else(|_| panic!("the work never reached {pause:?}")))
    }
}
