//! Dumps of old MongoDB releases, and dumps with what EbbDB lacks.

use crate::folder::Folder;
use crate::support::assert_holds;
use bson::doc;
use serde_json::{Value, json};

/// The locale of a collation that only MongoDB has.
const LACKING: &str = "en@collation=search";

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ebb/samples/old-dumps");
/// Two documents, of which one is past its `until`.
const LOGINS: &[u8] = include_bytes!("samples/old-dumps/flags/app/logins.bson");

/// Restores a dump of those documents, which must have a TTL index. Gives the warnings.
#[track_caller]
fn restore(folder: &Folder, dump: &str) -> String {
    let (status, stdout, stderr) = folder.run(&["restore", "data", dump]);
    assert_eq!(status, 0, "{stderr}");
    assert_holds(stdout, "app.logins: 2 documents stored; 1 had already expired, and 0 will never");
    stderr
}

fn dump_with(metadata: &Value) -> Folder {
    let folder = Folder::new();
    folder.write("dump/app/logins.bson", LOGINS);
    folder.write("dump/app/logins.metadata.json", metadata.to_string());
    folder
}

fn ttl(changes: Value) -> Value {
    let mut index = json!({ "key": { "until": 1 }, "name": "ttl", "expireAfterSeconds": 0 });
    index.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    index
}

#[test]
fn old_dumps_restore_with_their_ttl_indexes() {
    for dump in ["flags", "system-indexes", "system-indexes/app", "system-indexes/app/logins.bson"]
    {
        assert_eq!(restore(&Folder::new(), &format!("{SAMPLES}/{dump}")), "");
    }
    assert_eq!(
        restore(&Folder::new(), &format!("{SAMPLES}/text-index")),
        "warning: an index is recorded but not built, so a query that needs it will be refused \
         collection=\"app.logins\" index=\"body_text\" kind=\"text\"\n"
    );

    // Renamed, with the oldest ending, an empty metadata file, and a stray file beside the database.
    let folder = Folder::new();
    let index = doc! { "key": { "until": 1.0 }, "name": "u", "ns": "was.logins", "expireAfterSeconds": 0.0 };
    folder.write("dump.1/app/logins.bin", LOGINS);
    folder.write("dump.1/app/logins.metadata.json", "");
    folder.write("dump.1/app/system.indexes.bson", index.to_vec().unwrap());
    folder.write("dump.1/stray.bson", LOGINS);
    assert_eq!(restore(&folder, "dump.1"), "warning: stray is in no database, and is left out\n");
}

#[test]
fn what_changes_no_answer_is_dropped_without_a_word() {
    let options = json!({
        "create": "logins", "flags": 0, "autoIndexId": false, "size": 1000, "capped": null,
        "storageEngine": { "wiredTiger": {} }, "validator": {}, "validationLevel": "off",
        "collation": { "locale": "simple" }, "clusteredIndex": { "key": { "_id": 1 } },
        "changeStreamPreAndPostImages": { "enabled": false },
    });
    let id = json!({ "v": 0, "key": { "_id": 1 }, "name": "_id_1", "sparse": true });
    let old =
        json!({ "v": 0, "safe": null, "w": 1, "background": null, "2dsphereIndexVersion": 2 });
    for metadata in [
        json!({ "options": options, "indexes": [id, ttl(old)] }),
        json!({ "Indexes": [{ "key": { "until": -1 }, "expireAfterSeconds": 1.5 }] }),
    ] {
        assert_eq!(restore(&dump_with(&metadata), "dump"), "");
    }
}

#[test]
fn what_ebbdb_lacks_is_named_and_the_documents_still_expire() {
    let other = |index: Value| json!({ "indexes": [index, ttl(json!({}))] });
    let with = |options: Value| json!({ "options": options, "indexes": [ttl(json!({}))] });
    let forever = json!({ "key": { "until": -1 }, "name": "long", "expireAfterSeconds": i32::MAX });
    for (metadata, warning) in [
        (
            with(json!({ "validator": { "$where": "1" } })),
            "`validator`, so later writes are not checked",
        ),
        (with(json!({ "collation": { "locale": LACKING } })), "`collation`, so strings compare"),
        (with(json!({ "capped": true, "size": 4096 })), "so it loses its cap"),
        (other(json!({ "key": { "at": "2dsphere" }, "unique": true })), "keys may now repeat"),
        (other(json!({ "key": { "a.$**": 1 } })), "kind=\"wildcard\""),
        (other(json!({ "key": { "a": 1 }, "expiresAfterSeconds": 0 })), "`expiresAfterSeconds`"),
        (
            other(json!({ "key": { "until": 1 }, "collation": { "locale": LACKING } })),
            "repeats another",
        ),
        (other(forever), "\"long\" loses its lifetime"),
    ] {
        assert_holds(restore(&dump_with(&metadata), "dump"), warning);
    }
}

