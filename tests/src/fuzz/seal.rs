//! Makes the checksums of changed bytes right, so that the decoders behind them see the change.
//!
//! The layouts are those of `docs/formats.md`. A checksum of zero is left as it is, so that the
//! handling of a wrong one is tried too. Each function stops where the bytes lose their shape.

use crc32fast::hash;
use ebbdb_wal::Header;
use std::ops::Range;

const FRAME_LEN: usize = 20;
const LOG_SEAL: usize = 1 << 31;
const ORDERED: usize = 1 << 8;
const BLOCK_LEN: usize = 4096;

pub fn manifest(file: &mut [u8]) -> Option<()> {
    header(file)?;
    let end = file.len() - 4;
    cover(file, Header::LEN..end, end)
}

pub fn log(file: &mut [u8]) -> Option<()> {
    header(file)?;
    let mut at = Header::LEN;
    loop {
        let end = at + FRAME_LEN + (u32_at(file, at)? & !LOG_SEAL);
        cover(file, at + FRAME_LEN..end, at + 12)?;
        let place = [&file[at..at + 16], &file[16..24], &(at as u64).to_le_bytes()].concat();
        set_checksum(file, at + 16, hash(&place))?;
        at = end;
    }
}

pub fn segment(file: &mut [u8]) -> Option<()> {
    header(file)?;
    record(file, Header::LEN, 0);
    let end = file.len() - 4;
    let footer = (end - 4).checked_sub(u32_at(file, end - 4)?)?;
    index_stretch(file, footer);
    cover(file, footer..end, end)
}

/// The number that a file's header gives it.
pub fn file_number(file: &[u8]) -> Option<u64> {
    u64_at(file, 16).map(|number| number as u64)
}

/// Seals the records that the stretch has offsets for, and then its blocks.
fn index_stretch(file: &mut [u8], footer: usize) -> Option<()> {
    let (start, end) = (u64_at(file, footer + 20)?, u64_at(file, footer + 28)?);
    let len = file.get(start..end)?.len();
    let order_len = if u32_at(file, 12)? & ORDERED == 0 { 0 } else { 8 };
    for position in 0..u32_at(file, footer)?.min(len / 4) {
        record(file, u32_at(file, start + 4 * position)?, order_len);
    }
    for (number, block) in (start..end).step_by(BLOCK_LEN).enumerate() {
        cover(file, block..end.min(block + BLOCK_LEN), end + 4 * number)?;
    }
    Some(())
}

fn record(file: &mut [u8], at: usize, order_len: usize) -> Option<()> {
    let document = at + 4 + order_len;
    cover(file, at + 4..document + u32_at(file, document)?, at)
}

fn header(file: &mut [u8]) -> Option<()> {
    cover(file, 0..Header::LEN - 4, Header::LEN - 4)
}

fn cover(file: &mut [u8], covered: Range<usize>, at: usize) -> Option<()> {
    set_checksum(file, at, hash(file.get(covered)?))
}

fn set_checksum(file: &mut [u8], at: usize, checksum: u32) -> Option<()> {
    let field: &mut [u8; 4] = file.get_mut(at..)?.first_chunk_mut()?;
    if *field != [0; 4] {
        *field = checksum.to_le_bytes();
    }
    Some(())
}

fn u32_at(file: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*file.get(at..)?.first_chunk()?) as usize)
}

fn u64_at(file: &[u8], at: usize) -> Option<usize> {
    u64::from_le_bytes(*file.get(at..)?.first_chunk()?).try_into().ok()
}
