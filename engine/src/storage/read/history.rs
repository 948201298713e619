//! The history of a watch, and reading it. `write/history.rs` adds to it.
//!
//! A watch has one *head* in the collection `local.system.watches`, and one *entry* for each event in
//! `local.system.changes`. Both are written in the commit of the change, so they are as durable as it
//! is, and reach a set's other members with it. Entries expire, and are erased like any document.
//!
//! Entries are numbered without gaps, and a number is used up for an event that was lost. So a
//! stream asks for exactly the next number, and can never skip one.

use super::Snapshot;
use crate::storage::system_collections::SystemCollection;
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::{ValidDocument, id_key};
use crate::storage::view::{View, Watch};
use crate::{Code, Error, Result};
use bson::oid::ObjectId;
use bson::{DateTime, RawBson, RawDocument, RawDocumentBuf, rawdoc};
use ebbdb_index::{DocumentBuilder, Fields, Key, Number, OwnedValue, Value, fields};

/// Tells one opening of a store from another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunId(pub i64);

/// A place between two entries of a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// A watch that is given up and begun again has another history.
    pub history: ObjectId,
    /// The number of the entry that comes next.
    pub number: i64,
    /// The run that wrote the entry before it. With `Durability::Buffered`, power loss can take away
    /// entries that a stream has seen. Their numbers are then used again, by another run.
    pub after: RunId,
}

/// One watch's history at one moment.
pub struct History {
    snapshot: Snapshot,
    end: Place,
}

/// Where a history ends, and how large it is.
pub struct Head {
    pub end: Place,
    /// The size of all the entries that it has ever had.
    pub written: i64,
    /// No entry before this number is left, and this is its `Entry::offset` or less.
    pub first: (i64, i64),
    /// Since when no stream has followed it, once a sweep has noticed that.
    pub left: Option<UnixMillis>,
}

pub struct Entry {
    /// The place before it.
    pub place: Place,
    pub run: RunId,
    /// The size of all the entries before it.
    pub offset: i64,
    pub time: UnixMillis,
    /// See `Event::body`. `None` if it was too large to store.
    pub body: Option<RawDocumentBuf>,
}

impl Place {
    /// The `_id` of the entry that comes next.
    fn id(self) -> OwnedValue {
        OwnedValue::binary(&[&self.history.bytes()[..], &self.number.to_be_bytes()])
    }

    /// The key of that `_id`.
    pub(in crate::storage) fn key(self) -> Key {
        id_key(self.id().as_value())
    }
}

impl Head {
    pub fn of(snapshot: &Snapshot, watch: &Watch) -> Result<Option<Self>> {
        let key = id_key(OwnedValue::from(watch.name()).as_value());
        let reader = snapshot.table(&SystemCollection::Watches.namespace());
        let Some(reader) = reader.filter(|_| snapshot.view.is_watching(watch)) else {
            return Ok(None);
        };
        let Some(found) = reader.get(&key)? else { return Ok(None) };
        Self::decode(&found.document).ok_or_else(|| malformed("head")).map(Some)
    }

    fn decode(stored: &RawDocument) -> Option<Self> {
        let mut stored = InOrder(fields(stored));
        let history = stored.value("history")?.to_bson().as_object_id()?;
        let (number, after) = (stored.number("next")?, RunId(stored.number("run")?));
        Some(Self {
            end: Place { history, number, after },
            written: stored.number("written")?,
            first: (stored.number("first")?, stored.number("firstOffset")?),
            left: stored.time("left"),
        })
    }

    pub(in crate::storage) fn encode(&self, watch: &Watch) -> Result<ValidDocument> {
        ValidDocument::new(rawdoc! {
            "_id": watch.name(),
            "history": self.end.history,
            "next": self.end.number,
            "run": self.end.after.0,
            "written": self.written,
            "first": self.first.0,
            "firstOffset": self.first.1,
            "left": self.left.map_or(RawBson::Null, |left| DateTime::from(left).into()),
        })
    }
}

impl History {
    /// `snapshot` ignores the clock, so that a jump of it hides no entry.
    pub fn of(snapshot: Snapshot, watch: &Watch) -> Result<Self> {
        let end = Head::of(&snapshot, watch)?.ok_or_else(history_lost)?.end;
        Ok(Self { snapshot, end })
    }

    /// The entry after `place`, or `None` if there is none yet.
    pub fn entry_at(&self, place: Place) -> Result<Option<Entry>> {
        if place == self.end {
            return Ok(None);
        }
        let entry = self.numbered(place.number)?;
        entry.filter(|entry| entry.place == place).ok_or_else(history_lost).map(Some)
    }

    /// Where a new stream begins, given where the watch's history ended when it was asked for.
    pub fn start_of_stream(&self, asked_at: Option<Place>) -> Result<Place> {
        if let Some(place) = asked_at.filter(|at| at.history == self.end.history) {
            return Ok(place);
        }
        // This history has been begun since then, so all its events are later.
        Ok(self.numbered(0)?.map_or(Place { number: 0, ..self.end }, |first| first.place))
    }

