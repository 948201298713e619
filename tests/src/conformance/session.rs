//! What a case keeps from step to step: its transactions, and the cursors that it follows.

use super::{Refusal, Target};
use bson::{Binary, Bson, Document, Uuid, doc};
use std::collections::HashMap;

#[derive(Default)]
pub struct Sessions {
    transactions: HashMap<String, Uuid>,
    /// The `getMore` of each.
    cursors: HashMap<String, Document>,
}

impl Sessions {
    /// `command` as part of the transaction `name`, which its first command starts.
    pub fn in_transaction(&mut self, name: &str, mut command: Document) -> Document {
        if !self.transactions.contains_key(name) {
            command.insert("startTransaction", true);
        }
        let session = Binary::from_uuid(*self.transactions.entry(name.into()).or_default());
        command.extend(doc! { "lsid": { "id": session }, "txnNumber": 1_i64, "autocommit": false });
        command
    }

    /// Opens a cursor that has no end, and gives its first batch.
    pub fn follow(
        &mut self,
        target: &mut impl Target,
        database: &str,
        name: &str,
        command: Document,
    ) -> Result<Document, Refusal> {
        let awaits = command.contains_key("aggregate") || command.contains_key("awaitData");
        let reply = target.run(database, command)?;
        let cursor = reply.get_document("cursor").expect("a cursor");
        let (_, collection) = cursor.get_str("ns").expect("a name").split_once('.').expect("a dot");
        let mut more = doc! { "getMore": cursor.get("id"), "collection": collection };
        more.extend(awaits.then(|| ("maxTimeMS".into(), 1.into())));
        self.cursors.insert(name.into(), more);
        Ok(reduced(cursor, "firstBatch"))
    }

    /// What has come since. In one process, that is all in one batch.
    pub fn more(&self, target: &mut impl Target, name: &str) -> Result<Document, Refusal> {
        let database = target.database().to_owned();
        let reply = target.run(&database, self.cursors[name].clone())?;
        Ok(reduced(reply.get_document("cursor").expect("a cursor"), "nextBatch"))
    }
}

fn reduced(cursor: &Document, batch: &str) -> Document {
    let mut documents = cursor.get_array(batch).expect("a batch").clone();
    for event in documents.iter_mut().filter_map(Bson::as_document_mut) {
        if event.get_document("_id").is_ok_and(|id| id.contains_key("_data")) {
            event.remove("_id");
        }
    }
    doc! { "docs": documents, "ended": cursor.get_i64("id").expect("an id") == 0 }
}
