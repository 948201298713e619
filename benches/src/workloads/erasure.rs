//! Erasure beside traffic, by the real clock and the store's own threads.
//!
//! The lag is the one that EbbDB reports. To check that, the files are searched once the last marked
//! document is due. So each workload takes at least the minute that erasure may.

use super::Bench;
use crate::doc::{self, ALIVE, DOOMED, Doc, mix, session_key};
use crate::meter::{self, Meter, Metrics, quantile};
use crate::stores::{self, Ebb, Mode, Store, Tables, now};
use crate::traces::{self, ERASE_WITHIN_MS};
use anyhow::{Result, ensure};
use ebbdb::bson::doc;
use std::collections::HashSet;
use std::path::Path;
use std::thread;
use std::time::Duration;

const DAY_MS: i64 = 86_400_000;
const MINUTE: Duration = Duration::from_secs(60);
const ERASE_WITHIN: Duration = Duration::from_millis(ERASE_WITHIN_MS as u64);
const INSERT_PAUSE: Duration = Duration::from_millis(10);
const DELETES_PER_S: f64 = 100.0;
/// One counter in this many is overwritten only once, and then searched for.
const SENTINEL_EVERY: u64 = 1000;
const SENTINEL_COUNT: i64 = 0x5e47_1e1d_c0de_0001;

