//! Whatever the store accepts, it reads back: from the log, the manifest and segments.

use crate::nested;
use bson::spec::BinarySubtype;
use bson::{Binary, Bson, DateTime, Document, RawDocumentBuf, bson, doc};
use ebbdb::{Options, simulation};
use ebbdb_tests::{Rng, TestStore, at};
use std::collections::BTreeMap;

const SEEDS: u64 = 60;
const COMMANDS_PER_SEED: usize = 40;

/// Makes commands that are deep, wide and odd, and about as often refused as accepted.
struct Generator(Rng);

impl Generator {
    /// Mostly one of a few, so that commands meet each other's work.
    fn name(&mut self) -> String {
        const ODD: &[&str] = &[
            "",
            " ",
            "*",
            "_id",
            "_id_",
            "a.b",
            "a.0",
            "a..b",
            "$a",
            "a\n",
            "é😀",
            "../x",
            "\u{feff}",
            "system.x",
            "id",
            "spec",
            "$numberLong",
            "$date",
        ];
        match self.0.below(12) {
            0 => self.0.pick(ODD).into(),
            1 => "n".repeat(self.0.pick(&[63, 64, 191, 250, 251, 4096, 70_000])),
            _ => self.0.pick(&["a", "b", "c"]).into(),
        }
    }

    fn number(&mut self) -> Bson {
        let decimal = self.0.pick(&["1", "-1.00", "NaN", "1E+6000"]).parse().unwrap();
        match self.0.below(8) {
            0 => self.0.pick(&[0, -1, 1 << 31, 1 << 50, i64::MAX, i64::MIN]).into(),
            1 => self.0.pick(&[-0.0, 0.5, -1.0, 1e300, f64::NAN, f64::INFINITY]).into(),
            2 => Bson::Decimal128(decimal),
            _ => self.0.pick(&[1, 1, 4096, i32::MAX]).into(),
        }
    }

    fn deep(&mut self) -> Bson {
        let wrap = |inner: Bson, kind| match kind {
            0 => bson!([inner]),
            1 => bson::JavaScriptCodeWithScope { code: "f".into(), scope: doc! { "a": inner } }
                .into(),
            _ => bson!({ "a": inner }),
        };
        (0..88 + self.0.below(22)).fold(1.into(), |inner, _| wrap(inner, self.0.below(6)))
    }

    fn value(&mut self) -> Bson {
        let pattern = self.0.pick(&["^a", r"[\pL]$", r"\u00e9", "(", "(?=a)"]).try_into().unwrap();
        let options = self.0.pick(&["", "xi", "g"]).try_into().unwrap();
        let subtype = BinarySubtype::from(self.0.pick(&[0, 2, 4, 9, 0x80]));
        match self.0.below(14) {
            0..=2 => self.deep(),
            3 => Binary { subtype, bytes: vec![0xFF; self.0.below(20)] }.into(),
            4 => bson::Regex { pattern, options }.into(),
            5 => self.0.pick(&[DateTime::MIN, DateTime::MAX, at(0)]).into(),
            6 => [Bson::Null, Bson::Undefined, Bson::MinKey, Bson::MaxKey][self.0.below(4)].clone(),
            7 => bson!({ self.name(): self.value() }),
            8 => bson!([{ "$numberLong": "5" }, { "$oid": 1 }, Bson::Symbol("s".into()), "a\0b"]),
            9 => (0..2000).map(|n| (format!("f{n}"), Bson::Int32(n))).collect::<Document>().into(),
            10 => self.name().into(),
            _ => self.number(),
        }
    }

    fn filter(&mut self) -> Document {
        match self.0.below(9) {
            0 => {
                let operator = self.0.pick(&["$and", "$or"]);
                let levels = self.0.pick(&[1, 2, 3, 47, 51, 52]);
                (0..levels).fold(doc! { "a": 1 }, |inner, _| doc! { operator: [inner] })
            }
            1 => doc! { "$or": [self.filter(), self.filter()] },
            2 => doc! { self.name(): { "$in": [self.value(), self.value()] } },
            3 => {
                doc! { self.name(): { self.0.pick(&["$eq", "$gt", "$lte", "$type"]): self.value() } }
            }
            4 => nested(94 + self.0.below(14)),
            _ => doc! { self.name(): self.value() },
        }
    }

    /// Adds each of `options` now and then, with a value that mostly suits it.
    fn with(&mut self, mut document: Document, options: &[&str]) -> Document {
        for &option in options {
            let (odds, value) = match option {
                _ if self.0.one_in(40) => (2, self.value()),
                "partialFilterExpression" => (1, self.filter().into()),
                "validator" | "storageEngine" | "collation" | "weights" => {
                    (30, self.filter().into())
                }
                "expireInto" => (3, self.name().into()),
                "expireAfterSeconds" => (2, self.number()),
                "v" | "max" | "cappedSize" | "cappedMax" => (8, self.number()),
                _ => (6, true.into()),
            };
            if self.0.one_in(odds) {
                document.insert(option, value);
            }
        }
        document
    }

