//! Input at a limit works, on the 2 MiB stack of a test; input past it is refused.

use super::*;
use crate::query::limits::*;
use bson::{bson, doc};

fn nested(levels: usize, innermost: impl Into<Bson>, wrap: fn(Bson) -> Bson) -> Bson {
    (0..levels).fold(innermost.into(), |inner, _| wrap(inner))
}

fn path(part: &str, parts: usize) -> String {
    vec![part; parts].join(".")
}

#[test]
fn the_longest_path_works_everywhere() {
    let path = path("a", MAX_PATH_PARTS);
    let deep = doc! { "a": nested(MAX_PATH_PARTS - 1, 1, |inner| bson!({ "a": inner })) };
    assert_eq!(update(doc! { "$inc": { &path: 1 } }, &doc! {}).unwrap(), raw(&deep));
    assert!(matches(doc! { &path: 1 }, &deep).unwrap());
    let stages = vec![
        doc! { "$set": { &path: [format!("${path}")] } },
        doc! { "$sort": { &path: 1 } },
        doc! { "$unwind": format!("${path}") },
        doc! { "$project": { &path: 1 } },
    ];
    assert_eq!(aggregate(stages, &deep, 1).unwrap(), [raw(&deep)]);
}

#[test]
fn a_longer_path_is_refused_everywhere() {
    for path in [path("a", MAX_PATH_PARTS + 1), "a".repeat(MAX_PATH_BYTES + 1)] {
        assert_eq!(code(matches(doc! { &path: 1 }, &doc! {})), 15);
        assert_eq!(code(update(doc! { "$set": { &path: 1 } }, &doc! {})), 15);
        assert_eq!(code(evaluate(format!("${path}"), &doc! {})), 15);
        assert_eq!(code(Sort::parse(&raw(&doc! { &path: 1 }), &Default::default())), 15);
    }
    let half = path("a", MAX_PATH_PARTS / 2 + 1);
    assert_eq!(
        code(Projection::parse(&raw(&doc! { &half: { &half: 1 } }), &Default::default())),
        15
    );
}

#[test]
fn the_deepest_filters_and_expressions_fit_the_stack() {
    let arrays = doc! { "a": nested(98, 1, |inner| bson!([inner])) };
    let searches = nested(98, doc! { "$eq": 1 }, |inner| bson!({ "$elemMatch": inner }));
    assert!(matches(doc! { "a": searches }, &arrays).unwrap());
    let negations = nested(98, doc! { "$size": 1 }, |inner| bson!({ "$not": inner }));
    assert!(matches(doc! { "a": negations }, &arrays).unwrap());
    let every_element = format!("a.{}", path("$[]", 98));
    let doubled = doc! { "a": nested(98, 2, |inner| bson!([inner])) };
    assert_eq!(update(doc! { "$mul": { every_element: 2 } }, &arrays).unwrap(), raw(&doubled));
    let sums = nested(98, 7, |inner| bson!({ "$sum": inner }));
    assert_eq!(evaluate(sums, &arrays).unwrap(), [raw(&doc! { "v": 7 })]);
}

#[test]
fn a_path_whose_parts_are_both_positions_and_names_is_not_searched_every_way() {
    let forks = doc! { "a": nested(49, 1, |inner| bson!([{ "0": inner }])) };
    let path = format!("a.{}", path("0", 75));
    assert!(matches(doc! { &path: 1 }, &forks).unwrap());
    assert!(!matches(doc! { &path: 2 }, &forks).unwrap());
}

#[test]
fn an_array_is_padded_only_so_far() {
    let set = |position: usize| {
        update(doc! { "$set": { format!("a.{position}"): 1 } }, &doc! { "a": [] })
    };
    assert_eq!(set(2).unwrap(), raw(&doc! { "a": [null, null, 1] }));
    assert_eq!(code(set(MAX_ARRAY_PADDING + 1)), 34);
    assert_eq!(code(set(usize::MAX)), 34);
}

