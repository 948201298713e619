//! A file's bytes, read in place.
//!
//! When a read misses the page cache, the system reads far ahead of it. That suits a scan, and makes
//! a lookup read hundreds of times what it needs. The choice is made for a whole map, so a large file
//! is mapped twice.

use memmap2::Mmap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A file below this size is read as a whole at any miss, and one map serves it.
const TWO_MAPS_FROM_BYTES: usize = 64 << 10;

/// A process may have only so many maps, and a second one is a luxury.
const MAX_SECOND_MAPS: usize = 8192;
static SECOND_MAPS: AtomicUsize = AtomicUsize::new(0);

/// The bytes of a file whose length does not change.
pub struct Mapping(Source);

/// How a file is about to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A few places. A miss reads one page.
    Lookup,
    /// Much of it. A miss reads ahead.
    Scan,
}

enum Source {
    File { for_scans: Mmap, for_lookups: Option<Mmap> },
    Memory(Box<dyn AsRef<[u8]> + Send + Sync>),
}

impl Mapping {
    /// A mapping for a disk that lives in memory. Dropping it drops `bytes`.
    pub fn in_memory(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self(Source::Memory(Box::new(bytes)))
    }

    pub(crate) fn of_file(file: &File) -> io::Result<Self> {
        let for_scans = map(file)?;
        let is_large = cfg!(unix) && for_scans.len() >= TWO_MAPS_FROM_BYTES;
        let has_two = is_large && SECOND_MAPS.load(Relaxed) < MAX_SECOND_MAPS;
        let for_lookups = has_two.then(|| map(file)).transpose()?;
        #[cfg(unix)]
        for_lookups.iter().try_for_each(|map| map.advise(memmap2::Advice::Random))?;
        SECOND_MAPS.fetch_add(has_two.into(), Relaxed);
        Ok(Self(Source::File { for_scans, for_lookups }))
    }

    /// The whole file.
    #[inline]
    pub fn bytes(&self, access: Access) -> &[u8] {
        match (&self.0, access) {
            (Source::File { for_lookups: Some(map), .. }, Access::Lookup) => map,
            (Source::File { for_scans, .. }, _) => for_scans,
            (Source::Memory(bytes), _) => (**bytes).as_ref(),
        }
    }

    /// Has the system start to read exactly `range`, all of which is about to be needed.
    pub fn prefetch(&self, range: Range<usize>) {
        #[cfg(unix)]
        if let Source::File { for_lookups: Some(map), .. } = &self.0
            && range.end <= map.len()
        {
            // It is only advice. If it is not taken, the pages are read one by one.
            let _ = map.advise_range(memmap2::Advice::WillNeed, range.start, range.len());
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let Source::File { for_lookups: Some(_), .. } = self.0 {
            SECOND_MAPS.fetch_sub(1, Relaxed);
        }
    }
}

#[allow(unsafe_code)]
fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: the map is read-only, and EbbDB never changes the length of a file that it maps. The
    // directory lock keeps other EbbDB processes from doing so. The only change is that records
    // become zeros. Whoever may race with that copies the record out, with every index checked
    // against the length of the map, and trusts the copy only if its checksum holds.
    unsafe { Mmap::map(file) }
}
