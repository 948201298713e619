//! Asking a store every kind of question.

use crate::sample::open;
use bson::{Document, doc};
use ebbdb::{Error, Result};
use ebbdb_tests::disk::SimDisk;
use ebbdb_tests::{TestStore, at};
use std::collections::BTreeMap;

/// What each question gave, or the one error of a store that does not open.
pub type Answers = Vec<Result<Document>>;

fn questions() -> Vec<Document> {
    let mut questions = vec![
        doc! { "listCollections": 1 },
        doc! { "listIndexes": "c" },
        doc! { "count": "c" },
        doc! { "count": "c", "query": { "t": { "$gt": at(0) } } },
        doc! { "find": "c", "hint": "t" },
        doc! { "find": "c", "sort": { "u": -1 }, "hint": "u" },
        doc! { "find": "c", "filter": { "u": { "$in": [3, 4, 5, 30] } } },
        doc! { "aggregate": "c", "pipeline": [{ "$group": { "_id": 0, "n": { "$sum": "$u" } } }], "cursor": {} },
        doc! { "find": "ring", "sort": { "_id": -1 } },
        doc! { "find": "posts", "filter": { "tags": { "$gte": "x" } } },
        doc! { "distinct": "posts", "key": "tags" },
    ];
    questions.extend(["c", "ring", "posts"].map(|name| doc! { "find": name }));
    questions.extend([1, 2, 3, 4, 9].map(|id| doc! { "find": "c", "filter": { "_id": id } }));
    questions
}

/// Reads in every way, claims a key that is taken, compacts, and reads all documents again.
pub fn answers(disk: &SimDisk) -> Answers {
    let db = match open(disk) {
        Ok(db) => db,
        Err(error) => return vec![Err(error)],
    };
    let ask = |question| db.database().run_command(question);
    let mut answers: Answers = questions().into_iter().map(ask).collect();
    answers.push(match db.collection().insert_one(&doc! { "_id": 99, "u": 9 }) {
        Err(Error::DuplicateKey(_)) => Ok(doc! { "taken": true }),
        outcome => outcome.map(|_| doc! { "taken": false }),
    });
    answers.push(db.store().compact().map(|()| doc! {}));
    answers.extend(["c", "ring", "posts"].map(|name| ask(doc! { "find": name })));
    answers
}

pub fn are_same(actual: &Answers, expected: &Answers) -> bool {
    let same = |(a, b): (&Result<Document>, &Result<Document>)| a.as_ref().ok() == b.as_ref().ok();
    actual.len() == expected.len() && actual.iter().zip(expected).all(same)
}

/// Each collection's documents, in their natural order.
pub fn documents(db: &TestStore) -> BTreeMap<String, Vec<Document>> {
    let store = db.store();
    let mut all = BTreeMap::new();
    for database in store.list_database_names().unwrap().iter().map(|name| store.database(name)) {
        for name in database.list_collection_names().unwrap() {
            let found = database.collection(&name).find(doc! {}).unwrap().map(Result::unwrap);
            all.insert(format!("{}.{name}", database.name()), found.collect());
        }
    }
    all
}
