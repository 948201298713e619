//! Many documents expire at once, and the store gives their space back.

use super::{Bench, LATER, copy_tree};
use crate::doc::{self, ALIVE, DOOMED, T0, mix, session_key};
use crate::meter::{self, Meter, Metrics, quantile};
use crate::stores::{Mode, Store, set_now};
use crate::traces;
use anyhow::{Result, ensure};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, thread};

const FOREGROUND_PAUSE: Duration = Duration::from_micros(500);
/// Latency is that of so many calls from the start of the expiry on, however long a store takes for
/// it. The slowest of more calls would be slower.
const FOREGROUND_CALLS: usize = 2000;

impl Bench<'_> {
    /// Expires the oldest hundredth of a copy of the sessions.
    pub(super) fn expire_oldest(&self) -> Result<Metrics> {
        copy_tree(&self.dir("sessions"), &self.dir("aged"))?;
        let metrics = self.expire("aged", self.args.n / 100, false)?;
        fs::remove_dir_all(self.dir("aged"))?;
        Ok(metrics)
    }

    /// Moves the clock past the first `doomed` deadlines, then sweeps and reclaims.
    pub(super) fn expire(&self, name: &str, doomed: u64, with_foreground: bool) -> Result<Metrics> {
        let dir = self.dir(name);
        let tagged = || traces::count(self.store, &dir, &doc::tag_marker(DOOMED));
        let markers_before = tagged()?;
        let store =
            if with_foreground { self.open_warm(name)? } else { self.open(name, Mode::NoFsync)? };
        store.settle()?;
        meter::sync(&dir)?;
        let (expiring, stop) = (AtomicBool::new(false), AtomicBool::new(false));
        let (mut metrics, cpu_s, mut front) = thread::scope(|scope| -> Result<_> {
            let front = scope.spawn(|| match with_foreground {
                true => self.foreground(&*store, &expiring, &stop),
                false => Ok(Foreground::default()),
            });
            if with_foreground {
                thread::sleep(self.args.duration);
            }
            expiring.store(true, Relaxed);
            let swept = sweep_and_reclaim(&*store, &dir, T0 + doomed as i64 - 1);
            stop.store(true, Relaxed);
            let (metrics, cpu_s) = swept?;
            Ok((metrics, cpu_s, front.join().expect("the foreground panicked")?))
        })?;
        let markers = tagged()?;
        // Its count leaves out expired documents, swept or not, so that would prove nothing.
        if self.store == "ebbdb" {
            ensure!(
                markers + doomed == markers_before,
                "{markers} of {markers_before} markers are left, after {doomed} expired"
            );
            ensure!(
                markers > 0 || traces::count(self.store, &dir, DOOMED)? == 0,
                "the tag has outlived the documents that shared it"
            );
        }
        metrics.extend([
            ("cpu_s", cpu_s - front.cpu_during_s),
            ("disk_mb", meter::disk_mb(&dir)?),
            ("markers_before", markers_before as f64),
            ("markers", markers as f64),
        ]);
        let expected = self.args.n - doomed + (front.before.len() + front.during.len()) as u64;
        let count = store.count()?;
        ensure!(count == expected, "{count} documents are left, not {expected}");
        if with_foreground {
            front.during.truncate(FOREGROUND_CALLS);
            metrics.extend([
                ("before_p99_ms", quantile(&mut front.before, 0.99)),
                ("before_max_ms", quantile(&mut front.before, 1.0)),
                ("during_p50_ms", quantile(&mut front.during, 0.5)),
                ("during_p99_ms", quantile(&mut front.during, 0.99)),
                ("during_max_ms", quantile(&mut front.during, 1.0)),
            ]);
        }
        Ok(metrics)
    }

    /// One client that gets a live session, inserts a new one and pauses. The loop is closed, so a
    /// stall counts once: read the percentiles together with the maximum.
    fn foreground(
        &self,
        store: &dyn Store,
        expiring: &AtomicBool,
        stop: &AtomicBool,
    ) -> Result<Foreground> {
        let n = self.args.n;
        let (mut front, mut out, mut cpu_before) = (Foreground::default(), Vec::new(), 0.0);
        for i in (n..).filter(|&i| self.rank(mix(i) % n) >= n / 2) {
            if !stop.load(Relaxed) {
                front.cpu_during_s = meter::thread_cpu_s() - cpu_before;
            } else if front.during.len() >= FOREGROUND_CALLS {
                break;
            }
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
    let meter = Meter::on(dir);
    set_now(now);
    store.sweep()?;
    let mut metrics = vec![("sweep_s", meter.wall_s()), ("swept_disk_mb", meter::disk_mb(dir)?)];
    store.reclaim()?;
    metrics.push(("wall_s", meter.wall_s()));
    Ok(([metrics, meter.bytes()].concat(), meter.cpu_s()))
}
