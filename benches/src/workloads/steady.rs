//! Ten lifetimes of steady traffic, a simulated second at a time: what short runs hide.

use super::Bench;
use crate::doc::{self, ALIVE, Doc, T0, mix, session_key};
use crate::meter::{self, Meter, Metrics};
use crate::stores::{Mode, Store, set_now};
use crate::traces::{self, ERASE_WITHIN_MS};
use anyhow::{Result, ensure};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

const LIFETIMES: i64 = 10;
/// The last nine tenths of a run are looked at this often. A prime, so as not to beat with any
/// store's own rhythm.
const SAMPLES: i64 = 101;
/// Searching the files takes longer than the traffic does.
const SAMPLES_PER_SEARCH: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    /// `n` live documents, each for ten minutes.
    Fixed,
    /// About `n / 20` live documents, with lifetimes spread evenly in logarithm from a second to a day.
    Mixed,
    /// As many inserts, with lifetimes spread evenly, so that nearly all are hours.
    Even,
    /// About `n / 2` logins of ten minutes. There are two refreshes, at random, for each new one.
    Refresh,
}

impl Traffic {
    fn longest_s(self) -> i64 {
        if matches!(self, Self::Mixed | Self::Even) { 86_400 } else { 600 }
    }

    fn lifetime_ms(self, i: u64) -> i64 {
        let (longest, share) = (self.longest_s() as f64, mix(!i) as f64 / u64::MAX as f64);
        let seconds = match self {
            Self::Fixed | Self::Refresh => longest,
            Self::Mixed => longest.powf(share),
            Self::Even => 1.0 + (longest - 1.0) * share,
        };
        (seconds * 1e3) as i64
    }

    fn inserts_per_s(self, n: u64) -> u64 {
        match self {
            Self::Fixed => n / 600,
            // The mean lifetime of `Mixed` is 7,600 s.
            Self::Mixed | Self::Even => n / 20 / 7_600,
            Self::Refresh => n / 2 / 1_400,
        }
        .max(1)
    }
}

/// The clients, who know what should be live.
struct Clients {
    traffic: Traffic,
    rate: u64,
    inserted: u64,
    writes: u64,
    live: i64,
    /// How many documents expire by the start of each second.
    ending: HashMap<i64, i64>,
    /// One deadline that was written, for each second that has any.
    witnesses: BTreeMap<i64, i64>,
    /// The logins that may still be live, with their deadlines.
    logins: Vec<(u64, i64)>,
}

impl Clients {
    fn note(&mut self, deadline: i64, change: i64) {
        self.live += change;
        let second = (deadline - T0 + 999) / 1000;
        *self.ending.entry(second).or_default() += change;
        if change > 0 {
            self.witnesses.insert(second, deadline);
        }
    }

    fn run_second(&mut self, store: &dyn Store, second: i64) -> Result<()> {
        let now = T0 + 1000 * second;
        set_now(now);
        self.live -= self.ending.remove(&second).unwrap_or(0);
        let mut docs: Vec<Doc> = Vec::new();
        for i in self.inserted..self.inserted + self.rate {
            let deadline =
                now + self.traffic.lifetime_ms(i) + (i % self.rate * 1000 / self.rate) as i64;
            docs.push(doc::session(i, deadline, ALIVE));
            self.note(deadline, 1);
            self.logins.extend((self.traffic == Traffic::Refresh).then_some((i, deadline)));
        }
        ensure!(store.insert(&docs)?);
        self.inserted += self.rate;
        self.writes += self.rate;
        let goal = self.writes + if self.traffic == Traffic::Refresh { 2 * self.rate } else { 0 };
        let mut draw = mix(self.writes);
        while self.writes < goal {
            draw = mix(draw);
            let at = draw as usize % self.logins.len();
            let (i, old) = self.logins[at];
            if old <= now {
                self.logins.swap_remove(at);
                continue;
            }
            let new = now + self.traffic.lifetime_ms(i);
            ensure!(store.touch(&session_key(i), new)?, "a live login was not found");
            self.logins[at].1 = new;
            self.note(old, -1);
            self.note(new, 1);
            self.writes += 1;
        }
        Ok(())
    }
}

