//! Storing a stream of documents up to its first bad one, so that a second run can go on from there.
//!
//! A document with a duplicate key is counted and left out, as MongoDB's tools do.

use super::{Record, Stop, Tally};
use crate::Result;
use bson::RawDocumentBuf;
use ebbdb::Error::{DuplicateKey, Refused};
use ebbdb::{Collection, Expiry, Store};

/// A commit ends at whichever comes first.
const BATCH_DOCUMENTS: usize = 2000;
const BATCH_BYTES: usize = 2 << 20;

/// Stores `records` in `collection`, which is that of `tally`. After an error, that counts all
/// before it.
pub(crate) fn load(
    store: &Store,
    collection: &Collection<RawDocumentBuf>,
    records: impl Iterator<Item = Result<Record>>,
    tally: &mut Tally,
    stop: &Stop,
) -> Result<()> {
    if !tally.name.options_in(store)?.is_some_and(|options| options.contains_key("capped")) {
        return load_in_batches(store, collection, records, tally, stop);
    }
    let (held, stored) = (collection.estimated_document_count()?, tally.stored);
    let loaded = load_in_batches(store, collection, records, tally, stop);
    let offered = held + tally.stored - stored;
    *tally.evicted.get_or_insert(0) +=
        offered.saturating_sub(collection.estimated_document_count()?);
    loaded
}

fn load_in_batches(
    store: &Store,
    collection: &Collection<RawDocumentBuf>,
    mut records: impl Iterator<Item = Result<Record>>,
    tally: &mut Tally,
    stop: &Stop,
) -> Result<()> {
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
            insert(store, collection, &batch, tally)?;
            batch.clear();
            bytes = 0;
        }
        if let Some(ending) = ending {
            return ending;
        }
    }
}

fn insert(
    store: &Store,
    collection: &Collection<RawDocumentBuf>,
    batch: &[Record],
    tally: &mut Tally,
) -> Result<()> {
    // First, so that nothing can fail between storing documents and counting them.
    let expiries = batch.iter().map(|record| collection.expiry_of(&record.document));
    let at_once = expiries.collect::<ebbdb::Result<Vec<_>>>().and_then(|expiries| {
        collection.insert_many(batch.iter().map(|record| &record.document)).map(|_| expiries)
    });
    let outcomes = match at_once {
        Ok(expiries) => expiries.into_iter().map(Ok).collect(),
        Err(Refused { .. } | DuplicateKey(_)) => insert_each(store, collection, batch)?,
        Err(error) => return Err(error.into()),
    };
    let now = store.now();
    for (record, outcome) in batch.iter().zip(outcomes) {
        match outcome {
            Ok(expiry) => tally.add(record.place, expiry, now),
            Err(DuplicateKey(key)) => tally.duplicates.add(record.place, key.index),
            Err(refusal) => return Err(record.place.locate(refusal.into())),
        }
    }
    Ok(())
}

/// What became of each document up to the first bad one. It is one commit all the same, since a
/// sync between any two duplicates would take hours for a large file.
fn insert_each(
    store: &Store,
    collection: &Collection<RawDocumentBuf>,
    batch: &[Record],
) -> ebbdb::Result<Vec<ebbdb::Result<Expiry>>> {
    let mut attempts = 0;
    loop {
        let committed = store.transaction(|transaction| {
            let (inside, mut outcomes) = (transaction.collection(collection), Vec::new());
            for Record { document, .. } in batch {
                let expiry = collection.expiry_of(document);
                match expiry.and_then(|expiry| inside.insert_one(document).map(|_| expiry)) {
                    outcome @ (Ok(_) | Err(DuplicateKey(_))) => outcomes.push(outcome),
                    refusal @ Err(Refused { .. }) => {
                        outcomes.push(refusal);
                        break;
                    }
                    Err(error) => return Err(error),
                }
            }
            Ok(outcomes)
        });
        attempts += 1;
        match committed {
            // A document that held one of the keys has expired meanwhile.
            Err(error) if error.code() == ebbdb::Code::WRITE_CONFLICT && attempts < 100 => {}
            committed => return committed,
        }
    }
}
