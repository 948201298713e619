//! One store, used by several processes. Each of those is this program again, with a `part` to play.

use super::{Bench, LATER};
use crate::doc::{self, ALIVE, Doc, mix, session_key};
use crate::meter::{Meter, Metrics};
use crate::stores::Mode;
use crate::stores::shared::{self, Shared};
use anyhow::{Context, Result, ensure};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a store holds before its runs or its writers begin.
const PRESENT: u64 = 10_000;
const RUNS: u64 = 300;
const AT_ONCE: u64 = 8;
const WRITERS: u64 = 4;
/// A guest reads among this many.
const READABLE: u64 = 100_000;

fn login(number: u64) -> Doc {
    doc::session(number, LATER + (mix(number) % 1_000_000) as i64, ALIVE)
}

/// Calls `work` on `threads` threads at once, and adds up what they give.
fn at_once(threads: u64, work: impl Fn(u64) -> Result<u64> + Sync) -> Result<u64> {
    std::thread::scope(|scope| {
        let work = &work;
        let all: Vec<_> = (0..threads).map(|number| scope.spawn(move || work(number))).collect();
        all.into_iter().map(|thread| thread.join().expect("no thread panics")).sum()
    })
}

impl Bench<'_> {
    fn shared(&self, mode: Mode) -> Result<Box<dyn Shared>> {
        shared::open(self.store, &self.dir("shared"), mode)
    }

    fn filled(&self, documents: u64) -> Result<Box<dyn Shared>> {
        std::fs::remove_dir_all(self.dir("shared")).ok();
        let mut store = self.shared(Mode::NoFsync)?;
        store.prepare()?;
        (0..documents).try_for_each(|number| store.insert(&login(number)))?;
        Ok(store)
    }

    /// Runs `part` in a new process, which gets `number` as its `--n`. Gives how many operations it made.
    fn play(&self, part: &str, number: u64) -> Result<u64> {
        let (secs, child) = (self.args.duration.as_secs_f64(), format!("{},{part}", self.store));
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--child", &child, "--n", &number.to_string(), "--secs", &secs.to_string()]);
        let output = command.arg("--data").arg(&self.args.data).output()?;
        ensure!(output.status.success(), "{part}: {}", String::from_utf8_lossy(&output.stderr));
        let report: serde_json::Value = serde_json::from_slice(&output.stdout)?;
        Ok(report["ops"].as_f64().context("no count")? as u64)
    }

    pub(super) fn short_runs(&self) -> Result<Metrics> {
        let mut metrics = Vec::new();
        for (name, threads) in [("wall_s", AT_ONCE), ("in_turn_s", 1)] {
            drop(self.filled(PRESENT)?);
            let (next, meter) = (AtomicU64::new(0), Meter::start());
            let turns = || {
                std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|run| *run < RUNS)
            };
            at_once(threads, |_| {
                turns().map(|run| self.play("part-short-run", PRESENT + run)).sum()
            })?;
            metrics.push((name, meter.wall_s()));
            ensure!(self.shared(Mode::Fsync)?.count()? == PRESENT + RUNS, "a write was lost");
        }
        Ok(metrics)
    }

    /// Opens the store, reads one document, writes one with a sync, and closes.
    pub(super) fn short_run(&self) -> Result<Metrics> {
        let mut store = self.shared(Mode::Fsync)?;
        ensure!(store.get(&session_key(self.args.n % PRESENT))?.is_some());
        store.insert(&login(self.args.n))?;
        Ok(vec![("ops", 1.0)])
    }

    pub(super) fn writers(&self) -> Result<Metrics> {
        let mut metrics = Vec::new();
        for (name, part) in [("synced_s", "part-synced-writer"), ("buffered_s", "part-writer")] {
            drop(self.filled(PRESENT)?);
            let written = at_once(WRITERS, |writer| self.play(part, (writer + 1) << 40))?;
            metrics.push((name, written as f64 / self.args.duration.as_secs_f64()));
            ensure!(self.shared(Mode::Fsync)?.count()? == PRESENT + written, "a write was lost");
        }
        // The same with an owner that only serves, so that every write goes through its socket.
        let _owner = self.filled(PRESENT)?;
        let written = at_once(WRITERS, |writer| self.play("part-writer", (writer + 1) << 40))?;
        metrics.push(("all_guests_s", written as f64 / self.args.duration.as_secs_f64()));
        Ok(metrics)
    }

    pub(super) fn writer(&self, mode: Mode) -> Result<Metrics> {
        let mut store = self.shared(mode)?;
        Ok(vec![("ops", self.repeat(|i| store.insert(&login(self.args.n + i)))? as f64)])
    }

    pub(super) fn guest_gets(&self) -> Result<Metrics> {
        let _owner = self.filled(READABLE)?;
        let gets = self.play("part-reader", READABLE)?;
        Ok(vec![("ops_s", gets as f64 / self.args.duration.as_secs_f64())])
    }

    pub(super) fn reader(&self) -> Result<Metrics> {
        let mut store = self.shared(Mode::NoFsync)?;
        let gets = self.repeat(|i| {
            let key = session_key(mix(i) % self.args.n);
            ensure!(store.get(&key)?.is_some_and(|found| doc::id(&found) == key));
            Ok(())
        })?;
        Ok(vec![("ops", gets as f64)])
    }
}