#[test]
fn a_computed_value_cannot_grow_or_nest_without_bound() {
    let steps = doc! { "steps": vec![0; 1_000], "text": "x".repeat(1 << 20) };
    let repeat = |step| {
        evaluate(
            doc! { "$reduce": { "input": "$steps", "initialValue": "$text", "in": step } },
            &steps,
        )
    };
    assert_eq!(code(repeat(bson!({ "$concat": ["$$value", "$$value"] }))), 146);
    assert_eq!(code(repeat(bson!(["$$value", "$$value"]))), 146);
    assert_eq!(code(repeat(bson!(["$$value"]))), 15);
    assert_eq!(
        code(repeat(bson!({ "$setField": { "field": "a", "input": {}, "value": "$$value" } }))),
        15
    );
    assert_eq!(
        code(aggregate(vec![doc! { "$set": { "a": "$$ROOT" } }; MAX_STAGES], &doc! {}, 1)),
        15
    );
}

#[test]
fn only_the_final_result_must_fit_a_document() {
    let large = doc! { "a": "x".repeat(9 << 20) };
    let double = doc! { "$set": { "b": "$a" } };
    assert_eq!(code(aggregate(vec![double.clone()], &large, 1)), 10334);
    assert_eq!(code(update(vec![double.clone()], &large)), 10334);
    assert_eq!(aggregate(vec![double, doc! { "$unset": "b" }], &large, 1).unwrap(), [raw(&large)]);
}

#[test]
fn groups_and_sorts_stop_at_their_memory_limits() {
    let large = doc! { "a": "x".repeat(1 << 20) };
    let group = |how: &str| doc! { "$group": { "_id": 1, "x": { how: "$a" }, "y": { how: "$a" } } };
    assert_eq!(code(aggregate(vec![group("$push")], &large, 51)), 292);
    assert_eq!(aggregate(vec![group("$last")], &large, 51).unwrap().len(), 1);
    let mut stages =
        vec![doc! { "$sort": { "b": 1 } }, doc! { "$unset": "a" }, doc! { "$skip": 1 }];
    assert_eq!(code(aggregate(stages.clone(), &large, 101)), 292);
    stages.push(doc! { "$limit": 2 });
    assert_eq!(aggregate(stages, &large, 101).unwrap().len(), 2);
}

#[test]
fn a_limit_stops_reading_and_a_skip_hides_no_error() {
    let stages = vec![doc! { "$unwind": "$a" }, doc! { "$limit": 3 }];
    assert_eq!(aggregate(stages, &doc! { "a": [1, 2] }, usize::MAX).unwrap().len(), 3);
    let stages = vec![doc! { "$replaceWith": "$a" }, doc! { "$skip": 1 }];
    assert_eq!(code(aggregate(stages, &doc! {}, 1)), 40228);
}

#[test]
fn the_longest_pipeline_fits_the_stack() {
    for stage in [
        doc! { "$match": { "_id": 1 } },
        doc! { "$sort": { "_id": 1 } },
        doc! { "$unwind": "$_id" },
        doc! { "$group": { "_id": "$_id" } },
    ] {
        let run = |stages| aggregate(vec![stage.clone(); stages], &doc! { "_id": 1 }, 1);
        assert_eq!(run(MAX_STAGES).unwrap(), [raw(&doc! { "_id": 1 })]);
        assert_eq!(code(run(MAX_STAGES + 1)), 7749501);
    }
}

#[test]
fn regular_expressions_are_bounded_in_length_size_and_number() {
    let search = |pattern: String| matches(doc! { "a": { "$regex": pattern } }, &doc! {});
    assert_eq!(code(search("a".repeat(MAX_PATTERN_BYTES + 1))), 51091);
    assert_eq!(code(search("(a{1000}){1000}".into())), 51091);
    let many = vec![doc! { "a": { "$regex": "" } }; MAX_PATTERNS + 1];
    assert_eq!(code(matches(doc! { "$or": many }, &doc! {})), 2);
}

#[test]
fn set_operators_handle_large_arrays() {
    let range = |from: i32, to: i32| (from..to).collect::<Vec<_>>();
    let document = doc! { "a": range(0, 20_000) };
    let added =
        update(doc! { "$addToSet": { "a": { "$each": range(10_000, 30_000) } } }, &document);
    assert_eq!(added.unwrap(), raw(&doc! { "a": range(0, 30_000) }));
    let pulled = update(doc! { "$pullAll": { "a": range(1, 30_000) } }, &document);
    assert_eq!(pulled.unwrap(), raw(&doc! { "a": [0] }));
    assert!(!matches(doc! { "a": { "$in": range(20_000, 40_000) } }, &document).unwrap());
}
