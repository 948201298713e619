//! Popping a queue while jobs expire at its head, by the real clock.

use super::Bench;
use crate::meter::{Meter, Metrics, quantile};
use crate::shapes;
use crate::stores::{self, Ebb, Mode, now};
use anyhow::{Context, Result, ensure};
use ebbdb::bson::{DateTime, doc};
use ebbdb::{FindOneAndDeleteOptions, Index};
use std::thread;
use std::time::Duration;

const JOBS_PER_MS: i64 = 5;
/// Long enough that nearly all jobs expire, and few are popped.
const POP_PAUSE: Duration = Duration::from_millis(5);
/// The queue holds this much more than will expire.
const SPARE_MS: i64 = 5000;

impl Bench<'_> {
    /// Expired jobs pile up until they are erased, so the worst shows in a run of over a minute.
    pub(super) fn queue(&self) -> Result<Metrics> {
        stores::use_real_clock();
        let (mut calm, mut expiring) = (self.pop_times_us(false)?, self.pop_times_us(true)?);
        // The slowest of more samples would be slower.
        let pops = calm.len().min(expiring.len());
        let mean = |samples: &[f64]| samples.iter().sum::<f64>() / samples.len() as f64;
        let calm = &mut calm[..pops];
        let skipped = expiring.len() - pops;
        let expiring = &mut expiring[skipped..];
        Ok(vec![
            ("calm_p50_us", quantile(calm, 0.5)),
            ("calm_p99_us", quantile(calm, 0.99)),
            ("calm_max_us", quantile(calm, 1.0)),
            ("expiring_p50_us", quantile(expiring, 0.5)),
            ("expiring_p99_us", quantile(expiring, 0.99)),
            ("expiring_max_us", quantile(expiring, 1.0)),
            ("mean_ratio", mean(expiring) / mean(calm)),
            ("pops", pops as f64),
        ])
    }

    fn pop_times_us(&self, is_expiring: bool) -> Result<Vec<f64>> {
        let dir = self.dir("queue");
        let store = Ebb::open(&dir, Mode::NoFsync)?;
        store.docs.create_index(Index::new(doc! { "place": 1 }))?;
        let jobs = (self.args.duration.as_millis() as i64 + SPARE_MS) * JOBS_PER_MS;
        // The deadlines are set before the load, so it is given ample time.
        let start = now() + 1000 + jobs / 50;
        let first = if is_expiring { start } else { start + 86_400_000 };
        let deadline = |place: i64| first + place / JOBS_PER_MS;
        let job = |place: i64| {
            shapes::raw(&doc! {
                "_id": shapes::noise(place as u64, 32),
                "expiresAt": DateTime::from_millis(deadline(place)),
                "place": place,
                "payload": shapes::noise(!place as u64, 150),
            })
        };
        for from in (0..jobs).step_by(1000) {
            store.docs.insert_many((from..jobs.min(from + 1000)).map(job))?;
        }
        let early_ms = u64::try_from(start - now()).context("jobs came due during the load")?;
        thread::sleep(Duration::from_millis(early_ms));

        let (meter, mut took_us, mut next) = (Meter::start(), Vec::new(), 0);
        while meter.wall_s() < self.args.duration.as_secs_f64() {
            let oldest = FindOneAndDeleteOptions::default().sort(doc! { "place": 1 });
            let (before, began) = (now(), meter.wall_s());
            let popped = store.docs.find_one_and_delete_with(doc! {}, oldest)?;
            took_us.push((meter.wall_s() - began) * 1e6);
            let (after, popped) = (now(), popped.context("the queue is empty")?);
            let place = popped.get_i64("place")?;
            ensure!(place >= next && popped == job(place), "job {place} is wrong, or came twice");
            ensure!(deadline(place) > before, "job {place} had expired");
            ensure!(place == next || deadline(place - 1) <= after, "a live job was passed over");
            next = place + 1;
            thread::sleep(POP_PAUSE);
        }
        drop(store);
        std::fs::remove_dir_all(&dir)?;
        Ok(took_us)
    }
}
