//! Any query gives the same answer with and without indexes, before and after flush and compaction.

use crate::fixture::{Fixture, at_ms, ids};
use ebbdb::bson::{Bson, Decimal128, Document, bson, doc};
use ebbdb::simulation::Steps;
use ebbdb::{Code, Collection, FindOptions, Index};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use std::time::Duration;

const PATHS: [&str; 7] = ["a", "b", "c", "a.x", "a.y", "a.0", "b.0.x"];

/// Few enough that filters often match, and mostly small numbers.
fn scalar() -> impl Strategy<Value = Bson> {
    let decimal = Bson::Decimal128("2.0".parse::<Decimal128>().unwrap());
    let rare = bson!([
        null,
        null,
        null,
        1.0,
        2_i64,
        decimal,
        1.5,
        f64::NAN,
        "",
        "p",
        "q",
        true,
        at_ms(0),
        Bson::MinKey,
        Bson::MaxKey,
        {}
    ]);
    prop_oneof![(0..4).prop_map(Bson::Int32), select(rare.as_array().unwrap().clone())]
}

fn fields(
    names: &'static [&'static str],
    value: impl Strategy<Value = Bson>,
) -> impl Strategy<Value = Document> {
    vec(option::weighted(0.8, value), names.len()).prop_map(move |values| {
        let present = |(name, value): (&&str, Option<Bson>)| Some((name.to_string(), value?));
        names.iter().zip(values).filter_map(present).collect()
    })
}

fn value(with_arrays: bool) -> BoxedStrategy<Bson> {
    let leaf = prop_oneof![30 => scalar(), 1 => Just(Bson::Undefined)];
    let nested = leaf.prop_recursive(3, 8, 2, move |inner| {
        let document = fields(&["x", "y"], inner.clone()).prop_map(Bson::Document);
        let array = vec(inner, 0..3).prop_map(Bson::Array);
        if with_arrays { prop_oneof![document, array].boxed() } else { document.boxed() }
    });
    let pairs = vec(fields(&["x", "y"], scalar()), 0..4).prop_map(Bson::from);
    let lists = prop_oneof![pairs, vec(scalar(), 0..4).prop_map(Bson::Array)];
    if with_arrays {
        prop_oneof![2 => scalar(), 1 => nested, 2 => lists].boxed()
    } else {
        prop_oneof![scalar(), nested].boxed()
    }
}

fn test() -> impl Strategy<Value = Document> {
    let operand = || prop_oneof![9 => scalar(), 1 => vec(scalar(), 0..2).prop_map(Bson::Array)];
    let compare = select(&["$eq", "$eq", "$gt", "$gte", "$lt", "$lte", "$ne"][..]);
    let list = select(&["$in", "$in", "$nin", "$all"][..]);
    prop_oneof![
        6 => (compare, operand()).prop_map(|(operator, value)| doc! { operator: value }),
        2 => (list, vec(operand(), 0..4)).prop_map(|(operator, values)| doc! { operator: values }),
        2 => (0..4, 0..4).prop_map(|(low, high)| doc! { "$gte": low, "$lte": high }),
        1 => any::<bool>().prop_map(|exists| doc! { "$exists": exists }),
    ]
}

type Paths = Vec<&'static str>;

/// Mostly on the paths of one index, or the planner would seldom have anything to get wrong.
fn filter(indexed: Paths) -> impl Strategy<Value = Document> {
    let path = prop_oneof![12 => select(indexed), 2 => select(&PATHS[..]), 1 => Just("_id")];
    let condition = (path, test()).prop_map(|(path, test)| doc! { path: test });
    (select(&["$and", "$and", "$and", "$and", "$or"][..]), vec(condition, 0..3)).prop_map(
        |(joint, all)| {
            if all.is_empty() {
                doc! {}
            } else {
                doc! { joint: all }
            }
        },
    )
}

fn key(paths: Paths) -> impl Strategy<Value = Document> {
    vec(select(&[1, -1][..]), paths.len()).prop_map(move |directions| {
        paths.iter().zip(directions).map(|(path, way)| (path.to_string(), way.into())).collect()
    })
}

fn index(paths: Paths) -> impl Strategy<Value = Index> {
    (key(paths), 0..6).prop_map(|(key, kind)| match kind {
        0 | 1 => Index::new(key).sparse(true),
        2 => Index::new(key).partial_filter(doc! { "c": { "$gte": 1 } }),
        _ => Index::new(key),
    })
}

