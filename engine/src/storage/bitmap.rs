//! A set of positions within one segment or memtable.

use super::invariant;
use ebbdb_index::Position;
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Bitmap {
    /// Either `room` words, or none. Most sets never get a member, and those take no memory.
    words: Vec<u64>,
    room: usize,
}

impl Bitmap {
    /// An empty set with room for `len` positions.
    pub fn empty(len: u32) -> Self {
        Self::with_room(len.div_ceil(64) as usize)
    }

    /// An empty set with room for so many words of 64 positions.
    pub fn with_room(room: usize) -> Self {
        Self { words: Vec::new(), room }
    }

    /// The first `len` positions.
    pub fn full(len: u32) -> Self {
        let words = (0..len).step_by(64).map(|first| u64::MAX >> 64u32.saturating_sub(len - first));
        Self::from_words(words.collect())
    }

    pub fn from_words(words: Vec<u64>) -> Self {
        Self { room: words.len(), words }
    }

    /// Each word that it has room for.
    pub fn words(&self) -> impl ExactSizeIterator<Item = u64> {
        (0..self.room).map(|index| self.word(index))
    }

    #[inline]
    fn word(&self, index: usize) -> u64 {
        self.words.get(index).copied().unwrap_or(0)
    }

    #[inline]
    fn words_mut(&mut self) -> &mut [u64] {
        if self.words.is_empty() {
            self.words = vec![0; self.room];
        }
        &mut self.words
    }

    pub fn set(&mut self, position: Position, member: bool) {
        let Some(word) = self.words_mut().get_mut(position.index() / 64) else {
            invariant::broken("a bitmap has room for each position that is set")
        };
        *word = *word & !(1 << (position.0 % 64)) | u64::from(member) << (position.0 % 64);
    }

    pub fn count(&self) -> u32 {
        self.words.iter().map(|word| word.count_ones()).sum()
    }

    /// How many members are less than `position`.
    pub fn count_below(&self, position: Position) -> u32 {
        let whole = self.words.iter().take(position.index() / 64);
        let part = self.word(position.index() / 64) & ((1 << (position.0 % 64)) - 1);
        whole.chain([&part]).map(|word| word.count_ones()).sum()
    }

    #[inline]
    pub fn contains(&self, position: Position) -> bool {
        self.word(position.index() / 64) >> (position.0 % 64) & 1 == 1
    }

    pub fn is_empty(&self) -> bool {
        self.words.iter().all(|&word| word == 0)
    }

    /// Adds the members of `other`, which has the same room.
    pub fn add_all(&mut self, other: &Self) {
        if !other.words.is_empty() {
            self.words_mut().iter_mut().zip(&other.words).for_each(|(word, other)| *word |= other);
        }
    }

    /// Adds all positions in `run`, for which it has room.
    pub fn add_run(&mut self, mut run: Range<usize>) {
        while !run.is_empty() {
            let count = run.len().min(64 - run.start % 64);
            self.words_mut()[run.start / 64] |= u64::MAX >> (64 - count) << (run.start % 64);
            run.start += count;
        }
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= !other);
    }

    /// Keeps only the members that `other` has too.
    pub fn keep_only(&mut self, other: &Self) {
        if other.words.is_empty() {
            self.words = Vec::new();
        }
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= other);
    }

    /// The first position in `range` that is a member, or that is none, as `member` says.
    pub fn first_in(&self, range: Range<usize>, member: bool) -> Option<usize> {
        let flip = if member { 0 } else { u64::MAX };
        first_set_bit(range, |word| self.word(word) ^ flip)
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
        positions(self.words.iter().enumerate().map(|(index, word)| word & !other.word(index)))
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    const LEN: u32 = 130;

    /// A set that has never had a member, one that has lost its member, and two that have some.
    fn samples() -> Vec<(Bitmap, BTreeSet<u32>)> {
        let of = |members: &[u32]| {
            let mut set = Bitmap::empty(LEN);
            members.iter().for_each(|&member| set.set(Position(member), true));
            (set, members.iter().copied().collect())
        };
        let mut emptied = of(&[7]).0;
        emptied.set(Position(7), false);
        vec![of(&[]), (emptied, BTreeSet::new()), of(&[0, 64, 129]), of(&[63, 64])]
    }

    fn listed(positions: impl Iterator<Item = Position>) -> BTreeSet<u32> {
        positions.map(|position| position.0).collect()
    }

    #[test]
    fn a_set_that_takes_no_memory_acts_as_any_empty_one() {
        for (a, in_a) in samples() {
            assert_eq!((a.words().len(), a.is_empty()), (3, in_a.is_empty()));
            for at in 0..LEN {
                assert_eq!(a.contains(Position(at)), in_a.contains(&at));
                assert_eq!(a.count_below(Position(at)) as usize, in_a.range(..at).count());
            }
            for (b, in_b) in samples() {
                let after = |change: fn(&mut Bitmap, &Bitmap)| {
                    let mut changed = a.clone();
                    change(&mut changed, &b);
                    changed.add_run(128..129);
                    &listed(changed.members()) - &[128].into()
                };
                assert_eq!(after(Bitmap::add_all), &in_a | &in_b);
                assert_eq!(after(Bitmap::keep_only), &in_a & &in_b);
                assert_eq!(after(Bitmap::remove_all), &in_a - &in_b);
                assert_eq!(listed(a.without(&b)), &in_a - &in_b);
            }
        }
    }
}
