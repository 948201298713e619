//! Copies of blanked records, for those who began to read before they were gone.
//!
//! A backup, a long query or a snapshot for another member may hold a segment for minutes. Erasure
//! does not wait for them, and they must not lose what they still see as live. For example:
//!
//! 1. A backup holds the segment in its generation 1. A document in it is deleted.
//! 2. The eraser publishes generation 2, in which that position is blank. Generation 1 is still held,
//!    so it copies the document, hangs the copy on generation 1, and writes the zeros.
//! 3. The backup asks generation 1, and each later one, for a copy.
//!
//! A generation holds only the later ones. So the copies go when the last earlier reader does.

use super::extent::Extent;
use super::{Predecessor, Segment};
use crate::Result;
use crate::storage::bitmap::Bitmap;
use crate::storage::files::{Directory, Encoder};
use crate::storage::ids::Order;
use ebbdb_index::Position;
use ebbdb_wal::Access;
use parking_lot::Mutex;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, OnceLock, Weak};
use tempfile::SpooledTempFile;

/// More copies than this go from memory to a file that has no name.
const MEMORY_BYTES: usize = 4 << 20;
/// A file frees no space until all of its copies have gone, so later ones go to another.
const MAX_FILE_BYTES: u64 = 256 << 20;
const WRITE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Generation {
    /// The records that were blanked when this generation ended.
    copies: OnceLock<Copies>,
    next: OnceLock<Arc<Generation>>,
}

struct Copies {
    positions: Bitmap,
    store: Arc<Mutex<SpooledTempFile>>,
    /// Where a list begins that has, for each of the positions, its copy's offset, length and order.
    list_at: u64,
}

/// Where a store puts its copies.
#[derive(Default)]
pub struct Spool(Mutex<Weak<Mutex<SpooledTempFile>>>);

impl Generation {
    pub fn successor(&self) -> Arc<Self> {
        Arc::clone(self.next.get_or_init(Arc::default))
    }

    #[inline]
    pub fn has_copy_of(&self, position: Position) -> bool {
        self.copies_with(position).is_some()
    }

    /// Replaces `out` with the copy of a document, if there is one.
    #[cold]
    pub fn read_copy(&self, position: Position, out: &mut Vec<u8>) -> io::Result<Option<Order>> {
        let Some(copies) = self.copies_with(position) else { return Ok(None) };
        let (mut store, mut entry) = (copies.store.lock(), [[0; 8]; 3]);
        let earlier = copies.positions.count_below(position);
        store.seek(SeekFrom::Start(
            copies.list_at + u64::from(earlier) * size_of_val(&entry) as u64,
        ))?;
        store.read_exact(entry.as_flattened_mut())?;
        let [offset, len, order] = entry.map(u64::from_le_bytes);
        out.resize(len as usize, 0);
        store.seek(SeekFrom::Start(offset))?;
        store.read_exact(out).map(|()| Some(Order(order)))
    }

    #[inline]
    fn copies_with(&self, position: Position) -> Option<&Copies> {
        let all = std::iter::successors(Some(self), |this| this.next.get().map(|next| &**next));
        all.filter_map(|this| this.copies.get()).find(|copies| copies.positions.contains(position))
    }
}

/// A reader that lasts for hours holds thousands of generations, too many to drop by recursion.
impl Drop for Generation {
    fn drop(&mut self) {
        let mut next = self.next.take();
        while let Some(mut unheld) = next.and_then(Arc::into_inner) {
            next = unheld.next.take();
        }
    }
}

impl Predecessor {
    pub fn is_held(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl Spool {
    /// Copies the records at `positions`, if anybody holds the segment as it was before they were blank.
    pub fn keep(&self, segment: &Segment, before: &Predecessor, positions: &Bitmap) -> Result<()> {
        before.0.upgrade().map_or(Ok(()), |held| self.copy(segment, &held, positions))
    }

    /// Copies all records of a segment that has been replaced, if anybody holds it. Says whether so.
    pub fn keep_all(&self, extent: &Extent) -> Result<bool> {
        let Some(held) = extent.newest() else { return Ok(false) };
        self.copy(extent, &held, &Bitmap::full(extent.len())).map(|()| true)
    }

    fn copy(&self, extent: &Extent, held: &Generation, positions: &Bitmap) -> Result<()> {
        if held.copies.get().is_none() {
            let dir = extent.file().dir();
            let copies = self.write(extent, positions.clone(), dir);
            let copies = copies.map_err(dir.io("write an unnamed file in", ""))?;
            held.copies.get_or_init(|| copies);
        }
        Ok(())
    }

    fn write(&self, extent: &Extent, mut positions: Bitmap, dir: &Directory) -> io::Result<Copies> {
        let store = self.current(dir)?;
        let mut end = store.lock().seek(SeekFrom::End(0))?;
        let append = |bytes: &mut Vec<u8>| {
            let mut store = store.lock();
            store.seek(SeekFrom::End(0))?;
            store.write_all(&std::mem::take(bytes))
        };
        let (mut list, mut buffer, mut document) = (Vec::new(), Vec::new(), Vec::new());
        for position in positions.clone().members() {
            // One that cannot be read is blank already, or damaged, which its reader will report.
            let offset = extent.offset_of(position).ok();
            let Some(order) = offset.and_then(|at| extent.unpack(at, Access::Scan, &mut document))
            else {
                positions.set(position, false);
                continue;
            };
            [end, document.len() as u64, order.0].into_iter().for_each(|number| list.u64(number));
            end += document.len() as u64;
            buffer.bytes(&document);
            if buffer.len() >= WRITE_BYTES {
                append(&mut buffer)?;
            }
        }
        append(&mut buffer).and_then(|()| append(&mut list))?;
        Ok(Copies { positions, store, list_at: end })
    }

    fn current(&self, dir: &Directory) -> io::Result<Arc<Mutex<SpooledTempFile>>> {
        let mut current = self.0.lock();
        if let Some(store) = current.upgrade()
            && store.lock().seek(SeekFrom::End(0))? < MAX_FILE_BYTES
        {
            return Ok(store);
        }
        let store = Arc::new(tempfile::spooled_tempfile_in(MEMORY_BYTES, dir.vfs.path("")).into());
        *current = Arc::downgrade(&store);
        Ok(store)
    }
}
