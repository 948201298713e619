//! A cursor gives each document at most once, however writes move them along its index.

use crate::fixture::{Fixture, at_ms, ids};
use ebbdb::bson::{Document, doc};
use ebbdb::{Collection, Cursor, FindOptions, Index, Scope};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeSet;

const COUNT: i32 = 110;

/// Every indexed field rises with `place`.
fn keys(place: i32) -> Document {
    let until = at_ms(1_000_000 + i64::from(place));
    doc! { "until": until, "kind": "a", "rank": place, "down": place, "tags": [place, place + 7] }
}

fn filled(count: i32) -> Fixture {
    let f = Fixture::expiring();
    for key in [doc! { "kind": 1, "rank": 1 }, doc! { "down": -1 }, doc! { "tags": 1 }] {
        f.items.create_index(Index::new(key)).unwrap();
    }
    f.fill(count, |id| doc! { "_id": id }.into_iter().chain(keys(id)).collect());
    f
}

fn move_to<S: Scope>(items: &Collection<Document, S>, id: i32, place: i32) {
    items.update_one(doc! { "_id": id }, doc! { "$set": keys(place) }).unwrap();
}

const UNSORTED: usize = 7;
const WAYS: usize = UNSORTED + 7;

/// One of the ways to read all documents, the unsorted ones first.
fn open<S: Scope>(items: &Collection<Document, S>, way: usize) -> Cursor<Document, S> {
    let live = doc! { "until": { "$gt": at_ms(0) } };
    let sorted = |filter, sort| items.find_with(filter, FindOptions::default().sort(sort));
    let copy = doc! { "$set": { "copy": "$rank" } };
    match way {
        0 => items.find(live),
        1 => items.find(doc! { "kind": "a" }),
        2 => items.find(doc! { "down": { "$gt": i32::MIN } }),
        3 => items.find(doc! { "tags": { "$gt": i32::MIN } }),
        4 => items.find(doc! {}),
        5 => items.find_with(
            doc! {},
            FindOptions::default().hint("tags_1").projection(doc! { "_id": 1 }),
        ),
        6 => items.aggregate([doc! { "$match": live }, copy]),
        7 => sorted(live, doc! { "until": 1 }),
        8 => sorted(live, doc! { "until": -1 }),
        9 => sorted(doc! { "kind": "a" }, doc! { "rank": -1 }),
        10 => sorted(doc! {}, doc! { "tags": 1 }),
        11 => sorted(doc! {}, doc! { "$natural": -1 }),
        12 => items.aggregate([doc! { "$sort": { "down": 1 } }, copy]),
        _ => items.aggregate([copy, doc! { "$sort": { "copy": 1 } }]),
    }
    .unwrap()
}

/// Calls `each` for what `cursor` gives, which must be each of `count` documents once.
#[track_caller]
fn assert_once_each<S: Scope>(cursor: Cursor<Document, S>, count: i32, mut each: impl FnMut(i32)) {
    let mut seen = BTreeSet::new();
    for document in cursor {
        let id = document.unwrap().get_i32("_id").unwrap();
        assert!(seen.insert(id), "{id} came twice");
        each(id);
    }
    assert!(seen.into_iter().eq(0..count), "some did not come");
}

#[test]
fn a_loop_that_moves_each_document_meets_it_once() {
    for (way, step) in (0..WAYS).flat_map(|way| [(way, 1000), (way, -1000)]) {
        let f = filled(COUNT);
        assert_once_each(open(&f.items, way), COUNT, |id| {
            move_to(&f.items, id, id + step);
            if id == COUNT / 2 {
                f.store.compact().unwrap();
            }
        });
    }
}

#[test]
fn so_does_a_loop_in_a_transaction() {
    for way in 0..WAYS {
        let f = filled(COUNT);
        let moved = f.store.transaction(|tx| {
            let items = tx.collection(&f.items);
            assert_once_each(open(&items, way), COUNT, |id| move_to(&items, id, id + 1000));
            Ok::<_, ebbdb::Error>(())
        });
        moved.unwrap();
    }
}

#[test]
fn so_does_a_loop_that_deletes_and_inserts_in_a_capped_collection() {
    let f = Fixture::new();
    f.db.run_command(doc! { "create": "items", "capped": true, "size": 1 << 20 }).unwrap();
    f.fill(COUNT, |id| doc! { "_id": id });
    for options in [FindOptions::default(), FindOptions::default().sort(doc! { "$natural": 1 })] {
        assert_once_each(f.items.find_with(doc! {}, options).unwrap(), COUNT, |id| {
            f.items.delete_one(doc! { "_id": id }).unwrap();
            f.items.insert_one(doc! { "_id": id }).unwrap();
        });
    }
}

#[test]
fn a_document_that_is_moved_behind_an_unsorted_cursor_comes_at_the_end_unless_it_has_expired() {
    let f = filled(COUNT);
    let mut cursor = open(&f.items, 0);
    assert_eq!(ids(cursor.by_ref().take(2)), [0, 1]);
    move_to(&f.items, 100, -1);
    move_to(&f.items, 101, -2);
    assert_eq!(ids(cursor.by_ref().take(COUNT as usize - 4)).last(), Some(&(COUNT - 1)));
    f.advance_ms(1_000_000 - 2);
    assert_eq!(ids(cursor), [100]);
}

