//! Any query gives the same answer with and without indexes, under any collation of either, and
//! before and after flush and compaction.

use crate::fixture::{Fixture, at_ms, ids};
use ebbdb::bson::{Bson, Decimal128, Document, Regex, bson, doc};
use ebbdb::{Code, Collection, CountOptions, FindOptions, Index};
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
        "pq",
        "Pq",
        "P",
        "Q",
        "p\u{301}",
        "p\n",
        "q\np",
        "p\0q",
        "\u{1}é",
        true,
        at_ms(0),
        Bson::MinKey,
        Bson::MaxKey,
        {}
    ]);
    prop_oneof![(0..4).prop_map(Bson::Int32), select(rare.as_array().unwrap().clone())]
}

fn pattern() -> impl Strategy<Value = Bson> {
    let sources = [
        "^p", "^pq", "^pq?", "^p*q", "^p+", "^p|q", "^(p|q)", "^p|^q", r"\Ap", "p", "^", "^p$",
        "^.q", "^[pP]q", r"^p\n", r"^p\n$", r"^p\x00", r"^\x01é", "^p q", "(^p)?q", "^p{0}q",
        "^(?i)p", r"^p\B",
    ];
    (select(sources.to_vec()), select(&["", "", "", "i", "m", "x"][..])).prop_map(
        |(source, flags)| {
            let (pattern, options) = (source.try_into().unwrap(), flags.try_into().unwrap());
            Bson::RegularExpression(Regex { pattern, options })
        },
    )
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
    let leaf = prop_oneof![30 => scalar(), 1 => Just(Bson::Undefined), 3 => pattern()];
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

fn operand() -> impl Strategy<Value = Bson> {
    prop_oneof![9 => scalar(), 1 => vec(scalar(), 0..2).prop_map(Bson::Array)]
}

/// Operators that test a value.
fn test() -> BoxedStrategy<Document> {
    let compare = select(&["$eq", "$eq", "$gt", "$gte", "$lt", "$lte", "$ne"][..]);
    let list = select(&["$in", "$in", "$nin", "$all"][..]);
    let members = vec(prop_oneof![9 => operand(), 1 => pattern()], 0..4);
    let plain = prop_oneof![
        7 => (compare, operand()).prop_map(|(operator, value)| doc! { operator: value }),
        2 => (list, members).prop_map(|(operator, values)| doc! { operator: values }),
        2 => (0..4, 0..4).prop_map(|(low, high)| doc! { "$gte": low, "$lte": high }),
        1 => any::<bool>().prop_map(|exists| doc! { "$exists": exists }),
        1 => Just(doc! { "$ne": null }),
        1 => select(vec![doc! { "$size": 0 }, doc! { "$type": "null" }]),
        2 => pattern().prop_map(|pattern| doc! { "$regex": pattern }),
    ]
    .boxed();
    let on_field = (select(&["x", "x", "y", "0"][..]), plain.clone());
    let on_fields = vec(on_field.prop_map(|(name, test)| doc! { name: test }), 1..3);
    prop_oneof![
        10 => plain.clone(),
        2 => plain.clone().prop_map(|test| doc! { "$not": test }),
        1 => vec(plain, 1..3).prop_map(|all| doc! { "$elemMatch": all.into_iter().flatten().collect::<Document>() }),
        2 => (joint(), on_fields).prop_map(|(joint, all)| doc! { "$elemMatch": { joint: all } }),
    ]
    .boxed()
}

fn joint() -> impl Strategy<Value = &'static str> {
    select(&["$and", "$and", "$and", "$and", "$or", "$or", "$or", "$nor"][..])
}

fn expression(path: impl Strategy<Value = &'static str>) -> impl Strategy<Value = Document> {
    let operator = select(&["$eq", "$eq", "$gt", "$gte", "$lt", "$lte", "$in"][..]);
    let comparison = (path, operator, operand(), any::<bool>());
    let comparison = comparison.prop_map(|(path, operator, value, swaps)| {
        let (field, constant) = (format!("${path}"), doc! { "$literal": &value });
        match (operator, swaps) {
            ("$in", _) => doc! { "$in": [field, { "$literal": [value, 1] }] },
            (_, true) => doc! { operator: [constant, field] },
            (_, false) => doc! { operator: [field, constant] },
        }
    });
    (select(&["$and", "$or"][..]), vec(comparison, 1..3))
        .prop_map(|(joint, all)| doc! { "$expr": { joint: all } })
}

type Paths = Vec<&'static str>;

/// Mostly on paths that are indexed, or the planner would seldom have anything to get wrong.
fn filter(indexed: Paths) -> impl Strategy<Value = Document> {
    let path = prop_oneof![12 => select(indexed), 2 => select(&PATHS[..]), 1 => Just("_id")];
    let condition = (path.clone(), test()).prop_map(|(path, test)| {
        let has_fields = test.get_document("$elemMatch").is_ok_and(|it| it.contains_key("$and"));
        let path = if has_fields && path != "_id" { &path[..1] } else { path };
        doc! { path: test }
    });
    let condition = prop_oneof![6 => condition, 1 => expression(path)].boxed();
    let joined = |part: BoxedStrategy<Document>| {
        (joint(), vec(part, 1..4)).prop_map(|(joint, all)| doc! { joint: all })
    };
    let part = prop_oneof![3 => condition.clone(), 1 => joined(condition.clone())].boxed();
    prop_oneof![1 => Just(doc! {}), 3 => condition, 8 => joined(part)]
}

fn key(paths: Paths) -> impl Strategy<Value = Document> {
    vec(select(&[1, -1][..]), paths.len()).prop_map(move |directions| {
        paths.iter().zip(directions).map(|(path, way)| (path.to_string(), way.into())).collect()
    })
}

