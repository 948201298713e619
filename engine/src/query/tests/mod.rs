//! Where the language stops: its limits, its refusals and its clock. What it shares with MongoDB
//! is checked by the conformance cases.

mod copies;
mod implication;
mod limits;
mod refusals;
mod spills;
mod work;

use super::*;
use crate::Result;
use bson::{Bson, DateTime, Document, RawDocumentBuf, doc};
use copies::Copies;
use ebbdb_index::OwnedValue;

const CONTEXT: Context = Context { now: DateTime::from_millis(1_700_000_000_123) };

fn raw(document: &Document) -> RawDocumentBuf {
    RawDocumentBuf::try_from(document).unwrap()
}

fn owned(value: impl Into<Bson>) -> OwnedValue {
    OwnedValue::from_bson(&value.into()).unwrap()
}

fn matches(filter: Document, document: &Document) -> Result<bool> {
    Filter::parse(&raw(&filter))?.matches(&raw(document), &CONTEXT)
}

fn update(update: impl Into<Bson>, document: &Document) -> Result<RawDocumentBuf> {
    let update = Update::parse(owned(update).as_value(), None, &Default::default())?;
    Ok(update.apply(&raw(document), &Filter::default(), &CONTEXT)?.document)
}

/// The pipeline's output for so many copies of a document.
fn aggregate(
    stages: Vec<Document>,
    document: &Document,
    copies: usize,
) -> Result<Vec<RawDocumentBuf>> {
    let pipeline = Pipeline::parse(owned(stages).as_value(), &Default::default())?;
    output_of(pipeline, &Copies { document: raw(document), count: copies, spill: Spill::default() })
}

fn output_of(pipeline: Pipeline, copies: &Copies) -> Result<Vec<RawDocumentBuf>> {
    let (mut aggregation, mut output) =
        (Aggregation::start(pipeline, CONTEXT, copies)?, Vec::new());
    while aggregation.peek(copies)?.is_some() {
        output.extend(aggregation.take());
    }
    Ok(output)
}

fn evaluate(expression: impl Into<Bson>, document: &Document) -> Result<Vec<RawDocumentBuf>> {
    aggregate(vec![doc! { "$replaceWith": { "v": expression.into() } }], document, 1)
}

#[track_caller]
fn code<T>(result: Result<T>) -> i32 {
    result.err().expect("it should be refused").code().0
}

#[test]
fn the_current_time_comes_from_the_context_alone() {
    let stamp = bson::Timestamp { time: 1_700_000_000, increment: 124 };
    let dated =
        update(doc! { "$currentDate": { "a": true, "b": { "$type": "timestamp" } } }, &doc! {});
    assert_eq!(dated.unwrap(), raw(&doc! { "a": CONTEXT.now, "b": stamp }));
    assert_eq!(evaluate("$$NOW", &doc! {}).unwrap(), [raw(&doc! { "v": CONTEXT.now })]);
}

#[test]
fn a_plain_set_gives_what_the_tree_of_operators_does() {
    let names = ["a", "b", "10", "9", "1a", "é", "c"];
    let old = doc! { "_id": 1, "b": "text", "9": [1], "z": 2.5, "a": { "x": 1 } };
    let values = [Bson::Null, "longer text".into(), doc! { "$y": [2] }.into(), 7_i64.into()];
    for chosen in 0..1_usize << names.len() {
        let picked = names.iter().enumerate().filter(|(at, _)| chosen >> at & 1 == 1);
        let set: Document = picked
            .map(|(at, name)| (name.to_string(), values[(chosen + at) % 4].clone()))
            .collect();
        // A second operator, which does nothing here, takes the general way.
        let general = update(doc! { "$set": &set, "$unset": { "absent": 1 } }, &old).unwrap();
        assert_eq!(update(doc! { "$set": set }, &old).unwrap(), general);
    }
}

#[test]
fn a_plain_inc_gives_what_the_tree_of_operators_does() {
    let decimal = |text: &str| Bson::Decimal128(text.parse().unwrap());
    let values = bson::bson!([
        0,
        1,
        i32::MAX,
        0_i64,
        i64::MAX,
        0.0,
        -0.0,
        1.5,
        f64::NAN,
        decimal("0.00"),
        decimal("1.0"),
        null,
        "1",
        [1]
    ]);
    let values = values.as_array().unwrap();
    let outcome = |update: Document, old: &RawDocumentBuf| {
        let update = Update::parse(owned(update).as_value(), None, &Environment::default())?;
        let new = update.apply(old, &Filter::default(), &CONTEXT)?;
        Ok((update.describe(old, &new.document), new.document, new.counts_as_change))
    };
    let in_words = |outcome: Result<_>| outcome.map_err(|it| (it.code(), it.to_string()));
    for (was, by) in values.iter().flat_map(|was| values.iter().map(move |by| (was, by))) {
        let old = raw(&doc! { "_id": 1, "n": was, "z": 1 });
        for name in ["n", "new", "_id", "", "$n"] {
            let general = doc! { "$inc": { name: by }, "$unset": { "absent": 1 } };
            assert_eq!(
                in_words(outcome(doc! { "$inc": { name: by } }, &old)),
                in_words(outcome(general, &old)),
                "{name}: {was} + {by}"
            );
        }
    }
}
