//! Storing a stream of documents up to its first bad one, so that what is stored is a prefix.

use super::{Record, Stop, Tally};
use crate::Result;
use bson::RawDocumentBuf;
use ebbdb::{Collection, Store};

/// A commit ends at whichever comes first.
const BATCH_DOCUMENTS: usize = 2000;
const BATCH_BYTES: usize = 2 << 20;

/// Stores `records` in the collection of `tally`. After an error, that counts all before it.
pub(crate) fn load(
    store: &Store,
    records: impl Iterator<Item = Result<Record>>,
    tally: &mut Tally,
    stop: &Stop,
) -> Result<()> {
    let collection = tally.name.in_store::<()>(store);
    if !tally.name.options_in(store)?.is_some_and(|options| options.contains_key("capped")) {
        return load_in_batches(store, records, tally, stop);
    }
    let (held, stored) = (collection.estimated_document_count()?, tally.stored);
    let loaded = load_in_batches(store, records, tally, stop);
    let offered = held + tally.stored - stored;
    *tally.evicted.get_or_insert(0) +=
        offered.saturating_sub(collection.estimated_document_count()?);
    loaded
}

fn load_in_batches(
    store: &Store,
    mut records: impl Iterator<Item = Result<Record>>,
    tally: &mut Tally,
    stop: &Stop,
) -> Result<()> {
    let collection = tally.name.in_store(store);
    let (mut batch, mut bytes) = (Vec::new(), 0);
    loop {
        let next = stop.check().and_then(|()| records.next().transpose());
        let ending = match next {
            Ok(Some(record)) => {
                bytes += record.document.as_bytes().len();
                batch.push(record);
                None
            }
            // Ctrl-C also ends whatever writes into a pipe, and that is no proper end.
            Ok(None) => Some(stop.check()),
            Err(error) => Some(stop.check().and(Err(error))),
        };
        if ending.is_some() || batch.len() >= BATCH_DOCUMENTS || bytes >= BATCH_BYTES {
            insert(store, &collection, &batch, tally)?;
            batch.clear();
            bytes = 0;
        }
        if let Some(ending) = ending {
            return ending;
        }
    }
}

/// A batch is all or nothing, so one that is refused is halved until the culprit stands alone.
fn insert(
    store: &Store,
    collection: &Collection<RawDocumentBuf>,
    batch: &[Record],
    tally: &mut Tally,
) -> Result<()> {
    use ebbdb::Error::{DuplicateKey, Refused};
    // First, so that nothing can fail between storing documents and counting them.
    let expiries = batch.iter().map(|record| collection.expiry_of(&record.document));
    let stored = expiries.collect::<ebbdb::Result<Vec<_>>>().and_then(|expiries| {
        collection.insert_many(batch.iter().map(|record| &record.document)).map(|_| expiries)
    });
    match (stored, batch) {
        (Ok(expiries), _) => {
            let now = store.now();
            batch.iter().zip(expiries).for_each(|(record, at)| tally.add(record.place, at, now));
            Ok(())
        }
        (Err(DuplicateKey(key)), [only]) if tally.passes_repeats && key.index == "_id_" => {
            tally.add_repeat(only.place);
            Ok(())
        }
        (Err(refusal @ (Refused { .. } | DuplicateKey(_))), [only]) => {
            Err(only.place.locate(refusal.into()))
        }
        (Err(Refused { .. } | DuplicateKey(_)), [_, _, ..]) => {
            let (first, second) = batch.split_at(batch.len() / 2);
            insert(store, collection, first, tally)?;
            insert(store, collection, second, tally)
        }
        (Err(error), _) => Err(error.into()),
    }
}