/// The longest that a document is seen to have stayed in EbbDB's files by `second`, given the
/// longest seen before. A packed record shows only to a search for given bytes, which reads the whole
/// store. So this asks for ever older deadlines, beginning with the first that would be a new record.
fn longest_stay(
    dir: &Path,
    clients: &Clients,
    second: i64,
    before: Option<i64>,
) -> Result<Option<i64>> {
    let now = T0 + 1000 * second;
    let count = |deadline, low_bytes| {
        traces::count("ebbdb", dir, &doc::deadline_marker(deadline, low_bytes))
    };
    let mut longest = before;
    let ended = clients.witnesses.range(..=second).rev().map(|(_, &deadline)| deadline);
    for deadline in ended.filter(|deadline| Some(now - deadline) > before) {
        if count(deadline, 0)? == 0 {
            break;
        }
        longest = Some(now - deadline);
    }
    // That misses a straggler. These cover every deadline in a span of a minute, and of five hours.
    for low_bytes in [2, 3] {
        let span = 1 << (8 * low_bytes);
        let last = (now - ERASE_WITHIN_MS) / span * span - 1;
        let left = count(last, low_bytes)?;
        ensure!(left == 0, "{left} documents are left that expired over {} ms ago", now - last);
    }
    Ok(longest)
}

impl Bench<'_> {
    pub(super) fn steady(&self, traffic: Traffic) -> Result<Metrics> {
        let (dir, store) = (self.dir("steady"), self.open("steady", Mode::NoFsync)?);
        meter::sync(&dir)?;
        let rate = traffic.inserts_per_s(self.args.n);
        let mut clients = Clients {
            traffic,
            rate,
            inserted: 0,
            writes: 0,
            live: 0,
            ending: HashMap::new(),
            witnesses: BTreeMap::new(),
            logins: Vec::new(),
        };
        let (seconds, meter) = (LIFETIMES * traffic.longest_s(), Meter::on(&dir));
        let (mut disk_mb, mut files, mut lag_ms, mut looking_s) = (Vec::new(), 0, None, 0.0);
        for second in 0..seconds {
            clients.run_second(&*store, second)?;
            store.each_second(second)?;
            if second > seconds / LIFETIMES && second % (seconds / SAMPLES) == 0 {
                let began = meter.wall_s();
                disk_mb.push(meter::disk_mb(&dir)?);
                files = files.max(meter::files(&dir)?.len());
                lag_ms = if disk_mb.len() % SAMPLES_PER_SEARCH != 0 {
                    lag_ms
                } else if self.store == "ebbdb" {
                    longest_stay(&dir, &clients, second, lag_ms)?
                } else {
                    let earliest = traces::earliest_plain_deadline(&dir)?;
                    lag_ms.max(earliest.map(|deadline| (T0 + 1000 * second - deadline).max(0)))
                };
                looking_s += meter.wall_s() - began;
            }
        }
        store.settle()?;
        let (wall_s, written_mb) = (meter.wall_s() - looking_s, meter.written_mb());
        meter::sync(&dir)?;
        let device_mb = meter.device_mb();
        store.sweep()?;
        ensure!(store.count()? == clients.live as u64, "the wrong documents are left");
        // A search that never found an expired document has shown nothing.
        let is_on_time = lag_ms.is_some_and(|ms| ms < ERASE_WITHIN_MS);
        ensure!(is_on_time || self.store != "ebbdb", "erasure took {lag_ms:?} ms");
        drop(store);
        std::fs::remove_dir_all(&dir)?;

        let megabytes = |documents: f64| documents * doc::LEN as f64 / 1e6;
        let peak = |samples: &[f64]| samples.iter().copied().fold(0.0, f64::max);
        let (early, late) = disk_mb.split_at(disk_mb.len() / 2);
        Ok(vec![
            ("ops_s", clients.writes as f64 / wall_s),
            ("live_mb", megabytes(clients.live as f64)),
            ("disk_early_mb", peak(early)),
            ("disk_late_mb", peak(late)),
            ("written_per_input", written_mb / megabytes(clients.writes as f64)),
            ("device_per_input", device_mb / megabytes(clients.writes as f64)),
            ("files_max", files as f64),
            ("erasure_lag_max_s", lag_ms.map_or(f64::NAN, |ms| ms as f64 / 1e3)),
        ])
    }
}
