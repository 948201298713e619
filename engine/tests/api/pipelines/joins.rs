//! A joined document obeys Exact, and a join does no more work than it must.

use super::{column, run};
use crate::fixture::{Fixture, START, at_ms, code, open};
use ebbdb::bson::{DateTime, Document, doc};
use ebbdb::{AggregateOptions, Clock, Code, Collection, Index};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

/// Three items, each with two tokens that last a second and two that last on.
fn with_tokens() -> (Fixture, Collection<Document>) {
    let f = Fixture::new();
    f.fill(3, |id| doc! { "_id": id, "list": [1, 2] });
    let tokens = f.db.collection::<Document>("tokens");
    tokens.create_index(Index::new(doc! { "until": 1 }).expire_after(Duration::ZERO)).unwrap();
    let token = |id: i32| match id % 2 {
        0 => doc! { "_id": id, "item": id / 4, "name": "lasting", "until": at_ms(1_000_000) },
        _ => doc! { "_id": id, "item": id / 4, "name": "fleeting", "until": at_ms(1000) },
    };
    tokens.insert_many((0..12).map(token)).unwrap();
    (f, tokens)
}

fn by_field() -> Document {
    doc! { "$lookup": { "from": "tokens", "localField": "_id", "foreignField": "item", "as": "j" } }
}

fn with(pipeline: &[Document]) -> Document {
    doc! { "$lookup": { "from": "tokens", "let": { "id": "$_id" }, "pipeline": pipeline, "as": "j" } }
}

/// Each gives its first row before it has used up the tokens.
fn shapes() -> Vec<Vec<Document>> {
    let own = doc! { "$match": { "$expr": { "$eq": ["$item", "$$id"] } } };
    let (unwind, sort) = (doc! { "$unwind": "$j" }, doc! { "$sort": { "none": 1 } });
    let names = doc! { "$group": { "_id": "$item", "names": { "$push": "$name" } } };
    let graph = doc! { "from": "tokens", "startWith": "$_id", "connectFromField": "none",
    "connectToField": "item", "as": "j" };
    let nested = doc! { "from": "items", "pipeline": [{ "$limit": 1 }, by_field()], "as": "j" };
    let shapes = [
        vec![by_field()],
        vec![by_field(), unwind.clone()],
        vec![by_field(), doc! { "$set": { "a": 1 } }, unwind.clone()],
        vec![by_field(), doc! { "$unwind": "$list" }],
        vec![doc! { "$unwind": "$list" }, by_field()],
        vec![doc! { "$group": { "_id": "$_id" } }, by_field()],
        vec![with(std::slice::from_ref(&own)), doc! { "$project": { "j": "$j.name" } }],
        vec![with(&[own.clone(), doc! { "$unwind": "$item" }]), unwind.clone()],
        vec![with(&[])],
        vec![with(&[]), unwind],
        vec![with(&[names, doc! { "$match": { "$expr": { "$eq": ["$_id", "$$id"] } } }])],
        vec![doc! { "$lookup": nested }],
        vec![doc! { "$graphLookup": graph }],
        vec![doc! { "$match": { "_id": -1 } }, doc! { "$unionWith": "tokens" }],
        vec![doc! { "$unionWith": { "coll": "items", "pipeline": [by_field(), sort.clone()] } }],
    ];
    shapes
        .into_iter()
        .flat_map(|shape| [shape.clone(), [shape, vec![sort.clone()]].concat()])
        .collect()
}

fn count(rows: &[Document], word: &str) -> usize {
    rows.iter().map(|row| row.to_string().matches(word).count()).sum()
}

