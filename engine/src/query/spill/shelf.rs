//! A list of records that only grows, in memory while it is small and on disk after that.

use super::{PAGE_BYTES, Page, Spill, garbled, out_of_memory};
use crate::Result;
use crate::query::limits::MAX_SHELF_BYTES;

/// A record's length, and its checksum.
const HEAD_BYTES: usize = 8;

/// A reader's first read of the disk. Each is twice the last, up to a page.
const FIRST_READ_BYTES: usize = 1 << 10;

pub(crate) struct Shelf {
    spill: Spill,
    /// The beginning of the list. Each is full.
    pages: Vec<Page>,
    /// The rest.
    tail: Vec<u8>,
    /// How much may stay in memory.
    room: usize,
}

/// A place on a shelf. It borrows nothing, so it can be kept beside the shelf.
#[derive(Default)]
pub(crate) struct ShelfReader {
    offset: usize,
    /// A copy of the shelf's bytes from `window_at` on.
    window: Vec<u8>,
    window_at: usize,
}

impl Shelf {
    /// It keeps up to `room` bytes in memory, or all that it can if it may not spill.
    pub(crate) fn new(spill: &Spill, room: usize) -> Self {
        let room = if spill.is_allowed() { room } else { MAX_SHELF_BYTES };
        Self { spill: spill.clone(), pages: Vec::new(), tail: Vec::new(), room }
    }

    /// The offset that the next record gets.
    pub(crate) fn end(&self) -> usize {
        self.pages.len() * PAGE_BYTES + self.tail.len()
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.tail.len() + size_of_val(self.pages.as_slice())
    }

    /// Adds the record that `write` appends to its argument.
    pub(crate) fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let start = self.tail.len();
        self.tail.extend_from_slice(&[0; HEAD_BYTES]);
        write(&mut self.tail);
        let (head, record) = self.tail[start..].split_at_mut(HEAD_BYTES);
        head[..4].copy_from_slice(&(record.len() as u32).to_le_bytes());
        head[4..].copy_from_slice(&crc32fast::hash(record).to_le_bytes());
        if self.tail.len() > self.room.max(PAGE_BYTES) { self.write_pages() } else { Ok(()) }
    }

    fn write_pages(&mut self) -> Result<()> {
        let Some(file) = &self.spill.0 else {
            let advice = "leave out `allowDiskUse: false`";
            return Err(out_of_memory("holding the documents", MAX_SHELF_BYTES, advice));
        };
        let (full, rest) = self.tail.as_chunks_mut::<PAGE_BYTES>();
        for page in full {
            self.pages.push(file.write(page)?);
        }
        (self.tail, self.room) = (rest.to_vec(), 0);
        Ok(())
    }

    fn copy(&self, mut offset: usize, mut out: &mut [u8]) -> Result<()> {
        while let (Some(file), Some(&page)) = (&self.spill.0, self.pages.get(offset / PAGE_BYTES)) {
            let within = offset % PAGE_BYTES;
            let (part, rest) = out.split_at_mut(out.len().min(PAGE_BYTES - within));
            file.read(page, within, part)?;
            if rest.is_empty() {
                return Ok(());
            }
            (offset, out) = (offset + part.len(), rest);
        }
        out.copy_from_slice(&self.tail[offset - self.pages.len() * PAGE_BYTES..][..out.len()]);
        Ok(())
    }
}

impl Drop for Shelf {
    fn drop(&mut self) {
        self.spill.0.iter().for_each(|file| file.release(&self.pages));
    }
}

impl ShelfReader {
    /// `offset` is that of a record, or the shelf's end.
    pub(crate) fn at(offset: usize) -> Self {
        Self { offset, ..Self::default() }
    }

    /// The offset of the next record.
    pub(crate) fn offset(&self) -> usize {
        self.offset
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.window.len()
    }

    pub(crate) fn next<'a>(&'a mut self, shelf: &'a Shelf) -> Result<Option<&'a [u8]>> {
        let offset = self.offset;
        if offset == shelf.end() {
            return Ok(None);
        }
        let head = self.bytes(shelf, offset, HEAD_BYTES)?;
        let [len, sum] = [0, 1].map(|word| u32::from_le_bytes(head.as_chunks().0[word]));
        self.offset += HEAD_BYTES + len as usize;
        let record = self.bytes(shelf, offset + HEAD_BYTES, len as usize)?;
        let is_sound = shelf.pages.is_empty() || crc32fast::hash(record) == sum;
        if is_sound { Ok(Some(record)) } else { Err(garbled()) }
    }

    fn bytes<'a>(&'a mut self, shelf: &'a Shelf, offset: usize, len: usize) -> Result<&'a [u8]> {
        if shelf.pages.is_empty() {
            return Ok(&shelf.tail[offset..][..len]);
        }
        if offset + len > shelf.end() {
            return Err(garbled());
        }
        if offset + len > self.window_at + self.window.len() {
            let ahead = (2 * self.window.len()).clamp(FIRST_READ_BYTES, PAGE_BYTES);
            self.window = vec![0; len.max(ahead).min(shelf.end() - offset)];
            self.window_at = offset;
            shelf.copy(offset, &mut self.window)?;
        }
        Ok(&self.window[offset - self.window_at..][..len])
    }
}