impl Bench<'_> {
    /// `n` documents with deadlines anywhere in the next day. Meanwhile a client inserts into that
    /// collection and into another in turn, without syncing.
    pub(super) fn day(&self) -> Result<Metrics> {
        stores::use_real_clock();
        let (n, dir) = (self.args.n, self.dir("day"));
        let store = Ebb::open(&dir, Mode::NoFsync)?.with_tables(1)?;
        let first = now();
        let deadline = |i: u64| first + (mix(!i) % DAY_MS as u64) as i64;
        let last_marked = first + self.args.duration.as_millis() as i64;
        let tag = |i| if deadline(i) <= last_marked { DOOMED } else { ALIVE };
        load(&store, n, |i| doc::session(i, deadline(i), tag(i)))?;
        // The merges that the load has left to do are not the cost of erasure.
        store.settle()?;
        meter::sync(&dir)?;

        let ((minutes, mut took_ms, mut metrics), lag_s) = watching(&store, || {
            let (whole, mut minutes, mut took_ms) = (Meter::on(&dir), Vec::new(), Vec::new());
            let mut left = self.args.duration;
            while !left.is_zero() {
                let (span, from, meter) = (left.min(MINUTE), now(), Meter::on(&dir));
                while meter.wall_s() < span.as_secs_f64() {
                    let i = n + took_ms.len() as u64;
                    let (new, began) = ([doc::session(i, now() + DAY_MS, ALIVE)], meter.wall_s());
                    let is_stored = if i.is_multiple_of(2) {
                        store.insert(&new)?
                    } else {
                        store.insert_into(0, &new)?
                    };
                    took_ms.push((meter.wall_s() - began) * 1e3);
                    ensure!(is_stored, "a new key was rejected");
                    thread::sleep(INSERT_PAUSE);
                }
                minutes.push((from..now(), meter.written_mb(), meter.device_mb()));
                left -= span;
            }
            let metrics = [whole.bytes(), vec![("cpu_s", whole.cpu_s())]].concat();
            sleep_until(last_marked + ERASE_WITHIN_MS);
            Ok((minutes, took_ms, metrics))
        })?;
        ensure!((0..n).any(|i| tag(i) == DOOMED), "nothing expired: raise --n or --secs");
        self.check_erased(&dir, DOOMED, ALIVE, lag_s)?;
        let inserted = (n..n + took_ms.len() as u64).filter(|i| i % 2 == 0).count();
        let live_at = |time| ((0..n).filter(|&i| deadline(i) > time).count() + inserted) as u64;
        let (before, count, after) = (now(), store.count()?, now());
        ensure!((live_at(after)..=live_at(before)).contains(&count), "{count} documents are left");

        let (mut each_minute, mut expired_mb, mut budget_used) = (Vec::new(), 0.0, 0.0_f64);
        for (number, (span, written, device)) in (1..).zip(minutes) {
            let expired = megabytes((0..n).filter(|&i| span.contains(&deadline(i))).count());
            expired_mb += expired;
            budget_used = budget_used.max(written / (10.0 * expired + 20.0));
            for (name, mb) in [("expired", expired), ("written", written), ("device", device)] {
                each_minute.push((&*format!("minute_{number}_{name}_mb").leak(), mb));
            }
        }
        metrics.extend([
            ("expired_mb", expired_mb),
            // A minute may write ten times what expired in it, and 20 MB.
            ("worst_minute_of_budget", budget_used),
            ("insert_p99_ms", quantile(&mut took_ms, 0.99)),
            ("insert_max_ms", quantile(&mut took_ms, 1.0)),
            ("erasure_lag_max_s", lag_s),
            ("bson_mb", megabytes(n as usize)),
            ("disk_mb", meter::disk_mb(&dir)?),
        ]);
        drop(store);
        std::fs::remove_dir_all(&dir)?;
        Ok([metrics, each_minute].concat())
    }

    /// Deletes random logins, each with a sync. The bytes are counted until the last is due to be
    /// erased. A peer reclaims once a minute, which is when SQLite empties its log.
    pub(super) fn deletes(&self) -> Result<Metrics> {
        stores::use_real_clock();
        let (n, dir) = (self.args.n, self.dir("deletes"));
        let count = (self.args.duration.as_secs_f64() * DELETES_PER_S).ceil() as usize;
        ensure!(count as u64 <= n / 2, "{count} deletes need a larger --n");
        let mut doomed = HashSet::new();
        let order: Vec<u64> =
            (0..).map(|k| mix(!k) % n).filter(|&i| doomed.insert(i)).take(count).collect();
        let (store, later) = (stores::open_for_deletes(self.store, &dir)?, now() + DAY_MS);
        let tag = |i| if doomed.contains(&i) { DOOMED } else { ALIVE };
        load(&*store, n, |i| doc::session(i, later + i as i64, tag(i)))?;
        store.reclaim()?;
        meter::sync(&dir)?;

        let meter = Meter::on(&dir);
        let (mut took_ms, lag_s) = watching(&*store, || {
            let (began, mut took_ms) = (now(), Vec::new());
            let mut reclaimed = began;
            for (k, &i) in order.iter().enumerate() {
                sleep_until(began + (k as f64 * 1e3 / DELETES_PER_S) as i64);
                let start = meter.wall_s();
                ensure!(store.delete(&session_key(i))?, "a live login was not found");
                took_ms.push((meter.wall_s() - start) * 1e3);
                if now() - reclaimed >= ERASE_WITHIN_MS {
                    reclaimed = now();
                    store.each_minute()?;
                }
            }
            store.each_minute()?;
            thread::sleep(ERASE_WITHIN);
            Ok(took_ms)
        })?;
        let mut metrics = [meter.bytes(), vec![("cpu_s", meter.cpu_s())]].concat();
        let markers = self.check_erased(&dir, DOOMED, ALIVE, lag_s)?;
        // The log holds the key of a deletion, without the tag.
        let kept = (0..n).find(|i| !doomed.contains(i)).expect("half are kept");
        self.check_erased(&dir, &session_key(order[count - 1]), &session_key(kept), lag_s)?;
        for &i in &order {
            ensure!(!store.get(&session_key(i), &mut Vec::new())?, "a deleted login was returned");
        }
        ensure!(store.count()? == n - count as u64, "the wrong documents are left");
        drop(store);
        std::fs::remove_dir_all(&dir)?;
        metrics.extend([
            ("deletes", count as f64),
            ("delete_p99_ms", quantile(&mut took_ms, 0.99)),
            ("delete_max_ms", quantile(&mut took_ms, 1.0)),
            ("erasure_lag_max_s", lag_s),
            ("markers", markers as f64),
        ]);
        Ok(metrics)
    }

    /// `$inc` on random documents, as fast as one thread can, without syncing. No deadline moves, so
    /// each old version has to be erased within a minute. The rate shows the cost of that only in a run
    /// of several minutes.
    pub(super) fn increments(&self, have_deadline: bool) -> Result<Metrics> {
        stores::use_real_clock();
        let (n, dir) = (self.args.n, self.dir("increments"));
        let (store, later) = (Ebb::open(&dir, Mode::NoFsync)?, now() + DAY_MS);
        let counter = |i: u64, added: u32| {
            let mut document = doc::session(i, later + i as i64, ALIVE);
            let start =
                if i.is_multiple_of(SENTINEL_EVERY) { SENTINEL_COUNT } else { doc::user_of(i) };
            doc::set_user(&mut document.0, start + i64::from(added));
            if !have_deadline {
                doc::drop_deadline(&mut document.0);
            }
            document
        };
        load(&store, n, |i| counter(i, 0))?;
        store.settle()?;
        meter::sync(&dir)?;

        let mut added = vec![0_u32; n as usize];
        let (mut metrics, lag_s) = watching(&store, || {
            let (meter, mut ops, mut slowest_s) = (Meter::on(&dir), 0, 0.0_f64);
            let mut increment = |i: u64| {
                let (key, began) = (session_key(i), meter.wall_s());
                let (filter, update) =
                    (doc! { "_id": str::from_utf8(&key)? }, doc! { "$inc": { "userId": 1 } });
                ensure!(
                    store.docs.update_one(filter, update)?.modified_count == 1,
                    "counter {i} is missing"
                );
                slowest_s = slowest_s.max(meter.wall_s() - began);
                added[i as usize] += 1;
                ops += 1;
                Ok(())
            };
            let mut others =
                (0..).map(|k| mix(k) % n).filter(|i| !i.is_multiple_of(SENTINEL_EVERY));
            let mut until =
                |end: Duration| others.next().filter(|_| meter.wall_s() < end.as_secs_f64());
            // The sentinels come due as the traffic ends, so the store gets no rest in which to catch up.
            while let Some(i) = until(self.args.duration.saturating_sub(ERASE_WITHIN)) {
                increment(i)?;
            }
            (0..n).step_by(SENTINEL_EVERY as usize).try_for_each(&mut increment)?;
            let due = now() + ERASE_WITHIN_MS;
            while let Some(i) = until(self.args.duration) {
                increment(i)?;
            }
            let mut metrics = [meter.rate(ops, meter.wall_s()), meter.bytes()].concat();
            metrics.push(("slowest_ms", slowest_s * 1e3));
            sleep_until(due);
            Ok(metrics)
        })?;
        let sentinel =
            |added: i64| [doc::USER_FIELD, &(SENTINEL_COUNT + added).to_le_bytes()].concat();
        self.check_erased(&dir, &sentinel(0), &sentinel(1), lag_s)?;
        metrics.extend([("erasure_lag_max_s", lag_s), ("disk_mb", meter::disk_mb(&dir)?)]);
        let mut out = Vec::new();
        for (i, &added) in (0..).zip(&added) {
            let is_found = store.get(&session_key(i), &mut out)?;
            ensure!(is_found && out == counter(i, added).0, "counter {i} is wrong");
        }
        drop(store);
        std::fs::remove_dir_all(&dir)?;
        Ok(metrics)
    }

    /// Returns how often `gone` is in the files, which only a peer may leave there. Finding `kept` shows
    /// that the search can see such a marker.
    fn check_erased(&self, dir: &Path, gone: &[u8], kept: &[u8], lag_s: f64) -> Result<u64> {
        let left = traces::count(self.store, dir, gone)?;
        ensure!(traces::count(self.store, dir, kept)? > 0, "the search finds no live document");
        let is_on_time = left == 0 && lag_s < ERASE_WITHIN.as_secs_f64();
        ensure!(
            is_on_time || self.store != "ebbdb",
            "erasure was late: {left} markers are left, and the reported lag reached {lag_s} s"
        );
        Ok(left)
    }
}

fn load(store: &dyn Store, n: u64, make: impl Fn(u64) -> Doc) -> Result<()> {
    for first in (0..n).step_by(1000) {
        let batch: Vec<Doc> = (first..n.min(first + 1000)).map(&make).collect();
        ensure!(store.insert(&batch)?, "a new key was rejected");
    }
    Ok(())
}

/// Runs `work`, and also returns the highest erasure lag that the store reported meanwhile, in seconds.
fn watching<T>(store: &dyn Store, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    meter::peak_during(Duration::from_millis(500), || store.erasure_lag_s(), work)
}

fn sleep_until(time: i64) {
    thread::sleep(Duration::from_millis((time - now()).max(0) as u64));
}

fn megabytes(documents: usize) -> f64 {
    (documents * doc::LEN) as f64 / 1e6
}
