//! What keys are written into.

use super::put_value;
use crate::Value;
use smallvec::SmallVec;
use std::ops::{Deref, DerefMut};

/// Enough for a UUID as text.
type Inline = SmallVec<[u8; 40]>;

/// The ascending key of one value. The usual kinds of `_id` need no allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(Inline);

impl Key {
    /// The key of `value`.
    #[inline]
    pub fn of(value: Value<'_>) -> Self {
        let mut bytes = Inline::new();
        put_value(value, &mut bytes);
        Self(bytes)
    }
}

impl Deref for Key {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

pub(super) trait Sink: DerefMut<Target = [u8]> {
    fn push(&mut self, byte: u8);
    fn extend_from_slice(&mut self, bytes: &[u8]);
}

impl Sink for Vec<u8> {
    #[inline]
    fn push(&mut self, byte: u8) {
        Vec::push(self, byte);
    }

    #[inline]
    fn extend_from_slice(&mut self, bytes: &[u8]) {
        Vec::extend_from_slice(self, bytes);
    }
}

impl Sink for Inline {
    #[inline]
    fn push(&mut self, byte: u8) {
        Inline::push(self, byte);
    }

    #[inline]
    fn extend_from_slice(&mut self, bytes: &[u8]) {
        Inline::extend_from_slice(self, bytes);
    }
}
