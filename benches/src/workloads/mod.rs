//! The workloads. Each runs in a process of its own and checks the answers it gets.

mod queries;
mod steady;

use crate::doc::{self, ALIVE, DOOMED, Doc, T0, mix, session_key};
use crate::meter::{self, Meter, Metrics, quantile};
use crate::stores::{self, Mode, Store, set_now};
use crate::{Args, limits};
use anyhow::{Result, bail, ensure};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};
use steady::Traffic;

/// In running order, each with the workload whose files it needs.
pub const ALL: &[(&str, Option<&str>)] = &[
    ("check", None),
    ("load-events", None),
    ("expire-all", Some("load-events")),
    ("load-sessions", None),
    ("reopen", Some("load-sessions")),
    ("get", Some("load-sessions")),
    ("get-2", Some("load-sessions")),
    ("touch", Some("load-sessions")),
    ("crash", Some("touch")),
    ("expire-1pct", Some("load-sessions")),
    ("expire-half", Some("load-sessions")),
    ("durable-1", None),
    ("durable-16", None),
    ("queries", None),
    ("collections", None),
    ("steady-fixed", None),
    ("steady-mixed", None),
    ("steady-even", None),
    ("steady-refresh", None),
];
/// These take minutes for each store, so they run only when they are named.
pub const LONG: &[&str] = &["steady-fixed", "steady-mixed", "steady-even", "steady-refresh"];
/// Only some stores can do these.
pub const WITH_QUERIES: &[&str] = &["queries", "collections"];
/// Later than every loaded deadline.
const LATER: i64 = T0 + 1_000_000_000;
const LAST_TOUCH: i64 = 2 * LATER;
const FOREGROUND_PAUSE: Duration = Duration::from_micros(500);

pub struct Bench<'a> {
    pub args: &'a Args,
    pub store: &'a str,
}

