//! What the statements of a list have done.

use super::Outcome;
use crate::error::{Error, Result};
use crate::storage::Batch;
use ebbdb_index::OwnedValue;

/// What one statement did, apart from an upsert.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    /// Documents inserted, matched or deleted.
    pub matched: u64,
    pub modified: u64,
}

/// Statements are known by their position in the list, and are in that order here.
#[derive(Clone, Default)]
pub(crate) struct Report {
    pub counts: Vec<(usize, Counts)>,
    pub upserted: Vec<(usize, OwnedValue)>,
    pub failures: Vec<(usize, Error)>,
}

impl Report {
    /// Documents inserted, matched, upserted or deleted.
    pub fn affected(&self) -> u64 {
        self.counts.iter().map(|(_, it)| it.matched).sum::<u64>() + self.upserted.len() as u64
    }

    pub fn modified(&self) -> u64 {
        self.counts.iter().map(|(_, it)| it.modified).sum()
    }

    pub(super) fn add(
        &mut self,
        position: usize,
        Outcome { matched, modified, upserted_id, .. }: Outcome,
    ) {
        self.counts.push((position, Counts { matched, modified }));
        self.upserted.extend(upserted_id.map(|id| (position, id)));
    }

    /// The report of one statement.
    pub(super) fn of(position: usize, outcome: Result<Outcome>) -> Self {
        let mut report = Self::default();
        match outcome {
            Ok(outcome) => report.add(position, outcome),
            Err(failure) => report.failures.push((position, failure)),
        }
        report
    }

    /// The position after the last statement that it tells of.
    pub fn end(&self) -> usize {
        let last = self.counts.last().map(|it| it.0).max(self.failures.last().map(|it| it.0));
        last.map_or(0, |position| position + 1)
    }

    pub(super) fn absorb(&mut self, later: Self) {
        self.counts.extend(later.counts);
        self.upserted.extend(later.upserted);
        self.failures.extend(later.failures);
    }
}

/// Keeps the report of each commit of a list, so that running the list again does nothing twice.
pub(crate) trait Ledger {
    /// The report of the commit that began with the statement `first`, if that has been made. If not,
    /// `work` adds statements from there on to `batch`, and its report is stored with them.
    fn once(
        &self,
        batch: &mut Batch,
        first: usize,
        work: &mut dyn FnMut(&mut Batch) -> Result<Report>,
    ) -> Result<Report>;
}
