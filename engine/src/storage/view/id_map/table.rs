//! A hash table from the hashes of keys to *slots*, each of which stands for one segment.
//!
//! A key has an entry in one bucket: its slot, and 8 bits of its hash. Readers take no lock, and
//! one thread at a time adds. When a segment goes, its entries stay until their room is needed,
//! so that expiry still costs nothing for each document.

use super::bucket::Bucket;
use crate::storage::record::IdHash;
use parking_lot::Mutex;
use std::sync::Arc;

/// A new id map has this many keys to a bucket, and a full one that many. Then one bucket in a
/// hundred overflows.
const NEW_LOAD: u64 = 14;
const FULL_LOAD: u64 = 20;

pub struct IdMap {
    buckets: Box<[Bucket]>,
    state: Mutex<State>,
}

struct State {
    slots: [Use; 256],
    /// How many keys were ever added, and how many buckets have overflowed.
    added: u64,
    overflowed: usize,
}

/// What a slot is doing, with the number of its keys.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Free,
    Held(u64),
    Left(u64),
}

/// A segment's keys in an id map. They stay there for as long as any view holds this.
pub struct SegmentSlot {
    id_map: Arc<IdMap>,
    number: u8,
    keys: u64,
}

impl SegmentSlot {
    pub fn id_map(&self) -> &Arc<IdMap> {
        &self.id_map
    }

    pub fn number(&self) -> u8 {
        self.number
    }
}

impl Drop for SegmentSlot {
    fn drop(&mut self) {
        self.id_map.state.lock().slots[usize::from(self.number)] = Use::Left(self.keys);
    }
}

impl IdMap {
    /// The memory of a new id map for so many keys.
    pub fn bytes_for(keys: u64) -> u64 {
        keys.div_ceil(NEW_LOAD) * size_of::<Bucket>() as u64
    }

    pub fn of_bytes(bytes: u64) -> Self {
        let buckets = (bytes / size_of::<Bucket>() as u64).max(1);
        let state = State { slots: [Use::Free; 256], added: 0, overflowed: 0 };
        Self { buckets: (0..buckets).map(|_| Bucket::default()).collect(), state: state.into() }
    }

    pub fn bytes(&self) -> u64 {
        size_of_val(&*self.buckets) as u64
    }

    /// How many keys it can hold.
    pub fn capacity(&self) -> u64 {
        self.buckets.len() as u64 * FULL_LOAD
    }

    /// Whether so many keys have come and gone that too many buckets have overflowed at some time.
    pub fn is_worn(&self) -> bool {
        let state = self.state.lock();
        state.overflowed > self.buckets.len() / 16 && state.added > 2 * self.capacity()
    }

    /// Whether [`IdMap::add`] would take so many keys.
    pub fn has_room(&self, keys: u64) -> bool {
        let slots = self.state.lock().slots;
        let held =
            || slots.iter().filter_map(|u| if let Use::Held(n) = u { Some(n) } else { None });
        held().count() < usize::from(u8::MAX) && held().sum::<u64>() + keys <= self.capacity()
    }

    /// The slots that may have the key with this hash, or `None` if any may.
    #[inline]
    pub fn slots(&self, hash: IdHash) -> Option<impl Iterator<Item = u8>> {
        let bucket = self.bucket(hash);
        (!bucket.has_overflowed()).then(|| bucket.slots(hash.0 as u8))
    }

    /// Fetches the buckets of these hashes together.
    #[inline]
    pub fn warm(&self, hashes: impl Iterator<Item = IdHash>) {
        std::hint::black_box(hashes.fold(false, |any, h| any ^ self.bucket(h).has_overflowed()));
    }

