//! A few bytes of some keys of a tree, which spare a search most of the documents that it would unpack.
//!
//! They are read when a search first passes them, and are kept only in memory.

use super::search::{Scratch, TreeReader};
use crate::Result;
use crate::storage::record::key_head;
use ebbdb_index::compare_keys;
use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A tree has a sample for every so many entries, and no more than that many samples.
const MIN_STRIDE: usize = 4;
const MAX_SAMPLES: usize = 4096;
const LARGE_DOCUMENT_BYTES: u64 = 1 << 10;
const MAX_PREFIX_BYTES: usize = 256;

/// Eight bytes of the key at every `stride`th rank, after the `prefix` that all keys share.
pub(super) struct Samples {
    prefix: Box<[u8]>,
    stride: usize,
    /// 0 until it has been read.
    heads: Box<[AtomicU64]>,
}

impl<'a> TreeReader<'a> {
    /// Does as much of a search as the samples can, and fills in those that it passes.
    pub(super) fn narrow(
        &self,
        within: Range<usize>,
        key: &[u8],
        scratch: &mut Scratch,
    ) -> Result<Range<usize>> {
        let Samples { prefix, stride, heads } = self.samples(scratch)?;
        let Range { start: mut low, end: mut high } = within;
        let (start, suffix) = key.split_at(key.len().min(prefix.len()));
        match compare_keys(start, prefix) {
            Ordering::Less => return Ok(low..low),
            Ordering::Greater => return Ok(high..high),
            Ordering::Equal => {}
        }
        let sought = sample_of(suffix);
        loop {
            let (first, end) = (low.div_ceil(*stride), high.div_ceil(*stride));
            if first >= end {
                return Ok(low..high);
            }
            let sample = first.midpoint(end);
            let (rank, known) = (sample * stride, heads[sample].load(Relaxed));
            if known != 0 && known != sought {
                if known < sought {
                    low = rank + 1
                } else {
                    high = rank
                }
                continue;
            }
            let Some(readable) = self.next_readable(rank..high)? else {
                high = rank;
                continue;
            };
            let found = self.key(readable, scratch)?;
            // The samples are shared with earlier generations, which can read what lies in between.
            if readable == rank {
                heads[sample]
                    .store(sample_of(found.get(prefix.len()..).unwrap_or_default()), Relaxed);
            }
            if compare_keys(found, key).is_lt() { low = readable + 1 } else { high = rank }
        }
    }

    fn samples(&self, scratch: &mut Scratch) -> Result<&'a Samples> {
        let cache = &self.segment.searches[self.place].samples;
        if let Some(samples) = cache.get() {
            return Ok(samples);
        }
        let (first, last) = self.first_and_last_key(scratch)?.unwrap_or_default();
        let shared = first.iter().zip(&last).take_while(|(a, b)| a == b).take(MAX_PREFIX_BYTES);
        let stride = self.tree.len().div_ceil(MAX_SAMPLES).max(self.least_stride());
        let heads = (0..self.tree.len().div_ceil(stride)).map(|_| 0.into()).collect();
        let samples = Samples { prefix: shared.map(|(byte, _)| *byte).collect(), stride, heads };
        Ok(cache.get_or_init(|| Arc::new(samples)))
    }

    /// Unpacking a large document costs more than a sample for each entry does.
    #[inline]
    pub(super) fn least_stride(&self) -> usize {
        let are_large =
            self.segment.document_bytes() > LARGE_DOCUMENT_BYTES * u64::from(self.segment.len());
        if are_large { 1 } else { MIN_STRIDE }
    }
}

#[inline]
fn sample_of(suffix: &[u8]) -> u64 {
    (key_head(suffix) >> 64) as u64
}
