//! The budget of work for one document.

use super::*;
use crate::query::expression::Expression;
use crate::query::work::Budget;
use bson::bson;

const OVER_BUDGET: i32 = 96;

fn fits(steps: u64, expression: Bson, document: &Document) -> bool {
    let expression = Expression::parse(owned(expression).as_value(), &Default::default()).unwrap();
    match expression.evaluate(&raw(document), &CONTEXT, &Budget::of_steps(steps)) {
        Ok(_) => true,
        Err(error) if error.code().0 == OVER_BUDGET => false,
        Err(error) => panic!("{error}"),
    }
}

fn for_each_of_a(step: Bson) -> Bson {
    bson!({ "$reduce": { "input": "$a", "initialValue": 0, "in": step } })
}

#[test]
fn one_loop_fits_where_nested_loops_do_not() {
    let document = doc! { "a": vec![1; 1000] };
    let once = for_each_of_a(bson!({ "$add": ["$$value", "$$this"] }));
    assert!(fits(5000, once.clone(), &document));
    assert!(!fits(3000, once.clone(), &document));
    assert!(!fits(50_000, for_each_of_a(for_each_of_a(once)), &document));
}

#[test]
fn a_search_that_finds_nothing_is_paid_for() {
    let wide: Document = (0..1000).map(|n| (n.to_string(), Bson::Null)).collect();
    let document = doc! { "a": vec![1; 100], "wide": wide, "long": vec![1; 1000] };
    assert!(fits(1000, for_each_of_a(bson!("$no")), &document));
    assert!(!fits(10_000, for_each_of_a(bson!("$wide.no")), &document));
    assert!(!fits(10_000, for_each_of_a(bson!("$long.no")), &document));
}

#[test]
fn all_expressions_for_a_document_share_a_budget_and_the_next_document_has_its_own() {
    let document = doc! { "a": vec![0; 600], "text": "x".repeat(1 << 20) };
    let over_half = for_each_of_a(bson!({ "$isArray": "$text" }));
    let set = doc! { "$set": { "x": &over_half } };
    assert_eq!(aggregate(vec![set.clone()], &document, 3).unwrap().len(), 3);

    assert_eq!(code(update(vec![set.clone(), set], &document)), OVER_BUDGET);
    let either = doc! { "$or": [{ "$expr": &over_half }, { "$expr": &over_half }] };
    assert_eq!(code(matches(either, &document)), OVER_BUDGET);
    for stage in [
        doc! { "$project": { "x": &over_half, "y": &over_half } },
        doc! { "$set": { "a.x": &over_half } },
        doc! { "$group": { "_id": &over_half, "x": { "$last": &over_half } } },
    ] {
        assert_eq!(code(aggregate(vec![stage], &document, 1)), OVER_BUDGET);
    }
}

#[test]
fn operators_that_make_much_of_little_pay_for_it() {
    let document = doc! { "text": "a".repeat(1000), "a": vec![1; 1000], "pattern": "a" };
    let inputs = [vec![bson!("$a")], vec![bson!([]); 99]].concat();
    for (expression, steps) in [
        (bson!({ "$range": [0, 100_000] }), 100_000),
        (
            bson!({ "$replaceAll": { "input": "$text", "find": "a", "replacement": "$text" } }),
            50_000,
        ),
        (bson!({ "$split": ["$text", "a"] }), 1000),
        (bson!({ "$zip": { "inputs": inputs, "useLongestLength": true } }), 100_000),
        (bson!({ "$regexFindAll": { "input": "$text", "regex": "(.)" } }), 9000),
        (bson!({ "$regexMatch": { "input": "a", "regex": "$pattern" } }), 30_000),
        (bson!({ "$sortArray": { "input": "$a", "sortBy": 1 } }), 4000),
        (bson!({ "$setIsSubset": ["$a", "$a"] }), 8000),
    ] {
        assert!(!fits(steps, expression.clone(), &document), "{expression}");
        assert!(fits(2 * steps, expression.clone(), &document), "{expression}");
    }
}

#[test]
fn operators_that_make_much_of_little_stop_at_the_size_of_a_value() {
    let document = doc! { "text": "a".repeat(1 << 20), "a": vec![1; 100] };
    for expression in [
        doc! { "$range": [i32::MIN, i32::MAX] },
        doc! { "$replaceAll": { "input": "$text", "find": "", "replacement": "$text" } },
        doc! { "$zip": { "inputs": ["$a", []], "useLongestLength": true, "defaults": [0, "$text"] } },
    ] {
        assert_eq!(code(evaluate(expression, &document)), 146);
    }
}

#[test]
fn constants_are_computed_once_unless_they_vary_or_are_large() {
    let is_constant = |expression: Bson| {
        let expression = Expression::parse(owned(expression).as_value(), &Default::default());
        expression.unwrap().as_constant().is_some()
    };
    assert!(is_constant(bson!({ "a": [{ "$add": [1, { "$toInt": "2" }] }] })));
    assert!(is_constant(bson!({ "$and": ["$a", { "$lt": [2, 1] }] })));
    assert!(!is_constant(bson!({ "$add": [1, { "$rand": {} }] })));
    assert!(!is_constant(bson!({ "$year": "$$NOW" })));
    assert!(!is_constant(bson!({ "$range": [0, 1_000_000] })));
    // A constant pattern is not compiled again.
    assert!(fits(
        10,
        bson!({ "$regexMatch": { "input": "$a", "regex": "a" } }),
        &doc! { "a": "a" }
    ));
}

#[test]
fn each_use_of_rand_draws_another_number_below_one() {
    let draws = doc! { "$map": { "input": { "$range": [0, 100] }, "in": { "$rand": {} } } };
    let inside = doc! { "$and": [{ "$gte": ["$$this", 0] }, { "$lt": ["$$this", 1] }] };
    let distinct = doc! { "$setUnion": { "$filter": { "input": draws, "cond": inside } } };
    assert_eq!(evaluate(doc! { "$size": distinct }, &doc! {}).unwrap(), [raw(&doc! { "v": 100 })]);
}
