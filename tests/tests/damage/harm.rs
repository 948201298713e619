//! Every way to harm one file.

use ebbdb_tests::disk::SimDisk;

/// The reserve is mostly a hole, of which this much is enough.
const RESERVE_BYTES: usize = 40;

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    Flip { bit: usize },
    Truncate { len: usize },
    Delete,
}

pub fn is_exhaustive() -> bool {
    std::env::var_os("EBB_EXHAUSTIVE").is_some()
}

/// The bits to flip in a byte.
pub fn bits_of(byte: usize) -> impl Iterator<Item = usize> {
    // Offsets that are a multiple of 8 apart, as in a table, must not all get the same bit.
    let chosen = (byte + byte / 8) % 8;
    (0..8).filter(move |&bit| bit == chosen || is_exhaustive()).map(move |bit| 8 * byte + bit)
}

impl Harm {
    pub fn all(disk: &SimDisk, name: &str) -> Vec<Self> {
        let bytes = disk.contents(name);
        // A log may end in a long run of zeros, which are all alike.
        let written = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 32);
        let len = bytes.len().min(if name == "reserve" { RESERVE_BYTES } else { written });
        let flips = (0..len).flat_map(bits_of).map(|bit| Self::Flip { bit });
        let cuts = (0..len).map(|len| Self::Truncate { len });
        [Self::Delete].into_iter().chain(flips).chain(cuts).collect()
    }

    /// A copy of `disk` with this harm done to the file `name`.
    pub fn done_to(self, disk: &SimDisk, name: &str) -> SimDisk {
        let disk = disk.fork();
        match self {
            Self::Flip { bit } => disk.flip_bit(name, bit),
            Self::Truncate { len } => disk.truncate(name, len),
            Self::Delete => disk.delete(name),
        }
        disk
    }
}