impl Bench<'_> {
    pub fn run(&self, workload: &str) -> Result<Metrics> {
        match workload {
            "check" => self.check(),
            "load-events" => self.load("events", doc::event),
            "load-sessions" => self.load("sessions", |i| self.session(i)),
            "expire-all" => self.expire("events", self.args.n, false),
            "expire-half" => self.expire("sessions", self.args.n / 2, true),
            "reopen" => self.reopen(),
            "expire-1pct" => self.expire_oldest(),
            "get" => self.get(),
            "get-2" => self.get_on_two_threads(),
            "queries" => self.queries(),
            "collections" => self.collections(),
            "steady-fixed" => self.steady(workload, Traffic::Fixed),
            "steady-mixed" => self.steady(workload, Traffic::Mixed),
            "steady-even" => self.steady(workload, Traffic::Even),
            "steady-refresh" => self.steady(workload, Traffic::Refresh),
            "touch" => self.touch(),
            "crash" => self.crash(),
            "durable-1" => self.durable(1),
            "durable-16" => self.durable(16),
            "limits" => limits::run(&self.dir("limits")),
            _ => bail!("unknown workload {workload}"),
        }
    }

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

    /// An adapter that fails here is not doing the same job as the others.
    fn check(&self) -> Result<Metrics> {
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
    fn load(&self, name: &str, make: impl Fn(u64) -> Doc) -> Result<Metrics> {
        let docs: Vec<Doc> = (0..self.args.n).map(make).collect();
        let store = self.open(name, Mode::Fsync)?;
        let meter = Meter::start();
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

    fn durable(&self, threads: usize) -> Result<Metrics> {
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
    fn reopen(&self) -> Result<Metrics> {
        let meter = Meter::start();
        let store = self.open("sessions", Mode::NoFsync)?;
        ensure!(store.get(&session_key(0), &mut Vec::new())?);
        let (open_ms, cpu_ms) = (meter.wall_s() * 1e3, meter.cpu_s() * 1e3);
        Ok(vec![("open_ms", open_ms), ("cpu_ms", cpu_ms), ("rss_anon_mb", meter::rss_anon_mb())])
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

    fn get(&self) -> Result<Metrics> {
        let store = self.open_warm("sessions")?;
        let mut out = Vec::new();
        let meter = Meter::start();
        let ops = self.repeat(|i| {
            ensure!(store.get(&session_key(mix(i) % self.args.n), &mut out)?);
            Ok(())
        })?;
        Ok([meter.rate(ops, meter.wall_s()), vec![("rss_anon_mb", meter::rss_anon_mb())]].concat())
    }

    fn get_on_two_threads(&self) -> Result<Metrics> {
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

    /// Expires the oldest hundredth of a copy of the sessions.
    fn expire_oldest(&self) -> Result<Metrics> {
        copy_tree(&self.dir("sessions"), &self.dir("aged"))?;
        let metrics = self.expire("aged", self.args.n / 100, false)?;
        fs::remove_dir_all(self.dir("aged"))?;
        Ok(metrics)
    }

    /// Works on a copy of the sessions, and leaves it unclosed for `crash`.
    fn touch(&self) -> Result<Metrics> {
        copy_tree(&self.dir("sessions"), &self.dir("touched"))?;
        let store = self.open_warm("touched")?;
        let meter = Meter::start();
        let ops = self.repeat(|i| {
            ensure!(store.touch(&session_key(mix(i) % self.args.n), LATER + i as i64)?);
            Ok(())
        })?;
        let mut metrics = meter.rate(ops, meter.wall_s());
        metrics.push(("written_b_per_op", meter.bytes()[0].1 * 1e6 / ops as f64));
        ensure!(store.touch(&session_key(0), LAST_TOUCH)?);
        std::mem::forget(store); // the process ends with _exit, so nothing is flushed or closed
        Ok(metrics)
    }

    /// Reopens what `touch` abandoned. Did its last acknowledged write survive?
    fn crash(&self) -> Result<Metrics> {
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

    /// Moves the clock past the first `doomed` deadlines, then sweeps and reclaims.
    fn expire(&self, name: &str, doomed: u64, with_foreground: bool) -> Result<Metrics> {
        let dir = self.dir(name);
        let markers_before = meter::occurrences(&dir, DOOMED)?; // shows that the search can find them
        let store =
            if with_foreground { self.open_warm(name)? } else { self.open(name, Mode::NoFsync)? };
        store.settle()?;
        let (expiring, stop) = (AtomicBool::new(false), AtomicBool::new(!with_foreground));
        let (mut metrics, cpu_s, mut front) = thread::scope(|scope| -> Result<_> {
            let front = scope.spawn(|| self.foreground(&*store, &expiring, &stop));
            if with_foreground {
                thread::sleep(self.args.duration);
            }
            expiring.store(true, Relaxed);
            let swept = sweep_and_reclaim(&*store, &dir, T0 + doomed as i64 - 1);
            stop.store(true, Relaxed);
            let (metrics, cpu_s) = swept?;
            Ok((metrics, cpu_s, front.join().expect("the foreground panicked")?))
        })?;
        let markers = meter::occurrences(&dir, DOOMED)?;
        // Its count leaves out expired documents, swept or not, so that would prove nothing.
        let is_erased = markers == markers_before - doomed as f64;
        ensure!(
            is_erased || self.store != "ebbdb",
            "{markers} of {markers_before} markers are left"
        );
        metrics.extend([
            ("cpu_s", cpu_s - front.cpu_during_s),
            ("disk_mb", meter::disk_mb(&dir)?),
            ("markers_before", markers_before),
            ("markers", markers),
        ]);
        let expected = self.args.n - doomed + (front.before.len() + front.during.len()) as u64;
        let count = store.count()?;
        ensure!(count == expected, "{count} documents are left, not {expected}");
        if with_foreground {
            metrics.extend([
                ("before_p99_ms", quantile(&mut front.before, 0.99)),
                ("before_max_ms", quantile(&mut front.before, 1.0)),
                ("during_p50_ms", quantile(&mut front.during, 0.5)),
                ("during_p99_ms", quantile(&mut front.during, 0.99)),
                ("during_max_ms", quantile(&mut front.during, 1.0)),
                ("during_ops", front.during.len() as f64),
            ]);
        }
        Ok(metrics)
    }

    /// One client that gets a live session, inserts a new one and pauses. The loop is closed, so a
    /// stall counts once: read the percentiles together with the maximum and `during_ops`.
    fn foreground(
        &self,
        store: &dyn Store,
        expiring: &AtomicBool,
        stop: &AtomicBool,
    ) -> Result<Foreground> {
        let n = self.args.n;
        let (mut front, mut out, mut cpu_before) = (Foreground::default(), Vec::new(), 0.0);
        for i in
            (n..).filter(|&i| self.rank(mix(i) % n) >= n / 2).take_while(|_| !stop.load(Relaxed))
        {
            let (live, new) = (session_key(mix(i) % n), [doc::session(i, LATER + i as i64, ALIVE)]);
            let began = Instant::now();
            ensure!(
                store.get(&live, &mut out)? && store.insert(&new)?,
                "the foreground got a wrong answer"
            );
            let took_ms = began.elapsed().as_secs_f64() * 1e3;
            if expiring.load(Relaxed) {
                front.during.push(took_ms);
            } else {
                front.before.push(took_ms);
                cpu_before = meter::thread_cpu_s();
            }
            thread::sleep(FOREGROUND_PAUSE);
        }
        front.cpu_during_s = meter::thread_cpu_s() - cpu_before;
        Ok(front)
    }
}

#[derive(Default)]
struct Foreground {
    before: Vec<f64>,
    during: Vec<f64>,
    cpu_during_s: f64,
}

/// Also returns the process's CPU seconds.
fn sweep_and_reclaim(store: &dyn Store, dir: &Path, now: i64) -> Result<(Metrics, f64)> {
    let meter = Meter::start();
    set_now(now);
    store.sweep()?;
    let mut metrics = vec![("sweep_s", meter.wall_s()), ("swept_disk_mb", meter::disk_mb(dir)?)];
    store.reclaim()?;
    metrics.push(("wall_s", meter.wall_s()));
    Ok(([metrics, meter.bytes()].concat(), meter.cpu_s()))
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
