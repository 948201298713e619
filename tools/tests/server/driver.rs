//! What applications do, through an unmodified driver.

use crate::Served;
use mongodb::IndexModel;
use mongodb::bson::{DateTime, Document, doc};
use mongodb::error::{Error, ErrorKind, WriteFailure};
use mongodb::options::IndexOptions;
use mongodb::sync::Collection;
use std::time::Duration;

fn tokens(served: &Served) -> Collection<Document> {
    let tokens = served.client().database("app").collection("tokens");
    let lifetime = IndexOptions::builder().expire_after(Duration::from_secs(600)).build();
    tokens
        .create_index(IndexModel::builder().keys(doc! { "issued": 1 }).options(lifetime).build())
        .run()
        .unwrap();
    tokens
}

fn fill(served: &Served, tokens: &Collection<Document>, ids: std::ops::Range<i32>) {
    tokens
        .insert_many(ids.map(|id| doc! { "_id": id, "issued": served.clock.now() }))
        .run()
        .unwrap();
}

fn code(error: &Error) -> i32 {
    match &*error.kind {
        ErrorKind::Command(refusal) => refusal.code,
        ErrorKind::Write(WriteFailure::WriteError(refusal)) => refusal.code,
        other => panic!("{other}"),
    }
}

#[test]
fn a_token_is_there_until_the_millisecond_of_its_deadline() {
    let served = Served::new();
    let tokens = tokens(&served);
    fill(&served, &tokens, 7..8);

    served.clock.advance(Duration::from_millis(599_999));
    assert!(tokens.find_one(doc! { "_id": 7 }).run().unwrap().is_some());

    served.clock.advance(Duration::from_millis(1));
    assert_eq!(tokens.find_one(doc! { "_id": 7 }).run().unwrap(), None);
    let touch = doc! { "$currentDate": { "issued": true } };
    assert_eq!(tokens.update_one(doc! { "_id": 7 }, touch).run().unwrap().matched_count, 0);
}

#[test]
fn duplicates_and_refusals_have_mongodbs_codes() {
    let served = Served::new();
    let tokens = tokens(&served);
    fill(&served, &tokens, 1..2);

    assert_eq!(code(&tokens.insert_one(doc! { "_id": 1 }).run().unwrap_err()), 11000);
    let upsert =
        tokens.find_one_and_update(doc! { "_id": 1, "used": true }, doc! { "$set": { "a": 1 } });
    let duplicate = upsert.upsert(true).run().unwrap_err();
    assert_eq!(code(&duplicate), 11000);
    assert!(duplicate.server_response().unwrap().get_document("keyValue").is_ok());
    let densify = tokens.aggregate([doc! { "$densify": {} }]).run().unwrap_err();
    assert!(densify.to_string().contains("$densify"), "{densify}");
}

#[test]
fn a_cursor_goes_on_in_batches_and_skips_what_expires_between_them() {
    let served = Served::new();
    let tokens = tokens(&served);
    fill(&served, &tokens, 0..200);
    served.clock.advance(Duration::from_secs(300));
    fill(&served, &tokens, 200..300);

    let mut cursor = tokens.find(doc! {}).batch_size(50).run().unwrap();
    assert_eq!(cursor.by_ref().take(50).count(), 50);
    served.clock.advance(Duration::from_secs(300));

    assert!(cursor.map(|token| token.unwrap().get_i32("_id").unwrap()).eq(200..300));
}

#[test]
fn an_idle_cursor_times_out() {
    let served = Served::new();
    let kept = served.client().database("app").collection::<Document>("kept");
    fill(&served, &kept, 0..3);
    let mut cursor = kept.find(doc! {}).batch_size(1).run().unwrap();
    cursor.next().unwrap().unwrap();

    served.clock.advance(Duration::from_secs(600));

    assert_eq!(code(&cursor.next().unwrap().unwrap_err()), 43);
}

