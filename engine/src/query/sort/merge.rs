//! Sorts any amount: what outgrows its memory goes to disk in sorted runs, which are then merged.

use super::Sorter;
use crate::Result;
use crate::query::spill::{Shelf, ShelfReader, Spill};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::vec;

/// A key, and the bytes that go with it.
pub(crate) type Keyed = (Vec<u8>, Vec<u8>);

/// Orders records by key, and equal keys by arrival.
pub(crate) struct SpillingSorter {
    memory: Sorter<Vec<u8>>,
    keep: Option<usize>,
    spill: Spill,
    runs: Vec<Shelf>,
}

/// The records in order.
pub(crate) struct Sorted(Source);

enum Source {
    Memory { records: vec::IntoIter<Keyed>, bytes: usize },
    Runs(Merge),
}

struct Merge {
    runs: Vec<(Shelf, ShelfReader)>,
    /// Each run's next key, with the run's number.
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
    left: usize,
}

impl SpillingSorter {
    /// Only the first `keep` records will be asked for.
    pub(crate) fn new(keep: Option<usize>, spill: &Spill) -> Self {
        Self { memory: Sorter::new(keep), keep, spill: spill.clone(), runs: Vec::new() }
    }

    /// `make` is called only if the record may be among those that are kept.
    pub(crate) fn push(&mut self, key: &[u8], make: impl FnOnce() -> Vec<u8>) -> Result<()> {
        if !self.memory.wants(key) {
            return Ok(());
        }
        let record = make();
        let bytes = record.len();
        match self.memory.push(key.to_vec(), record, bytes) {
            Err(_) if self.spill.is_allowed() => self.write_run(),
            outcome => outcome,
        }
    }

    fn write_run(&mut self) -> Result<()> {
        let mut run = Shelf::new(&self.spill, 0);
        let full = std::mem::replace(&mut self.memory, Sorter::new(self.keep));
        // Two records each, so that a merge holds only the keys of the runs that wait.
        for (key, record) in full.into_sorted() {
            run.push(|out| out.extend_from_slice(&key))?;
            run.push(|out| out.extend_from_slice(&record))?;
        }
        self.runs.push(run);
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Sorted> {
        if self.runs.is_empty() {
            let bytes = self.memory.bytes();
            let records = Vec::from_iter(self.memory.into_sorted()).into_iter();
            return Ok(Sorted(Source::Memory { records, bytes }));
        }
        self.write_run()?;
        let runs = self.runs.into_iter().map(|run| (run, ShelfReader::default())).collect();
        let left = self.keep.unwrap_or(usize::MAX);
        let mut merge = Merge { runs, heads: BinaryHeap::new(), left };
        (0..merge.runs.len()).try_for_each(|run| merge.read_key(run))?;
        Ok(Sorted(Source::Runs(merge)))
    }
}

impl Merge {
    fn read_key(&mut self, number: usize) -> Result<()> {
        let (run, reader) = &mut self.runs[number];
        if let Some(key) = reader.next(run)? {
            self.heads.push(Reverse((key.to_vec(), number)));
        }
        Ok(())
    }

    fn next(&mut self) -> Result<Option<Keyed>> {
        let Some(Reverse((key, number))) = self.heads.pop().filter(|_| self.left > 0) else {
            return Ok(None);
        };
        self.left -= 1;
        let (run, reader) = &mut self.runs[number];
        let record = reader.next(run)?.unwrap_or_default().to_vec();
        self.read_key(number)?;
        Ok(Some((key, record)))
    }
}

impl Sorted {
    pub(crate) fn next(&mut self) -> Result<Option<Keyed>> {
        match &mut self.0 {
            Source::Memory { records, .. } => Ok(records.next()),
            Source::Runs(merge) => merge.next(),
        }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        match &self.0 {
            Source::Memory { bytes, .. } => *bytes,
            Source::Runs(Merge { runs, .. }) => {
                runs.iter().map(|(run, reader)| run.held_bytes() + reader.held_bytes()).sum()
            }
        }
    }
}
