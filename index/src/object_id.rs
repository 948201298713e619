//! Making ObjectIds under any clock.

use bson::DateTime;
use bson::oid::ObjectId;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// A new ObjectId. Unlike `ObjectId::new`, this does not panic before 1970 or after 2106.
pub fn new_object_id() -> ObjectId {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| RandomState::new().hash_one(()).into());
    static ORIGIN: LazyLock<forkguard::Guard> = LazyLock::new(forkguard::new);
    // A forked child goes on from its parent's count, so it needs a stretch of its own.
    let is_child = ORIGIN.clone().detected_fork();
    let stretch = if is_child { u64::from(std::process::id()) << 40 } else { 0 };
    object_id(DateTime::now(), NEXT.fetch_add(1, Ordering::Relaxed).wrapping_add(stretch))
}

/// Four bytes of seconds, which wrap around, and eight of a count that starts at random.
fn object_id(now: DateTime, count: u64) -> ObjectId {
    let seconds = now.timestamp_millis().div_euclid(1000) as u32;
    let mut bytes = [0; 12];
    bytes[..4].copy_from_slice(&seconds.to_be_bytes());
    bytes[4..].copy_from_slice(&count.to_be_bytes());
    ObjectId::from_bytes(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seconds_wrap_outside_1970_to_2106() {
        let hex = |millis| object_id(DateTime::from_millis(millis), 7).to_hex();
        assert_eq!(hex(1_999), "000000010000000000000007");
        assert_eq!(hex(-1), "ffffffff0000000000000007");
        assert_eq!(hex((1 << 32) * 1000 + 2_000), "000000020000000000000007");
    }

    #[test]
    fn ids_ascend() {
        assert!(new_object_id().bytes()[4..] < new_object_id().bytes()[4..]);
    }
}
