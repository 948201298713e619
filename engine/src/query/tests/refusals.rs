//! What MongoDB has and EbbDB lacks is refused by name; what neither has gets MongoDB's code.

use super::*;
use bson::doc;

#[track_caller]
fn assert_unsupported<T>(result: Result<T>, name: &str) {
    match result.err() {
        Some(Error::Unsupported { what }) => assert!(what.contains(name), "{what}"),
        other => panic!("{name} gave {other:?}"),
    }
}

#[test]
fn a_missing_feature_is_named() {
    let none = &doc! {};
    assert_unsupported(matches(doc! { "$where": "true" }, none), "$where");
    assert_unsupported(matches(doc! { "a": { "$not": { "$near": [0, 0] } } }, none), "$near");
    assert_unsupported(evaluate(doc! { "$cond": [true, 1, { "$hash": {} }] }, none), "$hash");
    assert_unsupported(evaluate("$$CLUSTER_TIME", none), "$$CLUSTER_TIME");
    assert_unsupported(aggregate(vec![doc! { "$geoNear": {} }], none, 0), "$geoNear");
    let group = doc! { "$group": { "_id": 1, "a": { "$accumulator": "$a" } } };
    assert_unsupported(aggregate(vec![group], none, 0), "$accumulator");
    let score = raw(&doc! { "a": { "$meta": "textScore" } });
    assert_unsupported(Sort::parse(&score, &Default::default()), "$meta");
    assert_unsupported(Projection::parse(&score, &Default::default()), "$meta");
}

#[test]
fn what_an_operator_lacks_is_named_even_if_it_has_a_value_for_errors() {
    let one: bson::Decimal128 = "1".parse().unwrap();
    for (expression, name) in [
        (doc! { "$sqrt": one }, "$sqrt of a decimal"),
        (doc! { "$pow": [2, one] }, "$pow of a decimal"),
        (doc! { "$convert": { "input": 1, "to": "string", "base": 2 } }, "base"),
        (doc! { "$convert": { "input": 1, "to": "binData", "onError": 0 } }, "binData"),
        (doc! { "$convert": { "input": [1], "to": "string", "onError": 0 } }, "array"),
        (
            doc! { "$dateFromString": { "dateString": "2020-01-01 +1 day", "onError": 0 } },
            "spelling",
        ),
        (doc! { "$regexFind": { "input": "ab", "regex": r"a\Kb" } }, r"\K"),
    ] {
        assert_unsupported(evaluate(expression, &doc! {}), name);
    }
}

#[test]
fn regular_expressions_that_need_backtracking_are_refused() {
    for (pattern, feature) in [
        ("a(?=b)", "lookaround"),
        ("(?<!a)b", "lookaround"),
        (r"(a)\1", "backreferences"),
        (r"(?<x>a)\k<x>", "backreferences"),
        ("(?>a)", "atomic groups"),
        ("a*+a", "possessive"),
        ("a{1,2}+a", "possessive"),
    ] {
        assert_unsupported(matches(doc! { "a": { "$regex": pattern } }, &doc! {}), feature);
    }
    for lookalike in [r"\(?=", "[(?=]", r"\\1", r"\++", r"\Q(?=\E"] {
        assert!(matches(doc! { "a": { "$regex": lookalike } }, &doc! { "a": r"(?=\1+" }).unwrap());
    }
}

#[test]
fn a_partial_index_takes_only_simple_filters() {
    let parse = |filter| Filter::check_partial(&raw(&filter));
    assert!(
        parse(doc! { "a": { "$gt": 1, "$type": "int" }, "$or": [{ "b": 1 }, { "c": null }] })
            .is_ok()
    );
    assert_eq!(code(parse(doc! { "a": { "$ne": 1 } })), 67);
    assert_eq!(code(parse(doc! { "$or": [{ "a": { "$regex": "x" } }] })), 67);
    assert_eq!(code(parse(doc! { "$expr": { "$lt": ["$a", "$$NOW"] } })), 224);
}