#[test]
fn no_row_holds_a_joined_document_from_its_deadline_on_and_none_loses_a_live_one() {
    for shape in shapes() {
        let (f, _) = with_tokens();
        let whole = run(&f, &shape);
        let mut cursor = f.items.aggregate(shape.clone()).unwrap().map(Result::unwrap);
        f.advance_ms(999);
        assert_eq!(cursor.next().as_ref(), whole.first(), "{shape:?}");

        f.advance_ms(1);
        let rest: Vec<_> = cursor.collect();

        assert!(count(&whole[1..], "fleeting") > 0, "{shape:?}");
        assert_eq!(count(&rest, "fleeting"), 0, "{shape:?}");
        assert_eq!(count(&rest, "lasting"), count(&whole[1..], "lasting"), "{shape:?}");
    }
}

#[test]
fn a_joined_document_whose_deadline_is_extended_stays() {
    for shape in shapes() {
        let (f, tokens) = with_tokens();
        let whole = run(&f, &shape);
        let cursor = f.items.aggregate(shape.clone()).unwrap().map(Result::unwrap);

        tokens.update_many(doc! {}, doc! { "$set": { "until": at_ms(5000) } }).unwrap();
        f.advance_ms(1000);

        let rows: Vec<_> = cursor.collect();
        assert_eq!(count(&rows, "fleeting"), count(&whole, "fleeting"), "{shape:?}");
    }
}

#[test]
fn a_joined_document_that_is_deleted_goes() {
    let is_summary = |shape: &Vec<Document>| format!("{shape:?}").contains("$push");
    for shape in shapes().into_iter().filter(|shape| !is_summary(shape)) {
        let (f, tokens) = with_tokens();
        let whole = run(&f, &shape);
        let cursor = f.items.aggregate(shape.clone()).unwrap().map(Result::unwrap);

        tokens.delete_many(doc! { "name": "fleeting" }).unwrap();

        let rows: Vec<_> = cursor.collect();
        assert_eq!(count(&rows, "fleeting"), 0, "{shape:?}");
        assert_eq!(count(&rows, "lasting"), count(&whole, "lasting"), "{shape:?}");
    }
}

#[test]
fn a_facet_that_waited_for_its_reader_is_made_again() {
    let (f, _) = with_tokens();
    let cursor = f.items.aggregate([doc! { "$facet": { "page": [by_field()] } }]).unwrap();
    f.advance_ms(1000);
    let rows: Vec<_> = cursor.map(Result::unwrap).collect();
    assert_eq!((count(&rows, "fleeting"), count(&rows, "lasting")), (0, 6));
}

#[test]
fn an_outer_join_keeps_a_row_whose_partners_have_all_expired() {
    let (f, tokens) = with_tokens();
    tokens.delete_many(doc! { "name": "lasting" }).unwrap();
    let unwind = doc! { "$unwind": { "path": "$j", "preserveNullAndEmptyArrays": true } };
    let cursor = f.items.aggregate([by_field(), unwind, doc! { "$sort": { "_id": 1 } }]).unwrap();
    f.advance_ms(1000);
    assert_eq!(cursor.map(Result::unwrap).collect::<Vec<_>>(), f.all());
}

/// Each look at it takes a millisecond, so a time limit counts rows.
#[derive(Debug, Default)]
struct Ticking(Arc<AtomicI64>);

impl Clock for Ticking {
    fn now(&self) -> DateTime {
        DateTime::from_millis(START.timestamp_millis() + self.0.fetch_add(1, Relaxed))
    }
}

