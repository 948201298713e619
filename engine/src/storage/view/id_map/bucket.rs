//! One cache line of an id map: up to 31 entries, each a slot and 8 bits of a key's hash.
//!
//! The slots lie in one half and the hash bits in the other, so a lookup compares eight entries at a time.
//! Only one thread changes a bucket. A reader may meet an entry that is half written, but only for a slot
//! that its view lacks.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const WORDS: usize = 4;
/// The last of the 32 places has no entry. Its hash bits are not 0 once a key has found no room.
const ENTRIES: usize = 8 * WORDS - 1;
/// No slot has the number 0.
const FREE: u8 = 0;

#[derive(Default)]
#[repr(align(64))]
pub(super) struct Bucket {
    slots: Bytes,
    hash_bits: Bytes,
}

#[derive(Default)]
struct Bytes([AtomicU64; WORDS]);

impl Bucket {
    #[inline]
    pub fn has_overflowed(&self) -> bool {
        self.hash_bits.get(ENTRIES) != 0
    }

    /// The slots of the entries with these bits. Some may be free, and so be 0.
    #[inline]
    pub fn slots(&self, hash_bits: u8) -> impl Iterator<Item = u8> {
        let mut places = self.hash_bits.places_of(hash_bits);
        std::iter::from_fn(move || {
            let place = (places != 0).then(|| places.trailing_zeros())?;
            places &= places - 1;
            Some(self.slots.get(place as usize))
        })
    }

    /// Adds an entry, or else notes that there was no room. True if that is its first overflow.
    #[inline]
    pub fn add(&self, slot: u8, hash_bits: u8) -> bool {
        match self.slots.places_of(FREE).trailing_zeros() as usize {
            ENTRIES.. => {
                let is_first = !self.has_overflowed();
                self.hash_bits.set(ENTRIES, 1);
                is_first
            }
            free => {
                self.hash_bits.set(free, hash_bits);
                self.slots.set(free, slot);
                false
            }
        }
    }

    /// Frees the entries of the slots that are left.
    #[inline]
    pub fn free(&self, is_left: &[bool; 256]) {
        for word in &self.slots.0 {
            let slots = word.load(Relaxed).to_le_bytes();
            let kept = slots.map(|slot| if is_left[usize::from(slot)] { FREE } else { slot });
            word.store(u64::from_le_bytes(kept), Relaxed);
        }
    }
}

impl Bytes {
    #[inline]
    fn get(&self, place: usize) -> u8 {
        (self.0[place / 8].load(Relaxed) >> (place % 8 * 8)) as u8
    }

    #[inline]
    fn set(&self, place: usize, byte: u8) {
        let (word, shift) = (&self.0[place / 8], place % 8 * 8);
        word.store(word.load(Relaxed) & !(0xFF << shift) | u64::from(byte) << shift, Relaxed);
    }

    /// A bit for each place that has `byte`, with the first place as the lowest.
    #[inline]
    fn places_of(&self, byte: u8) -> u32 {
        const ONES: u64 = u64::MAX / 0xFF;
        const LOW_BITS: u64 = 0x7F * ONES;
        /// Multiplying by this moves the top bit of each byte into the highest byte.
        const GATHER: u64 = 0x0002_0408_1020_4081;
        self.0.iter().rfold(0, |later, word| {
            let difference = word.load(Relaxed) ^ (ONES * u64::from(byte));
            // The top bit of each byte that is zero. Any low bit would have carried into it.
            let zeros = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
            later << 8 | (zeros.wrapping_mul(GATHER) >> 56) as u32
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held(bucket: &Bucket, hash_bits: u8) -> Vec<u8> {
        bucket.slots(hash_bits).filter(|&slot| slot != FREE).collect()
    }

    #[test]
    fn a_lookup_gives_exactly_the_entries_with_its_bits() {
        let bits_of = |slot: u8| [0, 1, 0x7F, 0x80, 0x81, 0xFF, 0xFF][usize::from(slot) % 7];
        let (bucket, slots) = (Bucket::default(), 1..=ENTRIES as u8);
        slots.clone().for_each(|slot| assert!(!bucket.add(slot, bits_of(slot))));
        assert!(!bucket.has_overflowed());
        for bits in 0..=u8::MAX {
            let expected: Vec<_> = slots.clone().filter(|&slot| bits_of(slot) == bits).collect();
            assert_eq!(held(&bucket, bits), expected, "{bits:#x}");
        }
    }

    #[test]
    fn a_freed_entry_is_used_again_and_a_full_bucket_overflows() {
        let bucket = Bucket::default();
        (1..=ENTRIES as u8).for_each(|slot| assert!(!bucket.add(slot, slot)));
        bucket.free(&std::array::from_fn(|slot| slot == 9));
        bucket.add(200, 77);
        assert_eq!([9, 10, 77].map(|bits| held(&bucket, bits)), [vec![], vec![10], vec![200]]);
        assert!(!bucket.has_overflowed());
        assert_eq!([bucket.add(201, 78), bucket.add(202, 79)], [true, false]);
        assert!(bucket.has_overflowed() && held(&bucket, 78).is_empty());
    }
}
