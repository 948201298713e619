//! `Filter::implies` may miss an implication, but must never claim a false one.

use super::*;
use bson::bson;

fn parse(filter: &Document) -> Filter {
    Filter::parse(&raw(filter)).unwrap()
}

#[test]
fn no_document_contradicts_a_claimed_implication() {
    let mut values = vec![Bson::MinKey, Bson::MaxKey, Bson::Symbol("a".into()), f64::NAN.into()];
    let plain = bson!([null, 1, 1.0, 2, 3, "a", "b", [], [1], [1, 3], [null], { "b": 1 }]);
    values.extend_from_slice(plain.as_array().unwrap());

    let mut filters =
        vec![doc! {}, doc! { "a": { "$exists": true } }, doc! { "a": { "$size": 1 } }];
    filters
        .extend(["int", "number", "string", "null", "array"].map(|t| doc! { "a": { "$type": t } }));
    let mut documents = vec![raw(&doc! {})];
    for value in &values {
        let compared = ["$eq", "$ne", "$lt", "$lte", "$gt", "$gte"];
        filters.extend(compared.map(|operator| doc! { "a": { operator: value } }));
        filters.push(doc! { "a": { "$in": [value, 2] } });
        filters.push(doc! { "$or": [{ "a": value }, { "b": 1 }] });
        filters.push(doc! { "a": value, "b": 1 });
        documents.extend([raw(&doc! { "a": value }), raw(&doc! { "a": [value], "b": 1 })]);
    }

    let outcomes = Vec::from_iter(filters.iter().map(|source| {
        let filter = parse(source);
        let matched =
            Vec::from_iter(documents.iter().map(|d| filter.matches(d, &CONTEXT).unwrap()));
        (source, filter, matched)
    }));
    for (narrow_source, narrow, by_narrow) in &outcomes {
        for (wide_source, wide, by_wide) in &outcomes {
            let is_contradicted =
                by_narrow.iter().zip(by_wide).any(|(narrow, wide)| *narrow && !wide);
            assert!(
                !(is_contradicted && narrow.implies(wide)),
                "{narrow_source} and {wide_source}"
            );
        }
    }
}

#[test]
fn everyday_implications_are_found() {
    for (narrow, wide) in [
        (doc! { "done": true, "at": { "$lt": 5 } }, doc! { "done": true }),
        (doc! { "a": { "$gt": 5 } }, doc! { "a": { "$gt": 5 } }),
        (doc! { "a": { "$in": [6, 7.5] } }, doc! { "a": { "$gte": 6, "$type": "number" } }),
        (doc! { "a": { "$regex": "x" } }, doc! { "a": { "$exists": true } }),
        (doc! { "email": "x" }, doc! { "email": { "$type": ["string", "symbol"] } }),
        (doc! { "a": 1, "c": 1 }, doc! { "$or": [{ "a": 1 }, { "b": 1 }] }),
    ] {
        assert!(parse(&narrow).implies(&parse(&wide)), "{narrow} and {wide}");
    }
}
