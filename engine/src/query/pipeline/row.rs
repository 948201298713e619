//! A document on its way through a pipeline, and the trace of how it was made.
//!
//! A sort or an unwind holds rows back for as long as the reader takes. The trace tells whether a row
//! is still true when its turn comes, and how to make it anew if it is not (`refresh.rs`).

use super::collections::{Moment, Stamp, Stored};
use crate::Result;
use crate::query::spill::{garbled, put_part, take_array, take_part};
use bson::spec::ElementType;
use bson::{DateTime, RawDocument, RawDocumentBuf};
use ebbdb_index::{OwnedValue, Value, field};
use std::borrow::Cow;
use std::sync::Arc;

pub(super) struct Row<'a> {
    pub document: Cow<'a, RawDocument>,
    /// `None` if nobody will ask, as when a later stage sums the rows up.
    pub trace: Option<Vec<Step>>,
}

/// What a stage has brought into a row. A trace has them in the order of the stages.
#[derive(Clone)]
pub(super) enum Step {
    /// The pipeline's input. It comes before the first stage.
    Read(Version),
    /// A stage read other documents for its row `input`. With `partner`, this row has only the one.
    Joined { stage: usize, input: Arc<RawDocumentBuf>, stamp: Stamp, partner: Option<OwnedValue> },
    /// A stage took one element of an array that may hold joined documents.
    Unwound { stage: usize, element: Element },
    /// A stage added the row, which has this trace in that stage's own pipeline.
    Appended { stage: usize, trace: Vec<Step> },
}

#[derive(Clone)]
pub(super) struct Version {
    pub id: OwnedValue,
    pub checksum: u32,
    pub stamp: Stamp,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Element {
    pub position: usize,
    pub array_len: usize,
    pub checksum: u32,
}

impl Version {
    pub fn of(stored: &Stored) -> Self {
        let id = field(&stored.document, "_id").unwrap_or(Value::NULL).to_owned();
        Self { id, checksum: crc32fast::hash(stored.document.as_bytes()), stamp: stored.stamp }
    }
}

impl<'a> Row<'a> {
    #[inline]
    pub fn read(stored: Stored<'a>, is_traced: bool) -> Self {
        let trace = is_traced.then(|| vec![Step::Read(Version::of(&stored))]);
        Self { document: stored.document, trace }
    }

    /// A row that comes from no one stored document.
    pub fn new(document: RawDocumentBuf, is_traced: bool) -> Self {
        Self { document: Cow::Owned(document), trace: is_traced.then(Vec::new) }
    }

    pub fn with_document(self, document: RawDocumentBuf) -> Row<'static> {
        Row { document: Cow::Owned(document), trace: self.trace }
    }

    pub fn into_owned(self) -> Row<'static> {
        Row { document: Cow::Owned(self.document.into_owned()), trace: self.trace }
    }

    pub fn borrowed(&self) -> Row<'_> {
        Row { document: Cow::Borrowed(&self.document), trace: self.trace.clone() }
    }

    pub fn steps(&self) -> &[Step] {
        self.trace.as_deref().unwrap_or_default()
    }

    /// Adds a step, if the row has a trace.
    pub fn note(&mut self, step: impl FnOnce() -> Step) {
        if let Some(trace) = &mut self.trace {
            trace.push(step());
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_part(out, self.document.as_bytes());
        if let Some(trace) = &self.trace {
            encode_trace(trace, out);
        }
    }

    pub fn encoded(&self) -> Vec<u8> {
        let mut record =
            Vec::with_capacity(self.document.as_bytes().len() + 64 * self.steps().len() + 4);
        self.encode(&mut record);
        record
    }

    pub fn decode(mut record: &'a [u8]) -> Result<Self> {
        let document = Cow::Borrowed(take_document(&mut record)?);
        let trace = (!record.is_empty()).then(|| decode_trace(&mut record)).transpose()?;
        Ok(Self { document, trace })
    }
}

impl Step {
    pub fn holds(&self, moment: Moment) -> bool {
        match self {
            Self::Read(Version { stamp, .. }) | Self::Joined { stamp, .. } => stamp.holds(moment),
            Self::Unwound { .. } => true,
            Self::Appended { trace, .. } => trace.iter().all(|step| step.holds(moment)),
        }
    }

