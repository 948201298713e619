//! Uses of EbbDB that strain its bounds on files, maps and memory.

use super::Bench;
use crate::doc::{self, ALIVE, T0, mix, session_key};
use crate::meter::{self, Meter, Metrics};
use crate::shapes;
use crate::stores::{Ebb, Mode, Tables};
use anyhow::{Result, ensure};
use ebbdb::bson::{RawDocumentBuf, doc};
use ebbdb::{CountOptions, FindOptions, Index};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

const FLUSHES: u64 = 100;
const TAGS: u64 = 200;
const URL_LEN: u64 = 500;
/// How many bytes of pages there are for each of `n`.
const PAGE_BYTES_PER_N: u64 = 45;
const SAMPLING: Duration = Duration::from_millis(10);

impl Bench<'_> {
    /// `n / 100` collections get one document each before each of a hundred flushes.
    pub(super) fn many_collections(&self) -> Result<Metrics> {
        let (dir, copy) = (self.dir("many"), self.dir("many-backup"));
        let tenth = (self.args.n / FLUSHES / 10).max(1);
        let tables = 10 * tenth;
        let make = |i: u64| doc::session(i, T0 + i as i64, ALIVE);
        let (mut metrics, memory_mb) = with_peak_memory(|| {
            let (mut store, mut create_ms) = (Ebb::open(&dir, Mode::NoFsync)?, Vec::new());
            for part in 1..=10 {
                let meter = Meter::start();
                store = store.with_tables((part * tenth) as usize)?;
                create_ms.push(meter.wall_s() * 1e3);
            }
            let (meter, mut files, mut maps, mut open_files) = (Meter::on(&dir), 0, 0, 0);
            let mut segments = 0;
            for round in 0..FLUSHES {
                for table in 0..tables {
                    ensure!(store.insert_into(table as usize, &[make(round * tables + table)])?);
                }
                // The one public call that flushes. There is no waste for it to rewrite.
                store.store.compact()?;
                files = files.max(meter::files(&dir)?.len());
                segments = segments.max(store.store.stats()?.total.segments);
                maps = maps.max(meter::maps()?);
                open_files = open_files.max(meter::open_files()?);
            }
            let mut metrics =
                [meter.rate(FLUSHES * tables, meter.wall_s()), meter.bytes()].concat();
            let flushes = store.store.stats()?.activity.flushes;
            ensure!(flushes >= FLUSHES, "there were only {flushes} flushes");
            store.store.backup(&copy)?;
            store.store.close()?;
            metrics.extend([
                ("collections", tables as f64),
                ("create_first_tenth_ms", create_ms[0]),
                ("create_last_tenth_ms", create_ms[9]),
                ("files_max", files as f64),
                ("segments_max", segments as f64),
                ("maps_max", maps as f64),
                ("open_files_max", open_files as f64),
                ("disk_mb", meter::disk_mb(&dir)?),
            ]);
            Ok(metrics)
        })?;
        metrics.push(("rss_anon_max_mb", memory_mb));
        for (name, dir) in [("open_ms", &dir), ("open_backup_ms", &copy)] {
            let meter = Meter::start();
            let store = Ebb::open(dir, Mode::NoFsync)?.with_tables(tables as usize)?;
            metrics.push((name, meter.wall_s() * 1e3));
            let mut out = Vec::new();
            for i in 0..FLUSHES * tables {
                let is_found = store.get_from((i % tables) as usize, &session_key(i), &mut out)?;
                ensure!(is_found && out == make(i).0, "document {i} is wrong in {}", dir.display());
            }
            drop(store);
            std::fs::remove_dir_all(dir)?;
        }
        Ok(metrics)
    }

    /// An index on `{url, tags}` has the long URL once for each tag. One thread queries it during the load.
    pub(super) fn multikey(&self) -> Result<Metrics> {
        let dir = self.dir("multikey");
        let page_bytes = page(0).as_bytes().len() as u64;
        let pages = (PAGE_BYTES_PER_N * self.args.n).div_ceil(page_bytes);
        let (mut metrics, memory_mb) = with_peak_memory(|| {
            let store = Ebb::open(&dir, Mode::NoFsync)?;
            let index = store.docs.create_index(Index::new(doc! { "url": 1, "tags": 1 }))?;
            let find = |i: u64, draw: u64| {
                let filter = doc! { "url": url(i), "tags": tag(i, draw % TAGS) };
                let found = store.docs.find_with(filter, FindOptions::default().hint(&*index))?;
                ensure!(found.collect::<Result<Vec<_>, _>>()? == [page(i)], "page {i} is wrong");
                Ok(())
            };
            let (meter, loaded) = (Meter::start(), AtomicU64::new(0));
            let queries = thread::scope(|scope| {
                let loader = scope.spawn(|| {
                    (0..pages).try_for_each(|i| {
                        store.docs.insert_one(page(i)).map(|_| loaded.store(i + 1, SeqCst))
                    })
                });
                let mut queries = 0;
                while !loader.is_finished() {
                    if let Some(i) = mix(queries).checked_rem(loaded.load(SeqCst)) {
                        find(i, queries)?;
                        queries += 1;
                    }
                }
                loader.join().expect("the loader panicked")?;
                anyhow::Ok(queries)
            })?;
            let (load_s, meter) = (meter.wall_s(), Meter::start());
            // This walks every entry, and has to give each page once.
            let all = doc! { "url": { "$gte": "https" }, "tags": { "$gte": "t" } };
            let count =
                store.docs.count_documents_with(all, CountOptions::default().hint(&*index))?;
            ensure!(count == pages, "the index gave {count} of {pages} pages");
            let scan_s = meter.wall_s();
            store.store.close()?;
            Ok(vec![
                ("load_wall_s", load_s),
                ("queries_s", queries as f64 / load_s),
                ("scan_s", scan_s),
            ])
        })?;
        metrics.extend([
            ("bson_mb", (pages * page_bytes) as f64 / 1e6),
            ("rss_anon_max_mb", memory_mb),
            ("disk_mb", meter::disk_mb(&dir)?),
        ]);
        std::fs::remove_dir_all(&dir)?;
        Ok(metrics)
    }
}

fn with_peak_memory<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    meter::peak_during(SAMPLING, || Ok(meter::rss_anon_mb()), work)
}

fn url(i: u64) -> String {
    format!("https://example.com/{}", shapes::noise(i, URL_LEN - 20))
}

fn tag(i: u64, place: u64) -> String {
    format!("t{:05}", (mix(i) % 100_000 + 499 * place) % 100_000)
}

fn page(i: u64) -> RawDocumentBuf {
    let tags: Vec<String> = (0..TAGS).map(|place| tag(i, place)).collect();
    shapes::raw(&doc! { "_id": i as i64, "url": url(i), "tags": tags })
}
