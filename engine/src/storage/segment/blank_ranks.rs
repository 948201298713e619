//! The ranks of one tree that searches have found to be blank.
//!
//! A search would otherwise walk over the same long run again and again, as at the head of a queue. A
//! blank stays one, so each generation of a segment starts with what the last had learnt.

use crate::storage::bitmap::first_set_bit;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(super) struct BlankRanks(Box<[AtomicU64]>);

impl BlankRanks {
    pub fn none(len: usize) -> Self {
        Self((0..len.div_ceil(64)).map(|_| 0.into()).collect())
    }

    pub fn note(&self, rank: usize) {
        self.0[rank / 64].fetch_or(1 << (rank % 64), Relaxed);
    }

    /// The first of `ranks` that is not known to be blank.
    pub fn first_other(&self, ranks: Range<usize>) -> Option<usize> {
        first_set_bit(ranks, |word| self.others(word))
    }

    /// The last rank below `end` that is not known to be blank.
    pub fn last_other(&self, mut end: usize) -> Option<usize> {
        while let Some(at) = end.checked_sub(1) {
            match self.others(at / 64) << (63 - at % 64) {
                0 => end = at / 64 * 64,
                others => return Some(at - others.leading_zeros() as usize),
            }
        }
        None
    }

    fn others(&self, word: usize) -> u64 {
        !self.0[word].load(Relaxed)
    }
}

/// A copy, since an earlier generation can still read what a later one finds blank.
impl Clone for BlankRanks {
    fn clone(&self) -> Self {
        Self(self.0.iter().map(|word| word.load(Relaxed).into()).collect())
    }
}
