//! Previews of a TTL, and `requireExpiry`.

use crate::fixture::{Fixture, at_ms};
use ebbdb::bson::{DateTime, Document, doc};
use ebbdb::offline::NoDeadlineCause;
use ebbdb::{Code, Expiry, Index, TtlPreview, UpdateOptions};
use std::time::Duration;

fn ttl(field: &str, seconds: u64) -> Index {
    Index::new(doc! { field: 1 }).expire_after(Duration::from_secs(seconds))
}

fn numbers(preview: ebbdb::Result<TtlPreview>) -> (u64, u64, u64) {
    preview.map(|p| (p.live, p.expiring_at_once, p.never_expiring)).unwrap()
}

#[test]
fn a_preview_counts_what_the_change_then_expires() {
    let f = Fixture::new();
    let dated = (0..10).map(|age| doc! { "at": at_ms(-1000 * age), "even": age % 2 == 0 });
    f.items.insert_many(dated.chain([doc! { "at": "text" }])).unwrap();
    let count = || f.items.count_documents(doc! {}).unwrap();

    assert_eq!(numbers(f.items.preview_index(ttl("at", 7))), (11, 3, 1));
    let partial = ttl("at", 7).partial_filter(doc! { "even": true });
    assert_eq!(numbers(f.items.preview_index(partial.clone())), (11, 1, 6));
    assert_eq!((count(), f.items.list_index_names().unwrap().len()), (11, 1));
    f.items.create_index(partial).unwrap();
    assert_eq!(count(), 10);

    let two_seconds = Duration::from_secs(2);
    assert_eq!(numbers(f.items.preview_expire_after("at_1", two_seconds)), (10, 3, 6));
    f.items.set_expire_after("at_1", two_seconds).unwrap();
    assert_eq!(count(), 7);
}

#[test]
fn a_preview_refuses_what_the_change_would() {
    let f = Fixture::expiring();
    let conflict = f.items.preview_index(ttl("until", 5)).unwrap_err();
    assert_eq!(conflict.code(), Code::INDEX_OPTIONS_CONFLICT);
    let missing = f.items.preview_expire_after("other", Duration::ZERO).unwrap_err();
    assert_eq!(missing.code(), Code::INDEX_NOT_FOUND);
    let unclear =
        f.db.run_command(doc! { "collMod": "items", "requireExpiry": true, "dryRun": true });
    assert!(unclear.unwrap_err().to_string().contains("dryRun"));

    let absent = f.db.collection::<Document>("absent");
    assert_eq!(numbers(absent.preview_index(ttl("at", 1))), (0, 0, 0));
    assert_eq!(f.db.list_collection_names().unwrap(), ["items"]);
}

#[test]
fn require_expiry_refuses_every_way_of_writing_what_would_never_expire() {
    let f = Fixture::expiring();
    f.items.insert_one(doc! { "_id": "older" }).unwrap();
    f.items.set_require_expiry(true).unwrap();
    f.items.insert_one(doc! { "_id": 1, "until": at_ms(1000) }).unwrap();

    let (one, upsert) = (|| doc! { "_id": 1 }, UpdateOptions::default().upsert(true));
    let fragment = doc! { "$set": { "name": "ada" } };
    for refused in [
        f.items.insert_one(doc! { "until": "tomorrow" }).map(drop),
        f.items.insert_one(doc! { "until": DateTime::MAX }).map(drop),
        f.items.insert_many([doc! { "until": at_ms(5) }, doc! {}]).map(drop),
        f.items.replace_one(one(), doc! { "name": "ada" }).map(drop),
        f.items.update_one(one(), doc! { "$unset": { "until": 1 } }).map(drop),
        f.items.update_many(doc! {}, doc! { "$set": { "until": null } }).map(drop),
        f.items.find_one_and_update(one(), [doc! { "$unset": "until" }]).map(drop),
        f.items.update_one_with(doc! { "_id": 2 }, fragment.clone(), upsert.clone()).map(drop),
        f.store.transaction(|tx| tx.collection(&f.items).insert_one(doc! {}).map(drop)),
    ] {
        assert_eq!(refused.unwrap_err().code(), Code::DOCUMENT_VALIDATION_FAILURE);
    }
    let reply = f.db.run_command(doc! { "insert": "items", "documents": [{ "Until": at_ms(9) }] });
    assert!(reply.unwrap().to_string().contains("`Until` is there, and case matters"));
    assert_eq!(f.items.count_documents(doc! {}).unwrap(), 2);

    // The same upsert is an update while the document lives, and a fragment once it has gone.
    f.items.update_one_with(one(), fragment.clone(), upsert.clone()).unwrap();
    f.advance_ms(1000);
    assert!(f.items.update_one_with(one(), fragment.clone(), upsert.clone()).is_err());
    f.db.run_command(doc! { "collMod": "items", "requireExpiry": false }).unwrap();
    f.items.update_one_with(one(), fragment, upsert).unwrap();
}

#[test]
fn require_expiry_is_an_option_of_create() {
    let f = Fixture::new();
    let create = |options| f.db.run_command(doc! { "create": "items", "requireExpiry": options });
    create(true).and_then(|_| create(true)).unwrap();
    assert_eq!(create(false).unwrap_err().code(), Code::NAMESPACE_EXISTS);
    let refusal = f.items.insert_one(doc! { "at": at_ms(0) }).unwrap_err();
    assert!(refusal.to_string().contains("no TTL index"), "{refusal}");

    let capped = doc! { "create": "c", "capped": true, "size": 4096, "requireExpiry": true };
    assert_eq!(f.db.run_command(capped).unwrap_err().code(), Code::INVALID_OPTIONS);
}

#[test]
fn a_document_is_told_its_expiry_before_it_is_stored() {
    let f = Fixture::new();
    assert!(matches!(f.items.expiry_of(doc! {}), Ok(Expiry::NoTtlIndex)));
    f.items.create_index(ttl("at", 2)).unwrap();
    let dated = f.items.expiry_of(doc! { "at": at_ms(1) });
    assert!(matches!(dated, Ok(Expiry::At(deadline)) if deadline == at_ms(2001)));
    let number = f.items.expiry_of(doc! { "at": 1_900_000_000 });
    assert!(matches!(number, Ok(Expiry::Never(why)) if why.cause == NoDeadlineCause::EpochSeconds));
}
