//! Indexes that are only recorded, validators, time series and `bulkWrite`, where the recorded cases
//! cannot tell: the Rust API, messages, limits and the options that MongoDB lacks.

use crate::fixture::{Fixture, START, assert_refused, at_ms, code};
use ebbdb::bson::{Document, doc};
use ebbdb::{Code, FindOneAndUpdateOptions, Index, UpdateOptions};
use std::time::Duration;

const INVALID: Code = Code::DOCUMENT_VALIDATION_FAILURE;

fn with_options(options: Document) -> Fixture {
    let f = Fixture::new();
    f.db.create_collection_with("items", options).unwrap();
    f
}

fn series(seconds: i32) -> Fixture {
    with_options(doc! { "timeseries": { "timeField": "at" }, "expireAfterSeconds": seconds })
}

#[test]
fn an_unbuilt_index_costs_no_later_index_and_serves_no_query() {
    let f = Fixture::new();
    let ttl = Index::new(doc! { "until": 1 }).expire_after(Duration::ZERO);
    f.items.create_indexes([Index::new(doc! { "body": "text" }), ttl]).unwrap();
    f.items.insert_one(doc! { "until": at_ms(1) }).unwrap();
    f.advance_ms(1);
    assert_eq!(f.all(), []);
    assert_eq!(f.items.list_index_names().unwrap(), ["_id_", "until_1", "body_text"]);
    for (filter, name) in [
        (doc! { "$text": { "$search": "a" } }, "$text"),
        (doc! { "at": { "$near": [0, 0] } }, "$near"),
    ] {
        assert_refused(f.items.find_one(filter), Code::NOT_IMPLEMENTED, name);
    }
    let hinted = ebbdb::FindOptions::default().hint("body_text");
    assert_refused(f.items.find_one_with(doc! {}, hinted), Code::NOT_IMPLEMENTED, "`text` index");
}

#[test]
fn a_validator_holds_for_every_method_that_writes() {
    let f = with_options(doc! { "validator": { "n": { "$gt": 0 } } });
    f.items.insert_one(doc! { "_id": 1, "n": 1 }).unwrap();
    let zero = || doc! { "$set": { "n": 0 } };
    assert_eq!(code(f.items.insert_many([doc! { "n": 1 }, doc! {}])), INVALID);
    assert_eq!(code(f.items.update_one(doc! {}, zero())), INVALID);
    assert_eq!(code(f.items.update_many(doc! {}, zero())), INVALID);
    assert_eq!(code(f.items.replace_one(doc! {}, doc! {})), INVALID);
    assert_eq!(code(f.items.find_one_and_update(doc! {}, zero())), INVALID);
    assert_eq!(
        code(f.store.transaction(|tx| tx.collection(&f.items).insert_one(doc! {}))),
        INVALID
    );
    assert_eq!(f.all(), [doc! { "_id": 1, "n": 1 }]);

    let unchecked = f.items.bypassing_validator();
    unchecked.update_one(doc! {}, zero()).unwrap();
    unchecked.find_one_and_replace(doc! {}, doc! {}).unwrap();
    f.store.transaction(|tx| tx.collection(&unchecked).insert_one(doc! {})).unwrap();

    f.db.modify_collection("items", doc! { "validator": {} }).unwrap();
    f.items.update_one(doc! {}, zero()).unwrap();
}