#[test]
fn a_client_that_leaks_cursors_loses_only_its_own() {
    let served = Served::new();
    let [careful, leaky] = [(); 2].map(|()| served.client().database("app").collection("kept"));
    fill(&served, &careful, 0..3);
    let open = |kept: &Collection<Document>| kept.find(doc! {}).batch_size(1).run().unwrap();
    let before = open(&careful);

    // The driver gives each of these a session of its own.
    let mut leaked: Vec<_> = (0..1000).map(|_| open(&leaky)).collect();

    for cursor in [open(&careful), before] {
        assert_eq!(cursor.map(Result::unwrap).count(), 3);
    }
    assert_eq!(code(&leaked[0].nth(1).unwrap().unwrap_err()), 43);
}

#[test]
fn the_servers_own_commands_refuse_what_they_do_not_know() {
    let served = Served::new();
    let admin = served.client().database("admin");
    let version = doc! { "getParameter": 1, "featureCompatibilityVersion": 1 };
    for command in [version, doc! { "getLog": "startupWarnings" }, doc! { "getLog": "*" }] {
        admin.run_command(command).run().unwrap();
    }
    for (command, expected) in [
        (doc! { "getParameter": 1, "featureCompatibilityVersion": 1, "other": 1 }, 72),
        (doc! { "getLog": "nonsense" }, 96),
        (doc! { "buildInfo": 1, "apiVersion": "2" }, 322),
    ] {
        assert_eq!(code(&admin.run_command(command).run().unwrap_err()), expected);
    }
}

#[test]
fn server_status_counts_operations_and_bytes() {
    let served = Served::new();
    let database = served.client().database("app");
    let kept = database.collection("kept");
    fill(&served, &kept, 0..5);
    assert_eq!(kept.find(doc! {}).batch_size(2).run().unwrap().count(), 5);
    kept.update_many(doc! {}, doc! { "$set": { "text": "x".repeat(50_000) } }).run().unwrap();
    for id in 0..3 {
        kept.delete_one(doc! { "_id": id }).run().unwrap();
    }

    let status = database.run_command(doc! { "serverStatus": 1 }).run().unwrap();

    let count = |section, name| status.get_document(section).unwrap().get_i64(name).unwrap();
    let names = ["insert", "query", "getmore", "update", "delete"];
    assert_eq!(names.map(|name| count("opcounters", name)), [5, 1, 2, 1, 3]);
    assert!(count("opcounters", "command") >= 2);
    assert!((50_000..100_000).contains(&count("network", "bytesIn")));
    assert!((1..50_000).contains(&count("network", "bytesOut")));
}

#[test]
fn the_largest_document_goes_both_ways() {
    let served = Served::new();
    let large = served.client().database("app").collection::<Document>("large");
    let document = doc! { "_id": 1, "text": "x".repeat((16 << 20) - 25) };

    large.insert_one(&document).run().unwrap();

    assert!(large.find_one(doc! {}).run().unwrap() == Some(document));
}

#[test]
fn statistics_report_expiry_the_backlog_and_the_erasure_lag() {
    let served = Served::new();
    let tokens = tokens(&served);
    fill(&served, &tokens, 0..3);
    served.clock.advance(Duration::from_secs(100));
    fill(&served, &tokens, 3..4);
    let next = DateTime::from_millis(served.clock.now().timestamp_millis() + 600_000);
    served.clock.advance(Duration::from_secs(505));

    let database = served.client().database("app");
    let command = |command| database.run_command(command).run().unwrap();
    let stage =
        [doc! { "$collStats": { "storageStats": {} } }, doc! { "$replaceWith": "$storageStats" }];
    for reply in [
        command(doc! { "serverStatus": 1 }),
        command(doc! { "dbStats": 1 }),
        command(doc! { "collStats": "tokens" }),
        tokens.aggregate(stage).run().unwrap().next().unwrap().unwrap(),
    ] {
        let expiry = reply.get_document("expiry").unwrap();
        let numbers = ["liveDocuments", "expiredDocuments", "backlogDocuments", "erasureLagMillis"];
        assert_eq!(numbers.map(|name| expiry.get_i32(name).unwrap()), [1, 3, 3, 5_000], "{reply}");
        assert_eq!(expiry.get_datetime("nextDeadline").unwrap(), &next);
    }
}
