//! Reads of a store that is not in the page cache. Its directory must be on a disk.

use super::Bench;
use crate::doc::{self, mix};
use crate::meter::{self, Meter, Metrics, quantile};
use crate::{shapes, stores};
use anyhow::{Result, ensure};

/// One document in this many is looked up, so that few lookups find what an earlier one has read.
const SPARSENESS: u64 = 1000;

impl Bench<'_> {
    /// `n` documents of 1.5 kB. What is read counts readahead, and the store's own threads.
    pub(super) fn cold(&self) -> Result<Metrics> {
        let (n, dir) = (self.args.n, self.dir("cold"));
        let open = || stores::open_for_shapes(self.store, &dir, &[]);
        let store = open()?;
        for first in (0..n).step_by(1000) {
            let batch: Vec<_> = (first..n.min(first + 1000)).map(shapes::cache_entry).collect();
            ensure!(store.load(&batch)?, "a new key was rejected");
        }
        drop(store);
        // Whatever the load has left undone is not to be charged to the lookups.
        open()?.settle()?;

        meter::evict(&dir)?;
        let opening = Meter::start();
        let store = open()?;
        let mut metrics =
            vec![("open_ms", opening.wall_s() * 1e3), ("open_read_mb", opening.read_mb())];
        let (mut took_ms, mut read_kb, mut out) = (Vec::new(), Vec::new(), Vec::new());
        for i in 0..n.div_ceil(SPARSENESS) {
            let wanted = shapes::cache_entry(mix(i) % n);
            let meter = Meter::start();
            let is_found = store.get(doc::id(wanted.as_bytes()), &mut out)?;
            took_ms.push(meter.wall_s() * 1e3);
            read_kb.push(meter.read_mb() * 1e3);
            ensure!(is_found && out == wanted.as_bytes(), "a lookup gave a wrong answer");
        }
        drop(store);

        meter::evict(&dir)?;
        let (store, meter) = (open()?, Meter::start());
        let bytes = store.scan()?;
        let (scan_s, scan_read_mb) = (meter.wall_s(), meter.read_mb());
        ensure!(bytes == n * out.len() as u64, "the scan gave {bytes} bytes");
        ensure!(scan_read_mb > 0.0, "the files stayed in memory: is the directory on tmpfs?");
        drop(store);
        metrics.extend([
            ("lookup_read_kb", read_kb.iter().sum::<f64>() / read_kb.len() as f64),
            ("lookup_read_p50_kb", quantile(&mut read_kb, 0.5)),
            ("lookup_p50_ms", quantile(&mut took_ms, 0.5)),
            ("lookup_p99_ms", quantile(&mut took_ms, 0.99)),
            ("scan_s", scan_s),
            ("scan_read_mb", scan_read_mb),
            ("disk_mb", meter::disk_mb(&dir)?),
        ]);
        std::fs::remove_dir_all(&dir)?;
        Ok(metrics)
    }
}
