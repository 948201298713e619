//! What keys are written into.

use super::{END, needs_no_escape, put_value, tag};
use crate::Value;
use crate::value::text_of;
use bson::spec::ElementType;
use smallvec::SmallVec;
use std::ops::{Deref, DerefMut};

/// Enough for a UUID as text.
const INLINE_BYTES: usize = 40;

type Inline = SmallVec<[u8; INLINE_BYTES]>;

/// The ascending key of one value. The usual kinds of `_id` need no allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(Inline);

impl Key {
    /// The key of `value`.
    #[inline]
    pub fn of(value: Value<'_>) -> Self {
        Self::of_short_text(value).unwrap_or_else(|| {
            let mut bytes = Inline::new();
            put_value(value, &mut bytes);
            Self(bytes)
        })
    }

    /// The usual `_id`. Filling an array is cheaper than appending to a `SmallVec`.
    #[inline]
    fn of_short_text(value: Value<'_>) -> Option<Self> {
        let text = (value.kind() == ElementType::String).then(|| text_of(value.payload()))?;
        let mut bytes = [END; INLINE_BYTES];
        let [first, room @ .., _] = &mut bytes;
        *first = tag::STRING;
        room.get_mut(..text.len()).filter(|_| needs_no_escape(text))?.copy_from_slice(text);
        Some(Self(Inline::from_buf_and_len(bytes, text.len() + 2)))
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