/// Each takes other strings for equal.
fn collation() -> impl Strategy<Value = Document> {
    prop_oneof![
        4 => Just(doc! { "locale": "simple" }),
        3 => Just(doc! { "locale": "en", "strength": 2 }),
        1 => Just(doc! { "locale": "en", "strength": 1, "alternate": "shifted" }),
    ]
}

fn index(paths: Paths) -> impl Strategy<Value = Index> {
    (key(paths), collation(), 0..8).prop_map(|(key, collation, kind)| {
        let index = Index::new(key).collation(collation);
        match kind {
            0 | 1 => index.sparse(true),
            2 => index.partial_filter(doc! { "c": { "$gte": 1 } }),
            3 => index.partial_filter(
                doc! { "$or": [{ "a": { "$gte": "p" } }, { "b": { "$in": ["p", "pq", 1] } }] },
            ),
            _ => index,
        }
    })
}

#[derive(Clone, Debug)]
struct Query {
    filter: Document,
    /// It ends with `_id`, so that one order is right.
    sort: Option<Document>,
    skip: u64,
    limit: u64,
    collation: Document,
}

fn query(indexed: Paths) -> impl Strategy<Value = Query> {
    let paths = subsequence(indexed.clone(), 0..=indexed.len());
    let sort = paths.prop_flat_map(|paths| key([paths, vec!["_id"]].concat()));
    (filter(indexed), option::of(sort), 0..3_u64, 0..6_u64, collation()).prop_map(
        |(filter, sort, skip, limit, collation)| Query { filter, sort, skip, limit, collation },
    )
}

/// Some queries for each index, and some for all of them together.
fn indexes_and_queries() -> impl Strategy<Value = (Vec<Index>, Vec<Query>)> {
    let paths = prop_oneof![
        4 => subsequence(&PATHS[..], 1..4).prop_shuffle(),
        1 => Just(vec!["a.x", "a.y"]),
    ];
    vec(paths, 1..4).prop_flat_map(|each| {
        let mut leading: Paths = each.iter().map(|paths| paths[0]).collect();
        leading.sort_unstable();
        leading.dedup();
        let indexes: Vec<_> = each.iter().cloned().map(index).collect();
        let queries: Vec<_> =
            each.into_iter().chain([leading]).map(|paths| vec(query(paths), 20)).collect();
        (indexes, queries.prop_map(|queries| queries.concat()))
    })
}

/// Filters on the later fields of an index whose keys repeat, so that scans have long gaps to skip.
fn later_fields() -> impl Strategy<Value = Query> {
    let compare = select(&["$eq", "$eq", "$gt", "$lte", "$ne"][..]);
    let test = (compare, 0..4).prop_map(|(operator, value)| doc! { operator: value });
    let clause = || fields(&["a", "b", "c", "d"], test.clone().prop_map(Bson::Document));
    let sort = select(vec![
        doc! { "a": 1, "b": -1, "c": 1, "_id": 1 },
        doc! { "a": -1, "b": 1, "c": -1, "_id": -1 },
    ]);
    (vec(clause(), 1..4), option::of(sort)).prop_map(|(any, sort)| Query {
        filter: doc! { "$or": any },
        sort,
        skip: 0,
        limit: 500,
        collation: doc! {},
    })
}

/// The `_id`s and the count. `None` if the sort met parallel arrays.
fn answer(items: &Collection<Document>, query: &Query) -> (Option<Vec<i32>>, u64) {
    let options = query.sort.clone().map_or_else(FindOptions::default, |sort| {
        FindOptions::default().sort(sort).skip(query.skip).limit(query.limit)
    });
    let counting = CountOptions::default().collation(query.collation.clone());
    let options = options.collation(query.collation.clone());
    let mut found = items.find_with(query.filter.clone(), options).map(ids).ok();
    if let (Some(found), None) = (&mut found, &query.sort) {
        found.sort_unstable();
    }
    (found, items.count_documents_with(query.filter.clone(), counting).unwrap())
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
        (indexes, queries) in indexes_and_queries(),
        documents in documents(),
    ) {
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
            // Until the next flush these make a scan of the collection look costly, so that even
            // plans with wide bounds are chosen.
            f.fill(200, |id| doc! { "_id": -1 - id });
            f.items.delete_many(doc! { "_id": { "$lt": 0 } }).unwrap();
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

    #[test]
    fn skipping_through_an_index_changes_no_answer(
        queries in vec(later_fields(), 3),
        flushed in 0..500_usize,
        has_array in proptest::bool::weighted(0.2),
    ) {
        let f = Fixture::new();
        let plain = f.db.collection::<Document>("plain");
        f.items.create_indexes([doc! { "a": 1, "b": -1, "c": 1 }, doc! { "d": -1, "c": 1 }].map(Index::new)).unwrap();
        let item = |id: i32| match id {
            7 if has_array => doc! { "_id": id, "a": 1, "b": 1, "c": [0, 3], "d": 1 },
            _ => doc! { "_id": id, "a": id % 3, "b": id / 3 % 3, "c": id / 9 % 4, "d": id % 7 },
        };
        let all: Vec<_> = (0..500).map(item).collect();
        plain.insert_many(&all).unwrap();
        f.items.insert_many(&all[..=flushed]).unwrap();
        f.store.flush().unwrap();
        all[flushed + 1..].chunks(500).for_each(|rest| drop(f.items.insert_many(rest).unwrap()));
        for query in &queries {
            prop_assert_eq!(answer(&f.items, query), answer(&plain, query), "{:?}", query);
        }
    }
}
