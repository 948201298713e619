//! Reads other than by `_id`, and many small collections. Only stores that have these run them.

use super::Bench;
use crate::doc::{self, ALIVE, DOOMED, Doc, NEWEST, T0, mix, session_key};
use crate::meter::{Meter, Metrics};
use crate::stores::{self, Mode};
use anyhow::{Result, ensure};

/// One document in this many has the tag that the scan looks for.
const RARE: u64 = 1000;
const TABLES: u64 = 1000;

impl Bench<'_> {
    pub(super) fn queries(&self) -> Result<Metrics> {
        let n = self.args.n;
        let open = || stores::open_for_queries(self.store, &self.dir("queries"));
        let make = |i| {
            doc::session(i, T0 + self.rank(i) as i64, if i % RARE == 0 { DOOMED } else { ALIVE })
        };
        let store = open()?;
        for first in (0..n).step_by(1000) {
            ensure!(store.load(&(first..n.min(first + 1000)).map(make).collect::<Vec<_>>())?);
        }
        drop(store);

        let (store, mut out) = (open()?, Vec::<Doc>::new());
        let mut rate = |query: &dyn Fn(u64, &mut Vec<Doc>) -> Result<bool>| {
            let mut run = |i| {
                out.clear();
                ensure!(query(i, &mut out)?, "a query gave a wrong answer");
                Ok(())
            };
            // The first pass warms the caches.
            self.repeat(&mut run)?;
            let meter = Meter::start();
            self.repeat(run).map(|ops| ops as f64 / meter.wall_s())
        };
        let scan = rate(&|_, out| {
            store.tagged(str::from_utf8(DOOMED)?, out)?;
            Ok(out.len() as u64 == n.div_ceil(RARE))
        })?;
        let equality = rate(&|i, out| {
            let owner = mix(i) % n;
            store.of_user(doc::user_of(owner), out)?;
            Ok(out.iter().any(|found| doc::id(&found.0) == session_key(owner)))
        })?;
        let newest = rate(&|i, out| {
            let to = T0 + (mix(i) % n) as i64 + 1;
            store.newest(to - 60_000, to, out)?;
            Ok(out.iter().map(|found| doc::expiry(&found.0)).eq((T0..to).rev().take(NEWEST)))
        })?;
        Ok(vec![("equality_s", equality), ("newest_s", newest), ("scans_s", scan)])
    }

    /// The same `n` documents, spread over 1,000 collections and written 100 at a time.
    pub(super) fn collections(&self) -> Result<Metrics> {
        let (n, dir) = (self.args.n, self.dir("collections"));
        let open = || stores::open_with_tables(self.store, &dir, Mode::Fsync, TABLES as usize);
        let table_of = |i: u64| (i / 100 % TABLES) as usize;
        let docs: Vec<Doc> = (0..n).map(|i| self.session(i)).collect();
        let (store, meter) = (open()?, Meter::start());
        for (batch, docs) in (0..).zip(docs.chunks(100)) {
            ensure!(store.insert_into(table_of(100 * batch), docs)?);
        }
        let load = n as f64 / meter.wall_s();
        drop(store);

        let meter = Meter::start();
        let (store, mut out) = (open()?, Vec::new());
        let open_ms = meter.wall_s() * 1e3;
        let mut get = |i| {
            ensure!(store.get_from(table_of(i), &session_key(i), &mut out)?);
            Ok(())
        };
        (0..n).try_for_each(&mut get)?;
        let meter = Meter::start();
        let gets = self.repeat(|i| get(mix(i) % n))? as f64 / meter.wall_s();
        Ok(vec![
            ("load_s", load),
            ("get_s", gets),
            ("open_ms", open_ms),
            ("disk_mb", crate::meter::disk_mb(&dir)?),
        ])
    }
}
