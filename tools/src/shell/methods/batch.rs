//! Sends writes in commands of a bounded size, and adds up what they did.
//!
//! A write that the store refuses is an error, whose message says what the other writes did.

use super::failures::Failures;
use super::{count_in, take, take_flag};
use crate::literal::number::from_integer;
use crate::shell::handle::Collection;
use crate::{Error, Result};
use bson::raw::CString;
use bson::{Bson, Document, RawArrayBuf, RawDocumentBuf, doc};
use std::ops::Range;

const BATCH_WRITES: usize = 100_000;
const BATCH_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Insert,
    Update,
    Delete,
}

/// One item of an `insert`, `update` or `delete` command.
pub(super) struct Write {
    verb: Verb,
    item: RawDocumentBuf,
    inserted_id: Option<Bson>,
}

impl Write {
    /// Gives the document an `_id` here if it lacks one, since the reply would not tell it.
    pub(super) fn insert(mut document: Document) -> Result<Self> {
        let id =
            document.entry("_id").or_insert_with(|| ebbdb_index::new_object_id().into()).clone();
        Ok(Self { inserted_id: Some(id), ..Self::new(Verb::Insert, &document)? })
    }

    pub(super) fn update(item: &Document) -> Result<Self> {
        Self::new(Verb::Update, item)
    }

    pub(super) fn delete(item: &Document) -> Result<Self> {
        Self::new(Verb::Delete, item)
    }

    fn new(verb: Verb, item: &Document) -> Result<Self> {
        Ok(Self { verb, item: item.try_into()?, inserted_id: None })
    }
}

#[derive(Default)]
pub(super) struct Tally {
    inserted: i64,
    matched: i64,
    modified: i64,
    deleted: i64,
    /// Both by the number of the write.
    inserted_ids: Document,
    upserted_ids: Document,
    failures: Failures,
}

/// Carries out the writes. `options` are those of the command, with `ordered`.
pub(super) fn execute(
    collection: &Collection,
    writes: &[Write],
    mut options: Document,
) -> Result<Tally> {
    let ordered = take_flag(&mut options, "ordered")?.unwrap_or(true);
    options.insert("ordered", ordered);
    let mut tally = Tally::default();
    let mut done = 0;
    while done < writes.len() && (!ordered || tally.failures.is_empty()) {
        let batch = next_batch(&writes[done..]);
        match send(collection, batch, options.clone()) {
            Ok(reply) => tally.add(batch[0].verb, reply, done as i64)?,
            Err(error) if batch.len() == writes.len() => return Err(error),
            Err(error) => {
                return Err(tally.interrupted(error, done..done + batch.len(), writes.len()));
            }
        }
        done += batch.len();
    }
    if let Some((number, error)) = tally.failures.take_first() {
        let (total, summary) = (writes.len(), tally.summary());
        let rest =
            if ordered { "none after it was tried".into() } else { tally.failures.to_string() };
        return Err(match total {
            1 if tally.modified + tally.deleted == 0 => error,
            1 => error.with_note(&format!("Before that: {summary}")),
            _ => error
                .with_note(&format!("That was write {number} of {total}, and {rest}: {summary}")),
        });
    }
    let ids = writes
        .iter()
        .enumerate()
        .filter_map(|(number, write)| Some((number.to_string(), write.inserted_id.clone()?)));
    tally.inserted_ids = ids.collect();
    Ok(tally)
}

/// The first write, and those after it that fit into the same command.
fn next_batch(writes: &[Write]) -> &[Write] {
    let mut bytes = 0;
    let fitting = writes.iter().take(BATCH_WRITES).take_while(|write| {
        bytes += write.item.as_bytes().len();
        write.verb == writes[0].verb && bytes <= BATCH_BYTES
    });
    &writes[..fitting.count().max(1)]
}

