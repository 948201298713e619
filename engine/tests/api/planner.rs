//! Which index a query reads, and how much of it.

use crate::fixture::{Fixture, code};
use ebbdb::bson::{Document, doc};
use ebbdb::simulation::Steps;
use ebbdb::{Code, FindOptions, Index};

fn indexed(indexes: impl IntoIterator<Item = Index>) -> Fixture {
    let f = Fixture::new();
    f.items.create_indexes(indexes).unwrap();
    f.fill(100, |id| doc! { "_id": id, "user": id % 10, "at": id, "tags": [id % 5, 50 + id] });
    f.store.flush().unwrap();
    f
}

fn sorted(order: Document) -> FindOptions {
    FindOptions::default().sort(order)
}

/// Such as `"SORT user_1 reads 10"`: any sort, the way in, and the documents examined.
fn plan_with(f: &Fixture, filter: Document, options: FindOptions) -> String {
    let report = f.items.explain(filter, options).unwrap();
    let mut stage = report.get_document("queryPlanner").unwrap().get_document("winningPlan");
    let mut words = Vec::new();
    while let Ok(present) = stage {
        match present.get_str("stage").unwrap() {
            "IXSCAN" => words.push(present.get_str("indexName").unwrap()),
            "FETCH" | "LIMIT" | "SKIP" => {}
            other => words.push(other),
        }
        stage = present.get_document("inputStage");
    }
    let examined = report.get_document("executionStats").unwrap().get_i32("totalDocsExamined");
    format!("{} reads {}", words.join(" "), examined.unwrap())
}

fn plan(f: &Fixture, filter: Document) -> String {
    plan_with(f, filter, FindOptions::default())
}

#[test]
fn equality_membership_and_ranges_read_only_their_matches() {
    let f = indexed([Index::new(doc! { "at": -1 })]);
    assert_eq!(plan(&f, doc! { "_id": 7, "at": { "$gt": 0 } }), "IDHACK reads 1");
    assert_eq!(plan(&f, doc! { "_id": { "$in": [1, 2, 200] } }), "_id_ reads 2");
    assert_eq!(plan(&f, doc! { "at": 7.0 }), "at_-1 reads 1");
    assert_eq!(plan(&f, doc! { "at": { "$in": [9, 3, 3.0, "x"] } }), "at_-1 reads 2");
    assert_eq!(plan(&f, doc! { "at": { "$gt": 10, "$lte": 15 } }), "at_-1 reads 5");
    assert_eq!(plan(&f, doc! { "at": { "$gt": 15, "$lt": 10 } }), "at_-1 reads 0");
    assert_eq!(plan(&f, doc! { "at": { "$ne": 7 } }), "COLLSCAN reads 100");
}

#[test]
fn a_compound_index_serves_its_prefixes() {
    let f = indexed([Index::new(doc! { "user": 1, "at": -1 }).name("both")]);
    assert_eq!(plan(&f, doc! { "user": 3 }), "both reads 10");
    assert_eq!(plan(&f, doc! { "user": { "$in": [3, 4] }, "at": { "$lt": 20 } }), "both reads 4");
    assert_eq!(plan(&f, doc! { "at": 3 }), "COLLSCAN reads 100");
}

#[test]
fn an_index_gives_its_order_in_either_direction() {
    let f = indexed([Index::new(doc! { "user": 1, "at": -1 }).name("both")]);
    let top = |filter, order| plan_with(&f, filter, sorted(order).skip(1).limit(2));
    assert_eq!(top(doc! {}, doc! { "user": 1, "at": -1 }), "both reads 3");
    assert_eq!(top(doc! {}, doc! { "user": -1, "at": 1, "_id": -1 }), "both reads 3");
    assert_eq!(top(doc! { "user": 3 }, doc! { "at": 1 }), "both reads 3");
    assert_eq!(top(doc! {}, doc! { "_id": -1 }), "_id_ reads 3");
    assert_eq!(top(doc! {}, doc! { "user": 1, "at": 1 }), "SORT COLLSCAN reads 100");
    assert_eq!(top(doc! { "user": { "$in": [3, 4] } }, doc! { "at": 1 }), "SORT both reads 20");
}

