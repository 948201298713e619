//! An open cursor hands out each document as it is at that moment.

use crate::fixture::{Fixture, START, at_ms, code, ids, open};
use ebbdb::bson::{DateTime, Document, doc};
use ebbdb::{Clock, Code, CountOptions, Cursor, FindOptions, Index, ManualClock};
use std::time::Duration;

/// Five documents that expire at 1000 ms, but for the last.
fn five() -> Fixture {
    let f = Fixture::expiring();
    let until = |id| at_ms(if id == 4 { 9000 } else { 1000 });
    f.fill(5, |id| doc! { "_id": id, "rank": id, "one": [id], "until": until(id) });
    f
}

/// A cursor of each kind over all documents, with the first one taken and the rest buffered.
fn started_cursors(f: &Fixture) -> Vec<Cursor<Document>> {
    let find = |options| f.items.find_with(doc! {}, options).unwrap();
    let aggregate = |stages: &[Document]| f.items.aggregate(stages.to_vec()).unwrap();
    let (copy, sort) = (doc! { "$set": { "copy": "$rank" } }, doc! { "$sort": { "rank": 1 } });
    let mut cursors = vec![
        find(FindOptions::default()),
        find(FindOptions::default().projection(doc! { "rank": 1 })),
        find(FindOptions::default().sort(doc! { "rank": 1 })),
        find(FindOptions::default().hint("until_1")),
        aggregate(&[sort.clone(), copy.clone()]),
        aggregate(&[copy, sort.clone(), doc! { "$project": { "rank": 1 } }]),
        aggregate(&[doc! { "$unwind": "$one" }, sort]),
    ];
    for cursor in &mut cursors {
        assert_eq!(ids(cursor.take(1)), [0]);
    }
    cursors
}

#[test]
fn sparse_matches_of_an_unindexed_find_come_once_in_id_order_and_as_they_are_then() {
    let f = Fixture::expiring();
    // Deadlines fall as ids rise, so that a segment holds the documents in the opposite order.
    f.fill(
        6_000,
        |id| doc! { "_id": id, "rare": id % 50 == 7, "until": at_ms(9_000 - i64::from(id)) },
    );
    f.store.flush().unwrap();
    let mut cursor = f.items.find(doc! { "rare": true }).unwrap();
    assert!(ids(cursor.by_ref().take(40)).into_iter().eq((7..2_000).step_by(50)));

    f.items.update_one(doc! { "_id": 2_007 }, doc! { "$set": { "rare": false } }).unwrap();
    f.advance_ms(4_000);

    assert!(ids(cursor).into_iter().eq((2_057..5_000).step_by(50)));
}

#[test]
fn a_buffered_document_is_gone_at_its_deadline() {
    let f = five();
    let mut cursors = started_cursors(&f);
    f.advance_ms(999);
    cursors.iter_mut().for_each(|cursor| assert_eq!(ids(cursor.take(1)), [1]));
    f.advance_ms(1);
    cursors.into_iter().for_each(|cursor| assert_eq!(ids(cursor), [4]));
}

#[test]
fn a_buffered_document_is_gone_when_deleted_or_given_an_earlier_deadline() {
    let f = five();
    let cursors = started_cursors(&f);
    f.items.delete_one(doc! { "_id": 1 }).unwrap();
    f.items.update_one(doc! { "_id": 3 }, doc! { "$set": { "until": START } }).unwrap();
    f.store.compact().unwrap();
    cursors.into_iter().for_each(|cursor| assert_eq!(ids(cursor), [2, 4]));
}

#[test]
fn a_buffered_document_whose_deadline_was_extended_comes_as_it_is_now() {
    let f = five();
    let mut cursors = started_cursors(&f);
    let unwound = cursors.pop().unwrap();
    let extend = doc! { "$set": { "until": at_ms(2000), "rank": 2.5 } };
    f.items.update_one(doc! { "_id": 2 }, extend).unwrap();
    f.advance_ms(1000);
    for mut cursor in cursors {
        assert_eq!(cursor.next().unwrap().unwrap().get_f64("rank").unwrap(), 2.5);
        assert_eq!(ids(cursor), [4]);
    }
    assert_eq!(ids(unwound), [4], "an unwound row ends with the version that it came from");
}

#[test]
fn a_longer_ttl_keeps_buffered_documents() {
    let f = five();
    let cursors = started_cursors(&f);
    f.items.set_expire_after("until_1", Duration::from_secs(60)).unwrap();
    f.advance_ms(1000);
    cursors.into_iter().for_each(|cursor| assert_eq!(ids(cursor), [1, 2, 3, 4]));
}

#[test]
fn a_group_describes_the_moment_of_the_call() {
    let f = Fixture::expiring();
    f.fill(100, |id| doc! { "_id": id, "one": 1, "until": at_ms(10) });
    let mut total =
        f.items.aggregate([doc! { "$group": { "_id": 0, "n": { "$sum": "$one" } } }]).unwrap();
    f.advance_ms(10);
    assert_eq!(total.next().unwrap().unwrap(), doc! { "_id": 0, "n": 100 });
}

#[test]
fn a_document_that_no_longer_matches_does_not_count_towards_the_limit() {
    let f = five();
    let cursor = f.items.find_with(doc! { "rank": { "$gte": 0 } }, FindOptions::default().limit(2));
    f.items.update_one(doc! { "_id": 0 }, doc! { "$set": { "rank": -1 } }).unwrap();
    assert_eq!(ids(cursor.unwrap()), [1, 2]);
}

