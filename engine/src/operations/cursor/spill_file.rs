//! The nameless file that takes what one operation cannot keep in memory.
//!
//! It holds copies of documents for as long as a cursor idles, which may be long after they have
//! expired. So it is encrypted under a random key that is only in memory: nothing in it can be read by
//! anyone who could not also read the rows that the cursor keeps there.

use super::scratch::{MAX_CURSOR_FILES, OF_PROCESS, Scratch};
use crate::error::{Code, Error, Result};
use crate::query::{PAGE_BYTES, Page, Pages, Spill};
use crate::storage::Engine;
use parking_lot::Mutex;
use rand_chacha::ChaCha12Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

/// The cipher's stream can be entered only at a multiple of this.
const WORD_BYTES: usize = 4;

struct SpillFile {
    dir: PathBuf,
    /// `None` until the first page is written.
    open: Mutex<Option<Open>>,
}

struct Open {
    scratch: Scratch,
    key: [u8; 32],
    slots: u64,
    free_slots: Vec<u64>,
    pages_written: u64,
}

/// A store that is open for reading may be on a disk that takes no writes.
pub(super) fn spill(engine: &Engine, allows_disk: bool) -> Spill {
    if !allows_disk {
        return Spill::default();
    }
    let dir = if engine.is_read_only() { std::env::temp_dir() } else { engine.path() };
    Spill::to(SpillFile { dir, open: Mutex::default() })
}

impl SpillFile {
    fn failure(&self, action: &'static str) -> impl Fn(io::Error) -> Error {
        move |cause| Error::Io { action, file: self.dir.clone(), cause: cause.into() }
    }

    fn create(&self) -> Result<Open> {
        let scratch =
            OF_PROCESS.open(&self.dir).map_err(self.failure("create a scratch file in"))?;
        let scratch = scratch.ok_or_else(|| {
            let message = format!(
                "the query needs a scratch file, and large cursors hold all {MAX_CURSOR_FILES}: \
                 read them to their end or close them, and try again"
            );
            Error::refused(Code::EXCEEDED_MEMORY_LIMIT, message)
        })?;
        Ok(Open {
            scratch,
            key: rand::random(),
            slots: 0,
            free_slots: Vec::new(),
            pages_written: 0,
        })
    }
}

impl Open {
    /// Encrypts or decrypts a page's bytes from `offset` on. Each page has a stream of its own.
    fn scramble(&self, page: Page, offset: usize, bytes: &mut [u8]) {
        let mut cipher = ChaCha12Rng::from_seed(self.key);
        cipher.set_stream(page.serial);
        cipher.set_word_pos((offset / WORD_BYTES) as u128);
        let mut stream = vec![0; offset % WORD_BYTES + bytes.len()];
        cipher.fill_bytes(&mut stream);
        bytes.iter_mut().zip(&stream[offset % WORD_BYTES..]).for_each(|(byte, mask)| *byte ^= mask);
    }

    fn seek(&mut self, page: Page, offset: usize) -> io::Result<&mut std::fs::File> {
        self.scratch.file.seek(SeekFrom::Start(page.slot * PAGE_BYTES as u64 + offset as u64))?;
        Ok(&mut self.scratch.file)
    }
}

impl Pages for SpillFile {
    fn write(&self, bytes: &mut [u8]) -> Result<Page> {
        let mut guard = self.open.lock();
        let open = match &mut *guard {
            Some(open) => open,
            none => none.insert(self.create()?),
        };
        let page =
            Page { slot: open.free_slots.pop().unwrap_or(open.slots), serial: open.pages_written };
        open.slots = open.slots.max(page.slot + 1);
        open.pages_written += 1;
        open.scramble(page, 0, bytes);
        let written = open.seek(page, 0).and_then(|file| file.write_all(bytes));
        written.map(|()| page).map_err(self.failure("write a scratch file in"))
    }

    fn read(&self, page: Page, offset: usize, out: &mut [u8]) -> Result<()> {
        let mut guard = self.open.lock();
        let Some(open) = &mut *guard else { unreachable!("the page was written") };
        let read = open.seek(page, offset).and_then(|file| file.read_exact(out));
        read.map_err(self.failure("read a scratch file in"))?;
        open.scramble(page, offset, out);
        Ok(())
    }

    fn release(&self, pages: &[Page]) {
        let mut guard = self.open.lock();
        let Some(open) = &mut *guard else { return };
        open.free_slots.extend(pages.iter().map(|page| page.slot));
        if open.free_slots.len() as u64 == open.slots {
            *guard = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_unreadable_in_the_file_and_whole_from_any_offset() {
        let dir = tempfile::tempdir().unwrap();
        let file = SpillFile { dir: dir.path().into(), open: Mutex::default() };
        let text = b"secret token ".repeat(PAGE_BYTES)[..PAGE_BYTES].to_vec();
        let pages = [(); 2].map(|()| file.write(&mut text.clone()).unwrap());

        let mut stored = Vec::new();
        file.open
            .lock()
            .as_mut()
            .unwrap()
            .seek(pages[0], 0)
            .unwrap()
            .read_to_end(&mut stored)
            .unwrap();
        assert_eq!(stored.len(), 2 * PAGE_BYTES);
        assert!(!stored.windows(6).any(|window| window == b"secret"));
        assert_ne!(stored[..PAGE_BYTES], stored[PAGE_BYTES..]);
        for offset in [0, 1, 6, 255, 256, PAGE_BYTES - 100] {
            let mut out = [0; 100];
            file.read(pages[1], offset, &mut out).unwrap();
            assert_eq!(out, text[offset..][..100]);
        }
        assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 0);

        file.release(&pages);
        assert!(file.open.lock().is_none());
    }
}