#[derive(Clone, Debug)]
struct Query {
    filter: Document,
    /// It ends with `_id`, so that one order is right.
    sort: Option<Document>,
    skip: u64,
    limit: u64,
}

fn query(indexed: Paths) -> impl Strategy<Value = Query> {
    let paths = subsequence(indexed.clone(), 0..=indexed.len());
    let sort = paths.prop_flat_map(|paths| key([paths, vec!["_id"]].concat()));
    (filter(indexed), option::of(sort), 0..3_u64, 0..6_u64)
        .prop_map(|(filter, sort, skip, limit)| Query { filter, sort, skip, limit })
}

fn index_and_queries() -> impl Strategy<Value = (Index, Vec<Query>)> {
    let paths = prop_oneof![
        4 => subsequence(&PATHS[..], 1..3).prop_shuffle(),
        1 => Just(vec!["a.x", "a.y"]),
    ];
    paths.prop_flat_map(|paths| (index(paths.clone()), vec(query(paths), 20)))
}

/// The `_id`s and the count. `None` if the sort met parallel arrays.
fn answer(items: &Collection<Document>, query: &Query) -> (Option<Vec<i32>>, u64) {
    let options = query.sort.clone().map_or_else(FindOptions::default, |sort| {
        FindOptions::default().sort(sort).skip(query.skip).limit(query.limit)
    });
    let mut found = items.find_with(query.filter.clone(), options).map(ids).ok();
    if let (Some(found), None) = (&mut found, &query.sort) {
        found.sort_unstable();
    }
    (found, items.count_documents(query.filter.clone()).unwrap())
}

/// Writes to the indexed collection, and to the plain one unless an index refuses the document.
fn put(indexed: &Collection<Document>, plain: &Collection<Document>, id: i32, mut body: Document) {
    body.insert("until", at_ms(i64::from(id % 4) * 1000 + 1000));
    let put = |items: &Collection<Document>| {
        let upsert = ebbdb::UpdateOptions::default().upsert(true);
        items.replace_one_with(doc! { "_id": id }, &body, upsert)
    };
    match put(indexed) {
        Ok(_) => drop(put(plain).unwrap()),
        Err(refusal) => assert_eq!(refusal.code(), Code::CANNOT_INDEX_PARALLEL_ARRAYS),
    }
}

fn documents() -> impl Strategy<Value = Vec<(i32, Document)>> {
    proptest::bool::weighted(0.7)
        .prop_flat_map(|with_arrays| vec((0..40, fields(&["a", "b", "c"], value(with_arrays))), 60))
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 300,
        cases: std::env::var("PROPTEST_CASES").map_or(24, |cases| cases.parse().unwrap()),
        ..Config::default()
    })]

    #[test]
    fn indexes_flushes_and_compactions_change_no_answer(
        indexed in vec(index_and_queries(), 1..4),
        documents in documents(),
    ) {
        let (indexes, queries): (Vec<_>, Vec<_>) = indexed.into_iter().unzip();
        let queries = queries.concat();
        let f = Fixture::expiring();
        let plain = f.db.collection::<Document>("plain");
        plain.create_index(Index::new(doc! { "until": 1 }).expire_after(Duration::ZERO)).unwrap();
        for (number, index) in indexes.into_iter().enumerate() {
            if let Err(repeated) = f.items.create_index(index.name(&format!("index{number}"))) {
                prop_assert_eq!(repeated.code(), Code::INDEX_OPTIONS_CONFLICT);
            }
        }
        let steps: [&dyn Fn() -> ebbdb::Result<()>; 2] = [&|| f.store.flush(), &|| f.store.compact()];
        for (half, maintain) in documents.chunks(30).zip(steps) {
            half.iter().for_each(|(id, body)| put(&f.items, &plain, *id, body.clone()));
            f.advance_ms(500);
            let expected: Vec<_> = queries.iter().map(|query| answer(&plain, query)).collect();
            for _before_and_after in 0..2 {
                for (query, expected) in queries.iter().zip(&expected) {
                    prop_assert_eq!(&answer(&f.items, query), expected, "{:?}", query);
                }
                maintain().unwrap();
            }
        }
    }
}
