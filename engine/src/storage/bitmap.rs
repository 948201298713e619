//! A set of positions within one segment or memtable.

use super::invariant;
use ebbdb_index::Position;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bitmap {
    words: Vec<u64>,
}

impl Bitmap {
    /// An empty set with room for `len` positions.
    pub fn empty(len: u32) -> Self {
        Self { words: vec![0; len.div_ceil(64) as usize] }
    }

    /// The first `len` positions.
    pub fn full(len: u32) -> Self {
        let words = (0..len).step_by(64).map(|first| u64::MAX >> 64u32.saturating_sub(len - first));
        Self { words: words.collect() }
    }

    pub fn from_words(words: Vec<u64>) -> Self {
        Self { words }
    }

    pub fn words(&self) -> &[u64] {
        &self.words
    }

    pub fn set(&mut self, position: Position, member: bool) {
        let Some(word) = self.words.get_mut(position.index() / 64) else {
            invariant::broken("a bitmap has room for each position that is set")
        };
        *word = *word & !(1 << (position.0 % 64)) | u64::from(member) << (position.0 % 64);
    }

    pub fn count(&self) -> u32 {
        self.words.iter().map(|word| word.count_ones()).sum()
    }

    /// How many members are less than `position`.
    pub fn count_below(&self, position: Position) -> u32 {
        let (whole, rest) = self.words.split_at(position.index() / 64);
        let part = rest.first().map_or(0, |word| word & ((1 << (position.0 % 64)) - 1));
        whole.iter().chain([&part]).map(|word| word.count_ones()).sum()
    }

    #[inline]
    pub fn contains(&self, position: Position) -> bool {
        self.words.get(position.index() / 64).is_some_and(|word| word >> (position.0 % 64) & 1 == 1)
    }

    pub fn is_empty(&self) -> bool {
        self.words.iter().all(|&word| word == 0)
    }

    /// Adds the members of `other`, which has the same room.
    pub fn add_all(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word |= other);
    }

    /// Adds all positions in `run`, for which it has room.
    pub fn add_run(&mut self, mut run: Range<usize>) {
        while !run.is_empty() {
            let count = run.len().min(64 - run.start % 64);
            self.words[run.start / 64] |= u64::MAX >> (64 - count) << (run.start % 64);
            run.start += count;
        }
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= !other);
    }

    /// Keeps only the members that `other` has too.
    pub fn keep_only(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= other);
    }

    /// The first position in `range` that is a member, or that is none, as `member` says.
    pub fn first_in(&self, range: Range<usize>, member: bool) -> Option<usize> {
        let flip = if member { 0 } else { u64::MAX };
        first_set_bit(range, |word| self.words.get(word).unwrap_or(&0) ^ flip)
    }

    /// The runs of members within `range`, ascending.
    pub fn runs_in(&self, mut range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let start = self.first_in(range.clone(), true)?;
            range.start = self.first_in(start..range.end, false).unwrap_or(range.end);
            Some(start..range.start)
        })
    }

    /// The members, ascending.
    pub fn members(&self) -> impl Iterator<Item = Position> {
        positions(self.words.iter().copied())
    }

    /// As [`Bitmap::without`], for a caller that cannot keep the two.
    pub fn into_without(mut self, other: &Self) -> impl Iterator<Item = Position> + use<> {
        self.remove_all(other);
        positions(self.words.into_iter())
    }

    /// The members that `other` lacks, ascending.
    pub fn without<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Position> + 'a {
        positions(self.words.iter().zip(&other.words).map(|(word, other)| word & !other))
    }
}

fn positions(words: impl Iterator<Item = u64>) -> impl Iterator<Item = Position> {
    (0..).zip(words).flat_map(|(index, mut rest)| {
        std::iter::from_fn(move || {
            let bit = (rest != 0).then(|| rest.trailing_zeros())?;
            rest &= rest - 1;
            Some(Position(64 * index + bit))
        })
    })
}

/// The first bit within `range` that is set, where `word` gives the 64 bits from 64 times its argument on.
#[inline]
pub fn first_set_bit(range: Range<usize>, word: impl Fn(usize) -> u64) -> Option<usize> {
    let mut at = range.start;
    while at < range.end {
        let rest = word(at / 64) >> (at % 64);
        if rest != 0 {
            return Some(at + rest.trailing_zeros() as usize).filter(|&at| at < range.end);
        }
        at = (at / 64 + 1) * 64;
    }
    None
}
