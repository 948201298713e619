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