fn send(collection: &Collection, batch: &[Write], mut options: Document) -> Result<Document> {
    if batch[0].verb == Verb::Insert {
        // A `bulkWrite` has it for its other operations.
        options.remove("let");
    }
    let (verb, items_name) = match batch[0].verb {
        Verb::Insert => ("insert", "documents"),
        Verb::Update => ("update", "updates"),
        Verb::Delete => ("delete", "deletes"),
    };
    let mut command = RawDocumentBuf::try_from(&collection.command(verb, options)?)?;
    let items: RawArrayBuf = batch.iter().map(|write| &*write.item).collect();
    command.append(CString::try_from(items_name)?, items);
    collection.database.run_raw(&command)
}

impl Tally {
    fn add(&mut self, verb: Verb, mut reply: Document, earlier_writes: i64) -> Result<()> {
        let mut count = count_in(&reply, "n");
        for mut upsert in documents_in(&mut reply, "upserted") {
            let number = earlier_writes + count_in(&upsert, "index");
            self.upserted_ids.insert(number.to_string(), take(&mut upsert, "_id"));
            count -= 1;
        }
        match verb {
            Verb::Insert => self.inserted += count,
            Verb::Update => self.matched += count,
            Verb::Delete => self.deleted += count,
        }
        self.modified += count_in(&reply, "nModified");
        self.failures.add(&reply, earlier_writes)
    }

    /// `error`, with which the command for the writes in `batch` failed as a whole.
    fn interrupted(&self, error: Error, batch: Range<usize>, total: usize) -> Error {
        let place = match batch.len() {
            1 => format!("write {}", batch.end),
            _ => format!("writes {} to {}", batch.start + 1, batch.end),
        };
        let mut note = format!("That was {place} of {total}, and no later one was tried");
        if batch.start > 0 {
            note += &format!(". Before that: {}", self.summary());
        }
        if !self.failures.is_empty() {
            note += &format!(", and {}", self.failures);
        }
        error.with_note(&note)
    }

    fn summary(&self) -> String {
        let Self { inserted, modified, deleted, .. } = self;
        let inserted = inserted + self.upserted_ids.len() as i64;
        format!("{inserted} inserted, {modified} modified, {deleted} deleted")
    }

    pub(super) fn insert_one_result(mut self) -> Document {
        doc! { "acknowledged": true, "insertedId": take(&mut self.inserted_ids, "0") }
    }

    pub(super) fn insert_many_result(self) -> Document {
        doc! { "acknowledged": true, "insertedIds": self.inserted_ids }
    }

    pub(super) fn update_result(mut self) -> Document {
        let upserted = self.upserted_ids.len() as i64;
        doc! {
            "acknowledged": true,
            "insertedId": take(&mut self.upserted_ids, "0"),
            "matchedCount": from_integer(self.matched),
            "modifiedCount": from_integer(self.modified),
            "upsertedCount": from_integer(upserted),
        }
    }

    pub(super) fn delete_result(self) -> Document {
        doc! { "acknowledged": true, "deletedCount": from_integer(self.deleted) }
    }

    pub(super) fn bulk_result(self) -> Document {
        doc! {
            "acknowledged": true,
            "insertedCount": from_integer(self.inserted),
            "insertedIds": self.inserted_ids,
            "matchedCount": from_integer(self.matched),
            "modifiedCount": from_integer(self.modified),
            "deletedCount": from_integer(self.deleted),
            "upsertedCount": from_integer(self.upserted_ids.len() as i64),
            "upsertedIds": self.upserted_ids,
        }
    }
}

fn documents_in(reply: &mut Document, name: &str) -> impl Iterator<Item = Document> + use<> {
    let items = reply.get_array_mut(name).map(std::mem::take).unwrap_or_default();
    items.into_iter().filter_map(|item| match item {
        Bson::Document(document) => Some(document),
        _ => None,
    })
}

/// Fails if the reply to a command holds a refused write, so that a script does not run on.
pub(super) fn refuse_write_errors(reply: &Document) -> Result<()> {
    let mut failures = Failures::default();
    failures.add(reply, 0)?;
    let Some((number, error)) = failures.take_first() else { return Ok(()) };
    let count = count_in(reply, "n");
    Err(error.with_note(&format!("That was write {number}; {failures}, and `n` is {count}")))
}
