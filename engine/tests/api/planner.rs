//! Which index a query reads, and how much of it.

use crate::fixture::{Fixture, at_ms, code, ids};
use ebbdb::bson::{Document, doc};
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
            "OR" => {
                let scans = present.get_array("inputStages").unwrap().iter();
                let names = scans.map(|scan| scan.as_document().unwrap().get_str("indexName"));
                words.extend(["OR"].into_iter().chain(names.map(Result::unwrap)));
            }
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
fn an_or_is_bounded_in_one_index_or_across_several() {
    let keys = [doc! { "user": 1, "at": 1 }, doc! { "at": 1 }, doc! { "tags": 1 }];
    let f = indexed(keys.map(Index::new));
    let any = |clauses: &[Document]| plan(&f, doc! { "$or": clauses });
    assert_eq!(
        any(&[doc! { "at": { "$lt": 3 } }, doc! { "at": 2 }, doc! { "at": 9 }]),
        "at_1 reads 4"
    );
    let ends = doc! { "user": 3, "$or": [{ "at": { "$lt": 20 } }, { "at": { "$gt": 90 } }] };
    assert_eq!(plan(&f, ends.clone()), "user_1_at_1 reads 3");
    assert_eq!(plan_with(&f, ends, sorted(doc! { "at": -1 }).limit(1)), "user_1_at_1 reads 1");

    // Two of the documents are in both scans, and one has two keys in its scan.
    let tags = doc! { "tags": { "$in": [50, 51, 149] } };
    assert_eq!(any(&[doc! { "at": { "$lt": 4 } }, tags]), "OR at_1 tags_1 reads 5");
    let nested = doc! { "x": null, "$or": [{ "_id": 8 }, { "tags": 59 }] };
    assert_eq!(any(&[doc! { "at": 7 }, nested]), "OR _id_ at_1 tags_1 reads 3");
    assert_eq!(any(&[doc! { "at": 7 }, doc! { "x": 1 }]), "COLLSCAN reads 100");
    assert_eq!(any(&[doc! { "at": { "$gt": 7 } }, doc! { "_id": 1 }]), "COLLSCAN reads 100");
}

#[test]
fn each_clause_of_an_or_may_have_its_own_sparse_or_partial_index() {
    let f = indexed([
        Index::new(doc! { "rare": 1 }).sparse(true),
        Index::new(doc! { "at": 1 }).partial_filter(doc! { "user": { "$gt": 5 } }),
    ]);
    let any = |a, b| plan(&f, doc! { "$or": [a, b] });
    let covered = || doc! { "at": 7, "user": 7 };
    assert_eq!(any(doc! { "rare": { "$exists": true } }, covered()), "OR rare_1 at_1 reads 1");
    assert_eq!(any(doc! { "rare": null }, covered()), "COLLSCAN reads 100");
    assert_eq!(any(doc! { "rare": 1 }, doc! { "at": 7 }), "COLLSCAN reads 100");
}

#[test]
fn negations_and_existence_are_bounded_where_that_leaves_few_documents() {
    let sparse = Index::new(doc! { "next": 1 }).sparse(true);
    let f = indexed([Index::new(doc! { "state": -1 }), sparse]);
    f.items
        .update_many(doc! { "at": { "$gte": 3 } }, doc! { "$set": { "state": "done" } })
        .unwrap();
    f.items.update_one(doc! { "at": 0 }, doc! { "$set": { "state": 5, "next": 1 } }).unwrap();
    f.store.compact().unwrap();
    assert_eq!(plan(&f, doc! { "state": { "$ne": "done" } }), "state_-1 reads 3");
    assert_eq!(plan(&f, doc! { "state": { "$nin": ["done", null] } }), "state_-1 reads 1");
    assert_eq!(plan(&f, doc! { "state": { "$not": { "$gte": "a" } } }), "state_-1 reads 3");
    assert_eq!(
        plan(&f, doc! { "$nor": [{ "state": "done" }, { "state": 5 }] }),
        "state_-1 reads 2"
    );
    assert_eq!(plan(&f, doc! { "state": { "$exists": false } }), "state_-1 reads 2");
    assert_eq!(plan(&f, doc! { "next": { "$ne": null } }), "next_1 reads 1");
    assert_eq!(plan(&f, doc! { "next": { "$ne": 1 } }), "COLLSCAN reads 100");
}

#[test]
fn elem_match_bounds_what_one_element_must_have() {
    let f = Fixture::new();
    let keys = [doc! { "a.x": 1, "a.y": 1 }, doc! { "b": 1 }];
    f.items.create_indexes(keys.map(Index::new)).unwrap();
    f.fill(100, |id| doc! { "a": [{ "x": id % 2, "y": id }, { "x": 2, "y": 7 }], "b": [id, 500] });
    let element = doc! { "$elemMatch": { "x": 1, "y": { "$lt": 8 } } };
    assert_eq!(plan(&f, doc! { "a": element }), "a.x_1_a.y_1 reads 4");
    assert_eq!(plan(&f, doc! { "b": { "$elemMatch": { "$gt": 5, "$lt": 9 } } }), "b_1 reads 3");
}

