//! A set of positions within one segment or memtable.

use super::invariant;
use ebbdb_index::Position;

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

    pub fn contains(&self, position: Position) -> bool {
        self.words.get(position.index() / 64).is_some_and(|word| word >> (position.0 % 64) & 1 == 1)
    }

    /// The members, ascending.
    pub fn members(&self) -> impl Iterator<Item = Position> {
        positions(self.words.iter().copied())
    }

    /// As [`Bitmap::without`], for a caller that cannot keep the two.
    pub fn into_without(mut self, other: &Self) -> impl Iterator<Item = Position> + use<> {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= !other);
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