    /// No later than the earliest deadline of what it has brought in.
    pub fn until(&self) -> DateTime {
        match self {
            Self::Read(Version { stamp, .. }) | Self::Joined { stamp, .. } => stamp.until,
            Self::Unwound { .. } => DateTime::MAX,
            Self::Appended { trace, .. } => until(trace),
        }
    }
}

pub(super) fn until(trace: &[Step]) -> DateTime {
    trace.iter().map(Step::until).min().unwrap_or(DateTime::MAX)
}

const READ: u8 = 0;
const JOINED: u8 = 1;
const PAIRED: u8 = 2;
const UNWOUND: u8 = 3;
const APPENDED: u8 = 4;
const END: u8 = 5;

fn encode_trace(trace: &[Step], out: &mut Vec<u8>) {
    let put_stamp = |out: &mut Vec<u8>, Stamp { call, epoch, until }: Stamp| {
        let words = [call, epoch, until.timestamp_millis().cast_unsigned()];
        words.iter().for_each(|word| out.extend(word.to_le_bytes()));
    };
    let put = |out: &mut Vec<u8>, number: usize| out.extend((number as u32).to_le_bytes());
    for step in trace {
        match step {
            Step::Read(Version { id, checksum, stamp }) => {
                out.push(READ);
                put_value(out, id.as_value());
                out.extend(checksum.to_le_bytes());
                put_stamp(out, *stamp);
            }
            Step::Joined { stage, input, stamp, partner } => {
                out.push(if partner.is_some() { PAIRED } else { JOINED });
                put(out, *stage);
                put_part(out, input.as_bytes());
                put_stamp(out, *stamp);
                partner.iter().for_each(|id| put_value(out, id.as_value()));
            }
            Step::Unwound { stage, element: Element { position, array_len, checksum } } => {
                out.push(UNWOUND);
                [*stage, *position, *array_len].into_iter().for_each(|number| put(out, number));
                out.extend(checksum.to_le_bytes());
            }
            Step::Appended { stage, trace } => {
                out.push(APPENDED);
                put(out, *stage);
                encode_trace(trace, out);
            }
        }
    }
    out.push(END);
}

fn decode_trace(from: &mut &[u8]) -> Result<Vec<Step>> {
    let word = |from: &mut &[u8]| take_array(from).map(u32::from_le_bytes);
    let number = |from: &mut &[u8]| word(from).map(|word| word as usize);
    let stamp = |from: &mut &[u8]| -> Result<Stamp> {
        let mut long = || take_array(from).map(u64::from_le_bytes);
        let (call, epoch) = (long()?, long()?);
        Ok(Stamp { call, epoch, until: DateTime::from_millis(long()?.cast_signed()) })
    };
    let mut trace = Vec::new();
    loop {
        let [tag] = take_array(from)?;
        trace.push(match tag {
            READ => Step::Read(Version {
                id: take_value(from)?.to_owned(),
                checksum: word(from)?,
                stamp: stamp(from)?,
            }),
            JOINED | PAIRED => Step::Joined {
                stage: number(from)?,
                input: Arc::new(take_document(from)?.to_owned()),
                stamp: stamp(from)?,
                partner: (tag == PAIRED)
                    .then(|| take_value(from))
                    .transpose()?
                    .map(Value::to_owned),
            },
            UNWOUND => Step::Unwound {
                stage: number(from)?,
                element: Element {
                    position: number(from)?,
                    array_len: number(from)?,
                    checksum: word(from)?,
                },
            },
            APPENDED => Step::Appended { stage: number(from)?, trace: decode_trace(from)? },
            _ => return Ok(trace),
        });
    }
}

pub(super) fn put_value(out: &mut Vec<u8>, value: Value) {
    out.push(value.kind() as u8);
    put_part(out, value.payload());
}

pub(super) fn take_value<'a>(from: &mut &'a [u8]) -> Result<Value<'a>> {
    let [kind] = take_array(from)?;
    Ok(Value::new(ElementType::from(kind).ok_or_else(garbled)?, take_part(from)?))
}

pub(super) fn take_document<'a>(from: &mut &'a [u8]) -> Result<&'a RawDocument> {
    RawDocument::from_bytes(take_part(from)?).map_err(|_| garbled())
}