#[test]
fn a_cursor_goes_on_across_flushes_compactions_and_a_rename() {
    let f = Fixture::new();
    f.items.create_index(Index::new(doc! { "tags": -1 })).unwrap();
    f.fill(300, |id| doc! { "_id": id, "tags": [id % 7, id % 11 + 7] });
    let mut cursor = f.items.find(doc! { "tags": { "$gte": 0 } }).unwrap();
    let mut seen = ids(cursor.by_ref().take(50));
    f.store.flush().unwrap();
    seen.extend(ids(cursor.by_ref().take(100)));
    f.store.compact().unwrap();
    f.items.rename("renamed").unwrap();
    seen.extend(ids(cursor));
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..300));
}

#[test]
fn dropping_what_a_cursor_reads_ends_it_with_an_error() {
    let f = Fixture::new();
    f.items.create_index(Index::new(doc! { "n": 1 })).unwrap();
    f.fill(100, |id| doc! { "_id": id, "n": id });
    let by_index = f.items.find(doc! { "n": { "$gte": 0 } }).unwrap();
    let mut by_id = f.items.find(doc! {}).unwrap();

    f.items.drop_index("n_1").unwrap();
    assert_eq!(code(by_index.last().unwrap()), Code::QUERY_PLAN_KILLED);
    f.items.drop().unwrap();
    f.fill(100, |id| doc! { "_id": id });
    assert_eq!(code(by_id.next().unwrap()), Code::QUERY_PLAN_KILLED);
    assert!(by_id.next().is_none());
}

#[test]
fn a_limit_stops_the_work() {
    let f = Fixture::new();
    f.fill(500, |id| doc! { "_id": id, "divisor": 499 - id });
    // Reaching the last document would be a division by zero.
    let filter = || doc! { "$expr": { "$divide": [1, "$divisor"] } };
    assert!(f.items.count_documents(filter()).is_err());

    let window = FindOptions::default().skip(497).limit(2);
    assert_eq!(ids(f.items.find_with(filter(), window).unwrap()), [497, 498]);
    let few = CountOptions::default().skip(1).limit(3).hint("_id_");
    assert_eq!(f.items.count_documents_with(filter(), few).unwrap(), 3);
    let stages = [doc! { "$match": filter() }, doc! { "$unset": "divisor" }, doc! { "$limit": 2 }];
    assert_eq!(ids(f.items.aggregate(stages).unwrap()), [0, 1]);
}

/// Time passes whenever it is read, so work takes time.
#[derive(Debug)]
struct Ticking(ManualClock);

impl Clock for Ticking {
    fn now(&self) -> DateTime {
        self.0.advance(Duration::from_millis(1));
        self.0.now()
    }
}

#[test]
fn a_time_limit_counts_work_and_not_waiting() {
    let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new(START));
    let store = open(&dir, Ticking(clock.clone()));
    let db = store.database("app");
    let items = db.collection::<Document>("items");
    items.insert_many((0..2000).map(|id| doc! { "_id": id })).unwrap();

    let within = |millis| FindOptions::default().max_time(Duration::from_millis(millis));
    assert_eq!(code(items.find_with(doc! { "no": 1 }, within(10))), Code::MAX_TIME_MS_EXPIRED);
    for command in [
        doc! { "count": "items", "query": { "no": 1 }, "maxTimeMS": 10 },
        doc! { "aggregate": "items", "pipeline": [{ "$sortByCount": "$no" }], "cursor": {}, "maxTimeMS": 10 },
        doc! { "findAndModify": "items", "query": { "no": 1 }, "remove": true, "maxTimeMS": 10 },
    ] {
        assert_eq!(code(db.run_command(command)), Code::MAX_TIME_MS_EXPIRED);
    }

    let patient = items.find_with(doc! {}, within(60_000)).unwrap();
    clock.advance(Duration::from_secs(3600));
    assert_eq!(ids(patient).len(), 2000);
}

#[test]
fn a_time_limit_stops_much_work_on_few_documents() {
    let dir = tempfile::tempdir().unwrap();
    let store = open(&dir, Ticking(ManualClock::new(START)));
    let db = store.database("app");
    let row = vec![0; 70];
    let item = doc! { "a": &row, "b": &row, "c": &row };
    db.collection::<Document>("small").insert_one(item).unwrap();
    let item = doc! { "a": vec![0; 1000], "text": "x".repeat(20_000) };
    db.collection::<Document>("costly").insert_many(vec![item; 40]).unwrap();

    let unwound = |last| {
        let stages = ["$a", "$b", "$c"].map(|path| doc! { "$unwind": path });
        let stages = [&stages[..], &[last]].concat();
        doc! { "aggregate": "small", "pipeline": stages, "cursor": {} }
    };
    let costly =
        doc! { "$reduce": { "input": "$a", "initialValue": 0, "in": { "$isArray": "$text" } } };
    for mut command in [
        unwound(doc! { "$count": "n" }),
        unwound(doc! { "$sort": { "a": 1 } }),
        unwound(doc! { "$match": { "a": 1 } }),
        unwound(doc! { "$skip": 1_000_000 }),
        doc! { "findAndModify": "costly", "query": { "$expr": &costly }, "remove": true },
        doc! { "find": "costly", "projection": { "x": &costly } },
    ] {
        command.insert("maxTimeMS", 20);
        assert_eq!(code(db.run_command(command)), Code::MAX_TIME_MS_EXPIRED);
    }

    let update = doc! { "q": {}, "u": [{ "$set": { "x": costly } }], "multi": true };
    let reply = db.run_command(doc! { "update": "costly", "updates": [update], "maxTimeMS": 20 });
    let updated = reply.unwrap().get_i32("n").unwrap();
    assert!((1..40).contains(&updated), "{updated}");

    let longest = vec![doc! { "$group": { "_id": "$_id" } }; 200];
    let patient =
        doc! { "aggregate": "small", "pipeline": longest, "cursor": {}, "maxTimeMS": 60_000 };
    db.run_command(patient).unwrap();
}
