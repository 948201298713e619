//! The workloads. Each runs in a process of its own and checks the answers it gets.

mod basic;
mod bounds;
mod cold;
mod dashboard;
mod disk;
mod erasure;
mod expiry;
mod list;
mod processes;
mod queries;
mod queue;
mod steady;
mod watching;

pub use list::{ALL, Workload};

use crate::doc::{self, ALIVE, DOOMED, Doc, T0, session_key};
use crate::stores::{self, Mode, Store};
use crate::{Args, meter};
use anyhow::{Result, ensure};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

/// Later than every loaded deadline.
const LATER: i64 = T0 + 1_000_000_000;

pub struct Bench<'a> {
    pub args: &'a Args,
    pub store: &'a str,
}

impl Bench<'_> {
    fn dir(&self, name: &str) -> PathBuf {
        self.args.scratch(self.store).join(name)
    }

    fn open(&self, name: &str, mode: Mode) -> Result<Box<dyn Store>> {
        stores::open(self.store, &self.dir(name), mode)
    }

    /// Where session `i` stands in deadline order: `i` itself, or with `--scatter` a permutation.
    fn rank(&self, i: u64) -> u64 {
        const PRIME: u64 = 2_654_435_761;
        if self.args.scatter { i * PRIME % self.args.n } else { i }
    }

    fn session(&self, i: u64) -> Doc {
        let rank = self.rank(i);
        doc::session(i, T0 + rank as i64, if rank < self.args.n / 2 { DOOMED } else { ALIVE })
    }

    /// Calls `op` with 0, 1, 2... for the configured time, and returns how many calls there were.
    fn repeat(&self, mut op: impl FnMut(u64) -> Result<()>) -> Result<u64> {
        let stop = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(self.args.duration);
                stop.store(true, Relaxed);
            });
            let mut ops = 0;
            while !stop.load(Relaxed) {
                op(ops)?;
                ops += 1;
            }
            Ok(ops)
        })
    }

    fn open_warm(&self, name: &str) -> Result<Box<dyn Store>> {
        let store = self.open(name, Mode::NoFsync)?;
        store.settle()?;
        let mut out = Vec::new();
        for i in 0..self.args.n {
            ensure!(
                store.get(&session_key(i), &mut out)? && out == self.session(i).0,
                "session {i} is wrong"
            );
        }
        Ok(store)
    }
}

/// Copies in 4 KiB writes: larger ones make large folios, which slow a B-tree's later page writes.
fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    for source in meter::files(from)? {
        let target = to.join(source.strip_prefix(from)?);
        fs::create_dir_all(target.parent().expect("a file has a parent"))?;
        let mut file = File::create(target)?;
        fs::read(source)?.chunks(4096).try_for_each(|page| file.write_all(page))?;
        file.sync_all()?;
    }
    Ok(())
}
