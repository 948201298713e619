//! Stores each document of MongoDB's BSON corpus as a field's value. A valid one must come back
//! byte for byte, and a malformed one must be refused.
//!
//! The corpus's licence keeps it out of this project. It is `source/bson-corpus/tests` in
//! <https://github.com/mongodb/specifications>.
//!
//! ```text
//! EBB_BSON_CORPUS=FOLDER cargo run -p ebbdb-tests --example bson_corpus
//! ```

use bson::{RawDocumentBuf, doc};
use ebbdb::{Code, Collection, FindOptions};
use ebbdb_tests::TestStore;
use serde::Deserialize;
use std::error::Error;
use std::{env, fs};

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    valid: Vec<Valid>,
    #[serde(default, rename = "decodeErrors")]
    decode_errors: Vec<Malformed>,
    /// The name of the field that the file is about.
    test_key: Option<String>,
}

#[derive(Deserialize)]
struct Valid {
    canonical_bson: String,
    degenerate_bson: Option<String>,
    converted_bson: Option<String>,
}

#[derive(Deserialize)]
struct Malformed {
    description: String,
    bson: String,
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = env::var("EBB_BSON_CORPUS")
        .map_err(|_| "set EBB_BSON_CORPUS to the folder that has the corpus's JSON files")?;
    let (mut stored, mut refused) = (0, 0);
    for entry in fs::read_dir(&folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "json") {
            println!("{}", path.display());
            let file: File = serde_json::from_slice(&fs::read(&path)?)?;
            stored += check_valid(&file);
            file.decode_errors.iter().for_each(check_refused);
            refused += file.decode_errors.len();
        }
    }
    assert!(stored > 0 && refused > 0, "{folder} does not hold the corpus");
    println!("{stored} documents came back byte for byte, and {refused} were refused");
    Ok(())
}

/// `{_id: id, v: ...}` around any bytes.
fn wrapped(id: i32, hex: &str) -> RawDocumentBuf {
    let value = hex::decode(hex).expect("hexadecimal digits");
    let elements = [b"\x10_id\0".as_slice(), &id.to_le_bytes(), b"\x03v\0", &value, b"\0"].concat();
    let len = (elements.len() as u32 + 4).to_le_bytes();
    RawDocumentBuf::from_bytes([&len, &elements[..]].concat()).expect("the outside is well formed")
}

fn raw(db: &TestStore) -> Collection<RawDocumentBuf> {
    db.database().collection("c")
}

/// Gives the number of documents, counting each spelling.
fn check_valid(file: &File) -> usize {
    let spellings = file.valid.iter().flat_map(|case| {
        [&case.canonical_bson].into_iter().chain(&case.degenerate_bson).chain(&case.converted_bson)
    });
    let documents: Vec<_> = (0..).zip(spellings).map(|(id, hex)| wrapped(id, hex)).collect();
    let inner = format!("v.{}", file.test_key.as_deref().unwrap_or("a"));
    let insert = |db: &TestStore| {
        for document in &documents {
            raw(db).insert_one(document).unwrap_or_else(|error| panic!("{document:?}: {error}"));
        }
    };
    let index = |db: &TestStore| ["v", &inner].iter().for_each(|field| db.index(field, doc! {}));
    let stores = [
        TestStore::in_each_place(insert),
        TestStore::in_each_place(|db| {
            index(db);
            insert(db)
        }),
        TestStore::in_each_place(|db| {
            insert(db);
            index(db)
        }),
    ];
    for db in stores.iter().flatten().filter(|_| !documents.is_empty()) {
        assert_holds(db, &documents);
    }
    documents.len()
}

/// Reads each document by its `_id`, and all of them through each index.
fn assert_holds(db: &TestStore, documents: &[RawDocumentBuf]) {
    for (id, document) in (0..).zip(documents) {
        assert_eq!(raw(db).get(id).expect("a read").as_ref(), Some(document));
    }
    for index in db.index_names() {
        let options = FindOptions::default().hint(index.as_str()).sort(doc! { "_id": 1 });
        let found = raw(db).find_with(doc! {}, options).and_then(Iterator::collect);
        let found: Vec<_> = found.expect("a scan");
        assert_eq!(found, documents, "through {index}");
    }
}

fn check_refused(case: &Malformed) {
    let db = TestStore::default();
    let refusal = raw(&db).insert_one(wrapped(0, &case.bson)).err();
    assert_eq!(refusal.map(|error| error.code()), Some(Code::INVALID_BSON), "{}", case.description);
    assert_eq!(db.count(doc! {}), 0, "{}", case.description);
}