#[test]
fn a_pattern_is_bounded_by_what_its_matches_begin_with() {
    let f = Fixture::new();
    f.fill(100, |id| doc! { "_id": format!("u{id}:k") });
    let like = |source, flags| plan(&f, doc! { "_id": { "$regex": source, "$options": flags } });
    assert_eq!(like("^u9:", ""), "_id_ reads 1");
    assert_eq!(like("^u95?", "s"), "_id_ reads 11");
    assert_eq!(like("^(u1|u22):", ""), "_id_ reads 2");
    assert_eq!(like("^U9:", "i"), "_id_ reads 1");
    assert_eq!(like("^u9:", "m"), "COLLSCAN reads 100");
    assert_eq!(like("^u9:|k", ""), "COLLSCAN reads 100");
}

#[test]
fn an_expression_is_bounded_where_it_compares_a_field_with_a_constant() {
    let f = indexed([Index::new(doc! { "at": 1 }), Index::new(doc! { "tags": 1 })]);
    f.items.insert_many([doc! { "at": "text" }, doc! {}]).unwrap();
    let such = |expression| plan(&f, doc! { "$expr": expression });
    assert_eq!(such(doc! { "$eq": ["$_id", 7] }), "_id_ reads 1");
    assert_eq!(such(doc! { "$lt": [97, "$at"] }), "at_1 reads 3");
    assert_eq!(such(doc! { "$lt": ["$at", 2] }), "at_1 reads 3");
    let either = doc! { "$or": [{ "$in": ["$at", [1, 2]] }, { "$eq": ["$_id", 7] }] };
    assert_eq!(such(either), "OR _id_ at_1 reads 3");
    // Every array is above every number.
    assert_eq!(such(doc! { "$gt": ["$tags", 500] }), "COLLSCAN reads 102");
}

#[test]
fn a_scan_seeks_past_keys_that_fail_on_a_later_field_and_still_gives_its_order() {
    let f = Fixture::new();
    let key = doc! { "name": 1, "next": 1, "priority": -1, "locked": 1 };
    f.items.create_index(Index::new(key).name("jobs")).unwrap();
    f.fill(2000, |id| {
        let (next, locked) = ((id >= 1990).then(|| at_ms(id.into())), (id == 5).then(|| at_ms(0)));
        doc! { "_id": id, "name": "mail", "next": next, "priority": 0, "locked": locked }
    });
    let is_due = doc! { "locked": null, "next": { "$lte": at_ms(1991) } };
    let poll = doc! { "name": "mail", "$or": [is_due, { "locked": { "$lte": at_ms(0) } }] };
    let first = |count| sorted(doc! { "next": 1, "priority": -1 }).limit(count);
    for _in_memory_and_flushed in 0..2 {
        assert_eq!(ids(f.items.find_with(poll.clone(), first(9)).unwrap()), [5, 1990, 1991]);
        assert_eq!(plan_with(&f, poll.clone(), first(2)), "jobs reads 13");
        f.store.flush().unwrap();
    }
}

#[test]
fn huge_filters_get_a_bounded_number_of_ranges() {
    let f = indexed([Index::new(doc! { "user": 1, "at": 1 })]);
    let many: Vec<_> = (0..3000).collect();
    let pairs: Vec<_> = many.iter().map(|n| doc! { "user": n, "at": { "$gt": n } }).collect();
    let others: Vec<_> = many.iter().map(|n| doc! { "at": { "$ne": 50 + n } }).collect();
    for (filter, count) in [
        (doc! { "user": { "$in": &many }, "at": { "$in": &many } }, 100),
        (doc! { "at": { "$in": &many }, "$or": &pairs }, 90),
        (doc! { "$and": [{ "$or": &pairs }, { "$or": &pairs }, { "$or": &pairs }] }, 90),
        (doc! { "user": 3, "$and": others }, 5),
    ] {
        let report = f.items.explain(filter, FindOptions::default()).unwrap();
        let planned = report.get_document("queryPlanner").unwrap().get_document("winningPlan");
        let scan = planned.unwrap().get_document("inputStage").unwrap();
        assert!(scan.get_i32("keyRanges").unwrap() <= 4096);
        assert_eq!(
            report.get_document("executionStats").unwrap().get_i32("nReturned").unwrap(),
            count
        );
    }
}

#[test]
fn explain_counts_a_document_once_however_often_it_is_read() {
    let f = Fixture::new();
    f.items.create_index(Index::new(doc! { "tags": 1 })).unwrap();
    f.fill(3000, |id| doc! { "_id": id, "rare": id % 100 == 0, "tags": [id, id + 1] });
    assert_eq!(plan(&f, doc! { "rare": true }), "COLLSCAN reads 3000");
    let by_rare = || sorted(doc! { "rare": 1 });
    assert_eq!(plan_with(&f, doc! {}, by_rare()), "SORT COLLSCAN reads 3000");
    assert_eq!(plan_with(&f, doc! { "tags": { "$lt": 9 } }, by_rare()), "SORT tags_1 reads 9");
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
