//! Searching every byte of a store's files for a text, as it lies and as it is when unpacked.
//!
//! The search takes no lock and trusts no manifest, so a store may be running meanwhile. That copies
//! documents to new files and removes the old. So the directory is listed again and again, until every
//! file in it has been searched.

use crate::reports::{Occurrence, Search, Unsearched};
use crate::storage::catalog::Compile;
use crate::storage::files::Directory;
use crate::storage::ids::FileId;
use crate::storage::packing::Frame;
use crate::storage::segment::{DamagedSegment, SegmentFile};
use crate::{Error, Result};
use ebbdb_wal::Access;
use memchr::memmem::Finder;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

/// A file that cannot be unpacked may be in the middle of being written or blanked. It is read again
/// until it has stayed the same so many times.
const MAX_UNCHANGED_READINGS: u32 = 10;
const BETWEEN_READINGS: Duration = Duration::from_millis(100);

/// What one reading of a file has shown.
#[derive(Default)]
struct Reading {
    /// Each offset, and whether the text is there only in packed form.
    found: BTreeMap<usize, bool>,
    /// The offset of the first bytes that could not be unpacked.
    unreadable: Option<usize>,
}

/// Calls `each` with every place where `text` occurs in the directory, or in a folder of it. Ends early
/// if that returns false.
pub fn search(
    dir: &Directory,
    text: &[u8],
    compile: Compile,
    each: &mut dyn FnMut(Occurrence) -> bool,
) -> Result<Search> {
    let (finder, mut searched, mut search) =
        (Finder::new(text), BTreeMap::new(), Search::default());
    let mut given = BTreeSet::new();
    loop {
        let mut names = names_in(dir, "", &mut search)?;
        // A segment's file may have been caught while it was being written. The log grows too, but only
        // by what is new.
        let has_grown = |name: &str, len| {
            FileId::of_file(name).is_some() && dir.vfs.len(name).is_ok_and(|now| now > len)
        };
        names.retain(|name| searched.get(name).is_none_or(|&len| has_grown(name, len)));
        // A file that went before it was read has a successor, which the next listing shows.
        if names.is_empty() {
            search.files = searched.len() as u64;
            return Ok(search);
        }
        for name in names {
            let len = dir.vfs.len(&name).unwrap_or(0);
            search.unsearched.retain(|earlier| earlier.file != name);
            let reading = settled_reading(dir, &name, &finder, compile, &mut search);
            for (offset, packed) in
                reading.found.into_iter().filter(|(at, _)| given.insert((name.clone(), *at)))
            {
                search.occurrences += 1;
                if !each(Occurrence { file: name.clone(), offset: offset as u64, packed }) {
                    return Ok(Search { files: searched.len() as u64 + 1, ..search });
                }
            }
            searched.insert(name, len);
        }
    }
}

/// Each document that can be unpacked from the file `name`, whose contents these are.
#[cfg(feature = "simulation")]
pub fn unpacked(dir: &Directory, name: &str, bytes: Vec<u8>, compile: Compile) -> Vec<Vec<u8>> {
    let mut documents = Vec::new();
    if let Some(id) = FileId::of_file(name) {
        let file = Arc::new(SegmentFile::of_bytes(dir, id, bytes));
        each_record(&file, compile, |_, document| documents.push(document.to_vec()));
    }
    documents
}

/// The files in a folder and in those below it, by their paths within the directory.
fn names_in(dir: &Directory, folder: &str, search: &mut Search) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for name in dir.vfs.list_folder(folder).map_err(dir.io("list", folder))? {
        let Some(inner) = name.strip_suffix('/') else {
            files.push([folder, &name].concat());
            continue;
        };
        match names_in(dir, &[folder, &name].concat(), search) {
            Ok(names) => files.extend(names),
            Err(error) => search.note(&[folder, inner].concat(), &error),
        }
    }
    files.sort();
    Ok(files)
}

fn settled_reading(
    dir: &Directory,
    name: &str,
    finder: &Finder<'_>,
    compile: Compile,
    search: &mut Search,
) -> Reading {
    let (mut all, mut last_sum, mut unchanged) = (Reading::default(), None, 0);
    loop {
        let bytes = match dir.vfs.read(name) {
            Ok(bytes) => bytes,
            Err(gone) if gone.kind() == ErrorKind::NotFound => return all,
            Err(cause) => {
                search.note(name, &dir.io("read", name)(cause));
                return all;
            }
        };
        let (len, sum) = (bytes.len() as u64, Some(crc32fast::hash(&bytes)));
        let Reading { found, unreadable } = read(dir, name, bytes, finder, compile);
        all.found.extend(found);
        unchanged = if std::mem::replace(&mut last_sum, sum) == sum { unchanged + 1 } else { 0 };
        if unreadable.is_none() || unchanged == MAX_UNCHANGED_READINGS {
            search.bytes += len;
            let cause = "it cannot be unpacked there, so it was searched only as it lies";
            unreadable
                .into_iter()
                .for_each(|offset| search.note(name, &dir.damaged(name, offset, cause)));
            return all;
        }
        std::thread::sleep(BETWEEN_READINGS);
    }
}

fn read(
    dir: &Directory,
    name: &str,
    bytes: Vec<u8>,
    finder: &Finder<'_>,
    compile: Compile,
) -> Reading {
    let mut found: BTreeMap<_, _> =
        finder.find_iter(&bytes).map(|offset| (offset, false)).collect();
    // A segment is known by its first bytes, whatever it is called.
    let Some(id) = FileId::of_file(name).or_else(|| SegmentFile::id_in(&bytes)) else {
        return Reading { found, unreadable: None };
    };
    let file = Arc::new(SegmentFile::of_bytes(dir, id, bytes));
    let unreadable = each_record(&file, compile, |range, document| {
        let lies_plain = || finder.find(&file.bytes(Access::Scan)[range.clone()]).is_some();
        if finder.find(document).is_some() && !lies_plain() {
            found.insert(range.start, true);
        }
    });
    Reading { found, unreadable }
}

/// Gives the offset of the first bytes among the records that are neither intact nor zeros.
fn each_record(
    file: &Arc<SegmentFile>,
    compile: Compile,
    mut each: impl FnMut(std::ops::Range<usize>, &[u8]),
) -> Option<usize> {
    let mut unreadable = None;
    for place in file.places() {
        let start = place.range.start;
        let Ok(segment) = DamagedSegment::open(file, place, None, compile) else {
            unreadable = unreadable.or(Some(start));
            continue;
        };
        let mut damaged = Vec::new();
        for (range, frame) in segment.frames() {
            match frame {
                Frame::Record(record) => each(range, record.document.as_bytes()),
                Frame::Damaged { .. } => damaged.push(range),
                Frame::Table | Frame::Zeros => {}
            }
        }
        unreadable = unreadable.or(damaged.first().map(|range| range.start));
        segment.records_within(&damaged, |range, record| each(range, record.document.as_bytes()));
    }
    unreadable
}

impl Search {
    fn note(&mut self, file: &str, error: &Error) {
        if self.unsearched.iter().all(|other| other.file != file) {
            let cause = match error {
                Error::Damaged { offset, cause, .. } => format!("at byte {offset}: {cause}"),
                Error::Io { cause, .. } => cause.to_string(),
                other => other.to_string(),
            };
            self.unsearched.push(Unsearched { file: file.to_owned(), cause });
        }
    }
}
