//! Loading, reading and extending documents by `_id`, and opening a store.

use super::{Bench, LATER, copy_tree};
use crate::doc::{self, ALIVE, Doc, T0, mix, session_key};
use crate::meter::{self, Meter, Metrics};
use crate::stores::{Mode, set_now};
use anyhow::{Result, ensure};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, thread};

const LAST_TOUCH: i64 = 2 * LATER;

impl Bench<'_> {
    /// An adapter that fails here is not doing the same job as the others.
    pub(super) fn check(&self) -> Result<Metrics> {
        let store = self.open("check", Mode::Fsync)?;
        let [a, b, c] = [0, 1, 2].map(|i| doc::session(i, T0, ALIVE));
        let out = &mut Vec::new();
        ensure!(store.insert(&[a.clone(), b.clone()])?);
        ensure!(!store.insert(&[c, b])?, "a duplicate was accepted");
        ensure!(!store.get(&session_key(2), out)?, "half of a rejected batch was stored");
        ensure!(store.get(&session_key(0), out)? && out[..] == a.0, "the bytes changed");
        ensure!(store.touch(&session_key(1), LATER)?);
        set_now(T0);
        ensure!(!store.get(&session_key(0), out)?, "an expired document was returned");
        ensure!(!store.touch(&session_key(0), LATER)?, "an expired document was revived");
        store.sweep()?;
        ensure!(
            store.count()? == 1 && store.get(&session_key(1), out)?,
            "the sweep ignored a touch"
        );
        set_now(LATER);
        store.sweep()?;
        ensure!(store.count()? == 0, "a touched document never expired");
        Ok(vec![("ok", 1.0)])
    }

    /// The rate ends at the last acknowledgement; CPU and bytes include settling and closing.
    pub(super) fn load(&self, name: &str, make: impl Fn(u64) -> Doc) -> Result<Metrics> {
        let docs: Vec<Doc> = (0..self.args.n).map(make).collect();
        let store = self.open(name, Mode::Fsync)?;
        meter::sync(&self.dir(name))?;
        let meter = Meter::on(&self.dir(name));
        for batch in docs.chunks(1000) {
            ensure!(store.insert(batch)?, "a new key was rejected");
        }
        let wall_s = meter.wall_s();
        ensure!(!store.insert(&docs[..1])?, "a duplicate was accepted");
        store.settle()?;
        drop(store);
        let mut metrics = [meter.rate(self.args.n, wall_s), meter.bytes()].concat();
        metrics.push(("disk_mb", meter::disk_mb(&self.dir(name))?));
        Ok(metrics)
    }

    pub(super) fn durable(&self, threads: usize) -> Result<Metrics> {
        let store = self.open(&format!("durable-{threads}"), Mode::Fsync)?;
        let next = AtomicU64::new(0);
        let meter = Meter::start();
        let write = || -> Result<()> {
            while meter.wall_s() < self.args.duration.as_secs_f64() {
                let i = next.fetch_add(1, Relaxed);
                ensure!(store.insert(&[doc::session(i, T0 + i as i64, ALIVE)])?);
            }
            Ok(())
        };
        thread::scope(|scope| {
            let writers: Vec<_> = (0..threads).map(|_| scope.spawn(write)).collect();
            writers.into_iter().try_for_each(|writer| writer.join().expect("a writer panicked"))
        })?;
        let metrics = meter.rate(next.load(Relaxed), meter.wall_s());
        ensure!(store.count()? == next.load(Relaxed), "inserts were lost");
        Ok(metrics)
    }

    /// Opens and reads one document, after a clean close, with the files in the page cache.
    pub(super) fn reopen(&self) -> Result<Metrics> {
        let meter = Meter::start();
        let store = self.open("sessions", Mode::NoFsync)?;
        ensure!(store.get(&session_key(0), &mut Vec::new())?);
        let (open_ms, cpu_ms) = (meter.wall_s() * 1e3, meter.cpu_s() * 1e3);
        Ok(vec![("open_ms", open_ms), ("cpu_ms", cpu_ms), ("rss_anon_mb", meter::rss_anon_mb())])
    }

    pub(super) fn get(&self) -> Result<Metrics> {
        let store = self.open_warm("sessions")?;
        let mut out = Vec::new();
        let meter = Meter::start();
        let ops = self.repeat(|i| {
            ensure!(store.get(&session_key(mix(i) % self.args.n), &mut out)?);
            Ok(())
        })?;
        Ok([meter.rate(ops, meter.wall_s()), vec![("rss_anon_mb", meter::rss_anon_mb())]].concat())
    }

    pub(super) fn get_on_two_threads(&self) -> Result<Metrics> {
        let store = self.open_warm("sessions")?;
        let read = |thread: u64| {
            let mut out = Vec::new();
            self.repeat(|i| {
                ensure!(store.get(&session_key(mix(2 * i + thread) % self.args.n), &mut out)?);
                Ok(())
            })
        };
        let meter = Meter::start();
        let ops = thread::scope(|scope| {
            let other = scope.spawn(|| read(1));
            anyhow::Ok(read(0)? + other.join().expect("a reader panicked")?)
        })?;
        Ok(meter.rate(ops, meter.wall_s()))
    }

    /// Works on a copy of the sessions, and leaves it unclosed for `crash`.
    pub(super) fn touch(&self) -> Result<Metrics> {
        copy_tree(&self.dir("sessions"), &self.dir("touched"))?;
        let store = self.open_warm("touched")?;
        let meter = Meter::start();
        let ops = self.repeat(|i| {
            ensure!(store.touch(&session_key(mix(i) % self.args.n), LATER + i as i64)?);
            Ok(())
        })?;
        let mut metrics = meter.rate(ops, meter.wall_s());
        metrics.push(("written_b_per_op", meter.written_mb() * 1e6 / ops as f64));
        ensure!(store.touch(&session_key(0), LAST_TOUCH)?);
        std::mem::forget(store); // the process ends with _exit, so nothing is flushed or closed
        Ok(metrics)
    }

    /// Reopens what `touch` abandoned. Did its last acknowledged write survive?
    pub(super) fn crash(&self) -> Result<Metrics> {
        let meter = Meter::start();
        let store = self.open("touched", Mode::NoFsync)?;
        let mut out = Vec::new();
        ensure!(store.get(&session_key(0), &mut out)?);
        let open_ms = meter.wall_s() * 1e3;
        ensure!(store.count()? == self.args.n, "documents were lost");
        drop(store);
        fs::remove_dir_all(self.dir("touched"))?;
        Ok(vec![
            ("open_ms", open_ms),
            ("last_write_kept", f64::from(doc::expiry(&out) == LAST_TOUCH)),
        ])
    }
}
