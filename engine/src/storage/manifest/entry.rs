//! What the manifest says of one segment.

use crate::storage::bitmap::Bitmap;
use crate::storage::files::{Decoder, Encoder};
use crate::storage::ids::{FileId, IndexId, SegmentId, Seq};
use crate::storage::segment::{Blanks, Dead, Listed, MAX_DOCUMENTS, Place};
use crate::storage::time::UnixMillis;
use crate::storage::view::{Body, ExpiryMarks, Mark, Part};
use ebbdb_index::MAX_DOCUMENT_BYTES;

pub struct SegmentEntry {
    pub file: FileId,
    pub place: Place,
    pub documents: u32,
    pub dead: Dead,
    pub expiry: ExpiryMarks,
    /// The records that nobody may read. Those that are also `owed` may not be zeros yet.
    pub blanks: Blanks,
    /// The dead versions that have yet to be erased, and since when if that is known.
    pub owed: Bitmap,
    pub owed_since: Option<UnixMillis>,
    /// The length of its holes.
    pub freed: u64,
}

impl SegmentEntry {
    /// For a segment in which nothing is gone.
    pub fn fresh(file: FileId, place: Place, documents: u32) -> Self {
        Self {
            file,
            place,
            documents,
            dead: Dead::none(documents),
            expiry: ExpiryMarks::default(),
            blanks: Blanks::none(documents),
            owed: Bitmap::empty(documents),
            owed_since: None,
            freed: 0,
        }
    }

    /// For a segment as of commit `seq`.
    pub fn of(part: &Part, seq: Seq) -> Option<Self> {
        let Body::Segment { file, dead } = &part.body else { return None };
        let dead = dead.as_of(seq);
        Some(Self {
            file: file.file().id,
            place: file.place(),
            documents: file.len(),
            expiry: part.expiry.clone(),
            blanks: file.blanks().clone(),
            owed: file.owed.among(&dead.positions),
            owed_since: file.owed.since(),
            freed: file.freed(),
            dead,
        })
    }

    /// What a reader of the damaged segment needs to know.
    pub fn listed(&self) -> Listed {
        let (mut to_blank, mut blanked) =
            (self.blanks.positions.clone(), self.blanks.positions.clone());
        to_blank.keep_only(&self.owed);
        blanked.remove_all(&self.owed);
        Listed { documents: self.documents, to_blank, blanked }
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let Place { id, range } = &self.place;
        // Sizes from a forged file can add up to more than any could, and opening would refuse that.
        let [dead_bytes, blank_bytes] =
            [self.dead.bytes, self.blanks.bytes].map(|it| it.min(most_bytes(self.documents)));
        let place =
            [id.0, self.file.0, range.start as u64, range.len() as u64, self.documents.into()];
        place
            .into_iter()
            .chain([dead_bytes, blank_bytes, self.freed])
            .for_each(|it| out.varint(it));
        out.time(self.expiry.since.unwrap_or(UnixMillis::NEVER));
        out.time(self.owed_since.unwrap_or(UnixMillis::NEVER));
        for marks in [&self.expiry.marks, &self.expiry.buried] {
            out.list(marks, |out, mark| {
                out.u32(mark.index.0);
                out.time(mark.through);
            });
        }
        let mut other_dead = self.dead.positions.clone();
        other_dead.remove_all(&self.blanks.positions);
        [&other_dead, &self.blanks.positions, &self.owed]
            .into_iter()
            .for_each(|set| encode_set(set, out));
    }

    pub(super) fn decode(from: &mut Decoder<'_>) -> Option<Self> {
        let (id, file) = (SegmentId(from.varint()?), FileId(from.varint()?));
        let (start, len) = (from.length()?, from.length()?);
        let documents = from.varint()?.try_into().ok().filter(|&count| count <= MAX_DOCUMENTS)?;
        let mut bytes = || from.varint().filter(|&bytes| bytes <= most_bytes(documents));
        let (dead_bytes, blank_bytes, freed) = (bytes()?, bytes()?, from.varint()?);
        let (since, owed_since) = (time(from)?, time(from)?);
        let expiry = ExpiryMarks { since, marks: marks(from)?, buried: marks(from)? };
        let mut set = || decode_set(from, documents);
        let (mut dead, blank, mut owed) = (set()?, set()?, set()?);
        dead.add_all(&blank);
        owed.keep_only(&dead);
        Some(Self {
            file,
            place: Place { id, range: start..start.checked_add(len)? },
            documents,
            dead: Dead { positions: dead, bytes: dead_bytes },
            expiry,
            blanks: Blanks { positions: blank, bytes: blank_bytes },
            owed,
            owed_since,
            freed: freed.min(len as u64),
        })
    }

    /// Format 1 did not tell which dead versions may linger, so all are owed.
    pub(super) fn decode_format_1(from: &mut Decoder<'_>) -> Option<Self> {
        let (id, len) = (SegmentId(from.u64()?), from.offset()?);
        let documents = from.u32().filter(|&documents| documents <= MAX_DOCUMENTS)?;
        let expiry = ExpiryMarks { since: time(from)?, marks: marks(from)?, buried: Vec::new() };
        let bytes = from.u64().filter(|&bytes| bytes <= len as u64)?;
        let mut words: Vec<_> = Bitmap::full(documents).words().collect();
        for words in words.chunks_mut(64) {
            let mask = from.u64()?;
            for (index, word) in words.iter_mut().enumerate() {
                *word &= if mask >> index & 1 == 1 { from.u64()? } else { 0 };
            }
        }
        let owed = Bitmap::from_words(words);
        let dead = Dead { positions: owed.clone(), bytes };
        Some(Self {
            dead,
            expiry,
            owed,
            ..Self::fresh(FileId(id.0), Place { id, range: 0..len }, documents)
        })
    }
}

fn most_bytes(documents: u32) -> u64 {
    u64::from(documents) * MAX_DOCUMENT_BYTES as u64
}

fn time(from: &mut Decoder<'_>) -> Option<Option<UnixMillis>> {
    from.time().map(|time| Some(time).filter(|&time| time != UnixMillis::NEVER))
}

fn marks(from: &mut Decoder<'_>) -> Option<Vec<Mark>> {
    from.list(|from| Some(Mark::over_all(IndexId(from.u32()?), from.time()?)))
}

/// A set begins with a number. 0 announces its words. Any other is one more than the count of its runs,
/// each of which is the gap before it and its length.
fn encode_set(set: &Bitmap, out: &mut Vec<u8>) {
    let words = set.words();
    let runs: Vec<_> = set.runs_in(0..64 * words.len()).take(4 * words.len()).collect();
    if runs.len() == 4 * words.len() {
        out.varint(0);
        return words.for_each(|word| out.u64(word));
    }
    out.varint(runs.len() as u64 + 1);
    let mut end = 0;
    for run in runs {
        out.varint((run.start - end) as u64);
        out.varint(run.len() as u64);
        end = run.end;
    }
}

fn decode_set(from: &mut Decoder<'_>, len: u32) -> Option<Bitmap> {
    let Some(runs) = from.varint()?.checked_sub(1) else {
        let words =
            Bitmap::full(len).words().map(|all| Some(all & from.u64()?)).collect::<Option<_>>();
        return words.map(Bitmap::from_words);
    };
    let (mut set, mut end) = (Bitmap::empty(len), 0_usize);
    for _ in 0..runs {
        let start = end.checked_add(from.length()?)?;
        end = start.checked_add(from.length()?).filter(|&end| end <= len as usize)?;
        set.add_run(start..end);
    }
    Some(set)
}