#[test]
fn a_refusal_names_the_rule_and_quotes_nothing_of_the_document() {
    let schema = |inner: Document| doc! { "$jsonSchema": { "properties": { "user": inner } } };
    for (validator, cause) in [
        (doc! { "$and": [{ "_id": { "$exists": true } }, { "user.name": 1 }] }, r#""user.name""#),
        (doc! { "$expr": { "$toInt": "$user.name" } }, "$expr"),
        (schema(doc! { "required": ["name", "mail"] }), r#""user.mail" is missing"#),
        (schema(doc! { "additionalProperties": false }), "additionalProperties"),
        (
            schema(doc! { "properties": { "name": { "bsonType": "string", "maxLength": 3 } } }),
            r#""user.name" does not satisfy "maxLength""#,
        ),
        (
            schema(doc! { "properties": { "age": { "minimum": 7, "exclusiveMinimum": true } } }),
            r#""user.age""#,
        ),
    ] {
        let f = with_options(doc! { "validator": validator });
        let user = doc! { "_id": "SECRET", "user": { "name": "SECRET", "age": 7, "SECRET": 1 } };
        let refusal = f.items.insert_one(user);
        assert!(!format!("{refusal:?}").contains("SECRET"));
        assert_refused(refusal, INVALID, cause);
    }
}

#[test]
fn a_validator_past_the_limits_is_refused() {
    let f = Fixture::new();
    let create = |validator| f.db.create_collection_with("items", doc! { "validator": validator });
    assert_refused(create(doc! { "a": "x".repeat(1 << 20) }), Code::BSON_OBJECT_TOO_LARGE, "1 MiB");
    let nested = |levels| (1..levels).fold(doc! {}, |inner, _| doc! { "a": inner });
    assert_refused(create(nested(96)), Code::OVERFLOW, "95 levels");
    create(nested(95)).unwrap();
    let listing = f.db.run_command(doc! { "listCollections": 1 }).unwrap();
    ebbdb_index::validate(&listing.to_vec().unwrap()).unwrap();
}

#[test]
fn no_validator_holds_up_a_delivery_and_none_lifts_require_expiry() {
    let f = Fixture::expiring();
    f.db.create_collection_with("lapsed", doc! { "validator": { "never": true } }).unwrap();
    f.db.modify_collection("items", doc! { "expireInto": "lapsed", "requireExpiry": true })
        .unwrap();
    f.items.insert_one(doc! { "until": at_ms(1) }).unwrap();
    f.advance_ms(1);
    f.store.sweep().unwrap();
    assert_eq!(f.db.collection::<Document>("lapsed").count_documents(doc! {}).unwrap(), 1);

    let bypass = doc! { "insert": "items", "documents": [{}], "bypassDocumentValidation": true };
    assert_eq!(f.db.run_command(bypass).unwrap().get_i32("n").unwrap(), 0);
}

#[test]
fn a_measurement_goes_at_its_deadline_and_stays_gone_when_the_lifetime_is_turned_off() {
    let f = series(1);
    f.fill(2, |id| doc! { "_id": id, "at": at_ms(id.into()) });
    f.items.drop_index("_time_").unwrap();
    f.advance_ms(999);
    assert_eq!(f.all().len(), 2);
    let preview = doc! { "collMod": "items", "expireAfterSeconds": 0, "dryRun": true };
    assert_eq!(f.db.run_command(preview).unwrap().get_i32("expiringAtOnce").unwrap(), 2);
    f.advance_ms(1);
    f.db.modify_collection("items", doc! { "expireAfterSeconds": "off" }).unwrap();
    f.advance_ms(9000);
    assert_eq!(f.all(), [doc! { "_id": 1, "at": at_ms(1) }]);
}

#[test]
fn nothing_but_measurements_gets_into_a_time_series() {
    let f = series(60);
    f.items.insert_one(doc! { "at": START }).unwrap();
    assert_refused(
        f.items.update_one(doc! {}, doc! { "$unset": { "at": 1 } }),
        Code::BAD_VALUE,
        "at",
    );
    let bucket = doc! { "control": { "version": 2 }, "data": {} };
    assert_refused(f.items.insert_one(bucket), Code::NOT_IMPLEMENTED, "buckets");

    let holds = f.db.collection::<Document>("holds");
    assert_refused(holds.set_expire_into(Some("items")), Code::INVALID_OPTIONS, "time series");
    holds.set_expire_into(Some("later")).unwrap();
    let late = f.db.create_collection_with("later", doc! { "timeseries": { "timeField": "at" } });
    assert_refused(late, Code::INVALID_OPTIONS, "time series");
    assert_refused(f.items.rename("later"), Code::INVALID_OPTIONS, "time series");
}

#[test]
fn mongodump_finds_the_measurements_where_it_looks_for_buckets() {
    let f = series(60);
    f.db.collection::<Document>("plain").insert_one(doc! {}).unwrap();
    f.db.run_command(doc! { "insert": "system.buckets.items", "documents": [{ "at": START }] })
        .unwrap();
    let count = |name| f.db.run_command(doc! { "count": name }).unwrap().get_i32("n").unwrap();
    assert_eq!(["items", "system.buckets.items", "system.buckets.plain"].map(count), [1, 1, 0]);
}

fn bulk_write(ids: impl Iterator<Item = i32>) -> Document {
    let ops: Vec<_> = ids.map(|id| doc! { "insert": id % 2, "document": { "_id": id } }).collect();
    let namespaces = [doc! { "ns": "app.items" }, doc! { "ns": "other.items" }];
    doc! { "bulkWrite": 1, "ops": ops, "nsInfo": namespaces.to_vec(), "ordered": false }
}

#[test]
fn a_bulk_write_gives_its_results_through_a_cursor() {
    let f = Fixture::new();
    let (admin, mut command) = (f.store.database("admin"), bulk_write([0, 1, 0].into_iter()));
    command.insert("cursor", doc! { "batchSize": 1 });
    let reply = admin.run_command(command).unwrap();
    assert_eq!(["nInserted", "nErrors"].map(|name| reply.get_i32(name).unwrap()), [2, 1]);
    let id = reply.get_document("cursor").unwrap().get_i64("id").unwrap();
    let more = admin.run_command(doc! { "getMore": id, "collection": "$cmd.bulkWrite" }).unwrap();
    let rest = more.get_document("cursor").unwrap().get_array("nextBatch").unwrap();
    assert_eq!(rest[0], doc! { "ok": 1.0, "idx": 1, "n": 1 }.into());
    assert_eq!(rest[1].as_document().unwrap().get_i32("code").unwrap(), 11000);
}

#[test]
fn a_bulk_write_in_a_transaction_is_all_or_nothing() {
    let f = Fixture::new();
    let run = |ids: [i32; 3]| {
        f.store.transaction(|tx| tx.run_command("admin", bulk_write(ids.into_iter())))
    };
    assert_eq!(code(run([0, 1, 0])), Code::DUPLICATE_KEY);
    assert_eq!(f.store.list_database_names().unwrap(), [""; 0]);
    run([0, 1, 2]).unwrap();
    assert_eq!(f.all().len(), 2);
}

#[test]
fn a_time_limit_covers_the_wait_for_another_writer() {
    let (f, limit) = (Fixture::new(), Duration::from_millis(5));
    let set = || doc! { "$set": { "n": 1 } };
    let update =
        || code(f.items.update_one_with(doc! {}, set(), UpdateOptions::default().max_time(limit)));
    let find_and_update = || {
        let options = FindOneAndUpdateOptions::default().max_time(limit);
        code(f.items.find_one_and_update_with(doc! {}, set(), options))
    };
    let command =
        || code(f.db.run_command(doc! { "insert": "items", "documents": [{}], "maxTimeMS": 5 }));
    let codes = f.store.transaction(|_| {
        std::thread::scope(|scope| {
            let writers = [scope.spawn(update), scope.spawn(find_and_update), scope.spawn(command)];
            while !writers.iter().all(|writer| writer.is_finished()) {
                f.advance_ms(1);
                std::thread::yield_now();
            }
            Ok::<_, ebbdb::Error>(writers.map(|writer| writer.join().unwrap()))
        })
    });
    assert_eq!(codes.unwrap(), [Code::MAX_TIME_MS_EXPIRED; 3]);
}