#[test]
fn what_would_expire_at_another_time_is_refused() {
    let collated = |filter: Value| {
        let collation = json!({ "locale": LACKING, "strength": 2 });
        json!({ "indexes": [ttl(json!({ "collation": collation, "partialFilterExpression": filter }))] })
    };
    let no_string = collated(json!({ "until": { "$type": "date", "$exists": true } }));
    assert_holds(restore(&dump_with(&no_string), "dump"), "loses its `collation`");
    let others = "would expire other documents";
    for (metadata, cause) in [
        (json!({ "options": { "clusteredIndex": {}, "expireAfterSeconds": 0 } }), "by their `_id`"),
        (collated(json!({ "state": { "$gt": "a" } })), others),
        (collated(json!({ "state": "Guest" })), others),
        (collated(json!({ "$or": [{ "n": 1 }, { "state": { "$in": [1, "Guest"] } }] })), others),
        (collated(json!({ "plan": { "name": "Free" } })), others),
        (json!({ "indexes": [ttl(json!({ "expireAfterSeconds": "60" }))] }), "must be a number"),
    ] {
        let (status, _, stderr) = dump_with(&metadata).run(&["restore", "data", "dump"]);
        assert_eq!(status, 1);
        assert_holds(stderr, cause);
    }
}

#[test]
fn a_dump_may_lack_its_documents_or_have_some_twice() {
    let folder = dump_with(&json!({ "indexes": [ttl(json!({}))] }));
    folder.write("dump/app/twice.bson", LOGINS.repeat(2));
    folder.write("dump/app/bare.metadata.json", json!({ "indexes": [ttl(json!({}))] }).to_string());
    let warnings = restore(&folder, "dump");
    assert_holds(&warnings, "app.bare has no .bson file");
    assert_holds(&warnings, "left out 2 documents with a duplicate key: document 3");
    assert_eq!(folder.stored("data", "twice"), LOGINS);
    assert_eq!(folder.eval("use app; db.bare.getIndexes()[1].name").1, "\"ttl\"\n");
}

#[test]
fn of_two_spellings_of_one_filter_the_shorter_lifetime_is_kept() {
    let index = |name: &str, seconds: i32, filter: Value| {
        ttl(
            json!({ "name": name, "expireAfterSeconds": seconds, "partialFilterExpression": filter }),
        )
    };
    let dated = json!({ "until": { "$exists": true } });
    let folder = dump_with(&json!({ "indexes": [
        index("long", i32::MAX, json!({ "$and": [dated] })),
        index("short", 0, dated),
        index("other", 60, json!({ "plan": "free" })),
    ] }));
    let warnings = restore(&folder, "dump");
    assert_holds(&warnings, "\"long\" loses its lifetime");
    assert!(!warnings.contains("collMod"), "{warnings}");
    let kept = "[db.logins.getIndexes()[1].name, db.logins.getIndexes()[2].name]";
    assert_eq!(folder.eval(&format!("use app; {kept}")).1, "[\"short\",\"other\"]\n");
}

#[test]
fn the_advice_for_a_refused_index_widens_no_lifetime() {
    let unusable = ttl(json!({ "partialFilterExpression": { "plan": { "$ne": "paid" } } }));
    let namesake = ttl(json!({ "key": { "made": 1 } }));
    for indexes in [json!([unusable]), json!([ttl(json!({})), namesake])] {
        let folder = dump_with(&json!({ "indexes": indexes }));
        let (status, _, stderr) = folder.run(&["restore", "data", "dump"]);
        assert_eq!(status, 1);
        assert_holds(&stderr, "Remove that whole index from the file");
        assert!(!stderr.contains("drop it"), "{stderr}");
    }
}

#[test]
fn the_json_report_lists_what_was_left_out() {
    let left_out = |dump: &str| {
        let arguments = ["restore", "data", &format!("{SAMPLES}/{dump}"), "--json"];
        serde_json::from_str::<Value>(&Folder::new().run(&arguments).1).unwrap()["leftOut"].take()
    };
    assert_eq!(left_out("flags"), json!([]));
    assert_eq!(left_out("text-index"), json!([]));

    let unique = json!({ "key": { "a": "2d" }, "name": "g", "unique": true });
    let folder = dump_with(&json!({ "indexes": [unique] }));
    let (_, report, _) = folder.run(&["restore", "data", "dump", "--json"]);
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(
        report["leftOut"],
        json!([
            "app.logins: EbbDB lacks unique `2d` indexes, so the index \"g\" is left out, and its keys may now repeat"
        ])
    );
}

#[test]
fn an_index_whose_filter_ebbdb_lacks_is_left_out_unless_it_has_a_lifetime() {
    let filter = json!({ "at": { "$geoWithin": { "$box": [[0, 0], [1, 1]] } } });
    let plain = json!({ "key": { "a": 1 }, "name": "near", "partialFilterExpression": filter });
    let warning = restore(&dump_with(&json!({ "indexes": [ttl(json!({})), plain] })), "dump");
    assert_holds(warning, "\"near\" is left out: EbbDB does not support the query operator $geo");

    let folder =
        dump_with(&json!({ "indexes": [ttl(json!({ "partialFilterExpression": filter }))] }));
    let (status, _, error) = folder.run(&["restore", "data", "dump"]);
    assert_eq!(status, 1);
    assert_holds(error, "$geoWithin");
}
