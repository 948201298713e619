//! A client that tries each write until it is acknowledged. The primary must then hold exactly what the
//! model does, so a write that is lost or made twice shows at once.

use super::ThreeMembers;
use super::tally::Event;
use crate::at;
use bson::{Binary, Document, RawDocumentBuf, Uuid, doc};
use ebbdb::replica::Replica;
use ebbdb::wire::may_touch_many;
use ebbdb::{Code, Result};
use std::collections::BTreeMap;

const DATABASE: &str = "db";
const IDS: usize = 8;
/// So many regular expressions take three commits.
const BULK: usize = 40;

#[derive(Default)]
pub struct Client {
    model: BTreeMap<i32, Item>,
    /// Each write has the next. It is its `txnNumber`, and is in its marker.
    number: i64,
}

#[derive(Clone, Copy)]
struct Item {
    count: i32,
    written_by: i64,
    until: i64,
}

/// What the files are searched for.
pub const MARKER: &str = "<marker ";

fn marker(number: i64) -> String {
    format!("{MARKER}{number}>")
}

impl Client {
    pub fn live_markers(&self) -> Vec<String> {
        self.model.values().map(|item| marker(item.written_by)).collect()
    }

    pub fn expire(&mut self, now: i64) {
        self.model.retain(|_, item| item.until > now);
    }

    fn documents(&self) -> Vec<Document> {
        let document = |(id, item): (&i32, &Item)| {
            doc! { "_id": id, "count": item.count, "marker": marker(item.written_by), "until": at(item.until) }
        };
        self.model.iter().map(document).collect()
    }
}

/// Sends a command the way that a member's `routing` does.
fn route(replica: &Replica, command: &Document) -> Result<Document> {
    let raw = RawDocumentBuf::try_from(command)?;
    if command.contains_key("txnNumber") && !may_touch_many(&raw) {
        let shared = replica.together(|mut commit| Ok(commit.run(DATABASE, &raw)))??;
        if let Some(reply) = shared {
            return Ok(reply.try_into()?);
        }
    }
    replica.store().database(DATABASE).run_command(command.clone())
}

impl ThreeMembers {
    pub(super) fn create_ttl_index(&mut self) {
        let index = doc! { "key": { "until": 1 }, "name": "until", "expireAfterSeconds": 0 };
        self.send(doc! { "createIndexes": "c", "indexes": [index] }, Event::InDoubt);
    }

    pub(super) fn write(&mut self) {
        self.client.number += 1;
        let (id, number) = (self.rng.below(IDS) as i32, self.client.number);
        let (model, mut if_in_doubt) = (&mut self.client.model, Event::InDoubt);
        let (mut command, affected) = match self.rng.below(40) {
            0 => return self.change_index(),
            1 => {
                if_in_doubt = Event::BulkInDoubt;
                let ids = (0..BULK).map(|it| (it % IDS) as i32);
                let found = ids.clone().filter_map(|id| model.get_mut(&id).map(|it| it.count += 1));
                let update = |id| {
                    doc! { "q": { "_id": id, "marker": { "$regex": "<" } }, "u": { "$inc": { "count": 1 } } }
                };
                (doc! { "update": "c", "updates": Vec::from_iter(ids.map(update)) }, found.count())
            }
            2..10 => {
                let delete = doc! { "q": { "_id": id }, "limit": 1 };
                (doc! { "delete": "c", "deletes": [delete] }, model.remove(&id).into_iter().count())
            }
            _ => {
                let until = self.time + self.rng.pick(&[1, 1_000, 20_000, 1_000_000]);
                let count = model.get(&id).map_or(0, |item| item.count) + 1;
                model.insert(id, Item { count, written_by: number, until });
                let change = doc! {
                    "$inc": { "count": 1 },
                    "$set": { "marker": marker(number), "until": at(until) },
                };
                let upsert = doc! { "q": { "_id": id }, "u": change, "upsert": true };
                (doc! { "update": "c", "updates": [upsert] }, 1)
            }
        };
        let session = Binary::from_uuid(Uuid::from_bytes([7; 16]));
        command.extend(doc! { "lsid": { "id": session }, "txnNumber": number });
        let reply = self.send(command, if_in_doubt);
        assert_eq!(reply.get_i32("n").ok(), Some(affected as i32), "the reply is {reply}");
        self.raft.lock().tally.note(Event::Write);
        let find = |replica: &Replica| {
            let items = replica.store().database(DATABASE).collection::<Document>("c");
            items.find(doc! {})?.collect::<Result<Vec<_>>>()
        };
        if let Ok(found) = self.on_leader(find) {
            assert_eq!(found, self.client.documents(), "the primary differs from the model");
        }
    }

    fn change_index(&mut self) {
        let index = doc! { "key": { "count": 1 }, "name": "count" };
        let create = doc! { "createIndexes": "c", "indexes": [index] };
        let command = if self.rng.one_in(2) {
            create
        } else {
            doc! { "dropIndexes": "c", "index": "count" }
        };
        // The model has no indexes, so it does not matter whether this is made.
        let _ = self.on_leader(|replica| match route(replica, &command) {
            Err(error) if error.code() == Code::INDEX_NOT_FOUND => Ok(()),
            outcome => outcome.map(drop),
        });
    }

    /// Gives the first reply that tells of no failure.
    fn send(&mut self, command: Document, if_in_doubt: Event) -> Document {
        self.raft.lock().say(format_args!("{command}"));
        let attempt = |replica: &Replica| {
            let reply = route(replica, &command)?;
            let failures = reply.get_array("writeErrors").ok();
            let Some(failure) = failures.and_then(|all| all.first()?.as_document()) else {
                return Ok(reply);
            };
            Err(ebbdb::Error::refused(Code(failure.get_i32("code")?), failure.get_str("errmsg")?))
        };
        loop {
            match self.on_leader(attempt) {
                Ok(reply) => return reply,
                Err(code) => {
                    self.raft.lock().tally.note_if(code == Code::PRIMARY_STEPPED_DOWN, if_in_doubt)
                }
            }
        }
    }
}