    fn index(&mut self) -> Document {
        let mut key = doc! { self.name(): self.number() };
        key.extend((0..self.0.pick(&[0, 0, 0, 0, 31, 32])).map(|n| (format!("k{n}"), (-1).into())));
        let spec = doc! { "key": key, "name": self.name() };
        let spec = self.with(spec, &["partialFilterExpression", "expireAfterSeconds", "v"]);
        self.with(spec, &["unique", "sparse", "hidden", "background", "collation", "weights"])
    }

    /// Each part is within the limit of depth, but the result may not be.
    fn deepening(&mut self) -> Bson {
        let path = vec!["p"; self.0.pick(&[1, 49, 50, 51, 99, 100])].join(".");
        match self.0.below(5) {
            0 => bson!({ "$set": { path: nested(50) } }),
            1 => bson!({ "$push": { path: nested(49) } }),
            2 => bson!({ "$rename": { "a": path } }),
            3 => bson!([{ "$set": { path: "$$ROOT" } }]),
            _ => bson!([{ "$replaceWith": { "a": [["$$ROOT"]] } }]),
        }
    }

    fn command(&mut self) -> (String, Document) {
        let database = if self.0.one_in(8) { self.name() } else { "test".into() };
        let name = self.name();
        let command = match self.0.below(16) {
            0 => self.with(doc! { "create": name }, &["expireInto", "requireExpiry", "validator"]),
            1 => {
                let capped = doc! { "create": name, "capped": true, "size": self.number() };
                self.with(capped, &["max", "storageEngine"])
            }
            2 => self.with(doc! { "collMod": name }, &["expireInto", "cappedSize", "cappedMax"]),
            3 => {
                let index = doc! { "name": self.name() };
                doc! { "collMod": name, "index": self.with(index, &["expireAfterSeconds", "hidden"]) }
            }
            4 => {
                let to = format!("{}.{}", self.name(), self.name());
                let rename = doc! { "renameCollection": format!("{database}.{name}"), "to": to };
                return ("admin".into(), self.with(rename, &["dropTarget"]));
            }
            5 => doc! { "dropIndexes": name, "index": self.name() },
            6 | 7 => {
                doc! { "insert": name, "documents": [{ "_id": self.value(), "a": self.value() }] }
            }
            8 | 9 => {
                let update = doc! { "q": {}, "u": self.deepening(), "upsert": true, "multi": true };
                doc! { "update": name, "updates": [update] }
            }
            10 => doc! { "delete": name, "deletes": [{ "q": {}, "limit": 1 }] },
            _ => doc! { "createIndexes": name, "indexes": [self.index()] },
        };
        (database, command)
    }
}

/// The bytes of every collection's options, indexes and documents.
fn contents(db: &TestStore) -> Vec<(String, Vec<RawDocumentBuf>)> {
    let (store, mut contents) = (db.store(), Vec::new());
    for name in store.list_database_names().unwrap() {
        let database = store.database(&name);
        let mut parts = vec![database.run_command(doc! { "listCollections": 1 }).unwrap()];
        for collection in database.list_collection_names().unwrap() {
            parts.push(database.run_command(doc! { "listIndexes": &collection }).unwrap());
            let collection = database.collection::<Document>(&collection);
            parts.extend(collection.find(doc! {}).unwrap().map(Result::unwrap));
        }
        contents.push((name, parts.iter().map(|part| part.try_into().unwrap()).collect()));
    }
    contents
}

#[test]
fn whatever_is_accepted_is_read_back() {
    let mut outcomes = BTreeMap::<_, [usize; 2]>::new();
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let (mut generator, db) = (Generator(Rng::new(seed)), TestStore::default());
        for _ in 0..COMMANDS_PER_SEED {
            let (database, command) = generator.command();
            let kind = command.keys().next().unwrap().clone();
            let reply = db.store().database(&database).run_command(command);
            let is_accepted = reply.is_ok_and(|reply| !reply.contains_key("writeErrors"));
            outcomes.entry(kind).or_default()[usize::from(is_accepted)] += 1;
        }
        db.sweep();
        let accepted = contents(&db);
        db.kill_and_reopen();
        assert!(contents(&db) == accepted, "from the log");
        db.flush();
        db.reopen();
        assert!(contents(&db) == accepted, "from the manifest and segments");
        db.close();
        let options = Options::default().clock(db.clock().clone());
        let damage = simulation::verify(db.disk.mount(), options).unwrap().damage;
        assert!(damage.is_empty(), "{damage:?}");
    }
    let both_happen = outcomes.values().flatten().all(|count| *count >= 10);
    assert!(both_happen, "refused and accepted: {outcomes:?}");
}
