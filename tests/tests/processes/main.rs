//! Real processes and threads on a real directory. `EBB_SCALE=50` makes each test 50 times as long.

mod history;
mod killed;
mod races;

use ebbdb::simulation::{self, Steps, Tuning};
use ebbdb::{Options, Store};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// A store whose threads are always busy, because its sizes and its time to erase are so small.
fn open_busy(dir: &Path, options: Options) -> Store {
    let disk = Arc::new(ebbdb_wal::Disk::new(dir).unwrap());
    let options = options.erase_within(Duration::from_secs(1));
    let store = simulation::open(disk, options, Tuning::TINY).unwrap();
    store.start_threads().unwrap();
    store
}

#[track_caller]
fn assert_verifies(dir: &Path) {
    let damage = ebbdb::offline::verify(dir, Options::default(), drop).unwrap().damage;
    assert!(damage.is_empty(), "{damage:?}");
}

fn scaled(count: usize) -> usize {
    count * std::env::var("EBB_SCALE").map_or(1, |scale| scale.parse().expect("a whole number"))
}

/// The number of the newest segment, which tells how many have been written.
fn segments_written(dir: &Path) -> u64 {
    let names = dir.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let numbers = names.filter_map(|name| name.to_str()?.strip_suffix(".seg")?.parse().ok());
    numbers.max().unwrap_or(0)
}