#[test]
fn a_join_without_an_index_is_linear_and_any_join_can_be_stopped() {
    const ROWS: i32 = 600;
    let dir = tempfile::tempdir().unwrap();
    let store = open(&dir, Ticking::default());
    let db = store.database("app");
    let items = db.collection::<Document>("items");
    let token = |id: i32| doc! { "_id": id, "item": id, "kind": 1, "in": [{ "item": [id, -1] }] };
    items.insert_many((0..ROWS).map(|id| doc! { "_id": id, "two": [id, id + 1] })).unwrap();
    db.collection::<Document>("tokens").insert_many((0..ROWS).map(token)).unwrap();
    // One scan for each row would look at the clock 5,600 times.
    let joined = |join: Document, millis| {
        let total = doc! { "$group": { "_id": null, "n": { "$sum": { "$size": "$j" } } } };
        let options = AggregateOptions::default().max_time(Duration::from_millis(millis));
        items
            .aggregate_with([join, total], options)?
            .next()
            .unwrap()
            .map(|row| column(&[row], "n")[0])
    };
    let own = doc! { "$match": { "kind": 1, "$expr": { "$eq": ["$$id", "$item"] } } };
    let by = |local, foreign| {
        doc! { "$lookup": { "from": "tokens", "localField": local, "foreignField": foreign, "as": "j" } }
    };
    let same = doc! { "$match": { "$expr": { "$eq": ["$$id", "$_id"] } } };
    let fixed = with(&[doc! { "$count": "n" }]);
    for (join, expected) in [
        (by_field(), ROWS),
        (by("two", "item"), 2 * ROWS - 1),
        (by("_id", "in.item"), ROWS),
        (by("none", "item"), 0),
        (with(&[own, doc! { "$sort": { "_id": -1 } }, doc! { "$limit": 1 }]), ROWS),
        (with(&[same.clone(), by_field()]), ROWS),
        (fixed.clone(), ROWS),
        (with(&[same, fixed]), ROWS),
    ] {
        assert_eq!(joined(join.clone(), 1500).unwrap(), expected, "{join}");
        assert_eq!(code(joined(join, 10)), Code::MAX_TIME_MS_EXPIRED);
    }
    let every_pair =
        with(&[doc! { "$match": { "$expr": { "$lt": [{ "$abs": "$item" }, "$$id"] } } }]);
    assert_eq!(code(joined(every_pair, 100)), Code::MAX_TIME_MS_EXPIRED);
}

#[test]
fn a_hashed_join_finds_what_a_search_does() {
    let f = Fixture::new();
    let values = ebbdb::bson::bson!([1, 1.0, 2_i64, "a", null, [], [1], [1, 2], [[1]], [null], { "b": 1 },
        { "b": null }, {}, [{ "b": 1 }, { "c": 2 }], [{ "b": [1, 2] }], { "0": 1 }, [[{ "b": 2 }]]]);
    let values = values.as_array().unwrap();
    let item = |id: usize| values.get(id % 18).map_or(doc! {}, |value| doc! { "a": value });
    f.fill(54, |id| Document::from_iter(doc! { "_id": id }.into_iter().chain(item(id as usize))));
    for path in ["a", "a.b", "a.0"] {
        let own = doc! { "$match": { "$expr": { "$eq": [format!("${path}"), "$$a"] } } };
        for join in [
            doc! { "from": "items", "localField": "a", "foreignField": path, "as": "j" },
            doc! { "from": "items", "let": { "a": "$a" }, "pipeline": [own], "as": "j" },
        ] {
            let join = doc! { "$lookup": join };
            // A join of one row makes no table.
            let alone = |id| run(&f, &[doc! { "$match": { "_id": id } }, join.clone()]);
            assert_eq!(
                run(&f, std::slice::from_ref(&join)),
                (0..54).flat_map(alone).collect::<Vec<_>>()
            );
        }
    }
}

#[test]
fn only_an_array_that_is_built_has_a_limit() {
    let f = Fixture::new();
    f.fill(1, |id| doc! { "_id": id });
    let large = (0..17).map(|_| doc! { "item": 0, "text": "x".repeat(1 << 20) });
    f.db.collection::<Document>("tokens").insert_many(large).unwrap();
    let stages = [by_field(), doc! { "$unwind": "$j" }, doc! { "$count": "n" }];
    assert_eq!(column(&run(&f, &stages), "n"), [17]);
    assert_eq!(code(f.items.aggregate([by_field()])), Code::BSON_OBJECT_TOO_LARGE);
}
