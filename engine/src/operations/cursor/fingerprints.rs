//! A set of any number of 128-bit hashes, in bounded memory.
//!
//! What does not fit goes to sorted files that have no name, so they end with the cursor or the
//! process. Files of equal length are merged, and so their number grows only by the logarithm.
//! While the process has all the files that it may, the set grows in memory instead.

use super::scratch::{self, Allowance, Scratch};
use crate::error::{Error, Result};
use std::hash::{BuildHasher, Hasher, RandomState};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

pub(crate) type Fingerprint = u128;

const BYTES: usize = size_of::<Fingerprint>();
/// A table of this many takes 8.5 MiB.
const MAX_IN_MEMORY: usize = 400_000;
/// A search reads one page of each file.
const PAGE_ENTRIES: usize = 256;

pub(crate) fn fingerprint(key: &RandomState, id: &[u8]) -> Fingerprint {
    let half = |which: u8| {
        let mut hasher = key.build_hasher();
        hasher.write_u8(which);
        hasher.write(id);
        Fingerprint::from(hasher.finish())
    };
    (half(0) << 64) | half(1)
}

pub(crate) struct Fingerprints {
    memory: foldhash::HashSet<Fingerprint>,
    max_in_memory: usize,
    allowance: &'static Allowance,
    /// The oldest first.
    runs: Vec<Run>,
    /// Where the runs lie, once there are any.
    dir: PathBuf,
}

impl Default for Fingerprints {
    fn default() -> Self {
        Self {
            memory: foldhash::HashSet::default(),
            max_in_memory: MAX_IN_MEMORY,
            allowance: &scratch::OF_PROCESS,
            runs: Vec::new(),
            dir: PathBuf::new(),
        }
    }
}

impl Fingerprints {
    /// `dir` says where a file may be made. After a failure the set is no longer whole.
    pub fn insert(&mut self, new: Fingerprint, dir: impl FnOnce() -> PathBuf) -> Result<()> {
        self.memory.insert(new);
        if self.memory.len() < self.max_in_memory {
            return Ok(());
        }
        self.dir = dir();
        self.spill().map_err(|cause| self.failure("write a large cursor's scratch file in", cause))
    }

    pub fn contains(&self, sought: Fingerprint) -> Result<bool> {
        let failure = |cause| self.failure("read a large cursor's scratch file in", cause);
        self.runs.iter().try_fold(self.memory.contains(&sought), |found, run| {
            Ok(found || run.contains(sought).map_err(failure)?)
        })
    }

    pub fn held_bytes(&self) -> usize {
        // A hash table keeps an eighth of its slots free, and has a byte beside each.
        let table = self.memory.capacity() * 8 / 7 * (BYTES + 1);
        table + self.runs.iter().map(|run| run.page_starts.capacity() * BYTES).sum::<usize>()
    }

    fn spill(&mut self) -> io::Result<()> {
        let Some(file) = self.allowance.open(&self.dir)? else { return Ok(()) };
        let mut sorted: Vec<_> = self.memory.drain().collect();
        self.memory.shrink_to(self.max_in_memory);
        sorted.sort_unstable();
        let mut run = Run::write(file, sorted.into_iter().map(Ok))?;
        while self.runs.last().is_some_and(|older| older.len <= run.len)
            && let Some(file) = self.allowance.open(&self.dir)?
            && let Some(older) = self.runs.pop()
        {
            let merged = Run::write(file, merge(older.read()?, run.read()?))?;
            run = merged;
        }
        self.runs.push(run);
        Ok(())
    }

    fn failure(&self, action: &'static str, cause: io::Error) -> Error {
        Error::Io { action, file: self.dir.clone(), cause: cause.into() }
    }
}

/// A file of fingerprints in ascending order.
struct Run {
    scratch: Scratch,
    len: usize,
    /// The first fingerprint of each page.
    page_starts: Vec<Fingerprint>,
}

trait Ascending: Iterator<Item = io::Result<Fingerprint>> {}

impl<I: Iterator<Item = io::Result<Fingerprint>>> Ascending for I {}