#[test]
fn the_cheaper_of_two_indexes_wins() {
    let f = indexed([Index::new(doc! { "user": 1 }), Index::new(doc! { "at": 1 })]);
    assert_eq!(plan(&f, doc! { "user": 3, "at": { "$gt": 20 } }), "user_1 reads 10");
    assert_eq!(plan(&f, doc! { "user": 3, "at": { "$gt": 95 } }), "at_1 reads 4");
    let by_time = || sorted(doc! { "at": 1 });
    assert_eq!(plan_with(&f, doc! { "user": 3 }, by_time()), "SORT user_1 reads 10");
    let most = doc! { "user": { "$gt": 0 } };
    assert_eq!(plan_with(&f, most, by_time().limit(2)), "at_1 reads 3");
}

#[test]
fn an_index_that_may_lack_a_match_is_not_used() {
    let f = indexed([
        Index::new(doc! { "rare": 1 }).sparse(true),
        Index::new(doc! { "at": 1 }).partial_filter(doc! { "user": { "$gt": 5 } }),
    ]);
    assert_eq!(plan(&f, doc! { "rare": 1 }), "rare_1 reads 0");
    assert_eq!(plan(&f, doc! { "rare": { "$exists": true } }), "rare_1 reads 0");
    assert_eq!(plan(&f, doc! { "rare": null }), "COLLSCAN reads 100");
    assert_eq!(plan_with(&f, doc! {}, sorted(doc! { "rare": 1 })), "SORT COLLSCAN reads 100");
    assert_eq!(plan(&f, doc! { "at": 7, "user": 7 }), "at_1 reads 1");
    assert_eq!(plan(&f, doc! { "at": 7 }), "COLLSCAN reads 100");
}

#[test]
fn a_multikey_index_neither_intersects_ranges_nor_gives_order() {
    let f = indexed([Index::new(doc! { "tags": 1 })]);
    assert_eq!(plan(&f, doc! { "tags": 3 }), "tags_1 reads 20");
    assert_eq!(f.items.count_documents(doc! { "tags": { "$gt": 139, "$lt": 1 } }).unwrap(), 2);
    assert_eq!(plan_with(&f, doc! {}, sorted(doc! { "tags": 1 })), "SORT COLLSCAN reads 100");
}

#[test]
fn paths_into_one_array_are_not_bounded_together_or_by_position() {
    let f = Fixture::new();
    let keys = [doc! { "a.x": 1, "a.y": 1 }, doc! { "b.0": 1 }];
    f.items.create_indexes(keys.map(Index::new)).unwrap();
    let item = doc! { "a": [{ "x": 1, "y": 1 }, { "x": 2, "y": 2 }], "b": [[1, 2]] };
    f.items.insert_one(item).unwrap();
    assert_eq!(plan(&f, doc! { "a.x": 1, "a.y": 2 }), "a.x_1_a.y_1 reads 1");
    assert_eq!(plan(&f, doc! { "b.0": 1 }), "COLLSCAN reads 1");
}

#[test]
fn hints_are_obeyed_and_hidden_indexes_are_not_read() {
    let f = indexed([Index::new(doc! { "user": 1 }), Index::new(doc! { "at": 1 })]);
    let filter = || doc! { "user": 3, "at": 3 };
    let hinted = |index: Document| FindOptions::default().hint(index);
    assert_eq!(plan_with(&f, filter(), hinted(doc! { "user": 1 })), "user_1 reads 10");
    assert_eq!(plan_with(&f, filter(), hinted(doc! { "$natural": -1 })), "COLLSCAN reads 100");

    f.items.set_index_hidden("at_1", true).unwrap();
    assert_eq!(plan(&f, filter()), "user_1 reads 10");
    assert_eq!(code(f.items.find_with(filter(), hinted(doc! { "at": 1 }))), Code::BAD_VALUE);
}

#[test]
fn explain_refuses_what_the_command_would() {
    let f = Fixture::new();
    for (command, code) in [
        (doc! { "find": "items", "projection": { "a": 1, "b": 0 } }, 31254),
        (doc! { "find": "items", "batchSize": -1 }, 2),
        (doc! { "distinct": "items" }, 40414),
    ] {
        assert_eq!(f.db.run_command(doc! { "explain": command }).unwrap_err().code().0, code);
    }
}