#[test]
fn moved_documents_come_even_if_their_ids_are_too_long_to_list_at_once() {
    let f = Fixture::new();
    f.items.create_index(Index::new(doc! { "rank": 1 })).unwrap();
    f.fill(80, |rank| doc! { "_id": format!("{rank}{}", "x".repeat(400_000)), "rank": rank });
    let mut cursor = f.items.find(doc! { "rank": { "$gt": -1000 } }).unwrap();
    assert_eq!(cursor.by_ref().take(5).count(), 5);

    f.items.update_many(doc! {}, doc! { "$inc": { "rank": -100 } }).unwrap();

    let mut ranks: Vec<_> = cursor.map(|item| item.unwrap().get_i32("rank").unwrap()).collect();
    ranks.sort_unstable();
    assert_eq!(ranks, Vec::from_iter(-95..-20));
}

/// Matches the documents of [`filled`] wherever they are moved, many of them in several ways.
fn across_indexes(f: &Fixture) -> Document {
    let others = (1000..2000).map(|id| doc! { "_id": id, "kind": "b" });
    f.items.insert_many(others).unwrap();
    f.store.flush().unwrap();
    let filter = doc! { "$or": [
        { "_id": { "$lt": 10 } },
        { "kind": { "$lte": "a" }, "rank": { "$gte": 20, "$lt": 40 } },
        { "down": { "$gt": 30 } },
        { "tags": { "$lt": 50 } },
    ] };
    let report = f.items.explain(filter.clone(), FindOptions::default()).unwrap().to_string();
    assert_eq!(report.matches("IXSCAN").count(), 4, "{report}");
    filter
}

#[test]
fn a_loop_over_several_indexes_meets_each_document_once_whichever_it_moves() {
    for (step, other) in [(1000, 0), (-1000, 0), (25, 1), (-25, 7), (1000, 53), (-1000, 53)] {
        let f = filled(COUNT);
        assert_once_each(f.items.find(across_indexes(&f)).unwrap(), COUNT, |id| {
            let moved = (id + other) % COUNT;
            move_to(&f.items, moved, moved + step);
            if id == COUNT / 2 {
                f.store.compact().unwrap();
            }
        });
    }
}

#[test]
fn a_cursor_stops_skipping_once_its_index_has_an_array() {
    let f = Fixture::new();
    f.items.create_index(Index::new(doc! { "kind": 1, "rank": 1 })).unwrap();
    f.fill(400, |id| doc! { "_id": id, "kind": id / 200, "rank": id % 200 });
    let filter = doc! { "kind": { "$gte": 0 }, "rank": { "$gte": 100 } };
    let by_kind = FindOptions::default().sort(doc! { "kind": 1 });
    let mut cursor = f.items.find_with(filter, by_kind).unwrap();
    assert_eq!(cursor.by_ref().take(1).count(), 1);
    f.items.update_one(doc! { "_id": 399 }, doc! { "$set": { "rank": [50, 150] } }).unwrap();
    assert_eq!(cursor.count(), 199);
}

#[test]
fn an_idle_cursor_does_not_hold_up_erasure() {
    let f = filled(COUNT);
    f.store.flush().unwrap();
    let mut cursors: Vec<_> = (0..WAYS).map(|way| open(&f.items, way)).collect();
    cursors.iter_mut().for_each(|cursor| assert_eq!(ids(cursor.take(100)).len(), 100));

    f.advance_ms(2_000_000);
    f.store.sweep().unwrap();

    assert_eq!(f.store.stats().unwrap().total.backlog.count, 0);
    cursors.into_iter().for_each(|cursor| assert_eq!(cursor.count(), 0));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: RngSeed::Fixed(11),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Only a sorted cursor may leave out a document, and only one that was moved.
    #[test]
    fn whatever_is_moved_meanwhile_nothing_comes_twice_or_is_missed(
        way in 0..WAYS,
        moves in prop::collection::vec((0..100, -200..200, 0..60_u8), 100),
    ) {
        let f = filled(100);
        let (mut moves, mut seen, mut moved) = (moves.into_iter(), BTreeSet::new(), BTreeSet::new());
        for document in open(&f.items, way) {
            let document = document.unwrap();
            let id = document.get_i32("_id").unwrap();
            prop_assert!(seen.insert(id), "{id} came twice");
            let (other, place, maintenance) = moves.next().unwrap();
            move_to(&f.items, other, place);
            moved.insert(other);
            match maintenance {
                0 => f.store.flush().unwrap(),
                1 => f.store.compact().unwrap(),
                _ => {}
            }
        }
        for id in (0..100).filter(|id| !seen.contains(id)) {
            prop_assert!(way >= UNSORTED && moved.contains(&id), "{id} was missed");
        }
    }
}
