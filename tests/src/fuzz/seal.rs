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
const ALIGNMENT: usize = 64;
const WHOLE_RECORD: u8 = 0xd0;
const TABLE: u8 = 0xd4;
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
    if Header::version(file)? == 1 {
        return segment_of_format_1(file);
    }
    for at in (0..file.len()).step_by(ALIGNMENT) {
        if file[at..].starts_with(b"EBBDBSEG") {
            header(&mut file[at..]);
            record(file, at + Header::LEN, 0);
        }
    }
    for Layout { records, index, footer } in layouts(file) {
        packed_records(file, records);
        blocks(file, index);
        cover(file, footer.clone(), footer.end);
    }
    Some(())
}

/// The stretches of a file that [`segment`] seals, other than records.
pub fn index_areas_and_footers(file: &[u8]) -> Vec<Range<usize>> {
    layouts(file).into_iter().flat_map(|layout| [layout.index, layout.footer]).collect()
}

/// Where the parts of one segment lie in its file. The footer is without its checksum.
struct Layout {
    records: Range<usize>,
    index: Range<usize>,
    footer: Range<usize>,
}

fn layouts(file: &[u8]) -> Vec<Layout> {
    let layout = |footer: usize| {
        let mut ends = (footer.next_multiple_of(ALIGNMENT)..=file.len()).step_by(ALIGNMENT);
        let end =
            ends.find(|&end| end >= footer + 8 && u32_at(file, end - 8) == Some(end - 8 - footer))?;
        let (start, mut at) = (end.checked_sub(u64_at(file, footer + 8)?)?, footer + 16);
        let [.., a, b, c, d] = [(); 8].map(|()| start.checked_add(varint(file, &mut at)?));
        Some(Layout { records: a?..b?, index: c?..d?, footer: footer..end - 4 })
    };
    memchr::memmem::find_iter(file, b"EBBDBEND").filter_map(layout).collect()
}

/// Seals the tables, and the records that hold their document as it is. The checksum of another is that
/// of its unpacked document. It is checked after unpacking, so the decoder sees any change to those too.
fn packed_records(file: &mut [u8], Range { start: mut at, end }: Range<usize>) -> Option<()> {
    while at < end {
        let mut next = at + 5;
        match *file.get(at)? {
            0 => next = at + 1,
            TABLE => {
                let values = next + 2 + 2 * (u32_at(file, next)? & 0xffff);
                cover(file, next..values, at + 1)?;
                next = values + (u32_at(file, values - 2)? & 0xffff);
            }
            tag => {
                let len = varint(file, &mut next)?;
                let (end, document_len) = (next.checked_add(len)?, varint(file, &mut next)?);
                if tag == WHOLE_RECORD && varint(file, &mut next)? == document_len.checked_mul(8)? {
                    cover(file, next..end, at + 1)?;
                }
                next = end;
            }
        }
        at = next;
    }
    Some(())
}

fn segment_of_format_1(file: &mut [u8]) -> Option<()> {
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
    blocks(file, start..end)
}

fn blocks(file: &mut [u8], Range { start, end }: Range<usize>) -> Option<()> {
    file.get(start..end)?;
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

fn varint(file: &[u8], at: &mut usize) -> Option<usize> {
    let len = file.get(*at..)?.iter().take(9).position(|&byte| byte < 0x80)? + 1;
    *at += len;
    Some(file[*at - len..*at].iter().rfold(0, |high, byte| high << 7 | usize::from(byte & 0x7f)))
}

fn u32_at(file: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*file.get(at..)?.first_chunk()?) as usize)
}

fn u64_at(file: &[u8], at: usize) -> Option<usize> {
    u64::from_le_bytes(*file.get(at..)?.first_chunk()?).try_into().ok()
}