impl Run {
    fn write(scratch: Scratch, entries: impl Ascending) -> io::Result<Self> {
        let (mut writer, mut len, mut page_starts) = (BufWriter::new(&scratch.file), 0, Vec::new());
        for entry in entries {
            let entry = entry?;
            if len % PAGE_ENTRIES == 0 {
                page_starts.push(entry);
            }
            writer.write_all(&entry.to_be_bytes())?;
            len += 1;
        }
        writer.flush()?;
        drop(writer);
        Ok(Self { scratch, len, page_starts })
    }

    fn read(&self) -> io::Result<impl Ascending> {
        let mut reader = BufReader::new(&self.scratch.file);
        reader.rewind()?;
        Ok((0..self.len).map(move |_| {
            let mut bytes = [0; BYTES];
            reader.read_exact(&mut bytes).map(|()| Fingerprint::from_be_bytes(bytes))
        }))
    }

    fn contains(&self, sought: Fingerprint) -> io::Result<bool> {
        let pages = self.page_starts.partition_point(|start| *start <= sought);
        let Some(page) = pages.checked_sub(1) else { return Ok(false) };
        let (first, mut entries) = (page * PAGE_ENTRIES, [[0; BYTES]; PAGE_ENTRIES]);
        let entries = &mut entries[..PAGE_ENTRIES.min(self.len - first)];
        let mut file = &self.scratch.file;
        file.seek(SeekFrom::Start(first as u64 * BYTES as u64))?;
        file.read_exact(entries.as_flattened_mut())?;
        Ok(entries.binary_search(&sought.to_be_bytes()).is_ok())
    }
}

fn merge(a: impl Ascending, b: impl Ascending) -> impl Ascending {
    let (mut a, mut b) = (a.peekable(), b.peekable());
    std::iter::from_fn(move || match (a.peek(), b.peek()) {
        (Some(Ok(first)), Some(Ok(second))) if second < first => b.next(),
        (None, _) | (_, Some(Err(_))) => b.next(),
        _ => a.next(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scattered(number: u32) -> Fingerprint {
        Fingerprint::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
    }

    #[test]
    fn what_memory_cannot_hold_is_found_in_a_few_unnamed_files() {
        let dir = tempfile::tempdir().unwrap();
        let mut set = Fingerprints { max_in_memory: 300, ..Fingerprints::default() };
        for even in (0..14_000).step_by(2) {
            set.insert(scattered(even), || dir.path().into()).unwrap();
        }

        for number in 0..14_000 {
            assert_eq!(set.contains(scattered(number)).unwrap(), number % 2 == 0, "{number}");
        }
        assert_eq!(Vec::from_iter(set.runs.iter().map(|run| run.len)), [4800, 1200, 600, 300]);
        assert!(set.held_bytes() < 10_000, "{}", set.held_bytes());
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn sets_share_a_number_of_files_and_stay_whole_without_more() {
        static TWO: Allowance = Allowance::of(2);
        let dir = tempfile::tempdir().unwrap();
        let filled = || {
            let mut set = Fingerprints { max_in_memory: 10, allowance: &TWO, ..Default::default() };
            (0..100)
                .for_each(|number| set.insert(scattered(number), || dir.path().into()).unwrap());
            assert!((0..200).all(|n| set.contains(scattered(n)).unwrap() == (n < 100)));
            set
        };

        let (first, mut second) = (filled(), filled());
        assert_eq!([first.runs.len(), second.runs.len()], [2, 0]);

        drop(first);
        second.insert(scattered(100), || dir.path().into()).unwrap();
        assert_eq!((second.runs.len(), second.memory.len()), (1, 0));
    }

    #[test]
    fn a_file_that_cannot_be_made_is_an_error_that_names_the_directory() {
        let dir = tempfile::tempdir().unwrap();
        let mut set = Fingerprints { max_in_memory: 1, ..Fingerprints::default() };
        let failure = set.insert(1, || dir.path().join("absent")).unwrap_err().to_string();
        assert!(failure.contains("scratch file") && failure.contains("absent"), "{failure}");
    }
}
