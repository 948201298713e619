//! Reading and writing the collection of a [`TestStore`].

use super::TestStore;
use bson::{Bson, Document, doc};
use ebbdb::{Collection, Database};

impl TestStore {
    pub fn database(&self) -> Database {
        self.store().database("test")
    }

    pub fn collection(&self) -> Collection<Document> {
        self.database().collection("c")
    }

    /// Runs a command, which must succeed in full.
    #[track_caller]
    pub fn run(&self, command: Document) -> Document {
        let reply = self.database().run_command(command).expect("the command succeeds");
        assert_eq!(reply.get("writeErrors"), None);
        reply
    }

    /// Creates an ascending index on `field` that is named after it.
    pub fn try_index(&self, field: &str, options: Document) -> ebbdb::Result<()> {
        let mut spec = doc! { "key": { field: 1 }, "name": field };
        spec.extend(options);
        self.database().run_command(doc! { "createIndexes": "c", "indexes": [spec] }).map(drop)
    }

    #[track_caller]
    pub fn index(&self, field: &str, options: Document) {
        self.try_index(field, options).expect("the index is built");
    }

    /// Makes documents expire at the date in their field `t`.
    #[track_caller]
    pub fn expire_at_t(&self) {
        self.index("t", doc! { "expireAfterSeconds": 0 });
    }

    /// Changes the lifetime that the index `t` gives.
    #[track_caller]
    pub fn set_ttl_secs(&self, seconds: i32) {
        self.run(doc! { "collMod": "c", "index": { "name": "t", "expireAfterSeconds": seconds } });
    }

    #[track_caller]
    pub fn drop_index(&self, name: &str) {
        self.run(doc! { "dropIndexes": "c", "index": name });
    }

    pub fn index_names(&self) -> Vec<String> {
        let specs = self.first_batch(doc! { "listIndexes": "c" });
        specs.iter().map(|spec| spec.get_str("name").expect("a name").to_owned()).collect()
    }

    #[track_caller]
    pub fn insert(&self, document: Document) {
        self.collection().insert_one(&document).expect("the insert succeeds");
    }

    /// Updates or replaces one document, and tells whether it was there.
    #[track_caller]
    pub fn update(&self, id: impl Into<Bson>, update: Document) -> bool {
        let statement = doc! { "q": { "_id": id.into() }, "u": update };
        count_in(&self.run(doc! { "update": "c", "updates": [statement] })) == 1
    }

    /// Deletes one document, and tells whether it was there.
    #[track_caller]
    pub fn delete(&self, id: impl Into<Bson>) -> bool {
        let statement = doc! { "q": { "_id": id.into() }, "limit": 1 };
        count_in(&self.run(doc! { "delete": "c", "deletes": [statement] })) == 1
    }

    #[track_caller]
    pub fn get(&self, id: i32) -> Option<Document> {
        self.collection().get(id).expect("the read succeeds")
    }

    #[track_caller]
    pub fn count(&self, filter: Document) -> usize {
        count_in(&self.run(doc! { "count": "c", "query": filter }))
    }

    /// The `_id`s of all documents, which must be integers, after checking that the count and every
    /// index that covers all documents agree on them.
    #[track_caller]
    pub fn ids(&self) -> Vec<i32> {
        let ids = self.ids_where(doc! {});
        assert_eq!(self.count(doc! {}), ids.len(), "the count of {ids:?}");
        for spec in self.first_batch(doc! { "listIndexes": "c" }) {
            if !spec.contains_key("sparse") && !spec.contains_key("partialFilterExpression") {
                let by_index = self.found_ids(doc! { "hint": spec.get("name") });
                assert_eq!(by_index, ids, "through the index {spec}");
            }
        }
        ids
    }

    /// The `_id`s that match, in ascending order. Unlike [`TestStore::ids`], this names no index,
    /// and so works while one is being built.
    #[track_caller]
    pub fn ids_where(&self, filter: Document) -> Vec<i32> {
        self.found_ids(doc! { "filter": filter })
    }

    #[track_caller]
    fn found_ids(&self, options: Document) -> Vec<i32> {
        let mut command = doc! { "find": "c", "batchSize": i32::MAX };
        command.extend(options);
        let documents = self.first_batch(command);
        let mut ids: Vec<_> = documents.iter().map(|d| d.get_i32("_id").expect("an _id")).collect();
        ids.sort();
        ids
    }

    #[track_caller]
    pub fn first_batch(&self, command: Document) -> Vec<Document> {
        batch_in(&self.run(command), "firstBatch")
    }

    /// Opens a cursor, and returns a function that fetches the rest of its documents.
    #[track_caller]
    pub fn open_cursor(&self, command: Document) -> impl FnOnce() -> Vec<Document> {
        let reply = self.run(command);
        let id = reply.get_document("cursor").and_then(|c| c.get_i64("id")).expect("a cursor");
        move || batch_in(&self.run(doc! { "getMore": id, "collection": "c" }), "nextBatch")
    }
}

fn count_in(reply: &Document) -> usize {
    reply.get_i32("n").expect("a count") as usize
}

fn batch_in(reply: &Document, name: &str) -> Vec<Document> {
    let batch = reply.get_document("cursor").and_then(|c| c.get_array(name)).expect("a batch");
    batch.iter().map(|item| item.as_document().expect("a document").clone()).collect()
}