    /// Gives the keys with these hashes a slot, if there is room. Publishing a view with the slot
    /// is what shows them to readers.
    pub fn add(self: &Arc<Self>, mut hashes: Vec<IdHash>) -> Option<SegmentSlot> {
        let keys = hashes.len() as u64;
        let slot = self.has_room(keys).then(|| self.take_slot(keys))??;
        // In the order of the buckets, which spares most walks of the page tables.
        hashes.sort_unstable_by_key(|hash| hash.0 >> 20);
        let mut overflowed = 0;
        for group in hashes.chunks(64) {
            self.warm(group.iter().copied());
            for &hash in group {
                overflowed += usize::from(self.bucket(hash).add(slot.number, hash.0 as u8));
            }
        }
        let mut state = self.state.lock();
        (state.added, state.overflowed) = (state.added + keys, state.overflowed + overflowed);
        Some(slot)
    }

    fn take_slot(self: &Arc<Self>, keys: u64) -> Option<SegmentSlot> {
        let free = |slots: &[Use]| (1..=u8::MAX).find(|&n| slots[usize::from(n)] == Use::Free);
        let slots = self.state.lock().slots;
        let entries = slots.map(|u| if let Use::Held(n) | Use::Left(n) = u { n } else { 0 });
        if free(&slots).is_none() || entries.iter().sum::<u64>() + keys > self.capacity() {
            self.clear(slots.map(|slot| matches!(slot, Use::Left(_))));
        }
        let slots = &mut self.state.lock().slots;
        let number = free(slots)?;
        slots[usize::from(number)] = Use::Held(keys);
        Some(SegmentSlot { id_map: Arc::clone(self), number, keys })
    }

    /// Frees these slots, which no view holds any more.
    fn clear(&self, is_left: [bool; 256]) {
        self.buckets.iter().for_each(|bucket| bucket.free(&is_left));
        let slots = &mut self.state.lock().slots;
        slots.iter_mut().zip(is_left).filter(|(_, left)| *left).for_each(|(l, _)| *l = Use::Free);
    }

    #[inline]
    fn bucket(&self, hash: IdHash) -> &Bucket {
        &self.buckets[((u64::from(hash.0 >> 8) * self.buckets.len() as u64) >> 24) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ebbdb_index::Probe;

    fn hashes(keys: std::ops::Range<u32>) -> Vec<IdHash> {
        keys.map(|key| IdHash::of(&Probe::new(&key.to_le_bytes()))).collect()
    }

    fn leads_to(slot: &SegmentSlot, hash: IdHash) -> bool {
        slot.id_map.slots(hash).is_none_or(|mut slots| slots.any(|other| other == slot.number))
    }

    #[test]
    fn a_lane_that_is_held_keeps_its_keys_while_others_come_and_go() {
        let id_map = Arc::new(IdMap::of_bytes(IdMap::bytes_for(300)));
        let kept = id_map.add(hashes(0..200)).unwrap();
        for round in 1..600 {
            let keys = hashes(round * 200..round * 200 + round % 7 * 20);
            let passing = id_map.add(keys.clone()).unwrap();
            assert!(keys.iter().all(|&hash| leads_to(&passing, hash)));
        }
        assert!(hashes(0..200).iter().all(|&hash| leads_to(&kept, hash)));
    }

    #[test]
    fn few_absent_keys_lead_anywhere() {
        let id_map = Arc::new(IdMap::of_bytes(IdMap::bytes_for(10_000)));
        let slot = id_map.add(hashes(0..10_000)).unwrap();
        let misled = hashes(10_000..20_000).iter().filter(|&&hash| leads_to(&slot, hash)).count();
        assert!((1..800).contains(&misled), "{misled}");
    }

    #[test]
    fn one_key_in_more_lanes_than_a_bucket_holds_is_found_in_all() {
        let id_map = Arc::new(IdMap::of_bytes(IdMap::bytes_for(1_000)));
        let slots: Vec<_> = (0..255).map(|_| id_map.add(vec![IdHash(7)]).unwrap()).collect();
        assert!(slots.iter().all(|slot| leads_to(slot, IdHash(7))));
        assert!(id_map.add(vec![IdHash(8)]).is_none(), "there is no 256th slot");
    }
}
