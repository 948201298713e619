//! The few values whose keys are the least, or the greatest, of many.

use crate::Result;
use ebbdb_index::{OwnedValue, Value};
use std::cmp::Ordering;
use std::collections::BTreeMap;

/// A key, and the turn in which it came. Of equal keys, the earlier is the better.
type Rank = (Box<[u8]>, u64);

pub(in crate::query::pipeline) struct Best {
    /// The best first.
    kept: BTreeMap<Rank, OwnedValue>,
    most: usize,
    /// How the keys that are wanted compare to the others.
    wanted: Ordering,
    turn: u64,
    key: Vec<u8>,
    bytes: usize,
}

impl Best {
    pub(super) fn new(wanted: Ordering, most: usize) -> Self {
        Self { kept: BTreeMap::new(), most, wanted, turn: 0, key: Vec::new(), bytes: 0 }
    }

    /// `write_key` appends the value's key, which is the prefix of no other.
    pub(super) fn offer(
        &mut self,
        value: Value,
        write_key: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        self.key.clear();
        write_key(&mut self.key)?;
        if self.wanted.is_gt() {
            self.key.iter_mut().for_each(|byte| *byte = !*byte);
        }
        if self.kept.len() == self.most
            && let Some(worst) = self.kept.last_entry()
        {
            if *worst.key().0 <= *self.key {
                return Ok(());
            }
            let ((key, _), value) = worst.remove_entry();
            self.bytes -= entry_bytes(&key, value.as_value());
        }
        self.turn += 1;
        self.bytes += entry_bytes(&self.key, value);
        self.kept.insert((self.key.as_slice().into(), self.turn), value.to_owned());
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        // A tree's first node has room for eleven entries.
        size_of::<Self>() + size_of::<[(Rank, OwnedValue); 11]>() + self.key.capacity() + self.bytes
    }

    pub(super) fn best_first(&self) -> impl DoubleEndedIterator<Item = Value<'_>> {
        self.kept.values().map(OwnedValue::as_value)
    }
}

fn entry_bytes(key: &[u8], value: Value) -> usize {
    2 * size_of::<(Rank, OwnedValue)>() + key.len() + value.payload().len()
}
