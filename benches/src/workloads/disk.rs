//! The space that documents of several shapes take after a load.

use super::Bench;
use crate::meter::{self, Meter, Metrics};
use crate::{doc, log_file, stores};
use anyhow::{Context, Result, ensure};
use ebbdb::bson::{Document, RawDocumentBuf, doc};

impl Bench<'_> {
    pub(super) fn disk_of(
        &self,
        make: fn(u64) -> RawDocumentBuf,
        indexes: &[Document],
    ) -> Result<Metrics> {
        self.disk(&(0..self.args.n).map(make).collect::<Vec<_>>(), indexes)
    }

    /// The events in `--log`, with an index on each field in `--index`.
    pub(super) fn disk_of_file(&self) -> Result<Metrics> {
        let path = self.args.log.as_ref().context("disk-file needs --log")?;
        let events = log_file::read(path, self.args.n)?;
        let index = |field: &String| {
            let top = field.split('.').next().unwrap_or(field);
            let is_used = events.iter().any(|event| matches!(event.get(top), Ok(Some(_))));
            ensure!(is_used, "no event has the field {field}");
            Ok(doc! { field: 1 })
        };
        self.disk(&events, &self.args.indexes.iter().map(index).collect::<Result<Vec<_>>>()?)
    }

    /// The store is opened once more before it is measured, because RocksDB only then compresses what
    /// is in its log.
    fn disk(&self, docs: &[RawDocumentBuf], indexes: &[Document]) -> Result<Metrics> {
        let dir = self.dir("disk");
        let open = || stores::open_for_shapes(self.store, &dir, indexes);
        let (store, meter) = (open()?, Meter::start());
        for batch in docs.chunks(1000) {
            ensure!(store.load(batch)?, "a new key was rejected");
        }
        let wall_s = meter.wall_s();
        store.settle()?;
        drop(store);
        let mut metrics = meter.rate(docs.len() as u64, wall_s);

        let (store, mut out) = (open()?, Vec::new());
        for (i, bson) in docs.iter().map(|document| document.as_bytes()).enumerate() {
            ensure!(store.get(doc::id(bson), &mut out)? && out == bson, "document {i} is wrong");
        }
        store.settle()?;
        drop(store);
        let bson_mb = docs.iter().map(|it| it.as_bytes().len()).sum::<usize>() as f64 / 1e6;
        let disk_mb = meter::disk_mb(&dir)?;
        std::fs::remove_dir_all(&dir)?;
        metrics.extend([
            ("documents", docs.len() as f64),
            ("bson_mb", bson_mb),
            ("disk_mb", disk_mb),
            ("disk_per_bson", disk_mb / bson_mb),
        ]);
        Ok(metrics)
    }
}
