//! A `$lookup` and the `$unwind` of its array as one stage. The array is never built, so it may have
//! any size.

use super::lookup::Lookup;
use super::unwind::{Unwind, choose};
use crate::Result;
use crate::query::limits::SHELF_MEMORY_BYTES;
use crate::query::pipeline::collections::Stamp;
use crate::query::pipeline::downcast;
use crate::query::pipeline::row::{Element, Row, Step, put_value, take_document, take_value};
use crate::query::pipeline::stage::{Place, Redo, Role, Stage, Surroundings, Worker};
use crate::query::spill::{Shelf, ShelfReader, put_part};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::Value;
use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

pub(super) struct LookupUnwind {
    lookup: Arc<Lookup>,
    unwind: Unwind,
}

/// A row, and the documents that it is joined to.
struct Pairs {
    stage: usize,
    input: Arc<RawDocumentBuf>,
    trace: Option<Vec<Step>>,
    /// Each is a document, and then the `_id` that it was made from if the trace needs that.
    partners: Shelf,
    count: usize,
    stamp: Stamp,
}

struct Pairing {
    join: Arc<LookupUnwind>,
    stage: usize,
    /// With the place and the position of the next partner.
    current: Option<(Pairs, ShelfReader, usize)>,
}

impl LookupUnwind {
    pub fn of(first: &Arc<dyn Stage>, second: &Arc<dyn Stage>) -> Option<Self> {
        let unwind = downcast::<Unwind>(second)?;
        let lookup = (Arc::clone(first) as Arc<dyn Any + Send + Sync>).downcast::<Lookup>().ok()?;
        (lookup.into == *unwind.path()).then(|| Self { lookup, unwind: unwind.clone() })
    }

    /// With `only`, just the partner that is made from the document with that `_id`.
    fn pairs(
        &self,
        row: &Row,
        stage: usize,
        only: Option<Value>,
        around: &Surroundings,
    ) -> Result<Pairs> {
        let pipeline = &self.lookup.pipeline;
        let needs_ids = row.trace.is_some() && pipeline.is_one_to_one();
        let ((partners, count), stamp) = around.at_one_moment(|around| {
            let binding = self.lookup.binding(&row.document, &around.context)?;
            let (mut partners, mut count) =
                (Shelf::new(around.collections.spill(), SHELF_MEMORY_BYTES), 0);
            let mut keep = |found: Row| {
                let origin = match found.steps().first() {
                    Some(Step::Read(version)) if needs_ids => Some(version.id.as_value()),
                    _ => only,
                };
                count += 1;
                partners.push(|record| {
                    put_part(record, found.document.as_bytes());
                    origin.into_iter().for_each(|id| put_value(record, id));
                })
            };
            match only {
                Some(id) => pipeline.run_on(binding, id, around)?.map_or(Ok(()), keep)?,
                None => pipeline.run(binding, needs_ids, around, &mut keep)?,
            }
            Ok((partners, count))
        })?;
        let (input, trace) = (Arc::new(RawDocument::to_owned(&row.document)), row.trace.clone());
        Ok(Pairs { stage, input, trace, partners, count, stamp })
    }

    /// The row for one record of `pairs.partners` at this position, or for the lack of any.
    fn row(&self, pairs: &Pairs, partner: Option<(&[u8], usize)>) -> Result<Row<'static>> {
        let (mut element, mut id, mut mark) = (None, None, Element::default());
        if let Some((mut record, position)) = partner {
            let document = take_document(&mut record)?;
            id = (!record.is_empty()).then(|| take_value(&mut record)).transpose()?;
            element = Some((Value::of_document(document), position));
            let checksum = pairs.trace.as_ref().map_or(0, |_| crc32fast::hash(document.as_bytes()));
            mark = Element { position, array_len: pairs.count, checksum };
        }
        let document = Cow::Owned(self.unwind.with_element(&pairs.input, element)?);
        let (mut row, &Pairs { stage, stamp, .. }) =
            (Row { document, trace: pairs.trace.clone() }, pairs);
        let partner = id.map(Value::to_owned);
        row.note(|| Step::Joined { stage, input: Arc::clone(&pairs.input), stamp, partner });
        row.note(|| Step::Unwound { stage, element: mark });
        Ok(row)
    }
}

impl Stage for LookupUnwind {
    fn role(&self) -> Role {
        Role::Multiplies
    }

    fn apply<'a>(
        &self,
        row: Row<'a>,
        redo: Redo,
        around: &Surroundings,
    ) -> Result<Option<Row<'a>>> {
        let (old, partner) = (redo.element(), redo.partner());
        let mut pairs = self.pairs(&row, redo.stage, partner, around)?;
        if partner.is_some() {
            if let Some(record) = ShelfReader::default().next(&pairs.partners)? {
                return self.row(&pairs, Some((record, old.position))).map(Some);
            }
            // The first of a row's pairs stands for the row, should it now have no partner at all.
            if old.position > 0 || !self.unwind.keeps_empty() {
                return Ok(None);
            }
            pairs = self.pairs(&row, redo.stage, None, around)?;
        }
        if pairs.count == 0 {
            let stands = old.position == 0 && self.unwind.keeps_empty();
            return stands.then(|| self.row(&pairs, None)).transpose();
        }
        if partner.is_some() {
            return Ok(None);
        }
        let (mut reader, mut offsets, mut checksums) =
            (ShelfReader::default(), vec![0], Vec::new());
        while let Some(mut record) = reader.next(&pairs.partners)? {
            checksums.push(crc32fast::hash(take_document(&mut record)?.as_bytes()));
            offsets.push(reader.offset());
        }
        let Some(position) = choose(old, &checksums) else { return Ok(None) };
        let mut reader = ShelfReader::at(offsets[position]);
        let record = reader.next(&pairs.partners)?;
        self.row(&pairs, record.map(|record| (record, position))).map(Some)
    }

    fn start(self: Arc<Self>, place: Place) -> Box<dyn Worker> {
        Box::new(Pairing { join: self, stage: place.stage, current: None })
    }

    fn joins(&self) -> bool {
        true
    }

    fn held_bytes(&self) -> usize {
        self.lookup.held_bytes()
    }
}

impl Worker for Pairing {
    fn take<'a>(&mut self, row: Row<'a>, around: &Surroundings) -> Result<Option<Row<'a>>> {
        let pairs = self.join.pairs(&row, self.stage, None, around)?;
        if pairs.count == 0 {
            return self.join.unwind.keeps_empty().then(|| self.join.row(&pairs, None)).transpose();
        }
        self.current = Some((pairs, ShelfReader::default(), 0));
        Ok(None)
    }

    fn next(&mut self, _: &Surroundings) -> Result<Option<Row<'static>>> {
        if let Some((pairs, reader, position)) = &mut self.current
            && let Some(record) = reader.next(&pairs.partners)?
        {
            *position += 1;
            return self.join.row(pairs, Some((record, *position - 1))).map(Some);
        }
        self.current = None;
        Ok(None)
    }

    fn held_bytes(&self) -> usize {
        self.current.as_ref().map_or(0, |(pairs, reader, _)| {
            pairs.input.as_bytes().len() + pairs.partners.held_bytes() + reader.held_bytes()
        })
    }
}