    fn numbered(&self, number: i64) -> Result<Option<Entry>> {
        let entries = self.snapshot.table(&SystemCollection::Changes.namespace());
        let key = Place { number, ..self.end }.key();
        let found = entries.as_ref().map(|reader| reader.get(&key)).transpose()?.flatten();
        found.map(|found| Entry::decode(self.end.history, &found.document)).transpose()
    }
}

impl Entry {
    /// The most that one takes besides its event.
    pub const OVERHEAD_BYTES: usize = 128;

    pub fn place_after(&self) -> Place {
        Place { number: self.place.number.saturating_add(1), after: self.run, ..self.place }
    }

    pub(in crate::storage) fn decode(history: ObjectId, stored: &RawDocument) -> Result<Self> {
        let mut stored = InOrder(fields(stored));
        let mut without_body = || {
            let number = i64::from_be_bytes(*stored.value("_id")?.as_binary()?.last_chunk()?);
            Some(Self {
                place: Place { history, number, after: RunId(stored.number("after")?) },
                run: RunId(stored.number("run")?),
                offset: stored.number("offset")?,
                time: stored.time("time")?,
                body: None,
            })
        };
        let entry = without_body().ok_or_else(|| malformed("entry"))?;
        let body =
            stored.value("event").and_then(Value::as_binary).map(checked_body).transpose()?;
        Ok(Self { body, ..entry })
    }

    /// The body is stored as bytes, since it nests a little deeper than a document may.
    pub(in crate::storage) fn encode(&self, until: UnixMillis) -> RawDocumentBuf {
        let body = self.body.as_ref().map(|body| body.as_bytes());
        let mut stored =
            DocumentBuilder::with_capacity(Self::OVERHEAD_BYTES + body.map_or(0, <[u8]>::len));
        stored.append("_id", self.place.id().as_value());
        for (name, number) in
            [("after", self.place.after.0), ("run", self.run.0), ("offset", self.offset)]
        {
            stored.append(name, OwnedValue::from(number).as_value());
        }
        for (name, time) in [("time", self.time), ("until", until)] {
            stored.append(name, OwnedValue::from(DateTime::from(time)).as_value());
        }
        body.iter().for_each(|body| stored.append("event", OwnedValue::binary(&[body]).as_value()));
        stored.finish()
    }
}

/// The fields of a head or an entry, which must be asked for in the order in which they were written.
struct InOrder<'a>(Fields<'a>);

impl<'a> InOrder<'a> {
    #[inline]
    fn value(&mut self, name: &str) -> Option<Value<'a>> {
        self.0.find(|(other, _)| *other == name.as_bytes()).map(|(_, value)| value)
    }

    #[inline]
    fn number(&mut self, name: &str) -> Option<i64> {
        let Number::Long(number) = self.value(name)?.as_number()? else { return None };
        Some(number)
    }

    fn time(&mut self, name: &str) -> Option<UnixMillis> {
        self.value(name)?.as_date().map(UnixMillis)
    }
}

/// No entry of any history is kept until later than this. `None` if all have been swept.
pub fn last_deadline_of_entries(view: &View) -> Option<UnixMillis> {
    let table = view.tables.get(view.names.get(&SystemCollection::Changes.namespace())?)?;
    let (index, _) = table.def.expiring().next()?;
    table.parts.iter().filter_map(|part| part.last_unswept_date(index)).max()
}

fn checked_body(bytes: &[u8]) -> Result<RawDocumentBuf> {
    Ok(ebbdb_index::validate_within(bytes, usize::MAX, ebbdb_index::MAX_DEPTH + 3)?.to_owned())
}

/// Checksums have passed, so it was written that way.
fn malformed(part: &str) -> Error {
    let message = format!(
        "a watch's history has a malformed {part}: `ebb backup` copies the store without its histories"
    );
    Error::refused(Code::DATA_CORRUPTION_DETECTED, message)
}

fn history_lost() -> Error {
    let message = "the changes that come next are no longer kept: they are older than half of \
                   `erase_within`, or were too many. Read the data again, and watch from now on";
    Error::refused(Code::CHANGE_STREAM_HISTORY_LOST, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_read_as_it_was_written_and_one_that_lacks_a_field_is_damage() {
        let place = Place { history: ObjectId::from_bytes([7; 12]), number: 3, after: RunId(4) };
        let body = Some(rawdoc! { "operationType": "drop" });
        let entry = Entry { place, run: RunId(5), offset: 6, time: UnixMillis(7), body };
        let stored = entry.encode(UnixMillis(8));
        let overhead = stored.as_bytes().len() - entry.body.as_ref().unwrap().as_bytes().len();
        assert!(overhead <= Entry::OVERHEAD_BYTES);
        let parts = |it: Entry| (it.place, it.run, it.offset, it.time, it.body);
        assert_eq!(parts(Entry::decode(place.history, &stored).unwrap()), parts(entry));

        for lacking in ["_id", "after", "run", "offset", "time"] {
            let mut rest = DocumentBuilder::new();
            let kept = fields(&stored).filter(|(name, _)| *name != lacking.as_bytes());
            kept.for_each(|(name, value)| rest.append(name, value));
            let code = Entry::decode(place.history, &rest.finish()).err().map(|it| it.code());
            assert_eq!(code, Some(Code::DATA_CORRUPTION_DETECTED), "{lacking}");
        }
    }
}
