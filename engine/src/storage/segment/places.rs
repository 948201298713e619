//! Finding the segments in a file without the manifest.

use super::ALIGNMENT;
use super::blanking::is_zeros;
use super::extent::{Place, header};
use super::file::SegmentFile;
use super::footer::Footer;
use crate::storage::ids::SegmentId;
use ebbdb_wal::{Access, Header};

impl SegmentFile {
    /// Where its segments lie, from front to back. One is found if its header or its footer is intact,
    /// or if it comes first or after an intact footer. Stretches that have been wiped are left out.
    pub fn places(&self) -> Vec<Place> {
        let bytes = self.bytes(Access::Scan);
        let first = SegmentId(self.id.0);
        if Header::passes_checksum(bytes) && Header::version(bytes) == Some(1) {
            return vec![Place { id: first, range: 0..bytes.len() }];
        }
        let later = (0..bytes.len()).step_by(ALIGNMENT).skip(1);
        let headers = later.filter_map(|at| Some((segment_at(bytes, at)?, at)));
        let starts: Vec<_> = [(first, 0)].into_iter().chain(headers).collect();
        let ends = starts.iter().skip(1).map(|(_, start)| *start).chain([bytes.len()]);
        let mut places = Vec::new();
        for (&(id, start), end) in starts.iter().zip(ends) {
            let found = places.len();
            split(bytes, Place { id, range: start..end }, &mut places);
            places[found..].reverse();
        }
        places
    }
}

/// The segment whose intact header is at `at`.
fn segment_at(file: &[u8], at: usize) -> Option<SegmentId> {
    let bytes = file.get(at..at + Header::LEN)?;
    let id = SegmentId(SegmentFile::id_in(bytes)?.0);
    (*bytes == header(id, at).encode()).then_some(id)
}

/// Adds the segments between one header and the next, last first. There are several if headers are
/// damaged.
fn split(file: &[u8], Place { id, range }: Place, places: &mut Vec<Place>) {
    let (start, mut end) = (range.start, range.end);
    while start < end {
        let content = &file[(start + Header::LEN).min(end)..end];
        if is_zeros(content) && (start > 0 || end >= 2 * ALIGNMENT) {
            return;
        }
        let zeros = content.iter().rev().take_while(|&&byte| byte == 0).count();
        let trimmed = (end - zeros).next_multiple_of(ALIGNMENT).min(end);
        let segment = Footer::segment_ending(&file[start..trimmed]);
        let Some((own, len)) = segment.filter(|(_, len)| (1..=trimmed - start).contains(len))
        else {
            return places.push(Place { id, range: start..end });
        };
        end = trimmed - len;
        places.push(Place { id: own, range: end..trimmed });
    }
}
